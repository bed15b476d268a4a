"""Reading the values that a job measured, and the past that each is judged against."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, cast

from sqlalchemy import ColumnElement, Connection, Row, Text, func, literal, select, tuple_
from sqlalchemy import cast as sql_cast

from warpwatch_orchestrator.detection.baseline import Baseline, History, Mark, baselines
from warpwatch_orchestrator.detection.screen import DEPTH
from warpwatch_orchestrator.detection.watched import RULES, Threshold, rule_for
from warpwatch_orchestrator.store.bulk import among
from warpwatch_orchestrator.store.chunking import chunks
from warpwatch_orchestrator.store.columns import Moment
from warpwatch_orchestrator.store.tables import cells, points, results, series

HISTORY_ORDER = (points.c.ordered_at, points.c.depth, points.c.measured_at)
LATEST_FIRST = tuple(column.desc() for column in HISTORY_ORDER)


class Place(NamedTuple):
    """In the order of history."""

    ordered_at: datetime
    depth: int
    measured_at: datetime


@dataclass(frozen=True)
class Value:
    """One result's value of one metric."""

    result: int
    series: int
    benchmark: str
    metric: str
    unit: str
    method: str
    """How it was taken. Values are judged only against those of the same method."""
    value: float


def place_of(job: Row[Any]) -> Place:
    """For a row of `job_reading.job_row`. The job's own values are not before it."""
    return Place(
        job.committed_at or job.created_at, job.depth or 0, job.started_at or job.created_at
    )


def is_before(place: Place) -> ColumnElement[bool]:
    first, depth, last = place
    return tuple_(*HISTORY_ORDER) < tuple_(
        literal(first, Moment), literal(depth), literal(last, Moment)
    )


def read_values(
    connection: Connection, result_ids: Collection[int], metrics: Collection[str] | None = RULES
) -> list[Value]:
    """Of the watched metrics by default, and of all with None."""
    query = (
        select(points.c.result_id, series.c.id, cells.c.benchmark, series.c.metric, series.c.unit)
        .add_columns(points.c.method, points.c.value)
        .select_from(points.join(series).join(results).join(cells, cells.c.id == results.c.cell_id))
    )
    if metrics is not None:
        query = query.where(series.c.metric.in_(list(metrics)))
    return [
        Value(*row)
        for ids in chunks(result_ids)
        for row in connection.execute(query.where(among(connection, points.c.result_id, ids)))
    ]


def read_histories(
    connection: Connection,
    wanted: Iterable[tuple[int, str]],
    before: Place | None,
    depth: int = DEPTH,
) -> dict[tuple[int, str], History]:
    """By series and method: the latest tracked values of all, or of those `before` a place."""
    by_method = defaultdict(set)
    for series_id, method in wanted:
        by_method[method].add(series_id)
    return {
        (series_id, method): _parsed(text)
        for method, its in by_method.items()
        for ids in chunks(its)
        for series_id, text in connection.execute(
            select(series.c.id, _latest(method, before, depth)).where(
                among(connection, series.c.id, ids)
            )
        )
    }


def read_baselines(
    connection: Connection,
    values: Sequence[Value],
    thresholds: Sequence[Threshold],
    before: Place | None,
) -> list[Baseline | None]:
    """One for each of `values`, from its series' tracked values: all, or those `before` a place."""
    histories = read_histories(connection, [(v.series, v.method) for v in values], before)
    kinds = {(value.metric, value.benchmark) for value in values}
    rules = {kind: rule_for(*kind, thresholds) for kind in kinds}
    return baselines(
        [histories[value.series, value.method] for value in values],
        [rules[value.metric, value.benchmark] for value in values],
    )


def read_baselines_of_job(
    connection: Connection, job: Row[Any], values: Sequence[Value], thresholds: Sequence[Threshold]
) -> list[Baseline | None]:
    """A branch that is older than all of a series' history is judged against its latest values."""
    found = read_baselines(connection, values, thresholds, place_of(job))
    if job.purpose == "tracked":
        return found
    lacking = [value for value, baseline in zip(values, found, strict=True) if baseline is None]
    latest = iter(read_baselines(connection, lacking, thresholds, None))
    return [baseline or next(latest) for baseline in found]


def _latest(method: str, before: Place | None, depth: int) -> ColumnElement[str]:
    """A series' history as one text, from the index alone: a row for each value would be slow."""
    marked = func.coalesce(points.c.mark + " ", "") + sql_cast(points.c.value, Text)
    latest = (
        select(marked.label("entry"))
        .where(points.c.series_id == series.c.id, points.c.purpose == "tracked")
        .where(points.c.method == method, points.c.mark.is_distinct_from("machine"))
        .where(*([is_before(before)] if before else []))
        .order_by(*LATEST_FIRST)
        .limit(depth)
        .correlate(series)
        .subquery()
    )
    return select(func.aggregate_strings(latest.c.entry, ",")).scalar_subquery()


def _parsed(text: str | None) -> History:
    entries = text.split(",")[::-1] if text else []
    if " " not in (text or ""):
        return History(array("d", map(float, entries)))
    parts = [entry.rpartition(" ") for entry in entries]
    marks = {index: cast(Mark, part[0]) for index, part in enumerate(parts) if part[0]}
    return History(array("d", [float(part[2]) for part in parts]), marks)
