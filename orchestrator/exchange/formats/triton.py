"""The CSV that `triton.testing.perf_report` saves: x columns, and then one for each line."""

import re
from collections.abc import Iterator, Sequence

from warpwatch.errors import BadInput, blaming, unknown
from warpwatch.records import PROVIDER, Json
from warpwatch.written_units import Unit, known_unit, unit_in_label
from warpwatch_orchestrator.exchange.files import File
from warpwatch_orchestrator.exchange.options import Hints
from warpwatch_orchestrator.exchange.rows import Row
from warpwatch_orchestrator.exchange.sheets import Numbers, Sheet, as_param

# In newer releases, a line's column ends in the plot's `ylabel`, which may be empty.
_LABELLED = re.compile(r"(.+?) \(((?:[^()]|\([^()]*\))*)\)")
_ASK = "Name the x columns with --x, as in --x M,N,K."


def odd_column(sheet: Sheet) -> str | None:
    """A date, or a metric of its own: Triton's lines all have one unit."""
    labelled, _ = _labelled(sheet.header)
    for index, name in enumerate(sheet.header):
        last = re.split(r"[\s_]", name.strip("()[]"))[-1].strip("([")
        has_a_unit = index and index not in labelled and len(last) > 1 and known_unit(last)
        if has_a_unit or name.lower() in ("date", "timestamp", "datetime", "commit"):
            return name
    return None


def read(file: File, hints: Hints) -> Iterator[Row]:
    sheet = Sheet(file)
    sheet.refuse_repeats()
    sample, columns = sheet.first_rows(), [i for i, name in enumerate(sheet.header) if name]
    numbers = Numbers((text for cells in sample for text in cells), hints.decimal, sheet)
    labelled, label = _labelled(sheet.header)
    xs = _told(sheet, hints.x) or [i for i in columns if labelled and i not in labelled]
    xs = xs or _inferred(file, sheet, columns, sample, numbers)
    lines = {i: labelled.get(i, sheet.header[i]) for i in columns if i not in xs}
    unit, benchmark = _unit(label, hints), hints.benchmark or file.stem
    sizes = [] if hints.x else [i for i in xs if _is_of_numbers(i, sample, numbers)]
    for line, cells in sheet.rows():
        with blaming(f"line {line}: "):
            for text in (cells[i] for i in sizes if cells[i] not in ("", "None")):
                if numbers.read_or_none(text) is None:
                    raise BadInput(f'"{text:.60}" is no number. If it is an x value, give --x.')
            params = {_axis(sheet.header[i]): _x_value(cells[i], numbers) for i in xs}
            values = {name: numbers.read(cells[i]) for i, name in lines.items()}
        for name, value in values.items():
            metrics = {} if value is None else {unit.metric: unit.of(value)}
            yield Row(benchmark, params | {PROVIDER: name}, metrics)


def _is_of_numbers(column: int, sample: list[list[str]], numbers: Numbers) -> bool:
    return sum(numbers.read_or_none(cells[column]) is None for cells in sample) * 2 <= len(sample)


def _axis(name: str) -> str:
    return name + "_" * (name == PROVIDER)


def _labelled(header: Sequence[str]) -> tuple[dict[int, str], str]:
    """The lines' names by column, and their label. A name may end in brackets of its own."""
    found = {
        i: named for i, name in enumerate(header) if i and (named := _LABELLED.fullmatch(name))
    }
    label = found[max(found)][2] if len(header) - 1 in found else None
    lines = {index: named[1] for index, named in found.items() if named[2] == label}
    is_a_label = label == "" or (label and unit_in_label(label))
    return (lines, label or "") if is_a_label else ({}, "")


def _unit(label: str, hints: Hints) -> Unit:
    if not (unit := unit_in_label(label) or hints.unit_for(None)):
        raise BadInput(
            "a Triton CSV does not say what its values are. Give --unit, as in --unit ms, "
            "--unit GB/s or --unit TFLOPS."
        )
    return unit._replace(better=hints.better_for(unit.metric, unit.better))


def _told(sheet: Sheet, names: Sequence[str]) -> list[int]:
    names = [name.strip() for text in names for name in text.split(",")]
    for name in names:
        if name.lower() not in sheet.names:
            raise BadInput(f"--x: {unknown('column', name, sheet.header)}")
    return [sheet.names.index(name.lower()) for name in names]


def _inferred(
    file: File, sheet: Sheet, columns: list[int], sample: list[list[str]], numbers: Numbers
) -> list[int]:
    """Sizes are whole, or text. Measurements have fractions."""

    def is_measured(column: int) -> bool:
        values = [numbers.read_or_none(cells[column]) for cells in sample if cells[column]]
        known = [value for value in values if value is not None]
        is_text = len(known) * 2 < len(values)
        return not is_text and not (any(known) and all(value.is_integer() for value in known))

    first = next((n for n, i in enumerate(columns) if n and is_measured(i)), None)
    if first is None and len(columns) > 2:
        raise BadInput(f"nothing shows where its x columns end and its lines begin. {_ASK}")
    xs = columns[: first or 1]
    if (
        len({tuple(cells[i] for i in xs) for cells in sample}) < len(sample)
        and len(columns) - len(xs) > 1
    ):
        names = ", ".join(sheet.header[i] for i in xs)
        raise BadInput(f"some rows have the same {names}, so there may be more x columns. {_ASK}")
    if len(xs) > 1 or is_measured(xs[0]):
        names = ", ".join(sheet.header[i] for i in xs)
        file.notes.append(f"its x columns are taken to be {names}. If that is wrong, give --x.")
    return xs


def _x_value(text: str, numbers: Numbers) -> Json:
    """pandas writes 512 as 512.000000 when the row also holds fractions."""
    if (number := numbers.read_or_none(text)) is None or not re.search(r"[.,]|^[-1-9]", text):
        return as_param(text)
    return int(number) if number.is_integer() else number
