"""tritonbench's CSV: an input's column, and then one called `PROVIDER-METRIC` for each of those."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from warpwatch.errors import BadInput, blaming
from warpwatch.records import PROVIDER, Json, Metric
from warpwatch.written_units import NONE, Unit, any_unit
from warpwatch_orchestrator.exchange.files import File
from warpwatch_orchestrator.exchange.metric_names import unit_of
from warpwatch_orchestrator.exchange.options import Hints
from warpwatch_orchestrator.exchange.rows import Row, less_derived, one_line
from warpwatch_orchestrator.exchange.sheets import Numbers, Sheet, as_param

_MS = any_unit("ms")
_UNITS: dict[str, Unit] = {
    **dict.fromkeys(("latency", "walltime", "compile_time", "cuda_time"), _MS),
    **{name: any_unit(name) for name in ("tflops", "gbps", "speedup")},
    **dict.fromkeys(("gpu_peak_mem", "cpu_peak_mem"), Unit("GB", 1, "lower", "memory")),
    "accuracy": NONE,
}
_AGGREGATES = ("average", "hashes", "geomean", "mean", "total")
_NO_MEMORY = re.compile(r"\bOOM\b|out of memory", re.IGNORECASE)
# `op_gemm_`, and then what made the temporary file's name unique.
_FILE = re.compile(r"op_(.+)_[a-z0-9_]{8}")


def recognises(sheet: Sheet) -> bool:
    return any(name.rpartition("-")[2] in _UNITS for name in sheet.names[1:] if "-" in name)


def read(file: File, hints: Hints) -> Iterator[Row]:
    sheet = Sheet(file)
    sheet.refuse_repeats()
    numbers = Numbers((text for cells in sheet.first_rows() for text in cells[1:]), hints.decimal)
    columns: dict[str, dict[str, int]] = defaultdict(dict)
    for index, name in enumerate(sheet.header):
        provider, _, metric = name.rpartition("-")
        if index and provider:
            columns[provider][one_line(metric.lower())] = index
    if "-" in sheet.names[0] and sheet.names[0].rpartition("-")[2] in _UNITS:
        raise BadInput(f'its first column must be the input, and is "{sheet.header[0]}".')
    benchmark = hints.benchmark or _FILE.sub(r"\1", file.stem)
    for line, cells in sheet.rows():
        if not cells[0]:
            raise BadInput(f"line {line}: it has no input in its first column.")
        if cells[0].lower() not in _AGGREGATES:
            params = _params(sheet.header[0], cells[0])
            for provider, its in columns.items():
                row = Row(benchmark, params | {PROVIDER: provider}, {}, timer="tritonbench")
                with blaming(f"line {line}: "):
                    _fill(row, {metric: cells[i] for metric, i in its.items()}, numbers, hints)
                yield row


def _fill(row: Row, cells: dict[str, str], numbers: Numbers, hints: Hints) -> None:
    """A provider that failed has its error in its first column, and nothing in the others."""
    metrics: dict[str, Metric] = {}
    for name, text in cells.items():
        if (value := numbers.read_or_none(re.sub(r"\s*\(±.*", "", text))) is not None:
            metrics[name] = _unit(name, hints).of(value)
    for name, text in cells.items() if metrics else ():
        if name in _UNITS and name not in metrics and name != "accuracy":
            numbers.read(text)  # Refuses all but a way of saying that there is none.
    first, *others = cells.values()
    if not metrics and first and not any(others) and first.lower() not in ("none", "n/a"):
        row.status, row.reason = "out_of_memory" if _NO_MEMORY.search(first) else "error", first
    elif "accuracy" in metrics and metrics["accuracy"].value == 0:
        row.status, row.reason = "wrong_result", "its accuracy check failed"
    row.metrics = less_derived(metrics)


def _unit(metric: str, hints: Hints) -> Unit:
    """An operator's own metrics are kept as plain numbers, unless their unit is known."""
    if metric in _UNITS and not hints.unit_named_for(metric):
        return _UNITS[metric]._replace(better=hints.better_for(metric, _UNITS[metric].better))
    return unit_of(metric, hints.model_copy(update={"unit": ["none", *hints.unit]}))


def _params(label: str, text: str) -> dict[str, Json]:
    """`(M, N, K)` over `(256, 256, 512)` gives three."""
    names = [name.strip() for name in label.strip("()").split(",")]
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        values = ast.literal_eval(text)
        if isinstance(values, tuple | list) and all(
            isinstance(v, int | float | str) for v in values
        ):
            if len(values) == len(set(names)) == len(names) > 1:
                return dict(zip(names, values, strict=True))
            return {label: list(values)}
    return {label: as_param(text)}
