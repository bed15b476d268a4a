"""Reads and writes the marks on stored values, and the pins. `model/history.py` explains both."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Select, bindparam, delete, select, update

from warpwatch.model.api.series import Mark
from warpwatch_orchestrator.model.history import (
    MarkedValue,
    Marks,
    Pin,
    Place,
    PointKey,
    SeriesKey,
    Value,
)
from warpwatch_orchestrator.store.sql.bulk import among, chunks, insert_all, rows_among
from warpwatch_orchestrator.store.sql.tables import (
    alert_changes,
    alerts,
    jobs,
    pins,
    points,
    results,
)

from .baselines import HISTORY_ORDER, IS_IN_BASELINE, IS_TRACKED, LATEST_FIRST, is_before, is_of

CHANGED_POINT = (points.c.result_id == alert_changes.c.result_id) & (
    points.c.series_id == alert_changes.c.series_id
)
"""Joins an alert's change to the value that showed it."""

_SET_MARK = (
    update(points)
    .where(points.c.result_id == bindparam("result"), points.c.series_id == bindparam("series"))
    .values(mark=bindparam("as"))
)


def set_marks(connection: Connection, marks: Marks) -> None:
    if rows := [{"result": r, "series": s, "as": mark} for (r, s), mark in marks.items()]:
        connection.execute(_SET_MARK, rows)


def pending_before(connection: Connection, value: Value, place: Place) -> list[PointKey]:
    """Returns the pending values of that value's series before `place`, oldest first."""
    query = _with_marks("pending").where(is_of(value), IS_TRACKED, is_before(place))
    return [(row.result_id, row.series_id) for row in connection.execute(query)]


def last_marks(connection: Connection, value: Value, place: Place, count: int) -> list[Mark | None]:
    """Returns the marks on the series' last `count` tracked values before `place`."""
    query = select(points.c.mark).where(points.c.series_id == value.series, IS_TRACKED)
    query = query.where(is_before(place)).order_by(*LATEST_FIRST)
    return list(connection.scalars(query.limit(count)))


def values_from(connection: Connection, first: MarkedValue, *marks: Mark) -> list[MarkedValue]:
    """Returns the series' tracked values from `first` on: all, or those with one of `marks`."""
    query = _with_marks(*marks).where(is_of(first), IS_TRACKED, ~is_before(first.place))
    return list(map(_marked_value, connection.execute(query)))


def values_of_results(
    connection: Connection, result_ids: Collection[int], *marks: Mark
) -> list[MarkedValue]:
    """Returns those results' values: all, or those with one of `marks`."""
    rows = rows_among(connection, _with_marks(*marks), points.c.result_id, result_ids)
    return list(map(_marked_value, rows))


def unconfirmed_starts(connection: Connection, result_ids: Collection[int]) -> list[MarkedValue]:
    """Returns those results' `start` values that no alert has as a confirmed change of the code."""
    confirmed = select(alert_changes.c.id).join(alerts).where(alerts.c.kind != "machine")
    is_confirmed = confirmed.where(CHANGED_POINT, alert_changes.c.confirmed).exists()
    query = _with_marks("start").where(~is_confirmed)
    return list(map(_marked_value, rows_among(connection, query, points.c.result_id, result_ids)))


def next_values(
    connection: Connection, series_ids: Collection[int], place: Place
) -> dict[SeriesKey, MarkedValue]:
    """Returns each series' first value after `place` that is judged and in the baseline."""
    query = _with_marks().select_from(points.join(results).join(jobs))
    query = query.where(IS_TRACKED, IS_IN_BASELINE, jobs.c.judged, ~is_before(place))
    query = query.where(points.c.ordered_at >= place.ordered_at)  # The index can seek to this.
    rows = list(rows_among(connection, query, points.c.series_id, series_ids))
    return {(row.series_id, row.method): _marked_value(row) for row in reversed(rows)}


def read_pins(connection: Connection, series_ids: Collection[int]) -> dict[SeriesKey, Pin]:
    rows = rows_among(connection, select(pins), pins.c.series_id, series_ids)
    return {(row.series_id, row.method): Pin(*row) for row in rows}


def add_pins(connection: Connection, new_pins: Sequence[Pin]) -> None:
    """Stores the pins. A series that already has a pin keeps it."""
    insert_all(connection, pins, [vars(pin) for pin in new_pins], skip_existing=True)


def replace_pins(connection: Connection, new_pins: Sequence[Pin]) -> None:
    remove_pins(connection, [(pin.series_id, pin.method) for pin in new_pins])
    add_pins(connection, new_pins)


def remove_pins(connection: Connection, keys: Collection[SeriesKey]) -> None:
    for method in {method for _, method in keys}:
        for ids in chunks(series_id for series_id, own_method in keys if own_method == method):
            conditions = (pins.c.method == method, among(connection, pins.c.series_id, ids))
            connection.execute(delete(pins).where(*conditions))


def _with_marks(*marks: Mark) -> Select[*tuple[Any, ...]]:
    """Selects values, oldest first: all, or those with one of `marks`."""
    query = select(*points.c["result_id", "series_id", "method", "value", "mark"], *HISTORY_ORDER)
    query = query.order_by(*HISTORY_ORDER, points.c.result_id)
    return query.where(points.c.mark.in_(marks)) if marks else query


def _marked_value(row: Row[*tuple[Any, ...]]) -> MarkedValue:
    result, series, method, value, mark, *place = row
    return MarkedValue(result, series, method, value, mark, Place(*place))
