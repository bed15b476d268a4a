"""Stores which jobs are excluded, and takes their values out of history or puts them back.

An excluded job's results and values get the purpose `excluded`. Every query for a baseline reads
one purpose, so none of them needs another condition. The marks on those values are kept.
"""

from collections.abc import Collection, Iterator, Sequence

from sqlalchemy import ColumnElement, Connection, Engine, Select, func, select, update

from warpwatch.model.api.job import ACTIVE, EXCLUDED
from warpwatch.model.errors import NotFound
from warpwatch_orchestrator.model.job import Exclusion, JobRecord
from warpwatch_orchestrator.store.sql.bulk import among, chunks, rows_among
from warpwatch_orchestrator.store.sql.database import judge_transaction
from warpwatch_orchestrator.store.sql.tables import (
    alert_events,
    alerts,
    cells,
    jobs,
    pins,
    points,
    projects,
    results,
    series,
)

RESULTS_PER_TRANSACTION = 2000


def count_corrections(connection: Connection, project_id: int) -> int:
    """A number that rises whenever one of the project's jobs is excluded or included."""
    return connection.scalar(select(projects.c.corrections).filter_by(id=project_id)) or 0


def project_name(connection: Connection, project_id: int) -> str:
    if name := connection.scalar(select(projects.c.name).filter_by(id=project_id)):
        return str(name)
    raise NotFound("the job's project has just been deleted.")


def note_correction(connection: Connection, project_id: int) -> None:
    counted = update(projects).values(corrections=projects.c.corrections + 1)
    connection.execute(counted.filter_by(id=project_id))


def history_stamp(connection: Connection, project_id: int) -> list[int]:
    """Numbers that change whenever the project's baselines, pins or alerts do."""
    judged = select(func.count()).where(jobs.c.project_id == project_id, jobs.c.judged)
    events = select(func.max(alert_events.c.id)).join(alerts).filter_by(project_id=project_id)
    pinned = select(func.sum(pins.c.result_id)).select_from(pins.join(series).join(cells))
    queries = (
        judged.where(jobs.c.purpose == "tracked"),
        events,
        pinned.where(cells.c.project_id == project_id),
    )
    return [int(connection.scalar(query) or 0) for query in queries]


def jobs_of_import(connection: Connection, job: JobRecord) -> list[int]:
    """The jobs that the import of `job` has made in its project. Empty if that is not known."""
    if job.import_id is None:
        return []
    query = select(jobs.c.id).filter_by(project_id=job.project_id, import_id=job.import_id)
    return sorted(connection.scalars(query.where(jobs.c.id >= job.import_id)))


def both_sides(connection: Connection, job: JobRecord) -> list[int]:
    """The job, and the other side if it is one side of a comparison."""
    other = job.against
    if job.trial == "a":
        query = select(jobs.c.id).filter_by(project_id=job.project_id, against=job.id)
        other = connection.scalar(query.where(jobs.c.id > job.id))
    return sorted(filter(None, [job.id, other]))


def count_results(connection: Connection, job_ids: Collection[int]) -> int:
    query = select(func.count()).select_from(results)
    return sum(row[0] for row in rows_among(connection, query, results.c.job_id, job_ids))


def first_active(connection: Connection, job_ids: Collection[int]) -> int | None:
    query = select(jobs.c.id).where(jobs.c.status.in_(ACTIVE))
    return min((row.id for row in rows_among(connection, query, jobs.c.id, job_ids)), default=None)


def read_states(connection: Connection, job_ids: Collection[int]) -> dict[int, Exclusion | None]:
    rows = rows_among(connection, select(jobs.c.id, jobs.c.exclusion), jobs.c.id, job_ids)
    return {row.id: row.exclusion for row in rows}


def set_states(connection: Connection, job_ids: Collection[int], state: Exclusion | None) -> None:
    """A job that has not been judged yet no longer waits for that."""
    for ids in chunks(job_ids):
        change = update(jobs).where(among(connection, jobs.c.id, ids))
        connection.execute(change.values(exclusion=state, judged=True))


def is_changing(project_id: int) -> ColumnElement[bool]:
    """Selects the project's jobs that are being excluded or included."""
    return jobs.c.exclusion.in_(["excluding", "including"]) & (jobs.c.project_id == project_id)


def changing_jobs(connection: Connection, project_id: int) -> dict[int, Exclusion]:
    query = select(jobs.c.id, jobs.c.exclusion).where(is_changing(project_id))
    return {row.id: row.exclusion for row in connection.execute(query)}


def results_of(connection: Connection, job_ids: Collection[int]) -> set[int]:
    rows = rows_among(connection, select(results.c.id), results.c.job_id, job_ids)
    return {row.id for row in rows}


def result_batches(database: Engine, job_ids: Sequence[int]) -> Iterator[list[int]]:
    """Yields the ids of the jobs' results. No connection is held while the caller writes."""
    for some_jobs in chunks(job_ids, 100):
        with database.connect() as connection:
            ids = sorted(results_of(connection, some_jobs))
        yield from chunks(ids, RESULTS_PER_TRANSACTION)


def move_values(database: Engine, job_ids: Sequence[int]) -> None:
    """Gives the jobs' results and values the purpose that goes with each job's `exclusion`."""
    for ids in result_batches(database, job_ids):
        with judge_transaction(database) as connection:
            if leaving := connection.scalars(_in_state(connection, ids, "excluding")).all():
                _set_purposes(connection, leaving, EXCLUDED, EXCLUDED)
            if entering := connection.scalars(_in_state(connection, ids, "including")).all():
                of_job = select(jobs.c.purpose).where(jobs.c.id == results.c.job_id)
                of_result = select(results.c.purpose).where(results.c.id == points.c.result_id)
                _set_purposes(
                    connection, entering, of_job.scalar_subquery(), of_result.scalar_subquery()
                )


def _in_state(connection: Connection, result_ids: Sequence[int], state: Exclusion) -> Select[int]:
    of_job = select(jobs.c.exclusion).where(jobs.c.id == results.c.job_id).scalar_subquery()
    return select(results.c.id).where(among(connection, results.c.id, result_ids), of_job == state)


def _set_purposes(
    connection: Connection, result_ids: Sequence[int], of_results: object, of_values: object
) -> None:
    # A re-run keeps its purpose, by which its job's page finds it.
    firsts = among(connection, results.c.id, result_ids), results.c.purpose != "confirmation"
    connection.execute(update(results).where(*firsts).values(purpose=of_results))
    values = update(points).where(among(connection, points.c.result_id, result_ids))
    connection.execute(values.values(purpose=of_values))
