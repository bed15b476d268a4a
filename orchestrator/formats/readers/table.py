"""Reads a plain CSV table with one row for each value: `name`, `value`, `unit`, `date` and more."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from operator import itemgetter
from typing import get_args

from warpwatch.model.errors import BadInput, describe_unknown
from warpwatch.model.json_values import Json
from warpwatch.model.result import Better, Status
from warpwatch.model.spreadsheet_cells import unescape_formula
from warpwatch.model.unit_parsing import Unit, any_unit, known_unit, unit_in_label
from warpwatch_orchestrator.spec.hints import Hints

from ..dates import has_day_first, parse_date
from ..files import File
from ..interface import Reader
from ..json_records import parse_json
from ..rows import ImportedRow, Run, known_text, one_line, parse_branch, parse_commit
from ..sheet_numbers import NotANumber, NumberParser, ParamColumn, parse_param

_ALIASES = {"benchmark": "name", "units": "unit", "timestamp": "date", "datetime": "date"}
_ALIASES |= {"sha": "commit", "gpu": "device"}
_ALIASES |= dict.fromkeys(("git tags", "git-tags", "git tag", "git-tag", "git_tag"), "git_tags")
_COMMON_COLUMNS = ("name", "value", "unit", "date", "commit", "branch")
_RARE_COLUMNS = ["metric", "better", "device", "status", "reason", "params"]
_RARE_COLUMNS += ["mode", "cache", "variant"]
# A table that has all of these was written by `warpwatch export`.
_EXPORT_COLUMNS = ("project", "job", "purpose", "result", "timer", "environment")
_UNREAD_EXPORT_COLUMNS = ("first_value", "first_value_is_outlier", "commit_date")
_STATUSES: dict[str, Status] = {status: status for status in get_args(Status)}
_STATUSES |= {"": "ok", "pass": "ok", "passed": "ok", "success": "ok"}
_STATUSES |= {"fail": "error", "failed": "error", "skip": "skipped"}
_DIRECTIONS: dict[str, Better | None] = {"lower": "lower", "higher": "higher", "neither": None}
_VALUE_WITH_UNIT = re.compile(r"(.*\d)\s*([^\d\s]\S*)")
_CACHE_SIZE = 4096


def recognizes(file: File) -> bool:
    """True if the file has any two typical columns. `read` then names any that is missing."""
    names = file.column_names
    typical = {"name", "benchmark", "value", "unit", "date"}.intersection(names)
    is_google_csv = {"real_time", "iterations"} <= set(names)
    return not is_google_csv and (len(typical) > 1 or {"name", "value"} <= set(_standardize(names)))


def read(file: File, hints: Hints) -> Iterator[ImportedRow]:
    file.sheet.check_names_are_unique()
    parser = _RowParser(file, hints)
    for line, cells in file.sheet.rows():
        try:
            yield parser.parse(cells)
        except BadInput as error:
            raise BadInput(f"line {line}: {error}") from None


def _standardize(names: list[str]) -> list[str]:
    """Replaces `value (ms)` by `value`, and each alias by its usual name if that is not in use."""
    bare = (re.sub(r"^value\s*[(\[].*", "value", name) for name in names)
    return [name if _ALIASES.get(name) in names else _ALIASES.get(name, name) for name in bare]


class _RowParser:
    """Parses the rows of one table. It caches units, runs and params, which repeat many times."""

    def __init__(self, file: File, hints: Hints) -> None:
        sheet, self._hints = file.sheet, hints
        names = _standardize(sheet.names)
        for name in ("name", "value"):
            if name not in names:
                raise BadInput(f'a table needs a column called "{name}".')

        # Each row gets an extra, empty cell. Index -1 selects it for every column that is absent.
        def select(columns: Sequence[str]) -> "itemgetter[tuple[int, ...]]":
            return itemgetter(*(names.index(name) if name in names else -1 for name in columns))

        # Each of these takes a row's cells, and returns those of its columns.
        self._common = select(_COMMON_COLUMNS)
        self._rare = select(_RARE_COLUMNS) if set(_RARE_COLUMNS) & set(names) else None
        self._exported = select(_EXPORT_COLUMNS) if set(_EXPORT_COLUMNS) <= set(names) else None
        not_params = {"", *_COMMON_COLUMNS, *_RARE_COLUMNS}
        if self._exported:
            not_params.update(_EXPORT_COLUMNS, _UNREAD_EXPORT_COLUMNS)
        # In any other table, `tags` may well describe a benchmark, so it is a param.
        tags = "tags" if self._exported else "git_tags"
        self._tags_at = names.index(tags) if tags in names else -1
        not_params.add(tags)
        not_params |= {name.lower() for name in hints.ignore}
        axes = {i: sheet.header[i] for i, name in enumerate(names) if name not in not_params}
        if axis_names := ", ".join(axes.values()):
            file.note(f"these columns are taken as params: {axis_names}. --ignore drops one.")
        sample, value_at = sheet.sample_rows(), names.index("value")
        values = [cells[value_at] for cells in sample]
        values += [_VALUE_WITH_UNIT.sub(r"\1", text) for text in values]
        self._numbers = NumberParser(values, hints.decimal, sheet.delimiter)
        self._axes = [(axes[i], ParamColumn((c[i] for c in sample), self._numbers)) for i in axes]
        self._axis_cells = itemgetter(*axes, -1)  # With -1, one axis gives a tuple too.
        self._column_unit = unit_in_label(sheet.header[value_at]) or sheet.unit_below(value_at)
        self._has_dates, self._day_first = "date" in names, None
        if self._has_dates and sample and not re.match(r"\d{4}", sample[0][names.index("date")]):
            self._day_first = has_day_first(cells[names.index("date")] for _, cells in sheet.rows())
        self._project: str | None = None
        self._run_starts: dict[tuple[str, str], datetime] = {}
        self._unit = lru_cache(_CACHE_SIZE)(self._parse_unit)
        self._run = lru_cache(_CACHE_SIZE)(self._parse_run)
        self._params = lru_cache(8 * _CACHE_SIZE)(self._parse_params)

    def parse(self, cells: list[str]) -> ImportedRow:
        cells = [*map(unescape_formula, cells), ""] if self._exported else [*cells, ""]
        name, text, unit, date, commit, branch = self._common(cells)
        if not name:
            raise BadInput("the row has no name.")
        params, written = self._params(self._axis_cells(cells))
        row = ImportedRow(name, params, {})
        row.written_params = written
        row.run, row.measured_at = self._run(date, commit, branch)
        if self._exported:
            project, job, purpose, *_ = self._exported(cells)
            if self._project not in (None, project):
                raise BadInput(
                    "the file has several projects. Export one with --project, or as jsonl."
                )
            self._project = project
            row.run = row.run._replace(label=job, is_untracked=purpose != "tracked")
        if tags := cells[self._tags_at]:
            row.run = row.run._replace(tags=tuple(re.split(r"[,;]?\s+", tags)))
        metric = better = ""
        if self._rare:
            metric, better, *others = self._rare(cells)
            _set_rare_fields(row, *others)
        if row.status == "ok":
            try:
                value = self._numbers.parse(text)
            except NotANumber:
                with_unit = _VALUE_WITH_UNIT.fullmatch(text)
                if not (with_unit and known_unit(with_unit[2]) and unit in ("", with_unit[2])):
                    raise
                value, unit = self._numbers.parse(with_unit[1]), with_unit[2]
            if value is not None:
                metric, parsed_unit = self._unit(unit, metric, better)
                row.metrics[metric] = parsed_unit.of(value)
        return row

    def _parse_params(self, texts: Sequence[str]) -> tuple[dict[str, Json], dict[str, Json] | None]:
        """Returns the params, and their spelling in the file if that differs."""
        cells = [(*axis, text) for axis, text in zip(self._axes, texts, strict=False) if text]
        params = {name: column.parse(text) for name, column, text in cells}
        written = {name: parse_param(text) for name, _, text in cells}
        return params, None if repr(written) == repr(params) else written

    def _parse_unit(self, text: str, metric: str, better: str) -> tuple[str, Unit]:
        """Returns the metric's name, and its unit with the direction."""
        metric = one_line(metric)
        unit = any_unit(one_line(text)) if text or self._exported else self._column_unit
        unit = unit or self._hints.unit_for(metric)
        if not unit:
            raise BadInput(
                "the row has no unit. Add a `unit` column, or give a flag like --unit ms."
            )
        if better and better.lower() not in _DIRECTIONS:
            raise BadInput(describe_unknown("direction", better, _DIRECTIONS))
        name, direction = metric or unit.metric, _DIRECTIONS.get(better.lower(), unit.better)
        return name, unit._replace(better=self._hints.better_for(name, direction))

    def _parse_run(self, date: str, commit: str, branch: str) -> tuple[Run, datetime | None]:
        """Returns the run and the row's own time. The rows of one day and commit are one run."""
        source = parse_commit(commit), parse_branch(branch)
        if not self._has_dates:
            return Run(None, *source), None
        if not date:
            raise BadInput("the row has no date.")
        at = parse_date(date, day_first=self._day_first, pattern=self._hints.date_format)
        run_start = self._run_starts.setdefault((f"{at:%F}", commit), at)
        return Run(run_start, *source), at


def _set_rare_fields(
    row: ImportedRow, device: str, status: str, reason: str, params: str, *mode_cache_variant: str
) -> None:
    if status.lower() not in _STATUSES:
        raise BadInput(describe_unknown("status", status, get_args(Status)))
    row.status, row.reason = _STATUSES[status.lower()], reason or None
    row.device = known_text(device)
    row.mode, row.cache, variant = (one_line(text) or None for text in mode_cache_variant)
    row.variant = variant or "default"
    if params:
        from_json: Json = parse_json(params) if params.startswith("{") else {"params": params}
        row.params = from_json | row.params
        if row.written_params is not None:
            row.written_params = from_json | row.written_params


READER = Reader(recognizes, read, is_sheet=True)
