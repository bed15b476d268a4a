"""Reads records of PyTorch's benchmark database (schema v3): one, an array, or JSON lines."""

import marshal
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from statistics import median
from typing import NamedTuple

from pydantic import Field

from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import Json
from warpwatch.model.unit_parsing import Unit
from warpwatch_orchestrator.spec.hints import Hints

from ..dates import parse_date_or_none
from ..files import File
from ..interface import Reader
from ..json_records import (
    KnownText,
    Number,
    OptionalObject,
    ToolRecord,
    known_facts,
    parse_json,
    validate,
)
from ..metric_units import unit_of
from ..rows import ImportedRow, Run, known_text, one_line, parse_branch, parse_commit
from ..sheet_numbers import parse_param

# Keys of `extra_info` that describe a run. As params, they would give each run its own series.
_NOT_A_PARAM = re.compile(
    r"^(device|runner|failure)_|(^|_)(description|device|arch|unit|time|timestamp|date|id|url|arn"
    r"|path|dir|file|version|commit|sha|host|hostname|runner|status|reason|values|better|warpwatch)$"
)
# Some tools put their whole command line under `args`. Only these flags define the workload.
_WORKLOAD_FLAG = re.compile(
    r"(batch|parallel)_size|(in|out)put_len|max_concurrency|request_rate|dtype|quantization"
)
# Keys of a metric's `extra_info` that are outcomes of a run, such as the tokens generated.
_OUTCOME = re.compile(
    r"(num_)?(completed|failed|successful)(_requests)?|max_concurrent_requests"
    r"|total_(output|generated)_tokens\w*|spec_decode_(num_drafts|draft_tokens|accepted_tokens)"
)
_MAX_PARAM_LENGTH = 100
_DEVICE_TYPES = ("cuda", "gpu", "rocm", "xpu", "mps", "hpu", "tpu")
_CELL_KEYS = ("benchmark", "model", "inputs", "runners", "dependencies")
_RUN_KEYS = ("timestamp", "head_sha", "head_branch", "workflow_id", "run_attempt")
_CACHE_SIZE = 2**14


class _NamedSection(ToolRecord):
    """A record's `benchmark` (the suite), its `model`, or one of its `inputs`."""

    name: Json = None
    mode: Json = None
    dtype: Json = None
    backend: Json = None
    extra_info: OptionalObject


class _MetricSection(ToolRecord):
    name: str
    unit: str = ""
    extra_info: OptionalObject


class _RunnerSection(ToolRecord):
    name: KnownText = None
    type: KnownText = None
    cpu_info: KnownText = None
    gpu_info: KnownText = None
    cpu_count: Json = None


class _Record(ToolRecord):
    metric: _MetricSection
    benchmark: _NamedSection = Field(default={}, validate_default=True)
    model: _NamedSection = Field(default={}, validate_default=True)
    inputs: dict[str, _NamedSection] = Field(default_factory=dict)
    runners: list[_RunnerSection] = Field(default_factory=lambda: [_RunnerSection()])
    dependencies: dict[str, dict[str, Json]] = Field(default_factory=dict)


class _CellInExtraInfo(ToolRecord):
    """The exact cell, which warpwatch's own export adds to the model's `extra_info`."""

    params: dict[str, Json]
    mode: str | None
    cache: str | None
    variant: str


class _Template(NamedTuple):
    """What all records of one metric of one cell have in common."""

    row: ImportedRow
    metric: str
    unit: Callable[[], Unit]
    """A function, because a missing unit is an error only if there is a value."""
    shapes: Json
    """The shape of each value, if the suite lists them."""


def recognizes(file: File) -> bool:
    data = file.first_json
    first = data[0] if isinstance(data, list) and data else data
    return (
        isinstance(first, dict) and "metric" in first and ("model" in first or "benchmark" in first)
    )


