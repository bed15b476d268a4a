"""Reads the histories that excluding or including jobs changes, with those jobs' own results."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Select, Text, func, select, type_coerce

from warpwatch.model.api.job import EXCLUDED
from warpwatch_orchestrator.analysis.detection.confirmation import Rerun
from warpwatch_orchestrator.model.history import CellRun, SeriesKey, Value, place_of
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.model.metric_rules import is_watched
from warpwatch_orchestrator.store.alerts.judged_cells import (
    HISTORY_CELL,
    RUN_COLUMNS,
    last_good_results,
)
from warpwatch_orchestrator.store.jobs.job_queries import IS_INCLUDED
from warpwatch_orchestrator.store.jobs.verdicts import IS_IMPORTED_HISTORY
from warpwatch_orchestrator.store.series.baselines import HISTORY_ORDER, JOB_PLACE, is_in_history
from warpwatch_orchestrator.store.sql.bulk import among, chunks, rows_among
from warpwatch_orchestrator.store.sql.tables import cells, commits, jobs, points, results, series

from .exclusions import is_changing

_WITH_COMMITS = jobs.outerjoin(commits, commits.c.id == jobs.c.commit_id)
_IS_FROM_ANOTHER_TOOL = func.coalesce(jobs.c.imported, "warpwatch") != "warpwatch"


class ChangedSeries(NamedTuple):
    named: Value
    """Names the series and the method. Its result and value are 0."""
    cell: int


class StoredValues(NamedTuple):
    """A series' tracked and excluded values, oldest first, without those of a slow machine."""

    rows: Sequence[Row[*tuple[Any, ...]]]
    """Each has the series, the result, the value, the mark and the purpose."""
    has_earlier: bool


def changed_series(connection: Connection, project_id: int) -> list[ChangedSeries]:
    """The watched series in which the tracked jobs that are changing have values."""
    own = select(results.c.id).where(results.c.job_id.in_(_changing(project_id)))
    keys = select(points.c.series_id, points.c.method).where(points.c.result_id.in_(own))
    methods = defaultdict(list)
    for series_id, method in connection.execute(keys.distinct()):
        methods[series_id].append(method)
    query = select(series, cells.c.benchmark).join(cells).order_by(series.c.id)
    return [
        ChangedSeries(Value(0, s.id, s.benchmark, s.metric, s.unit, method, 0, s.better), s.cell_id)
        for s in rows_among(connection, query, series.c.id, sorted(methods))
        if is_watched(s.metric, s.better)
        for method in methods[s.id]
    ]


def changed_cells(connection: Connection, project_id: int) -> set[int]:
    """The cells that hold the series of the tracked jobs that are changing."""
    own = select(results.c.cell_id).where(results.c.job_id.in_(_changing(project_id)))
    return set(connection.scalars(select(HISTORY_CELL).where(cells.c.id.in_(own))))


def first_changed_time(connection: Connection, project_id: int) -> datetime | None:
    """The earliest `ordered_at` of the tracked jobs that are changing."""
    query = select(JOB_PLACE[0]).select_from(_WITH_COMMITS).order_by(JOB_PLACE[0]).limit(1)
    first: datetime | None = connection.scalar(query.where(jobs.c.id.in_(_changing(project_id))))
    return first


def read_values_since(
    connection: Connection, keys: Collection[SeriesKey], since: datetime, context: int
) -> dict[SeriesKey, StoredValues]:
    """Each series' values from `since` on, and at least `context` earlier ones if it has them."""
    by_bound = defaultdict(list)
    for method in {method for _, method in keys}:
        earlier = select(points.c.ordered_at).where(points.c.series_id == series.c.id)
        earlier = earlier.where(is_in_history(method), points.c.ordered_at < since)
        earlier = earlier.order_by(points.c.ordered_at.desc()).offset(context).limit(1)
        ids = [series_id for series_id, own_method in keys if own_method == method]
        bounds = select(series.c.id, earlier.scalar_subquery())
        for series_id, bound in rows_among(connection, bounds, series.c.id, ids):
            by_bound[method, bound].append(series_id)
    found = {}
    for (method, bound), ids in by_bound.items():
        query = select(*points.c["series_id", "result_id", "value", "mark", "purpose"]).where(
            among(connection, points.c.series_id, ids),
            points.c.purpose.in_(["tracked", EXCLUDED]),
            points.c.method == method,
            points.c.mark.is_distinct_from("machine"),
            *([points.c.ordered_at >= bound] if bound else []),
        )
        query = query.order_by(points.c.series_id, *HISTORY_ORDER, points.c.result_id)
        for series_id, rows in groupby(connection.execute(query).all(), itemgetter(0)):
            found[series_id, method] = StoredValues(list(rows), bound is not None)
    return found


