"""The queries for judging imported jobs: which series have new values, and their results."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Text,
    case,
    cast,
    exists,
    false,
    func,
    select,
    update,
)

from warpwatch_orchestrator.model.history import SeriesKey, Value
from warpwatch_orchestrator.model.metric_rules import RULES
from warpwatch_orchestrator.store.jobs.job_queries import IS_INCLUDED
from warpwatch_orchestrator.store.jobs.verdicts import IS_IMPORTED_HISTORY
from warpwatch_orchestrator.store.series.baselines import HISTORY_ORDER, LATEST_FIRST, is_in_history
from warpwatch_orchestrator.store.sql.bulk import among, chunks, rows_among
from warpwatch_orchestrator.store.sql.tables import cells, jobs, points, projects, results, series

_IS_WATCHED = series.c.metric.in_(list(RULES)) | series.c.better.is_not(None)
_WATCHED_VALUES = (
    select(points.c.result_id).select_from(results.join(points).join(series)).where(_IS_WATCHED)
)


@dataclass(frozen=True)
class UnjudgedSeries:
    """A series, for one method, that has imported values which are not judged yet."""

    method: str
    new: int
    """How many of its values are not judged."""
    id: int
    cell: int
    benchmark: str
    metric: str
    unit: str
    better: str | None
    total: int | None
    """How many values it has in all. Not counted (None) if the new values are its latest."""

    @property
    def key(self) -> SeriesKey:
        return self.id, self.method

    def value(self, result_id: int, value: float) -> Value:
        described = (self.benchmark, self.metric, self.unit, self.method)
        return Value(result_id, self.id, *described, value, self.better)


def find_project_id(connection: Connection, name: str) -> int | None:
    project_id: int | None = connection.scalar(select(projects.c.id).filter_by(name=name))
    return project_id


def unjudged_jobs(connection: Connection, project_id: int) -> list[int]:
    """Returns the project's tracked imported jobs that are waiting to be judged, by rising id."""
    return sorted(connection.scalars(_unjudged(project_id)))


def cells_of_unjudged_jobs(connection: Connection, project_id: int) -> list[int]:
    query = select(results.c.cell_id).distinct()
    return list(connection.scalars(query.where(results.c.job_id.in_(_unjudged(project_id)))))


def unjudged_series(connection: Connection, project_id: int) -> list[UnjudgedSeries]:
    """Returns the watched series that have values from the project's unjudged jobs."""
    new_results = select(results.c.id).where(results.c.job_id.in_(_unjudged(project_id)))
    key = points.c.series_id, points.c.method
    counts = select(*key, func.count()).where(points.c.result_id.in_(new_results)).group_by(*key)
    by_method_and_count = defaultdict(list)
    for series_id, method, new in connection.execute(counts):
        by_method_and_count[method, new].append(series_id)
    first_new = _first_new_result(connection, project_id)
    unjudged: list[UnjudgedSeries] = []
    for (method, new), series_ids in by_method_and_count.items():
        unjudged += _read_series(connection, series_ids, method, new, first_new)
    return sorted(unjudged, key=lambda item: item.key)


def latest_results(connection: Connection, key: SeriesKey, count: int) -> Sequence[int]:
    """Returns the result ids of the series' latest `count` values, oldest first."""
    series_id, method = key
    query = select(points.c.result_id).where(points.c.series_id == series_id, is_in_history(method))
    newest_first = connection.scalars(query.order_by(*LATEST_FIRST).limit(count)).all()
    return array("q", reversed(newest_first))


def all_results(connection: Connection, keys: list[SeriesKey]) -> dict[SeriesKey, Sequence[int]]:
    """Returns the result ids of all the values of each series, oldest first."""
    by_series: dict[SeriesKey, Sequence[int]] = {}
    for method in {method for _, method in keys}:
        ids = [series_id for series_id, own_method in keys if own_method == method]
        own = select(points.c.result_id).where(points.c.series_id == series.c.id)
        own = own.where(is_in_history(method)).order_by(*HISTORY_ORDER, points.c.result_id)
        # One text for each series, because a row for each value would be slow.
        result_id = cast(own.correlate(series).subquery().c.result_id, Text)
        joined = select(func.aggregate_strings(result_id, " ")).scalar_subquery()
        query = select(series.c.id, joined).where(among(connection, series.c.id, ids))
        for series_id, text in connection.execute(query):
            if text:
                by_series[series_id, method] = array("q", map(int, text.split()))
    return by_series


