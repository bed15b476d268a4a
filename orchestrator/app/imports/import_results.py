"""The use case of `warpwatch import`: reads the files, stores their runs as jobs, and judges them.

All files are read into the spool before anything is stored, so a bad file adds nothing. Results
are stored in several transactions. If the import is interrupted, repeating it adds the rest.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import chain

from sqlalchemy import Connection, Engine

from warpwatch.model.api.imports import Imported, ImportReport
from warpwatch.model.cell_key import CellKey
from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.model.labels import cell_label
from warpwatch.model.units import show_quantity
from warpwatch.repository.tags import TagTargets
from warpwatch_orchestrator.app.projects.project_choice import accept_project, propose_project
from warpwatch_orchestrator.formats.dates import parse_date_option
from warpwatch_orchestrator.formats.files import File
from warpwatch_orchestrator.formats.registry import detect_format
from warpwatch_orchestrator.garbage_collection import collect_between_batches
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.spec.codebase import parse_codebase
from warpwatch_orchestrator.store.imports.bulk_loader import BulkLoader, add_fingerprints
from warpwatch_orchestrator.store.imports.import_memory import import_key
from warpwatch_orchestrator.store.imports.known_cells import KnownCells
from warpwatch_orchestrator.store.projects.shared_rows import project_id
from warpwatch_orchestrator.store.projects.tags import commits_of_tags
from warpwatch_orchestrator.store.projects.visibility import require_visible
from warpwatch_orchestrator.store.sql.database import import_transaction

from .deleted_results import take_deleted_cells
from .export_spool import ExportSpool
from .file_rows import ImportOptions, read_file_rows
from .finish_import import ImportJudge
from .import_report import build_import_report
from .import_tags import ImportTags
from .matching.cell_matcher import CellMatcher
from .new_jobs import new_job
from .repeats import RepeatCounter
from .restore_export import check_projects, restore_export
from .spool import MAX_JOB_SIZE, RunSource, Spool, SpooledRow

_MAX_FILES = 10_000
_MAX_JOBS_PER_TRANSACTION = 2000
_JOBS_REPORTED, _ROWS_IN_A_DRY_RUN = 1000, 6

_SpooledJobs = list[tuple[RunSource, list[SpooledRow]]]


def import_and_report(
    database: Engine,
    files: Sequence[File],
    options: ImportOptions,
    destinations: Sequence[Destination],
    *,
    limit: int,
    details: bool,
    by: str | None = None,
    git_tags: TagTargets | None = None,
) -> ImportReport:
    """Imports the files, and reports up to `limit` results. The API and the command call this."""
    imported = import_files(database, files, options, destinations, by, git_tags)
    return build_import_report(database, imported, limit, details=details)


def import_files(
    database: Engine,
    files: Sequence[File],
    options: ImportOptions,
    destinations: Sequence[Destination] = (),
    by: str | None = None,
    git_tags: TagTargets | None = None,
) -> Imported:
    """Imports the files, and queues notifications of any alerts.

    `by` is a token's name. `git_tags` are those of the repository that the import is run in.
    """
    if not 0 < len(files) <= _MAX_FILES:
        raise BadInput(f"give 1 to {_MAX_FILES:,} result files, not {len(files):,}.")
    codebase = None if options.project else parse_codebase(options.codebase)
    with database.connect() as connection:
        project = options.project or propose_project(connection, codebase)
        require_visible(connection, project)
        key = import_key(connection, project)
    imported, tags = Imported(dry_run=options.dry_run), ImportTags(git_tags)
    with closing(Spool(key)) as spool, closing(ExportSpool()) as export_spool:
        known_cells = KnownCells(database, project)
        _read_files(files, options, known_cells, spool, export_spool, tags, imported)
        exports = export_spool.exports
        for export in exports:
            with error_prefix(f"{export.name}: "):
                check_projects(database, export_spool.lines(export), options.project)
        if options.dry_run:
            imported.notes += map(_describe_row, spool.first_rows(_ROWS_IN_A_DRY_RUN))
            imported.added = spool.row_count + sum(export.results for export in exports)
            return imported
        for export in exports:
            lines = export_spool.lines(export)
            for job_id, count in restore_export(database, lines, options.project):
                _count_job(imported, job_id, count)
        if spool.row_count:
            with import_transaction(database) as connection:
                accept_project(connection, project, codebase)
                # The repository chose the project, or it has the commit that was measured.
                is_related = bool(not options.project or options.ordered_at)
                tags.store(connection, project, is_related=is_related)
        judge = _store_runs(database, spool, project, options.tracked, by, imported)
    judge.judge(database, destinations, imported)
    return imported


def _read_files(
    files: Sequence[File],
    options: ImportOptions,
    known_cells: KnownCells,
    spool: Spool,
    export_spool: ExportSpool,
    tags: ImportTags,
    imported: Imported,
) -> None:
    """Adds each export to `export_spool`, and each file of another tool to `spool`."""
    with error_prefix("--date: "):
        now = parse_date_option(options.date) if options.date else datetime.now(UTC)
    matcher = CellMatcher(known_cells)
    for index, file in enumerate(files):
        with error_prefix(f"{file.name}: "), closing(file):
            if (format := detect_format(file, options)) == "warpwatch":
                export_spool.add(file)
            else:
                default_time = now + timedelta(microseconds=index)  # Keeps the files in order.
                spool.add(read_file_rows(file, format, options, default_time, matcher, tags))
        if format not in imported.formats:
            imported.formats.append(format)
        imported.notes += [f"{file.name}: {note}" for note in file.notes]
    imported.notes += matcher.notes()
    if len(files) > 1 and spool.shared_undated_benchmark:
        imported.notes.append(
            f'several files without dates have "{spool.shared_undated_benchmark}". They count as '
            "its runs, in the order given. Import different programs separately, with --prefix."
        )


def _store_runs(
    database: Engine, spool: Spool, project: str, tracked: bool, by: str | None, imported: Imported
) -> ImportJudge:
    """Stores each spooled run as a job, and counts it in `imported`."""
    loader, judge, repeats = BulkLoader(), ImportJudge(project), RepeatCounter()
    with collect_between_batches() as collect:
        for batch in _batches(spool):
            with import_transaction(database) as connection:
                runs = _register_new_rows(connection, project, batch, imported)
                runs = _with_tags_resolved(connection, project, runs)
                jobs = [new_job(*run, project, by, tracked=tracked) for run in runs]
                loader.add_jobs(connection, jobs)
                loader.add_results(connection, jobs)
            for job, (source, rows) in zip(jobs, runs, strict=True):
                _count_job(imported, job.id, len(job.results))
                has_suites = source.format == "github-action-benchmark"
                judge.add(job, suite=source.run.label if has_suites else "")
                if len(rows) > len(job.results):
                    repeats.add_run(map(_as_repeat, rows))
            del batch[:], runs, jobs  # Frees these rows before the next batch is read.
            collect()
    imported.notes += repeats.notes()
    return judge


def _with_tags_resolved(connection: Connection, project: str, runs: _SpooledJobs) -> _SpooledJobs:
    """Replaces each commit that is given as a tag. A row's fingerprint keeps the given name."""
    given = [source.run.commit for source, _ in runs]
    resolved = commits_of_tags(connection, project_id(connection, project), given)
    return [
        (source._replace(run=source.run._replace(commit=resolved.get(commit, commit))), rows)
        for commit, (source, rows) in zip(given, runs, strict=True)
    ]