def read(file: File, hints: Hints) -> Iterator[ImportedRow]:
    # A history repeats each cell and each run many times, so each is parsed once. `marshal` is
    # the fastest way to make a cache key from nested JSON.
    template_of = lru_cache(_CACHE_SIZE)(lambda key: _template(marshal.loads(key), hints))
    run_of = lru_cache(_CACHE_SIZE)(lambda key: _run(*marshal.loads(key)))
    for kind, number, data in _records(file):
        try:
            if not (isinstance(data, dict) and isinstance(data.get("metric"), dict)):
                validate(_Record, data)  # Raises an error that says what is wrong.
            metric = dict(data["metric"])
            values = metric.pop("benchmark_values", [])
            template = template_of(marshal.dumps([metric, *map(data.get, _CELL_KEYS)], 2))
            run = run_of(marshal.dumps([*map(data.get, _RUN_KEYS)], 2))
            yield from _rows(template, run, values, data.get("shape") or template.shapes)
        except BadInput as error:
            raise BadInput(f"{kind} {number}: {error}") from None


def _records(file: File) -> Iterator[tuple[str, int, Json]]:
    """Yields "line" or "record", the number of that line or record, and the record's data."""
    if file.first_json_line is None:
        records = file.document if isinstance(file.document, list) else [file.document]
        yield from (("record", number, record) for number, record in enumerate(records, 1))
        return
    for number, line in enumerate(file.lines(), 1):
        data = parse_json(line, number) if line.strip() else []
        for record in data if isinstance(data, list) else [data]:
            yield "line", number, record


def _template(sections: list[Json], hints: Hints) -> _Template:
    record = validate(_Record, dict(zip(("metric", *_CELL_KEYS), sections, strict=True)))
    row, extra = _row_without_values(record), record.metric.extra_info
    name = one_line(record.metric.name)
    if failure := known_text(extra.get("failure_type") or extra.get("failure_reason")):
        row.status, row.reason = "error", failure

    @cache
    def unit() -> Unit:
        unit_in_file = one_line(record.metric.unit or str(extra.get("unit") or ""))
        inferred = unit_of(name, hints, unit_in_file)
        if (better := extra.get("better")) is None:
            return inferred
        return inferred._replace(better=hints.better_for(name, better or None))

    return _Template(row, name, unit, record.benchmark.extra_info.get("shape"))


def _rows(template: _Template, run: Run, data: Json, shapes: Json) -> list[ImportedRow]:
    """One row for the record or, if it lists a shape for each value, one for each shape."""
    cell, name = template.row, template.metric
    # Copies the template's row. `dataclasses.replace` would be several times slower.
    row = ImportedRow(cell.benchmark, cell.params, {}, run, cell.status, cell.reason, cell.device)
    row.host_cpu, row.mode, row.cache = cell.host_cpu, cell.mode, cell.cache
    row.variant, row.timer, row.environment = cell.variant, cell.timer, cell.environment
    row.written_params = cell.written_params
    is_one_float = type(data) is list and len(data) == 1 and type(data[0]) is float
    if is_one_float and row.status == "ok" and not shapes:  # The usual record.
        row.metrics[name] = template.unit().of(data[0])
        return [row]
    items = data if isinstance(data, list) else [data]
    values = [v if type(v) is float else validate(Number, v, "benchmark_values") for v in items]
    if row.status != "ok":
        return [row]
    if not values:  # For example an accuracy check, whose outcome is a word.
        return [replace(row, status="skipped", reason=f"{name} has no number")]
    unit = template.unit()
    if isinstance(shapes, list) and len(shapes) == len(values):
        return [
            replace(
                row,
                params=row.params | {"shape": shape},
                written_params=row.written_params and row.written_params | {"shape": shape},
                metrics={name: unit.of(value)},
            )
            for shape, value in zip(shapes, values, strict=True)
        ]
    if len(values) > 1 and (finite := list(filter(math.isfinite, values))):
        values, row.samples = [median(finite)], {name: [unit.of(value).value for value in finite]}
    row.metrics[name] = unit.of(values[0])
    return [row]


