"""Reads the CSV that FlashInfer's `flashinfer_benchmark.py --output_path` writes.

A row is one backend on one case. The columns are the settings of all routines together, so most
of a row is empty, and some columns appear twice. The file has no device and no date.
"""

import math
from collections.abc import Iterator

from warpwatch.model.cell import PROVIDER
from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.spec.hints import Hints

from ..files import File
from ..interface import Reader
from ..json_records import known_facts
from ..metric_units import unit_of
from ..rows import ImportedRow, benchmark_and_params, known_text, unwatch_rates
from ..sheet_numbers import NumberParser, ParamColumn, is_no_value
from ..sheets import SUMMARY_ROWS

_HEADER, _TAG = "routine,median_time,", "case_tag"
_REQUIRED_COLUMNS = ["routine", "median_time", "backend"]
_RATES = {"tflops": ("throughput", "TFLOPS"), "tb_per_sec": ("bandwidth", "TB/s")}
# What FlashInfer chose by itself. A different choice must show as a change in the same series.
_CHOICES = ("resolved_backend", "kda_variant", "kda_variant_policy", "sm_count")
_NOT_PARAMS = {"", *_REQUIRED_COLUMNS, "std_time", *_RATES, *_CHOICES}
_NOT_PARAMS |= {"refcheck", "refcheck_passed", "allow_output_mismatch", "use_cupti", "random_seed"}
_NOT_PARAMS |= {"generate_repro_command", "repro_command", _TAG}
_UNRECORDED_CHECK = (
    "some cases ran with --allow_output_mismatch, and the file does not say whether their outputs "
    "matched. Without that flag, FlashInfer leaves out a case that fails its check."
)


def recognizes(file: File) -> bool:
    return {"routine", "median_time"} <= set(file.column_names) or file.head.startswith(_HEADER)


def read(file: File, hints: Hints) -> Iterator[ImportedRow]:
    """`case_tag` is a remark, unless it separates cases that differ in a flag with no column."""
    if file.head.startswith(_HEADER) and "routine" not in file.column_names:
        raise BadInput(
            "the rows have more or fewer cells than the header. FlashInfer does not quote commas, "
            "so remove any from `case_tag` and `repro_command`."
        )
    first_tags, shared_cells = dict[int, str](), set[int]()
    for row, tag in _tagged_rows(file, hints):
        if first_tags.setdefault(cell := hash(benchmark_and_params(row)), tag) != tag:
            shared_cells.add(cell)
    for row, tag in _tagged_rows(file, hints):
        if tag and hash(benchmark_and_params(row)) in shared_cells:
            row.params[_TAG] = tag
        yield row


def _tagged_rows(file: File, hints: Hints) -> Iterator[tuple[ImportedRow, str]]:
    """Yields each row with its `case_tag`, which may be empty."""
    sheet = file.sheet
    sheet.check_has_columns(_REQUIRED_COLUMNS)
    numbers = NumberParser(sheet.sample_column("median_time"), hints.decimal, sheet.delimiter)
    settings = {
        name: ParamColumn(sheet.sample_column(name), numbers)
        for name in _written_columns(file)
        if name not in _NOT_PARAMS
    }
    for line, cells in sheet.named_rows():
        if cells["routine"].lower() in SUMMARY_ROWS:
            continue
        with error_prefix(f"line {line}: "):
            if not cells["routine"]:
                raise BadInput('it has no value for "routine". Add one, or remove the row.')
            row = ImportedRow(cells["routine"], _params(cells, settings), {})
            _set_metrics(row, cells, numbers, hints)
            # Together with the values, this tells the row from a later measurement of its cell.
            row.measurement_key = str(numbers.parse_or_none(cells.get("std_time", "")))
        row.timer = "flashinfer-cupti" if _is_set(cells, "use_cupti") else "flashinfer-events"
        row.environment = known_facts(**{name: cells.get(name) for name in _CHOICES})
        if cells.get("refcheck_passed", "").lower() == "false":
            row.status, row.reason = "wrong_result", "its reference check failed"
        elif _is_set(cells, "allow_output_mismatch") and not _is_set(cells, "refcheck_passed"):
            file.note(_UNRECORDED_CHECK)
        yield row, known_text(cells.get(_TAG)) or ""


def _written_columns(file: File) -> list[str]:
    """FlashInfer's last column is `repro_command`, so a person has added any after it."""
    names = file.sheet.names
    end = names.index("repro_command") + 1 if "repro_command" in names else len(names)
    if added := ", ".join(filter(None, file.sheet.header[end:])):
        file.note(f"the columns after repro_command are left out: {added}.")
    return names[:end]


def _is_set(cells: dict[str, str], flag: str) -> bool:
    return cells.get(flag, "").lower() == "true"


def _params(cells: dict[str, str], settings: dict[str, ParamColumn]) -> dict[str, Json]:
    """The settings that have a value, and the provider.

    A flag that is off is left out. Otherwise each flag that FlashInfer adds would start new series.
    Routines and versions differ in whether they write `torch.bfloat16` or `bfloat16`.
    """
    params = {
        name: column.parse(cells[name].removeprefix("torch."))
        for name, column in settings.items()
        if not is_no_value(cells[name]) and cells[name].lower() != "false"
    }
    provider = cells["backend"].removesuffix("*")  # A star marks the fastest backend of this run.
    if cells["routine"] == "allreduce_fusion":  # Only this column has `oneshot` or `twoshot`.
        provider = cells.get("resolved_backend") or provider
    return params | ({PROVIDER: provider} if provider else {})


def _set_metrics(
    row: ImportedRow, cells: dict[str, str], numbers: NumberParser, hints: Hints
) -> None:
    if (time := numbers.parse(cells["median_time"])) is None:
        return
    metrics = {"gpu_time": unit_of("gpu_time", hints, "ms").of(time)}
    for column, (metric, unit) in _RATES.items():
        rate = numbers.parse(cells.get(column, ""))
        if rate and 0 < rate < math.inf and 0 < time < math.inf:  # 0 and -1 mean "not computed".
            metrics[metric] = unit_of(metric, hints, unit).of(rate)
    row.metrics = unwatch_rates(metrics)


READER = Reader(recognizes, read, is_sheet=True, needs_device=False)
