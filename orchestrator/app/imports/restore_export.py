"""Stores the jobs of a warpwatch export as they were, with their marks and pinned baselines."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from sqlalchemy import Connection, Engine

from warpwatch.model.json_values import Json
from warpwatch.model.machine_code import MachineCode
from warpwatch.repository.git import Commit
from warpwatch_orchestrator.app.projects.project_choice import record_codebase
from warpwatch_orchestrator.formats.export_lines import JobLine
from warpwatch_orchestrator.store.imports import bulk_loader
from warpwatch_orchestrator.store.imports.bulk_loader import (
    BulkLoader,
    NewJob,
    NewResult,
)
from warpwatch_orchestrator.store.jobs.job_queries import latest_job
from warpwatch_orchestrator.store.kernels.stored_code import store_code
from warpwatch_orchestrator.store.projects.thresholds import add_threshold
from warpwatch_orchestrator.store.projects.visibility import is_limited, require_visible
from warpwatch_orchestrator.store.sql.database import import_transaction

from .deleted_results import MemoryRestorer, forget_deletion
from .export_spool import Line
from .import_tags import ImportTags
from .restore_series import ExportedSeries
from .spool import MAX_JOB_SIZE

# How much these count towards the size of a transaction or a buffer. A plain result counts as 1.
_JOB_WEIGHT = _DETAILED_RESULT_WEIGHT = 10


def check_projects(database: Engine, lines: Iterable[Line], project: str | None) -> None:
    """Raises `NotFound` if the export would be stored in a project that is not visible."""
    if project is None and is_limited(database):
        for kind, record in lines:
            if kind == "job":
                require_visible(database, record.project)
            elif isinstance(record, dict) and "project" in record:
                require_visible(database, record["project"])


def restore_export(
    database: Engine, lines: Iterator[Line], project: str | None
) -> Iterator[tuple[int | None, int]]:
    """Stores the `ExportSpool.lines` of an export. `project` replaces its projects.

    Yields each job's id and its count of results. The id is None if the store had the job already.
    """
    with database.connect() as connection:
        writer = _JobWriter(latest_job(connection) or 0)
        memory = MemoryRestorer(connection)
    line, series = next(lines, None), ExportedSeries(project)
    is_whole_store = not (project or is_limited(database))
    while line:
        job_ids, counts, size = list[int | None](), list[int](), 0
        tags = defaultdict[str, ImportTags](ImportTags)
        with import_transaction(database) as connection:
            while line:
                kind, record = line
                if kind == "job" and size >= MAX_JOB_SIZE:
                    break  # A transaction ends only before a job, so that none is half stored.
                if kind == "result":
                    writer.add_result(connection, record)
                    counts[-1] += 1
                    size += 1
                elif kind == "job":
                    job_ids.append(writer.start_job(connection, _new_job(record, project)))
                    _add_tags(tags[project or record.project], record)
                    series.add_job(record.project, job_ids[-1])
                    counts.append(0)
                    size += _JOB_WEIGHT
                elif kind == "machine_code":
                    code = MachineCode(record["architecture"], record["compressed"])
                    store_code(connection, {record["hash"]: code})
                elif kind == "imported" and is_whole_store:
                    memory.before_fingerprints(connection)
                    bulk_loader.add_fingerprints(connection, record["fingerprints"])
                elif kind == "import_memory" and is_whole_store:
                    memory.add_line(connection, record)
                elif kind == "codebase" and not project:
                    record_codebase(connection, record["project"], record["identity"].to_codebase())
                elif kind == "join":
                    series.add_join(record)
                elif kind == "retired":
                    series.add_retired(record)
                elif kind == "threshold":
                    values = (record[name] for name in ("benchmark", "metric", "percent"))
                    add_threshold(connection, project or record["project"], *values)
                line = next(lines, None)
            writer.flush(connection)
            for name, of_project in tags.items():
                of_project.store(connection, name)
            forget_deletion(connection, list(filter(None, job_ids)))
        yield from zip(job_ids, counts, strict=True)
    series.apply(database)


class _JobWriter:
    """Buffers results, and skips the jobs that the store had before the import began."""

    def __init__(self, last_existing_id: int) -> None:
        self._loader, self._last_existing_id = BulkLoader(), last_existing_id
        self._jobs: list[NewJob] = []
        self._weight, self._is_skipping = 0, False
        self._matched = Counter[int]()
        """How many equal jobs were skipped. Each stored job lets only one of them be skipped."""

    def start_job(self, connection: Connection, job: NewJob) -> int | None:
        """Stores the job and returns its id, or returns None if the store has it already."""
        fields, last_id = job.fields, self._last_existing_id
        key = hash(
            (fields.project, job.commit, fields.created_at, fields.cells, *fields.benchmarks)
        )
        stored = bulk_loader.count_equal_jobs(connection, job, last_id) if last_id else 0
        self._is_skipping = self._matched[key] < stored
        if self._is_skipping:
            self._matched[key] += 1
            return None
        self._loader.add_jobs(connection, [job])
        self._jobs.append(job)
        return job.id

    def add_result(self, connection: Connection, result: NewResult) -> None:
        if not self._is_skipping:
            self._jobs[-1].results.append(result)
            self._weight += _DETAILED_RESULT_WEIGHT if result.details else 1
            if self._weight >= MAX_JOB_SIZE:
                self.flush(connection)

    def flush(self, connection: Connection) -> None:
        self._loader.add_results(connection, self._jobs)
        for job in self._jobs:
            job.results.clear()
        self._jobs, self._weight = self._jobs[-1:], 0  # The last job may get more results.


def _new_job(line: JobLine, project: str | None) -> NewJob:
    name = project or line.project
    # Marking the job as imported forbids re-runs. Its spec names code that its sender may not have
    # been allowed to submit.
    imported = line.imported or "warpwatch"
    fields = replace(line, project=name, imported=imported, spec=line.spec | {"project": name})
    commit, base = _commit(line.commit), _commit(line.merge_base)
    return NewJob(fields, commit, [], merge_base=base, is_excluded=line.excluded)


def _commit(data: Json) -> Commit | None:
    return Commit(**{key: value for key, value in data.items() if key != "tags"}) if data else None


def _add_tags(tags: ImportTags, line: JobLine) -> None:
    for commit in filter(None, (line.commit, line.merge_base)):
        tags.add(commit.get("tags", ()), commit["sha"], line.created_at)
