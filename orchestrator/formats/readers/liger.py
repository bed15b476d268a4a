"""Reads Liger-Kernel's `all_benchmark_data.csv`, which has a row for each value.

The file has no runs. Each script adds or replaces its own rows, and gives each curve a timestamp.
So the runs are inferred from the timestamps. A cell's time and memory are in separate rows with
different timestamps, and become one result.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import NamedTuple

from warpwatch.model.cell import PROVIDER
from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.model.json_values import Json
from warpwatch.model.unit_parsing import Unit, any_unit
from warpwatch_orchestrator.spec.hints import Hints

from ..dates import has_day_first, parse_date
from ..files import File
from ..interface import Reader
from ..json_records import parse_json
from ..metric_units import unit_of
from ..rows import ImportedRow, Run, known_text, one_line
from ..sheet_numbers import NumberParser, ParamColumn, is_no_value

_TYPICAL_COLUMNS = {"kernel_name", "kernel_provider", "y_value_50"}
_REQUIRED_COLUMNS = ["kernel_name", "kernel_provider", "kernel_operation_mode", "metric_name"]
_REQUIRED_COLUMNS += ["metric_unit", "x_name", "x_value", "y_value_50"]
_REQUIRED_COLUMNS += ["extra_benchmark_config_str", "gpu_name", "timestamp"]
_NEVER_EMPTY = ("kernel_name", "kernel_provider", "metric_name", "x_name", "x_value", "timestamp")
_MAX_PAUSE_IN_A_RUN = timedelta(hours=1)


class _Stamp(NamedTuple):
    """Where and when a row was measured. Sorting puts the rows of one run next to each other."""

    gpu: str
    version: str
    at: datetime
    kernel: str


def read(file: File, hints: Hints) -> Iterator[ImportedRow]:
    sheet = file.sheet
    sheet.check_names_are_unique()
    sheet.check_has_columns(_REQUIRED_COLUMNS)
    numbers = NumberParser(sheet.sample_column("y_value_50"), hints.decimal, sheet.delimiter)
    x_values = ParamColumn(sheet.sample_column("x_value"), numbers)
    runs = _infer_runs({stamp for _, _, stamp in _stamped_rows(file, hints)})
    for line, cells, stamp in _stamped_rows(file, hints):
        with error_prefix(f"line {line}: "):
            row = ImportedRow(stamp.kernel, _params(cells, x_values), {}, timer="liger")
            if (value := numbers.parse(cells["y_value_50"])) is not None:
                metric, unit = _metric_and_unit(cells["metric_name"], cells["metric_unit"], hints)
                row.metrics[metric] = unit.of(value)
        row.run, row.measured_at = runs[stamp]
        # A run's start moves when its first rows are replaced. The row's own timestamp does not.
        row.measurement_key = f"{stamp.at:%F %T}"
        row.device = stamp.gpu or None
        row.environment = {"packages": {"liger-kernel": stamp.version}} if stamp.version else {}
        yield row


def _stamped_rows(file: File, hints: Hints) -> Iterator[tuple[int, dict[str, str], _Stamp]]:
    """Yields each row's line number, its cells by column name, and its `_Stamp`."""
    sheet = file.sheet
    day_first = has_day_first(cells["timestamp"] for _, cells in sheet.named_rows())
    parse = lru_cache(1024)(partial(parse_date, day_first=day_first, pattern=hints.date_format))
    for line, cells in sheet.named_rows():
        with error_prefix(f"line {line}: "):
            if empty := [name for name in _NEVER_EMPTY if not cells[name]]:
                raise BadInput(f'it has no value for "{empty[0]}". Add one, or remove the row.')
            at = parse(cells["timestamp"])
        gpu, version = (known_text(cells.get(name)) or "" for name in ("gpu_name", "liger_version"))
        yield line, cells, _Stamp(gpu, version, at, cells["kernel_name"])


def _infer_runs(stamps: set[_Stamp]) -> dict[_Stamp, tuple[Run, datetime]]:
    """Returns each stamp's run, and the time at which its kernel began in that run.

    A run is the rows of one GPU and one version, up to the first long pause.
    """
    runs: dict[_Stamp, tuple[Run, datetime]] = {}
    run, previous, kernel_starts = Run(), None, dict[str, datetime]()
    for stamp in sorted(stamps):
        label = f"{stamp.gpu} {stamp.version}"
        if not previous or label != run.label or stamp.at - previous > _MAX_PAUSE_IN_A_RUN:
            run, kernel_starts = Run(stamp.at, label=label), {}
        runs[stamp], previous = (run, kernel_starts.setdefault(stamp.kernel, stamp.at)), stamp.at
    return runs


def _params(cells: dict[str, str], x_values: ParamColumn) -> dict[str, Json]:
    """The x value, the operation, the settings of the config, and the provider."""
    params: dict[str, Json] = {cells["x_name"]: x_values.parse(cells["x_value"])}
    if not is_no_value(operation := cells["kernel_operation_mode"]):
        params["operation"] = operation
    for name, value in _config(cells["extra_benchmark_config_str"]).items():
        if value is not None:  # A config may hold `null` in place of the x value.
            params[f"{name}_" if name in (*params, PROVIDER) else name] = value
    return params | {PROVIDER: cells["kernel_provider"]}


def _config(text: str) -> dict[str, Json]:
    try:
        config = {} if is_no_value(text) else parse_json(text)
    except BadInput:
        config = None
    if not isinstance(config, dict):
        raise BadInput(f"extra_benchmark_config_str must be a JSON object, not {text:.60}.")
    return config


def _metric_and_unit(name: str, unit_in_file: str, hints: Hints) -> tuple[str, Unit]:
    """`speed` is named after its unit, such as `time`. Liger's `MB` is 2^20 bytes."""
    name, unit_in_file = one_line(name).lower(), one_line(unit_in_file)
    metric = any_unit(unit_in_file or "ms").metric if name == "speed" else name
    return metric, unit_of(metric, hints, "MiB" if unit_in_file.upper() == "MB" else unit_in_file)


READER = Reader(
    lambda file: len(_TYPICAL_COLUMNS.intersection(file.column_names)) > 1,
    read,
    is_sheet=True,
    needs_device=False,
    keeps_old_runs=True,
)