def _batches(spool: Spool) -> Iterator[_SpooledJobs]:
    """Groups the jobs into small transactions, so that a server's writes never wait for long."""
    batch: _SpooledJobs = []
    size = 0
    for source, rows in spool.jobs():
        if size + len(rows) > MAX_JOB_SIZE or len(batch) == _MAX_JOBS_PER_TRANSACTION:
            yield batch
            batch, size = [], 0
        batch.append((source, rows))
        size += len(rows)
    if batch:
        yield batch


def _register_new_rows(
    connection: Connection, project: str, batch: _SpooledJobs, imported: Imported
) -> _SpooledJobs:
    """Stores the rows' fingerprints, and returns the rows that are new. Counts the others.

    A row that an earlier job of the batch has is not new. Two versions of a file share such rows.
    """
    by_job = [[value for row in rows for value in row.fingerprints] for _, rows in batch]
    seen = add_fingerprints(connection, list(chain.from_iterable(by_job)))
    new_jobs = []
    deleted = take_deleted_cells(connection, project, batch)
    for (source, rows), fingerprints, gone in zip(batch, by_job, deleted, strict=True):
        new_rows = rows
        if not seen.isdisjoint(fingerprints):
            new_rows = [
                row for row in rows if row.cell in gone or seen.isdisjoint(row.fingerprints)
            ]
        seen.update(fingerprints)
        imported.already_there += len(rows) - len(new_rows)
        if new_rows:
            new_jobs.append((source, new_rows))
    return new_jobs


def _count_job(imported: Imported, job_id: int | None, results: int) -> None:
    """`job_id` is None for a job that the store already had."""
    if job_id is None:
        imported.already_there += results
    else:
        imported.added += results
        imported.jobs_added += 1
        imported.jobs.append(job_id)
        del imported.jobs[:-_JOBS_REPORTED]


def _as_repeat(row: SpooledRow) -> tuple[str, tuple[object, ...], float]:
    """The row in the form that `RepeatCounter.add_run` takes."""
    benchmark = row.cell[0]
    values = {metric: value for metric, _, _, value, *_ in row.values}
    return benchmark, (row.cell, *values), next(iter(values.values()), 0)


def _describe_row(row: SpooledRow) -> str:
    benchmark, params, mode, cache, variant, device = row.cell
    cell = CellKey(benchmark, json.loads(params), mode, cache, variant, device)
    values = ", ".join(f"{name} {show_quantity(v, unit)}" for name, unit, _, v, *_ in row.values)
    minute = row.measured_at[: len("YYYY-MM-DD HH:MM")]
    return f"{minute}, {cell_label(cell)} on {cell.device}: {values or row.status}"
