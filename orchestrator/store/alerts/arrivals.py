"""The queries for silence alerts, which report that expected results have stopped arriving.

They read when imports and schedules last ran, and when cells last had values. A dict by cell uses
the id of the cell that holds the series (`HISTORY_CELL`).
"""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, ScalarSelect, exists, func, select

from warpwatch.model.api.alert import LIVE
from warpwatch.model.result import FAILURES
from warpwatch_orchestrator.model.history import CellRun, Place
from warpwatch_orchestrator.store.jobs.verdicts import IS_IMPORTED_HISTORY
from warpwatch_orchestrator.store.series.baselines import (
    HISTORY_ORDER,
    IS_TRACKED,
    JOB_PLACE,
    LATEST_FIRST,
    is_before,
)
from warpwatch_orchestrator.store.series.retirements import retired_cells
from warpwatch_orchestrator.store.sql.bulk import chunks, rows_among
from warpwatch_orchestrator.store.sql.tables import (
    alert_changes,
    alerts,
    cells,
    commits,
    jobs,
    points,
    projects,
    results,
    schedules,
    series,
)

from .judged_cells import HAS_A_VALUE_IN_EVERY_RUN, HISTORY_CELL, RUN_COLUMNS, WAS_ATTEMPTED

# `previous_job` looks at the series of this many of a job's cells.
_CELLS_TRIED = 20
_FAILURES = (
    select(*JOB_PLACE, results.c.measured_at, *RUN_COLUMNS, IS_IMPORTED_HISTORY)
    .select_from(cells.join(results).join(jobs))
    .outerjoin(commits, commits.c.id == jobs.c.commit_id)
    .where(results.c.purpose == "tracked", results.c.status.in_(sorted(FAILURES)))
)


class ImportedRun(NamedTuple):
    """One run of another tool. If it was imported from several files, it has several jobs."""

    at: datetime
    job: int
    """The first of its jobs."""


class LastValue(NamedTuple):
    """A cell's latest tracked value, in the order of history."""

    place: Place
    result: int
    series: int


class FailedRun(NamedTuple):
    place: Place
    run: CellRun
    is_imported: bool


class ScheduleHealth(NamedTuple):
    """How a schedule's last slot and last job went. `next_at` is None if it is paused."""

    project: str
    name: str
    next_at: datetime | None
    last_slot: datetime | None
    skipped_because: str | None
    job: int | None
    job_status: str | None
    job_reason: str | None
    job_changed_at: datetime | None
    """When the last job finished or, if it has not, when it was created."""


def as_run_time(moment: datetime) -> datetime:
    """Drops the microseconds that an import adds to tell the files of one run apart."""
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


def imported_runs(
    connection: Connection, project_id: int, max_jobs: int | None = None
) -> list[ImportedRun]:
    """Returns the runs of the project's latest `max_jobs` tracked imported jobs, oldest first."""
    query = select(jobs.c.created_at, jobs.c.commit_id, jobs.c.id)
    query = query.where(jobs.c.project_id == project_id, IS_IMPORTED_HISTORY)
    rows = connection.execute(query.order_by(jobs.c.created_at.desc()).limit(max_jobs))
    runs = {(as_run_time(created_at), commit): job_id for created_at, commit, job_id in rows}
    return sorted(ImportedRun(at, job_id) for (at, _), job_id in runs.items())


def last_imported_runs(connection: Connection) -> list[tuple[int, str, datetime]]:
    """Returns each project's id and name, and the time of its latest tracked imported run."""
    latest = select(jobs.c.created_at).where(jobs.c.project_id == projects.c.id)
    latest = latest.where(IS_IMPORTED_HISTORY).order_by(jobs.c.created_at.desc()).limit(1)
    rows = connection.execute(select(projects.c.id, projects.c.name, latest.scalar_subquery()))
    return [(project_id, name, as_run_time(at)) for project_id, name, at in rows if at]


def last_values(connection: Connection, project_id: int) -> dict[int, LastValue]:
    """Returns the latest value of each of the project's cells."""
    last = points.alias()
    is_last = (last.c.series_id == series.c.id) & (last.c.result_id == _latest(points.c.result_id))
    query = (
        select(series.c.cell_id, *(last.c[column.name] for column in HISTORY_ORDER))
        .add_columns(last.c.result_id, series.c.id)
        .select_from(cells.join(series).join(last, is_last))
        .where(cells.c.project_id == project_id, HAS_A_VALUE_IN_EVERY_RUN)
    )
    values = (
        (cell_id, LastValue(Place(*place), result_id, series_id))
        for cell_id, *place, result_id, series_id in connection.execute(query)
    )
    return dict(sorted(values))  # If a cell has several series, this keeps the latest.


def latest_times(
    connection: Connection, series_ids: Collection[int], count: int
) -> dict[int, list[datetime]]:
    """Returns, for each series, the sorted times of its latest `count` values."""
    query = select(series.c.id, *(_latest(points.c.measured_at, back) for back in range(count)))
    rows = rows_among(connection, query, series.c.id, series_ids)
    return {series_id: sorted(as_run_time(at) for at in times if at) for series_id, *times in rows}


def last_imported_at(connection: Connection, history_cells: Collection[int]) -> dict[int, datetime]:
    """Returns the time of each cell's most recent run, if that run was imported and succeeded.

    Retired cells are left out, so they are never silent.
    """
    latest = func.max(jobs.c.created_at)
    imported = latest.filter(IS_IMPORTED_HISTORY & (results.c.status == "ok"))
    query = select(HISTORY_CELL, latest, imported).select_from(cells.join(results).join(jobs))
    query = query.where(results.c.purpose == "tracked", WAS_ATTEMPTED).group_by(HISTORY_CELL)
    times: dict[int, datetime] = {}
    for ids in chunks(set(history_cells) - retired_cells(connection, history_cells)):
        rows = connection.execute(query.where(cells.c.id.in_(ids) | cells.c.history_in.in_(ids)))
        times |= {cell: as_run_time(at) for cell, at, imported_at in rows if at == imported_at}
    return times


