"""Stores the progress of a job's planning, and then the job's cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

from sqlalchemy import Connection, Engine, delete, select, update

from warpwatch.authoring.renames import previous_cells
from warpwatch.model.api.job import ACTIVE
from warpwatch.model.json_values import Json
from warpwatch.model.source_options import SourceOptions
from warpwatch.specs.provenance import Provenance
from warpwatch_orchestrator.model.job_benchmark import JobBenchmark
from warpwatch_orchestrator.spec.matrix import Matrix, MatrixCell
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.spec.submission import Priority
from warpwatch_orchestrator.spec.trials import Trial
from warpwatch_orchestrator.store.projects.renames import inherit_history
from warpwatch_orchestrator.store.projects.shared_rows import (
    cell_row,
    find_or_insert,
    identity_of,
    project_id,
)
from warpwatch_orchestrator.store.service import owners
from warpwatch_orchestrator.store.sql.bulk import chunks
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.raw_inserts import insert_typed_columns
from warpwatch_orchestrator.store.sql.tables import cells, job_cells, jobs, submissions

from .queue import JobQueue
from .rows import lock_active, update_job
from .submissions import insert_job, update_submission


@dataclass(frozen=True)
class PendingJob:
    """A job that was submitted to a server, and is queued or running."""

    id: int
    priority: Priority
    project_id: int
    created_at: datetime
    is_planned: bool


def pending_jobs(database: Engine) -> list[PendingJob]:
    job, is_planned = jobs.c, jobs.c.models.is_not(None)
    query = select(job.id, job.priority, job.project_id, job.created_at, is_planned)
    query = query.join(submissions)
    with database.connect() as connection:
        rows = connection.execute(query.where(jobs.c.status.in_(ACTIVE)).order_by(jobs.c.id))
        return [PendingJob(*row) for row in rows]


def begin_planning(database: Engine, job_id: int) -> None:
    """Makes this process the job's owner, counts the attempt, and deletes any earlier cells."""
    with write_transaction(database) as connection:
        if (row := lock_active(connection, job_id)) and row.status == "queued":
            update_job(connection, job_id, owner=owners.this_process(), models=None)
            connection.execute(delete(job_cells).where(job_cells.c.job_id == job_id))
            update_submission(connection, job_id, plannings=submissions.c.plannings + 1)


def uncount_planning(database: Engine, job_id: int) -> None:
    """Undoes the count of `begin_planning`, for an attempt that failed for an outside reason."""
    counted = (submissions.c.job_id == job_id, submissions.c.plannings > 0)
    with write_transaction(database) as connection:
        connection.execute(
            update(submissions).where(*counted).values(plannings=submissions.c.plannings - 1)
        )


def set_project(connection: Connection, job_id: int, project: str) -> int:
    """Sets the project of a submitted job, in its spec and request too. Returns the project id."""
    query = select(submissions.c.request, jobs.c.spec).join(jobs).where(jobs.c.id == job_id)
    request, spec = connection.execute(query).one()
    new_id, named = project_id(connection, project), {"project": project}
    update_job(connection, job_id, project_id=new_id, spec=spec | named)
    update_submission(connection, job_id, request=request | named)
    return new_id


def update_owned_job(database: Engine, job_id: int, **documents: Json) -> None:
    """Sets columns of a job, unless it has ended or another process has adopted it."""
    with write_transaction(database) as connection:
        if lock_active(connection, job_id, owners.this_process()):
            update_job(connection, job_id, **documents)


def set_note(database: Engine, job_id: int, text: str | None) -> None:
    """Sets the text that tells users what an active job is doing or waiting for."""
    with write_transaction(database) as connection:
        if lock_active(connection, job_id):
            update_job(connection, job_id, note=text)


def enqueue(
    database: Engine, job_id: int, matrix: Matrix, models: Sequence[str], root: str | None
) -> Iterator[None]:
    """Stores the job's cells. Yields between transactions, so that a large job blocks no other.

    Paths are stored relative to `root`, because each node keeps the files in a different folder.
    """
    owner, spans, position, group_start = owners.this_process(), {}, 0, 0
    for model in models:
        first = position
        of_model = chain.from_iterable(matrix.cells(entry, model) for entry in matrix.entries)
        for chunk in chunks(of_model):
            with write_transaction(database) as connection:
                if not (job := lock_active(connection, job_id, owner)):
                    return
                rows = [cell_row(job.project_id, identity_of(p.cell, model)) for p in chunk]
                ids = find_or_insert(connection, cells, ["digest"], rows)
                old_names = _former_digests(job.project_id, model, matrix, ids, chunk)
                inherit_history(connection, old_names, tracked=job.purpose == "tracked")
                group_starts = []
                for offset, matrix_cell in enumerate(chunk):
                    if matrix_cell.starts_group:
                        group_start = position + offset
                    group_starts.append(group_start)
                insert_typed_columns(
                    connection,
                    job_cells,
                    position=range(position, position + len(ids)),
                    cell_id=ids,
                    group_start=group_starts,
                    job_id=[job_id] * len(ids),
                    state=["waiting"] * len(ids),
                    attempt=[1] * len(ids),
                )
                position += len(ids)
            yield
        spans[model] = [first, position]
    benchmarks = {
        benchmark.name: JobBenchmark(
            benchmark.source.removeprefix(f"{root}/") if root else benchmark.source,
            benchmark.source_hash,
            list(benchmark.axes),
            benchmark.versus,
            benchmark.variants,
            None if benchmark.options == SourceOptions() else benchmark.options,
            benchmark.slow_imports,
        )
        for benchmark in (entry.info for entry in matrix.entries)
    }
    with write_transaction(database) as connection:
        if lock_active(connection, job_id, owner):
            update_job(
                connection, job_id, benchmarks=benchmarks, models=spans, cells=position, note=None
            )


def create_job(
    database: Engine,
    spec: Spec,
    matrix: Matrix,
    models: Sequence[str],
    provenance: Provenance,
    root: str | None = None,
    trial: Trial | None = None,
    **columns: object,
) -> JobQueue:
    """Stores a job that this process will dispatch itself, with all its cells waiting."""
    with write_transaction(database) as connection:
        job_id = insert_job(
            connection, spec, provenance, trial, owner=owners.this_process(), **columns
        )
    for _ in enqueue(database, job_id, matrix, models, root):  # Each step is one transaction.
        pass
    return JobQueue(database, job_id)


def _former_digests(
    project_id: int, model: str, matrix: Matrix, ids: Sequence[int], placed: Sequence[MatrixCell]
) -> dict[int, list[str]]:
    """For each cell of a renamed benchmark, by id, returns its digests under its former names."""
    renamed = {entry.info.name: entry.info.renamed_from for entry in matrix.entries}
    return {
        cell_id: [
            cell_row(project_id, identity_of(former, model))["digest"]
            for former in previous_cells(cell, renamed[cell.benchmark])
        ]
        for cell_id, (cell, _) in zip(ids, placed, strict=True)
        if renamed[cell.benchmark]
    }
