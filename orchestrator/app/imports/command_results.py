"""Reads the files that a spec's command wrote, and makes a result for each cell in them."""

import base64
import io
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import cast

from warpwatch.model.batch import OUT
from warpwatch.model.cell import Cache, Cell, Mode
from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.model.json_values import canonical_json
from warpwatch.model.result import Result
from warpwatch.specs.commands import PREFIX
from warpwatch_orchestrator.formats.files import File, files_among
from warpwatch_orchestrator.formats.registry import detect_format, read_rows, reader_for
from warpwatch_orchestrator.formats.rows import ImportedRow, Run, main_value, merge_rows
from warpwatch_orchestrator.spec.hints import Hints
from warpwatch_orchestrator.store.imports.known_cells import KnownCells

from .matching.cell_matcher import CellMatcher
from .repeats import RepeatCounter

_MAX_CELLS = 20_000
# Such a file's times are local, and a long run begins hours before it ends.
_MAX_AGE_OF_NEW_RUN = timedelta(days=2)
_NO_OUTPUT = "it wrote no results to {out}, into {dir} or, if it names neither, to standard output."
_FLAG = re.compile(r"--(unit|better|x|ignore|decimal|date-format)\b")

_OutputKey = tuple[str, str]
"""A cell's benchmark, and its params, mode and cache state as JSON."""
Outputs = dict[_OutputKey, tuple[ImportedRow, Result]]


def read_command_outputs(
    name: str, hints: Hints, command_result: Result, known_cells: KnownCells, device: str
) -> tuple[Result, Outputs]:
    """Reads the files in `command_result`, the result of running the command `name`.

    Returns that result with the notes or the error from reading them, and the cells in the files.
    A command that failed may still have reported some cells.
    """
    files, command_result = command_result.files, replace(command_result, files={})
    try:
        rows, notes = _read(name, hints, files, CellMatcher(known_cells), device)
    except BadInput as error:
        return as_error(command_result, _flags_to_spec_keys(str(error))), {}
    outputs = {key: (row, _result(row, command_result)) for key, row in rows.items()}
    warnings = [*command_result.warnings, *map(_flags_to_spec_keys, notes)]
    return replace(command_result, warnings=warnings), outputs


def reported_cells(outputs: Outputs, variant: str) -> list[tuple[Cell, Result]]:
    """Each reported cell, under the command's variant, with its result."""
    return [
        (Cell(r.benchmark, r.params, cast(Mode, r.mode), cast(Cache, r.cache), variant), result)
        for r, result in outputs.values()
    ]


def rerun_result(cell: Cell, command_result: Result, outputs: Outputs) -> Result:
    """The result of one cell, after the command was run again to measure that cell."""
    if output := outputs.get(_key_of(cell)):
        _, result = output
        return result
    if command_result.status != "ok" or cell.benchmark.startswith(PREFIX):
        return command_result
    reason = "the command did not report it"
    return replace(command_result, status="skipped", reason=reason, metrics={})


def as_error(command_result: Result, reason: str) -> Result:
    """The command's result as an error. An earlier failure is kept, since it explains more."""
    if command_result.status != "ok":
        return command_result
    return replace(command_result, status="error", reason=reason, metrics={})


def _flags_to_spec_keys(message: str) -> str:
    """Readers name flags such as `--date-format`. In a spec, that is the key `date_format`."""
    return _FLAG.sub(lambda match: f"`{match[1].replace('-', '_')}`", message)


def _key_of(cell: Cell | ImportedRow) -> _OutputKey:
    return cell.benchmark, canonical_json([cell.params, cell.mode, cell.cache])


def _read(
    name: str, hints: Hints, packed: Mapping[str, str], matcher: CellMatcher, device: str
) -> tuple[dict[_OutputKey, ImportedRow], list[str]]:
    """Returns one row for each cell in the packed files, and the notes."""
    contents = {path: zlib.decompress(base64.b64decode(data)) for path, data in packed.items()}
    members = {p: (len(data), partial(io.BytesIO, data)) for p, data in contents.items() if data}
    if not (files := files_among(members)):
        raise BadInput(_NO_OUTPUT)
    rows_by_cell, notes, now = defaultdict(list), list[str](), Run(datetime.now(UTC))
    # The file `{out}` has no name of its own, so the command's name is its default benchmark.
    out_hints = hints.model_copy(update={"benchmark": hints.benchmark or name})
    for file in files:
        place, file_hints = ("its output", out_hints) if file.name == OUT else (file.name, hints)
        with error_prefix(f"{place}: "):
            for row in _rows_of(file, file_hints):
                matcher.match_params(row, device, row.run if row.run.at else now)
                rows_by_cell[_key_of(row)].append(row)
                if len(rows_by_cell) > _MAX_CELLS:
                    raise BadInput(f"a command may report at most {_MAX_CELLS:,} cells. Split it.")
        notes += file.notes
    latest = {key: _of_latest_run(rows) for key, rows in rows_by_cell.items()}
    repeats = RepeatCounter()
    repeats.add_run(
        (row.benchmark, (key, *row.metrics), main_value(row) or 0)
        for key, rows in latest.items()
        for row in rows
    )
    for benchmark in dict.fromkeys(benchmark for benchmark, _ in rows_by_cell):
        matcher.device_matcher(benchmark).note_if_new(device)
    notes += matcher.notes() + repeats.notes(only_if_values_differ=True)
    return {key: merge_rows(rows) for key, rows in latest.items()}, notes


def _rows_of(file: File, hints: Hints) -> Iterator[ImportedRow]:
    """The file's rows. If its format keeps old runs, only those of its latest run."""
    format = detect_format(file, hints)
    if not reader_for(format).keeps_old_runs:
        return read_rows(file, format, hints)
    latest = max(row.run.at for row in read_rows(file, format, hints) if row.run.at)
    if latest < datetime.now(UTC) - _MAX_AGE_OF_NEW_RUN:
        raise BadInput(
            f"the latest run in the file is from {latest:%F}, so the command added no rows. "
            "Make it overwrite the old rows, or write a new file."
        )
    return (row for row in read_rows(file, format, hints) if row.run.at == latest)


def _of_latest_run(rows: list[ImportedRow]) -> list[ImportedRow]:
    """A command may write its whole history. Only the latest run is new."""
    last = max(filter(None, (row.run.at for row in rows)), default=None)
    return [row for row in rows if row.run.at == last]


def _result(row: ImportedRow, command_result: Result) -> Result:
    """The row as a result. The worker's facts about its machine override the tool's."""
    return Result(
        row.status,
        row.reason,
        list(row.warnings),
        row.timer,
        metrics=row.metrics,
        samples={name: list(values) for name, values in row.samples.items()},
        environment={**row.environment, **command_result.environment},
        compatibility=command_result.compatibility
        if command_result.compatibility != "none"
        else None,
    )
