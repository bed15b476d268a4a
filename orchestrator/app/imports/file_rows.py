"""Reads one file's rows for an import, and applies the import's options to them."""

import posixpath
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import Annotated

from pydantic import Field

from warpwatch.model.errors import BadInput
from warpwatch.repository.git import MAX_ANCESTORS, Commit
from warpwatch_orchestrator.formats.export_lines import Count, Time
from warpwatch_orchestrator.formats.files import File
from warpwatch_orchestrator.formats.registry import read_rows, reader_for
from warpwatch_orchestrator.formats.rows import ImportedRow, Run, one_line
from warpwatch_orchestrator.model.file_formats import Format
from warpwatch_orchestrator.spec.fields import GitName, Name
from warpwatch_orchestrator.spec.hints import Hints

from .fingerprints import file_digest
from .import_tags import ImportTags
from .matching.cell_matcher import CellMatcher
from .new_jobs import why_untracked
from .spool import RunSource

_MAX_UNWATCHED_NAMES = 20
_UNKNOWN_GPU = "unknown GPU"


class ImportOptions(Hints):
    """The flags of `warpwatch import`."""

    project: Name | None = None
    """The project that gets the results."""
    codebase: str | None = None
    """The client's repository, as JSON. It chooses the project if none is named."""
    device: Name | None = None
    """The device model, for rows that name none."""
    commit: GitName | None = None
    """The commit or tag that was measured. It replaces the file's commit."""
    committed_at: Time | None = None
    """The date of `commit`."""
    depth: Count = 0
    """The number of commits in the history of `commit`, or 0 if that is unknown."""
    ordered_at: Time | None = None
    """The latest commit date among `commit` and its ancestors."""
    ancestors: Annotated[list[GitName], Field(max_length=MAX_ANCESTORS)] = Field(default=[])
    """The hashes of the nearest ancestors of `commit`."""
    branch: GitName | None = None
    """The branch that was measured. It replaces the file's branch."""
    date: Name | None = None
    """When the results were measured, for a file that has no date."""
    tracked: bool = False
    """Add runs of any branch, and runs of modified files, to the baseline."""
    dry_run: bool = False
    """Read the files and report the notes, but store nothing."""


def read_file_rows(
    file: File,
    format: Format,
    options: ImportOptions,
    default_time: datetime,
    matcher: CellMatcher,
    tags: ImportTags,
) -> Iterator[tuple[ImportedRow, RunSource]]:
    """Yields each row, matched to its cell, with its run. An undated run gets `default_time`."""
    name, reader = one_line(posixpath.basename(file.name)) or "file", reader_for(format)
    default_device = _cpu_as_device if reader.needs_device else _unknown_gpu
    digest = cache(lambda: file_digest(read_rows(file, format, options, for_digest=True)))

    @lru_cache(maxsize=4096)
    def source_of(run: Run) -> RunSource:
        undated_key = None if run.at else f"{digest()}{options.date}"
        given_date = "" if run.at else options.date or ""
        run = _apply_options(run, options, default_time, file)
        tags.add_run(run)
        # Without its tags, which would split a run whose rows do not all name them.
        return RunSource(run._replace(tags=()), format, name, undated_key, given_date)

    unwatched, changed_case = dict[str, None](), dict[str, str]()
    run, source = None, None
    for row in read_rows(file, format, options):
        if reader.is_sheet:
            matcher.header_case(row.benchmark).restore(row, changed_case)
        if row.device and options.device and row.device != options.device:
            file.note(f'the file names "{row.device}", which --device does not replace.')
        device = row.device or options.device or default_device(row, file)
        if source is None or row.run is not run:
            run, source = row.run, source_of(row.run)
        device = matcher.device_matcher(row.benchmark).match(row, device, source.run)
        matcher.match_params(row, device, source.run)
        # Finds rows with no watched metric. This loop is faster than `any`, and runs for every row.
        for metric in row.metrics.values():
            if metric.better:
                break
        else:
            if row.metrics and len(unwatched) < _MAX_UNWATCHED_NAMES:
                unwatched[next(iter(row.metrics))] = None
        yield row, source
    for written, stored in changed_case.items():
        file.note(f'"{written}" is taken as "{stored}", which its history has.')
    for metric_name in unwatched:
        file.note(f'"{metric_name}" raises no alerts, unless you give --better lower or higher.')


def _cpu_as_device(row: ImportedRow, file: File) -> str:
    if not row.host_cpu:
        raise BadInput(
            f'the file does not say what "{row.benchmark}" ran on. Give --device, as in '
            "--device 'NVIDIA H100 80GB HBM3' or --device 'CPU (AMD EPYC 7763)'."
        )
    file.note(f"the file names no GPU, so its device is CPU ({row.host_cpu}). See --device.")
    return f"CPU ({row.host_cpu})"


def _unknown_gpu(row: ImportedRow, file: File) -> str:
    file.note(
        f'the file names no GPU, so its device is "{_UNKNOWN_GPU}". Give --device to keep results '
        "from different GPUs apart."
    )
    return _UNKNOWN_GPU


def _apply_options(run: Run, options: ImportOptions, default_time: datetime, file: File) -> Run:
    """Returns the run with the commit, branch and time that it is stored with."""
    if run.at and run.at > datetime.now(UTC) + timedelta(days=2):
        file.note("the file has dates in the future, which will stay last in their histories.")
    commit = run.commit
    if not (run.at or options.date or options.committed_at or (commit and commit.committed_at)):
        file.note("the file has no date, so it counts as measured now. Give --date to set one.")
    if options.commit:
        if commit and not options.commit.startswith(commit.sha):
            run = run._replace(tags=())  # They belong to the commit that is being replaced.
        ancestry = (options.ordered_at, tuple(options.ancestors))
        commit = Commit(options.commit, options.committed_at, options.depth, "", *ancestry)
    branch = options.branch or run.branch
    run = run._replace(at=run.at or default_time, commit=commit, branch=branch)
    if not options.tracked and (reason := why_untracked(run)):
        file.note(f"a run stays out of the baseline, since {reason}. --tracked lets it in.")
    return run