def _row_without_values(record: _Record) -> ImportedRow:
    suite, model, runner = record.benchmark, record.model, record.runners[0]
    if not isinstance(name := model.name or suite.name, str):
        raise BadInput('the record needs a "name", as text, in its "model" or its "benchmark".')
    row = ImportedRow(name, {}, {}, environment=_facts(record), timer="pytorch-v3")
    row.device, row.host_cpu = _device_and_cpu(model.extra_info | suite.extra_info, runner)
    if exported := model.extra_info.get("warpwatch"):
        cell = validate(_CellInExtraInfo, parse_json(str(exported)), "model.extra_info.warpwatch")
        return replace(row, **vars(cell))
    named = {
        "suite": suite.name if model.name else None,
        "suite_mode": suite.mode,
        "dtype": suite.dtype,
        "backend": model.backend,
    }
    named = {key: value for key, value in named.items() if known_text(value)}
    for input_name, section in record.inputs.items():
        params = _params({"dtype": section.dtype, **section.extra_info})
        named |= {f"{input_name}.{key}": value for key, value in params.items()}
    flags = args if isinstance(args := suite.extra_info.get("args"), dict) else {}
    workload = _params({key: value for key, value in flags.items() if _WORKLOAD_FLAG.search(key)})
    settings = workload | _params(model.extra_info) | _params(suite.extra_info) | named
    # Floats in a metric's `extra_info`, such as a mean, differ in every run.
    extras = {k: v for k, v in _params(record.metric.extra_info).items() if type(v) is not float}
    row.params = {k: v for k, v in extras.items() if not _OUTCOME.fullmatch(k.lower())} | settings
    if len(written := extras | settings) > len(row.params):  # Some outcomes were left out.
        row.written_params = written
    return row


def _params(extra_info: dict[str, Json]) -> dict[str, Json]:
    """Parses text values, because the database stores as text what the files have as numbers."""
    return {
        key: parse_param(value) if isinstance(value, str) else value
        for key, value in extra_info.items()
        if isinstance(value, str | int | float)
        and 0 < len(str(value)) <= _MAX_PARAM_LENGTH
        and not _NOT_A_PARAM.search(key.lower())
    }


def _device_and_cpu(
    extra: dict[str, Json], runner: _RunnerSection
) -> tuple[str | None, str | None]:
    """The row's `device` and `host_cpu`. A device type such as `cuda` does not name a model."""
    device, arch = known_text(extra.get("device")), known_text(extra.get("arch"))
    gpu = runner.gpu_info
    if device and device.lower() == "cpu":
        cpu = arch or runner.cpu_info
        return f"CPU ({cpu})" if cpu else "CPU", None
    if device and device.lower().partition(":")[0] not in _DEVICE_TYPES:
        return device, None
    if model := arch or (gpu if gpu and gpu.lower() not in _DEVICE_TYPES else None):
        return model, None
    if device or gpu:
        return None, None
    # A runner that has only a name is a phone.
    return (None, runner.cpu_info) if runner.cpu_info else (runner.name, None)


def _run(timestamp: Json, sha: Json, branch: Json, *workflow_and_attempt: Json) -> Run:
    label = one_line("-".join(str(number or "") for number in workflow_and_attempt))
    return Run(parse_date_or_none(timestamp), parse_commit(sha), parse_branch(branch), label=label)


def _facts(record: _Record) -> dict[str, Json]:
    runner, packages = record.runners[0], record.dependencies.items()
    versions = {
        one_line(name): package.get("version") or package.get("sha") for name, package in packages
    }
    facts = known_facts(runner=runner.type, cpu=runner.cpu_info, cpu_count=runner.cpu_count)
    return facts | ({"packages": known_facts(**versions)} if versions else {})


READER = Reader(recognizes, read)
