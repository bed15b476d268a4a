"""Reads tritonbench's CSV: a column of inputs, then columns that are named `PROVIDER-METRIC`."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from warpwatch.model.cell import PROVIDER
from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.model.json_values import Json
from warpwatch.model.result import Metric
from warpwatch.model.unit_parsing import NO_UNIT, Unit, any_unit
from warpwatch_orchestrator.spec.hints import Hints

from ..files import File
from ..interface import Reader
from ..metric_units import unit_of
from ..rows import ImportedRow, one_line, unwatch_rates
from ..sheet_numbers import NumberParser, ParamColumn, is_no_value, parse_param
from ..sheets import SUMMARY_ROWS

_UNITS: dict[str, Unit] = {
    **dict.fromkeys(("latency", "walltime", "compile_time", "cuda_time"), any_unit("ms")),
    **{name: any_unit(name) for name in ("tflops", "gbps", "speedup")},
    **dict.fromkeys(("gpu_peak_mem", "cpu_peak_mem"), Unit("GB", 1, "lower", "memory")),
    "accuracy": NO_UNIT,
}
_OUT_OF_MEMORY = re.compile(r"\bOOM\b|out of memory", re.IGNORECASE)
# A spreadsheet's error, or a number that someone has edited. It is not a provider's error message.
_DAMAGED_NUMBER = re.compile(
    r"#[A-Z/0]+[!?]?|#+|(\S+ )?\W?\d+[.,\N{FULLWIDTH FULL STOP}]\d+ ?\S{0,3}"
)
# tritonbench writes a temporary file: `op_`, the operator, and eight random characters.
_FILE_NAME = re.compile(r"op_(.+)_[a-z0-9_]{8}")


def read(file: File, hints: Hints) -> Iterator[ImportedRow]:
    sheet = file.sheet
    sheet.check_names_are_unique()
    if _is_metric(sheet.names[0]):
        raise BadInput(f'the first column must be the input, but it is "{sheet.header[0]}".')
    sample = sheet.sample_rows()
    numbers = NumberParser((text for cells in sample for text in cells[1:]), hints.decimal)
    inputs = ParamColumn((cells[0] for cells in sample), numbers)
    # The index and the unit of each column, by provider and metric.
    columns: dict[str, dict[str, int]] = defaultdict(dict)
    units: dict[str, dict[str, Unit | None]] = defaultdict(dict)
    for index, name in enumerate(sheet.header):
        provider, _, metric = name.rpartition("-")
        if index and provider:
            metric = one_line(metric.lower())
            columns[provider][metric] = index
            units[provider][metric] = sheet.unit_below(index)
    benchmark = hints.benchmark or _FILE_NAME.sub(r"\1", file.stem)
    ignored = sheet.columns_named(hints.ignore)
    if sheet.units_row:  # It is not stored, but it is part of the file's digest.
        for indexes in columns.values():
            row = ImportedRow(benchmark, {}, {}, is_result=False)
            texts = {metric: sheet.units_row[index] for metric, index in indexes.items()}
            _set_metrics_and_status(row, texts, numbers, hints, {})
            yield row
    for line, cells in sheet.rows():
        if (is_no_value(cells[0]) and cells[0] != "None") or cells[0].startswith("#"):
            raise BadInput(f"line {line}: it has no input in its first column.")
        if cells[0].lower() in (*SUMMARY_ROWS, "hashes"):
            continue
        written = params = _parse_input(sheet.header[0], cells[0])
        if isinstance(number := inputs.parse(cells[0]), int | float):
            params = {sheet.header[0]: number}
        for provider, indexes in columns.items():
            row = ImportedRow(benchmark, params | {PROVIDER: provider}, {}, timer="tritonbench")
            row.written_params = written | {PROVIDER: provider}
            row.is_result = not ignored.issuperset(indexes.values())
            texts = {metric: cells[index] for metric, index in indexes.items()}
            with error_prefix(f"line {line}: "):
                _set_metrics_and_status(row, texts, numbers, hints, units[provider])
            yield row


def _is_metric(name: str) -> bool:
    return "-" in name and name.rpartition("-")[2] in _UNITS


def _set_metrics_and_status(
    row: ImportedRow,
    cells: dict[str, str],
    numbers: NumberParser,
    hints: Hints,
    units: dict[str, Unit | None],
) -> None:
    """Sets the row's metrics and status from one provider's cells, which are keyed by metric.

    A provider that failed has its error message in its first column, and nothing in the others.
    """
    metrics: dict[str, Metric] = {}
    for name, text in cells.items():
        if (value := numbers.parse_or_none(re.sub(r"\s*\(±.*", "", text))) is not None:
            metrics[name] = _unit(name, hints, units.get(name)).of(value)
    for name, text in cells.items():
        if metrics and name in _UNITS and name not in metrics and name != "accuracy":
            numbers.parse(text)  # Raises unless the cell is empty or a placeholder.
    first, *others = cells.values()
    if not metrics and first and not any(others) and first.lower() not in ("none", "n/a"):
        if _DAMAGED_NUMBER.fullmatch(first) and first.upper() != "#N/A" and row.is_result:
            raise BadInput(f'"{first:.60}" is not a number.')
        row.status, row.reason = "out_of_memory" if _OUT_OF_MEMORY.search(first) else "error", first
    elif "accuracy" in metrics and metrics["accuracy"].value == 0:
        row.status, row.reason = "wrong_result", "its accuracy check failed"
    row.metrics = unwatch_rates(metrics)


def _unit(metric: str, hints: Hints, below: Unit | None) -> Unit:
    """The metric's unit. `below` is the unit under the column's header, if the sheet has one.

    An operator's custom metrics are kept as plain numbers, unless their unit is known.
    """
    if metric in _UNITS and not hints.unit_named_for(metric):
        unit = below if below and below.base == _UNITS[metric].base else _UNITS[metric]
        return unit._replace(better=hints.better_for(metric, unit.better))
    return unit_of(metric, hints.model_copy(update={"unit": ["none", *hints.unit]}))


def _parse_input(header: str, text: str) -> dict[str, Json]:
    """The params of an input. The header `(M, N, K)` with `(256, 256, 512)` gives three params."""
    names = [name.strip() for name in header.strip("()").split(",")]
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        values = ast.literal_eval(text)
        if type(values) in (tuple, list) and all(isinstance(v, int | float | str) for v in values):
            if len(values) == len(set(names)) == len(names) > 1:
                return dict(zip(names, values, strict=True))
            return {header: list(values)}
    return {header: parse_param(text)}


READER = Reader(lambda file: any(map(_is_metric, file.column_names[1:])), read, is_sheet=True)
