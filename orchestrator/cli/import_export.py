"""`warpwatch import` and `warpwatch export`."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated, cast, get_args

from typer import Exit

from warpwatch.client.result_files import format_for, write_atomically
from warpwatch.model.api.alert import KINDS
from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.model.json_values import Json
from warpwatch.repository.tags import require_commit_or_hash
from warpwatch_orchestrator.garbage_collection import never_collecting
from warpwatch_orchestrator.model.file_formats import ExportFormat, Format

from . import exit_status, options
from .backends import open_backend
from .options import Text, Texts, argument, one_of, option
from .output import print_json

_MAX_RESULTS_IN_TABLES = 500

_FILES = argument("FILE", "Result files, folders or zip archives. - is standard input.")
_IMPORT_FORMAT = option(
    "--format NAME", f"One of: {', '.join(get_args(Format))}. Default: it is detected."
)
_EXPORT_FORMAT = option("--format NAME", f"One of: {', '.join(get_args(ExportFormat))}.")
_UNIT = option("--unit [METRIC=]UNIT", "The unit of values that have none: ms, GB/s or none.")
_DEVICE = option("--device MODEL", "The device that was measured, if the file does not name it.")
_BETTER = option("--better [METRIC=]WAY", "lower or higher, if the unit does not imply it.")
_TRACKED = option("--tracked", "Add runs of other branches or of modified files to the baseline.")
_BENCHMARK = option("--benchmark NAME", "For a file that names no benchmark, such as a Triton CSV.")
_DATE_FORMAT = option("--date-format PATTERN", "How dates are written, such as %d/%m/%Y.")
_OUTPUT = option("--output -o FILE", "The file to write. Default: standard output.")


def import_results(
    files: Annotated[list[str], _FILES],
    format: Annotated[Text, _IMPORT_FORMAT] = None,
    unit: Annotated[Texts, _UNIT] = None,
    device: Annotated[Text, _DEVICE] = None,
    better: Annotated[Texts, _BETTER] = None,
    project: options.Project = None,
    commit: Annotated[Text, option("--commit REF", "The commit or tag that was measured.")] = None,
    branch: Annotated[Text, option("--branch NAME", "The branch that was measured.")] = None,
    date: Annotated[Text, option("--date WHEN", "For a file without dates. Default: now.")] = None,
    tracked: Annotated[bool, _TRACKED] = False,
    benchmark: Annotated[Text, _BENCHMARK] = None,
    prefix: Annotated[Text, option("--prefix TEXT", "A prefix for all benchmark names.")] = None,
    x: Annotated[Texts, option("--x M,N", "The x columns of a Triton CSV.")] = None,
    ignore: Annotated[Texts, option("--ignore NAME", "Leave out this column or param.")] = None,
    decimal: Annotated[Text, option("--decimal MARK", "The decimal mark: point or comma.")] = None,
    date_format: Annotated[Text, _DATE_FORMAT] = None,
    dry_run: Annotated[bool, option("--dry-run", "Read the files, but store nothing.")] = False,
    details: options.Details = False,
    as_json: options.AsJson = False,
) -> None:
    """Import results from other tools, or from an export.

    An import cannot be undone, so try --dry-run first. The exit status is 1 if the results raise a
    confirmed regression or failure.
    """
    with never_collecting():
        from warpwatch_orchestrator.app.imports.import_report import MAX_REPORTED_RESULTS
        from warpwatch_orchestrator.render.imported import print_import
        from warpwatch_orchestrator.render.job_document import result_document

    flags: dict[str, Json] = {"format": format, "unit": unit, "better": better, "x": x}
    flags |= {"benchmark": benchmark, "prefix": prefix, "ignore": ignore, "decimal": decimal}
    flags |= {"date": date, "date_format": date_format, "device": device, "project": project}
    flags |= {"branch": branch, "tracked": tracked, "dry_run": dry_run, **_commit_options(commit)}
    set_flags = {name: value for name, value in flags.items() if value}
    limit = MAX_REPORTED_RESULTS if as_json else _MAX_RESULTS_IN_TABLES
    with tempfile.TemporaryDirectory() as folder, open_backend() as backend:
        paths = [_save_stdin(Path(folder)) if name == "-" else name for name in files]
        report = backend.import_files(paths, limit=limit, details=details, **set_flags)
    if as_json:
        print_json(vars(report) | {"results": list(map(result_document, report.results))})
    else:
        print_import(report, details=details)
    if any(KINDS[a.kind].fails_gate and a.confirmed and a.state == "open" for a in report.alerts):
        raise Exit(exit_status.FAILED)


def _commit_options(name: Text) -> dict[str, Json]:
    """Returns the import options for `--commit`.

    If the local checkout has the commit, they include its date and its ancestors, which decide its
    position in a history.
    """
    with error_prefix("--commit: "):
        commit = require_commit_or_hash(Path(), name) if name else None
    if not (commit and commit.committed_at and commit.ordered_at):
        return {"commit": name}
    return {
        "commit": commit.sha,
        "committed_at": commit.committed_at.isoformat(),
        "depth": commit.depth,
        "ordered_at": commit.ordered_at.isoformat(),
        "ancestors": list(commit.ancestors),
    }


def _save_stdin(folder: Path) -> str:
    """Copies standard input to a file in `folder`, and returns the file's path."""
    with (folder / "stdin").open("wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    return file.name


def export_results(
    output: Annotated[Path | None, _OUTPUT] = None,
    format: Annotated[Text, _EXPORT_FORMAT] = None,
    project: options.OnlyProject = None,
    job: Annotated[int | None, option("--job ID", "Only this job.", min=1)] = None,
    benchmark: options.OnlyBenchmark = None,
    since: Annotated[Text, option("--since DATE", "Only jobs from this date on.")] = None,
    commit: Annotated[Text, option("--commit REF", "Only jobs at this commit or tag.")] = None,
) -> None:
    """Write stored results to a file.

    The default format is jsonl, unless FILE ends in .csv or .parquet. A FILE that ends in .gz is
    gzipped. Only jsonl is complete: importing it restores the same series.
    """
    from warpwatch_orchestrator.formats.dates import parse_date_option
    from warpwatch_orchestrator.store.imports.export_rows import ExportScope

    format = format or format_for(output)
    one_of("format", get_args(ExportFormat))(format)
    if format == "parquet" and output is None and sys.stdout.isatty():
        raise BadInput("Parquet cannot be printed to a terminal. Give --output FILE.")
    with error_prefix("--since: "):
        start = parse_date_option(since) if since else None
    scope = ExportScope(project, job, start, benchmark, commit)
    with open_backend() as backend:
        chunks = backend.export(cast(ExportFormat, format), scope)
        if output:
            write_atomically(output, chunks)
        else:
            for chunk in chunks:
                sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