def history_cells_of(connection: Connection, cell_ids: Collection[int]) -> set[int]:
    return {row[0] for row in rows_among(connection, select(HISTORY_CELL), cells.c.id, cell_ids)}


def failures(connection: Connection, cell_ids: Collection[int]) -> dict[int, list[FailedRun]]:
    """Returns each cell's tracked failures under any of its names, in the order of history."""
    holders = history_cells_of(connection, cell_ids)
    others = rows_among(connection, select(cells.c.id), cells.c.history_in, holders)
    names = holders | {row.id for row in others}
    by_cell = defaultdict(list)
    rows = sorted(rows_among(connection, _FAILURES, cells.c.id, names), key=lambda row: row[:4])
    for ordered_at, depth, measured_at, *run_columns, is_imported in rows:
        if (run := CellRun(*run_columns)).is_broken:
            place = Place(ordered_at, depth, measured_at)
            by_cell[run.history_cell].append(FailedRun(place, run, is_imported))
    return by_cell


def latest_failures(connection: Connection, job_ids: Collection[int]) -> dict[int, Place]:
    """Returns the place of each cell's latest tracked failure in those jobs."""
    rows = rows_among(connection, _FAILURES, results.c.job_id, job_ids)
    runs = sorted((Place(*row[:3]), row[3], CellRun(*row[3:-1])) for row in rows)
    return {run.history_cell: place for place, _, run in runs if run.is_broken}


def projects_of_tracked_jobs(connection: Connection, job_ids: Collection[int]) -> set[int]:
    query = select(jobs.c.project_id).distinct().where(jobs.c.purpose == "tracked")
    return {row.project_id for row in rows_among(connection, query, jobs.c.id, job_ids)}


def is_measured_since(connection: Connection, job_id: int, since: datetime) -> bool:
    """True if warpwatch itself has measured one of that job's cells after `since`."""
    cell_ids = select(results.c.cell_id).where(results.c.job_id == job_id).correlate(None)
    later = exists().where(results.c.cell_id.in_(cell_ids), results.c.purpose == "tracked")
    later = later.where(jobs.c.id == results.c.job_id, jobs.c.created_at > since)
    return bool(connection.scalar(select(later.where(~IS_IMPORTED_HISTORY))))


def previous_job(connection: Connection, job_id: int, place: Place) -> int | None:
    """Returns the latest tracked job before `place` that has one of that job's first cells."""
    first_results = select(results.c.id).filter_by(job_id=job_id, status="ok").limit(_CELLS_TRIED)
    series_ids = select(points.c.series_id).where(points.c.result_id.in_(first_results))
    earlier = select(*HISTORY_ORDER, results.c.job_id).join(results)
    earlier = earlier.where(IS_TRACKED, is_before(place)).order_by(*LATEST_FIRST).limit(1)
    candidates = (
        connection.execute(earlier.where(points.c.series_id == series_id)).first()
        for series_id in connection.scalars(series_ids).all()
    )
    latest = max(filter(None, candidates), default=None)  # Rows compare in the order of history.
    return latest.job_id if latest else None


def silent_cells(connection: Connection, project_id: int, at: datetime) -> dict[int, int]:
    """Returns the imported cells that have a live silence alert, each with its last job.

    Cells whose last job is not before `at` are left out.
    """
    last_run = jobs.alias()
    query = (
        select(alert_changes.c.cell_id, last_run.c.id)
        .select_from(alert_changes.join(alerts).join(jobs))
        .join(results, results.c.id == alert_changes.c.before_result_id)
        .join(last_run, last_run.c.id == results.c.job_id)
        .where(alerts.c.project_id == project_id, alerts.c.kind == "silence")
        .where(alerts.c.state.in_(LIVE), ~alert_changes.c.recovered)
        .where(IS_IMPORTED_HISTORY, last_run.c.created_at < at)
    )
    return {row.cell_id: row.id for row in connection.execute(query)}


def schedule_health(connection: Connection) -> list[ScheduleHealth]:
    own = schedules.c["request", "name", "next_at", "last_slot", "last_skipped_because"]
    changed_at = func.coalesce(jobs.c.finished_at, jobs.c.created_at)
    query = select(projects.c.name, *own, *jobs.c["id", "status", "reason"], changed_at)
    rows = connection.execute(query.select_from(schedules.outerjoin(jobs).outerjoin(projects)))
    return [
        ScheduleHealth(request.get("project") or last_project or "default", *rest)
        for last_project, request, *rest in rows
    ]


def last_finished_job(connection: Connection, schedule: str) -> int:
    """Returns the id of the schedule's latest job with the status `done`, or 0."""
    query = select(jobs.c.id).where(jobs.c.schedule == schedule, jobs.c.status == "done")
    return connection.scalar(query.order_by(jobs.c.id.desc()).limit(1)) or 0


def _latest(column: Any, skipped: int = 0) -> ScalarSelect[Any]:
    """Selects a column of the latest tracked value of the enclosing query's series."""
    query = select(column).where(points.c.series_id == series.c.id, IS_TRACKED)
    query = query.order_by(*LATEST_FIRST).offset(skipped).limit(1)
    return query.correlate(series).scalar_subquery()
