"""Deletes jobs in short transactions, with the shared rows that no other job uses."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Engine,
    Table,
    delete,
    exists,
    func,
    select,
    update,
)

from warpwatch.model.api.job import ACTIVE
from warpwatch_orchestrator.store.sql.bulk import among, chunks, rows_among
from warpwatch_orchestrator.store.sql.database import (
    import_transaction,
    judge_transaction,
    submit_transaction,
)
from warpwatch_orchestrator.store.sql.tables import (
    alerts,
    cells,
    commits,
    environments,
    job_cells,
    jobs,
    points,
    results,
    schedules,
    series,
    submissions,
    uploads,
)

from .cascade import delete_with_dependents
from .exclusions import result_batches

_JOBS_PER_TRANSACTION = 100

BeforeDeleting = Callable[[Connection, Sequence[int]], None]
"""Is called with the ids of some results, in the transaction that then deletes them."""


def count_own_series(connection: Connection, job_ids: Collection[int]) -> int:
    """Counts the series that have values from those jobs, and from no other."""
    query = select(points.c.series_id, func.count()).join(results).group_by(points.c.series_id)
    own: dict[int, int] = {}
    for series_id, count in rows_among(connection, query, results.c.job_id, job_ids):
        own[series_id] = own.get(series_id, 0) + count
    alone = 0
    for count in set(own.values()):
        one_more = select(points.c.series_id).where(points.c.series_id == series.c.id)
        has_no_more = one_more.offset(count).limit(1).scalar_subquery().is_(None)
        ids = [series_id for series_id, own_count in own.items() if own_count == count]
        rows = rows_among(connection, select(series.c.id).where(has_no_more), series.c.id, ids)
        alone += len(list(rows))
    return alone


def count_standing_alerts(connection: Connection, job_ids: Collection[int]) -> int:
    query = select(alerts.c.id).where(alerts.c.state != "withdrawn")
    return len(list(rows_among(connection, query, alerts.c.job_id, job_ids)))


def active_bisection(connection: Connection, job_ids: Collection[int]) -> int | None:
    """A queued or running job that bisects an alert of one of those jobs."""
    query = select(jobs.c.id, alerts.c.job_id).join(alerts, alerts.c.id == jobs.c.alert_id)
    rows = connection.execute(query.where(jobs.c.status.in_(ACTIVE))).all()
    return next((row.id for row in rows if row.job_id in job_ids), None)


def bisected_alerts(connection: Connection, job_ids: Collection[int]) -> set[int]:
    query = select(jobs.c.alert_id).where(jobs.c.alert_id.is_not(None))
    return {row.alert_id for row in rows_among(connection, query, jobs.c.id, job_ids)}


def delete_jobs(
    database: Engine, job_ids: Sequence[int], before_deleting: BeforeDeleting | None = None
) -> None:
    """A job's own row goes last. So after an interruption, the same call deletes the rest."""
    for result_ids in result_batches(database, job_ids):
        with import_transaction(database) as connection:
            if before_deleting:
                before_deleting(connection, result_ids)
            _delete_results(connection, result_ids)
    for ids in chunks(reversed(job_ids), _JOBS_PER_TRANSACTION):
        with judge_transaction(database) as connection:
            _delete_rows_of_jobs(connection, ids)
    with submit_transaction(database) as connection:
        delete_unused_uploads(connection)


def delete_unused_uploads(connection: Connection) -> None:
    """Call this inside `submit_transaction`."""
    in_use = (
        select(t.c.upload_id).where(t.c.upload_id.is_not(None)) for t in (submissions, schedules)
    )
    connection.execute(delete(uploads).where(*map(uploads.c.id.not_in, in_use)))


def delete_emptied_series(connection: Connection, cell_id: int) -> None:
    """Deletes the cell's series that have no values, and the cell too if nothing else uses it."""
    own = connection.scalars(select(series.c.id).filter_by(cell_id=cell_id)).all()
    _delete(connection, series, _unused(connection, series, own, points.c.series_id))
    _delete_unused_cells(connection, [cell_id])


def _delete_results(connection: Connection, result_ids: Sequence[int]) -> None:
    chosen = among(connection, results.c.id, result_ids)
    used = connection.execute(
        select(results.c.cell_id, results.c.environment_id).where(chosen)
    ).all()
    values = select(points.c.series_id).where(among(connection, points.c.result_id, result_ids))
    series_ids = set(connection.scalars(values))
    delete_with_dependents(connection, results, chosen)
    emptied = _unused(connection, series, series_ids, points.c.series_id)
    holders = rows_among(connection, select(series.c.cell_id), series.c.id, emptied)
    cell_ids = {row.cell_id for row in (*used, *holders)}
    _delete(connection, series, emptied)
    _delete_unused_cells(connection, cell_ids)
    environment_ids = {row.environment_id for row in used}
    unused = _unused(connection, environments, environment_ids, results.c.environment_id)
    _delete(connection, environments, unused)


def _delete_rows_of_jobs(connection: Connection, job_ids: Sequence[int]) -> None:
    chosen = among(connection, jobs.c.id, job_ids)
    rows = connection.execute(
        select(*jobs.c["project_id", "commit_id", "base_commit_id"]).where(chosen)
    ).all()
    if not rows:
        return
    of_project = jobs.c.project_id == rows[0].project_id
    queued = select(job_cells.c.cell_id).where(among(connection, job_cells.c.job_id, job_ids))
    cell_ids = set(connection.scalars(queued))
    earlier = select(func.max(jobs.c.id)).where(of_project, jobs.c.schedule == schedules.c.name)
    last_jobs = update(schedules).where(among(connection, schedules.c.last_job_id, job_ids))
    connection.execute(last_jobs.values(last_job_id=earlier.where(~chosen).scalar_subquery()))
    later = of_project, jobs.c.id > min(job_ids), among(connection, jobs.c.rerun_of, job_ids)
    connection.execute(update(jobs).where(*later).values(rerun_of=None))
    delete_with_dependents(connection, jobs, chosen)
    _delete_unused_cells(connection, cell_ids)
    commit_ids = {commit for _, *both in rows for commit in both if commit}
    if unused := _unused(connection, commits, commit_ids, jobs.c.commit_id):
        bases = select(jobs.c.base_commit_id).where(
            among(connection, jobs.c.base_commit_id, unused)
        )
        _delete(connection, commits, set(unused) - set(connection.scalars(bases.where(of_project))))


def _delete_unused_cells(connection: Connection, cell_ids: Collection[int]) -> None:
    users = (results.c.cell_id, job_cells.c.cell_id, series.c.cell_id, cells.alias().c.history_in)
    if unused := set(_unused(connection, cells, cell_ids, *users)):
        steps = select(cells.c.continued_by).where(cells.c.history_in.is_not(None))
        _delete(connection, cells, unused - set(connection.scalars(steps)))


def _unused(
    connection: Connection, table: Table, ids: Collection[int], *users: ColumnElement[Any]
) -> list[int]:
    """Those of the rows that none of the columns `users` refers to."""
    query = select(table.c.id).where(*(~exists().where(user == table.c.id) for user in users))
    return [row.id for row in rows_among(connection, query, table.c.id, ids)]


def _delete(connection: Connection, table: Table, ids: Collection[int]) -> None:
    for some in chunks(ids):
        delete_with_dependents(connection, table, among(connection, table.c.id, some))