def measured_results(connection: Connection, project_id: int, series_ids: list[int]) -> set[int]:
    """Returns the tracked results of those series that warpwatch measured, and so could re-run."""
    measured = select(jobs.c.id).filter_by(project_id=project_id, purpose="tracked")
    measured = measured.where(~IS_IMPORTED_HISTORY, IS_INCLUDED)
    if not series_ids or connection.scalar(measured.limit(1)) is None:
        return set()
    query = select(points.c.result_id).join(results).where(results.c.job_id.in_(measured))
    return set(connection.scalars(query.where(among(connection, points.c.series_id, series_ids))))


def jobs_of(connection: Connection, result_ids: Collection[int]) -> dict[int, int]:
    """Returns each result's job."""
    rows = rows_among(connection, select(results.c.id, results.c.job_id), results.c.id, result_ids)
    return {row.id: row.job_id for row in rows}


def has_more_values(connection: Connection, job_id: int, count: int) -> bool:
    """True if the job has more than `count` values of watched metrics."""
    beyond = _WATCHED_VALUES.where(results.c.job_id == job_id).offset(count).limit(1)
    return connection.scalar(beyond) is not None


def mark_as_passed(connection: Connection, job_ids: Sequence[int]) -> None:
    """Marks those jobs as judged. A job passes, or has no verdict if it has no watched value."""
    has_values = _WATCHED_VALUES.where(results.c.job_id == jobs.c.id).correlate(jobs).exists()
    passed = update(jobs).values(judged=True, verdict=case((has_values, "pass")))
    for ids in chunks(job_ids):
        connection.execute(passed.where(jobs.c.id.in_(ids)))


def _unjudged(project_id: int) -> Select[Any]:
    query = select(jobs.c.id).where(jobs.c.judged == false(), jobs.c.project_id == project_id)
    return query.where(IS_IMPORTED_HISTORY)


def _first_new_result(connection: Connection, project_id: int) -> int | None:
    """Returns the id from which all the project's tracked results are unjudged, if there is one.

    There is none if jobs that were judged before must be judged again, because their commit moved.
    """
    first_job = connection.scalar(_unjudged(project_id).order_by(jobs.c.id).limit(1))
    later = exists().where(jobs.c.project_id == project_id, jobs.c.id >= first_job)
    was_judged = later.where(IS_IMPORTED_HISTORY, jobs.c.judged | jobs.c.verdict.is_not(None))
    if connection.scalar(select(was_judged)):
        return None
    return min(connection.scalars(select(results.c.id).filter_by(job_id=first_job)), default=None)


def _read_series(
    connection: Connection, series_ids: Sequence[int], method: str, new: int, first_new: int | None
) -> Iterator[UnjudgedSeries]:
    """Reads series that each have `new` unjudged values.

    A series' values are counted only if its latest `new` values include a judged one.
    """
    values = select(points.c.result_id).where(points.c.series_id == series.c.id)
    values = values.where(is_in_history(method))
    latest = values.order_by(*LATEST_FIRST).limit(new).correlate(series).subquery()
    total: ColumnElement[Any] = values.with_only_columns(func.count()).scalar_subquery()
    if first_new is not None:
        total = case((select(func.min(latest.c.result_id)).scalar_subquery() < first_new, total))
    query = select(series.c.id, series.c.cell_id, cells.c.benchmark).join(cells).where(_IS_WATCHED)
    query = query.add_columns(*series.c["metric", "unit", "better"], total)
    for row in rows_among(connection, query, series.c.id, series_ids):
        yield UnjudgedSeries(method, new, *row)