def read_reruns(
    connection: Connection, series_ids: Collection[int]
) -> dict[SeriesKey, dict[int, list[Rerun]]]:
    """The re-runs that gave a value, by series and by the result that they repeated."""
    first = results.alias("first")
    is_first = (first.c.job_id == results.c.job_id) & (first.c.cell_id == results.c.cell_id)
    query = (
        select(points.c.series_id, points.c.method, points.c.value, first.c.id)
        .add_columns(results.c.worker.is_distinct_from(first.c.worker))
        .select_from(points.join(results).join(first, is_first))
        .where(points.c.purpose.in_(["confirmation", EXCLUDED]))
        .where(results.c.purpose == "confirmation", first.c.purpose != "confirmation")
    )
    reruns: dict[SeriesKey, dict[int, list[Rerun]]] = defaultdict(lambda: defaultdict(list))
    rows = rows_among(connection, query.order_by(results.c.id), points.c.series_id, series_ids)
    for series_id, method, value, result, is_elsewhere in rows:
        reruns[series_id, method][result].append(Rerun(value, False, bool(is_elsewhere), {}))
    return reruns


def unjudged_results(connection: Connection, project_id: int) -> set[int]:
    waiting = select(jobs.c.id).filter_by(judged=False, project_id=project_id)
    return set(connection.scalars(select(results.c.id).where(results.c.job_id.in_(waiting))))


def backfilled_results(connection: Connection, project_id: int) -> set[int]:
    samples = select(jobs.c.id).filter_by(project_id=project_id, trial="backfill")
    return set(connection.scalars(select(results.c.id).where(results.c.job_id.in_(samples))))


def imported_results(connection: Connection, result_ids: Collection[int]) -> set[int]:
    """Those of the results that another tool measured."""
    query = select(results.c.id).join(jobs).where(_IS_FROM_ANOTHER_TOOL)
    return {row.id for row in rows_among(connection, query, results.c.id, result_ids)}


def tracked_among(connection: Connection, job_ids: Collection[int]) -> list[int]:
    query = select(jobs.c.id).filter_by(purpose="tracked")
    return [row.id for row in rows_among(connection, query, jobs.c.id, job_ids)]


def reruns_among(connection: Connection, job_ids: Collection[int]) -> set[int]:
    query = select(results.c.id).filter_by(purpose="confirmation")
    return {row.id for row in rows_among(connection, query, results.c.job_id, job_ids)}


def has_baseline(connection: Connection, job: JobRecord) -> bool:
    """True if one of the job's cells has a tracked value to be compared with."""
    own = select(HISTORY_CELL).join(results).where(results.c.job_id == job.id)
    place = place_of(job) if job.purpose == "tracked" else None
    batches = chunks(connection.scalars(own).all(), 200)
    return any(last_good_results(connection, batch, place) for batch in batches)


def runs_of_failing_cells(
    connection: Connection, history_cells: Collection[int]
) -> Iterator[tuple[list[CellRun], dict[int, bool]]]:
    """For each of the cells that has ever failed: its judged, tracked runs in history order.

    They come with whether each run that was re-run failed every time. The runs of the jobs that are
    being excluded are still among them.
    """
    has_failed = select(results.c.id).where(results.c.cell_id == cells.c.id)
    has_failed = has_failed.where(results.c.status.not_in(["ok", "skipped"]))
    counts = IS_INCLUDED | (jobs.c.exclusion == "excluding")
    runs = (
        select(results.c.job_id, results.c.purpose, *RUN_COLUMNS)
        .select_from(cells.join(results).join(jobs))
        .outerjoin(commits, commits.c.id == jobs.c.commit_id)
        .where(jobs.c.purpose == "tracked", jobs.c.judged, counts)
        .order_by(*JOB_PLACE, results.c.measured_at, results.c.id)
    )
    for ids in chunks(history_cells):
        names = cells.c.id.in_(ids) | cells.c.history_in.in_(ids)
        failing = select(HISTORY_CELL).where(names, has_failed.exists())
        for cell in set(connection.scalars(failing)):
            rows = connection.execute(
                runs.where((cells.c.id == cell) | (cells.c.history_in == cell))
            )
            firsts, failed_again = dict[tuple[int, int], CellRun](), dict[int, bool]()
            for job_id, purpose, *columns in rows:
                run = CellRun(*columns)
                if purpose != "confirmation":
                    firsts[job_id, run.cell] = run
                elif first := firsts.get((job_id, run.cell)):
                    failed_again[first.result] = (
                        failed_again.get(first.result, True) and run.is_broken
                    )
            if firsts:
                yield list(firsts.values()), failed_again


def next_similar_job(connection: Connection, job: JobRecord) -> int | None:
    """The first tracked job after `job` that should have had the same cells."""
    query = select(jobs.c.id).filter_by(project_id=job.project_id, status="done", purpose="tracked")
    query = query.where(IS_INCLUDED, jobs.c.judged, jobs.c.created_at > job.created_at)
    if job.imported:
        query = query.where(IS_IMPORTED_HISTORY)
    elif job.schedule:
        query = query.where(jobs.c.schedule == job.schedule)
    else:
        spec = type_coerce(jobs.c.spec, Text)
        query = query.where(spec == connection.scalar(select(spec).where(jobs.c.id == job.id)))
    job_id: int | None = connection.scalar(query.order_by(jobs.c.created_at).limit(1))
    return job_id


def _changing(project_id: int) -> Select[int]:
    query = select(jobs.c.id).where(is_changing(project_id), jobs.c.purpose == "tracked")
    return query.correlate(None)
