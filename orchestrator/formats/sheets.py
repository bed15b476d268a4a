"""Reads CSV as spreadsheets save it: any delimiter, a title, a row of units and blank rows."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from warpwatch.model.errors import BadInput
from warpwatch.model.unit_parsing import Unit, unit_in_label

from .sheet_numbers import NUMBER_PATTERNS, is_no_value

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS, _MAX_TITLE_ROWS = 1000, 20
_MAX_ROW_LENGTH = 2**20
_MIN_SHARE_OF_NAMED_COLUMNS = 0.7

SUMMARY_ROWS = ("average", "geomean", "mean", "total")
"""The labels, in lower case, of rows that summarize the others."""

NumberedRow = tuple[int, list[str]]
"""A line number, and the cells of the row that ends on that line."""


class _Layout(NamedTuple):
    """Where the header is if the file uses `delimiter`. The highest `score` fits best."""

    score: tuple[float, ...]
    delimiter: str
    header_line: int
    header: list[str]


class Sheet:
    """A CSV file. `header` has its column names as written, and `names` in lower case."""

    def __init__(self, first_lines: list[str], read_lines: Callable[[], Iterator[str]]) -> None:
        self._read_lines = read_lines
        layouts = filter(None, (_layout(first_lines[:_SAMPLE_ROWS], mark) for mark in _DELIMITERS))
        if not (best := max(layouts, key=lambda layout: layout.score, default=None)):
            raise BadInput("the file is not JSON, and has no header row with two or more columns.")
        _, self.delimiter, self._header_line, header = best
        if _splits_brackets(header):
            raise BadInput(
                f'line {self._header_line}: "{self.delimiter}" separates the columns, and is also '
                "inside the brackets of a header. Quote that column, or separate with semicolons."
            )
        self.header = header[: max(index for index, name in enumerate(header) if name) + 1]
        self.names = [name.lower() for name in self.header]

    @cached_property
    def units_row(self) -> list[str] | None:
        """The row under the header, if it holds the columns' units and no values."""
        _, first = next(self._all_rows(), (0, None))
        if not first or {"unit", "units"} & set(self.names) or re.search(r"\d", "".join(first)):
            return None
        label, *cells = first
        are_units = [bool(unit_in_label(text)) for text in cells if text]
        has_label = not is_no_value(label) and label.lower() not in ("unit", "units")
        return first if any(are_units) and (all(are_units) or not has_label) else None

    def unit_below(self, column: int) -> Unit | None:
        """The unit that `units_row` gives for the column."""
        return unit_in_label(self.units_row[column]) if self.units_row else None

    def rows(self) -> Iterator[NumberedRow]:
        """Yields the data rows, each with as many cells as the header."""
        return islice(self._all_rows(), 1, None) if self.units_row else self._all_rows()

    def named_rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Like `rows`, but each row's cells are keyed by `names`."""
        return ((line, dict(zip(self.names, cells, strict=True))) for line, cells in self.rows())

    def sample_column(self, name: str) -> list[str]:
        """The cells of `sample_rows` in the column that has this name."""
        return [cells[name] for cells in self._named_sample]

    @cached_property
    def _named_sample(self) -> list[dict[str, str]]:
        return [cells for _, cells in islice(self.named_rows(), _SAMPLE_ROWS)]

    def sample_rows(self) -> list[list[str]]:
        """The first data rows, from which a reader infers what each column holds."""
        return [cells for _, cells in islice(self.rows(), _SAMPLE_ROWS)]

    def columns_named(self, names: list[str]) -> set[int]:
        """The indexes of the columns that have one of these names, in any letter case."""
        wanted = {name.lower() for name in names}
        return {index for index, name in enumerate(self.names) if name in wanted}

    def check_has_columns(self, names: list[str]) -> None:
        for name in names:
            if name not in self.names:
                raise BadInput(f'line {self._header_line}: there is no column called "{name}".')

    def check_names_are_unique(self) -> None:
        for name, count in Counter(filter(None, self.names)).items():
            if count > 1:
                raise BadInput(f'line {self._header_line}: there are two columns called "{name}".')

    def _all_rows(self) -> Iterator[NumberedRow]:
        row_length = 0

        def lines() -> Iterator[str]:
            nonlocal row_length
            for line in self._read_lines():  # With quotes, one row may span many lines.
                if (row_length := row_length + len(line)) > _MAX_ROW_LENGTH:
                    raise csv.Error(f"a row has more than {_MAX_ROW_LENGTH >> 20} MiB")
                yield line

        reader, width = csv.reader(lines(), delimiter=self.delimiter), len(self.header)
        try:
            for written in reader:
                row_length, line, cells = 0, reader.line_num, list(map(str.strip, written))
                if len(cells) > width and not any(cells[width:]):
                    del cells[width:]
                if line <= self._header_line or not any(cells) or cells[:width] == self.header:
                    continue
                if (count := len(cells)) != width:
                    advice = " Quote a value that holds a comma." if count > width else ""
                    raise BadInput(
                        f"line {line}: the row has {count} {'cell' if count == 1 else 'cells'}, "
                        f"and the header has {width}.{advice}"
                    )
                yield line, cells
        except csv.Error as error:
            # The line that made a row too long never reached the reader, which did not count it.
            line = reader.line_num + 1 if row_length > _MAX_ROW_LENGTH else reader.line_num
            raise BadInput(f"line {line}: not valid CSV: {error}.") from None


def _layout(lines: list[str], delimiter: str) -> _Layout | None:
    """Finds the header: the first row of names that is about as full as the rows below it.

    `csv.Sniffer` is not enough, because titles and decimal commas mislead it.
    """
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        parsed = [(reader.line_num, list(map(str.strip, cells))) for cells in reader]
    except csv.Error:
        return None
    rows = [(line, cells) for line, cells in parsed if any(cells)]
    for index, (line, header) in enumerate(rows[:_MAX_TITLE_ROWS]):
        below = [cells for _, cells in rows[index + 1 :]]
        columns_used = max((sum(map(bool, cells)) for cells in below[:_MAX_TITLE_ROWS]), default=0)
        names = [name for name in header if name]
        is_full = len(names) >= max(2, columns_used * _MIN_SHARE_OF_NAMED_COLUMNS)
        is_comment = header[0].startswith("#")
        if is_full and not is_comment and not NUMBER_PATTERNS["."].fullmatch(names[0]):
            fitting_share = (
                sum(len(cells) == len(header) for cells in below) / len(below) if below else 1
            )
            if fitting_share > 0.5 or (index == 0 and len(below) <= 1):
                is_clean = not (_splits_brackets(header) or re.search("[;\t]", "".join(header)))
                # The earliest header wins. Ties go to the next item of the score.
                score = (-index, is_clean, round(fitting_share, 1), len(names))
                return _Layout(score, delimiter, line, header)
    return None


def _splits_brackets(header: list[str]) -> bool:
    """True for the cells `(M`, `N` and `K)`."""
    open_brackets = [name.count("(") - name.count(")") for name in header]
    return sum(open_brackets) == 0 and any(open_brackets)
