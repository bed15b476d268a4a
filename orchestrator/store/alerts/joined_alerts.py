"""The queries for judging cells again after a join or an unjoin."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection, exists, func, select

from warpwatch.model.api.alert import ENDED, ITSELF, LIVE
from warpwatch_orchestrator.store.series.baselines import IS_TRACKED
from warpwatch_orchestrator.store.series.series_queries import rows_of_cells
from warpwatch_orchestrator.store.sql.bulk import rows_among
from warpwatch_orchestrator.store.sql.tables import alert_changes, alert_events, alerts, points

from .imported_series import UnjudgedSeries


def whole_series(connection: Connection, cell_ids: Collection[int]) -> list[UnjudgedSeries]:
    """Returns the cells' watched series, as if none of their values had been judged."""
    rows = {row.id: row for row in rows_of_cells(connection, cell_ids) if row.is_watched}
    key = points.c.series_id, points.c.method
    counts = select(*key, func.count()).where(IS_TRACKED, points.c.mark.is_distinct_from("machine"))
    found = []
    for series_id, method, total in rows_among(connection, counts.group_by(*key), key[0], rows):
        row = rows[series_id]
        described = row.cell, row.benchmark, row.metric, row.unit, row.better
        found.append(UnjudgedSeries(method, total, series_id, *described, total))
    return sorted(found, key=lambda item: item.key)


def recovered_since(connection: Connection, cell_id: int, since: datetime) -> list[int]:
    """Returns the ids of the cell's changes that a result may have ended after `since`."""
    event, later = alert_events.c, alert_events.alias()
    is_triaged = exists().where(
        later.c.alert_id == event.alert_id, later.c.id > event.id, later.c.state != event.state
    )
    has_ended = exists().where(event.alert_id == alerts.c.id, event.state.in_(ENDED), ~is_triaged)
    has_ended = has_ended.where(event.by == ITSELF, event.job_id.is_not(None), event.at >= since)
    query = select(alert_changes.c.id).join(alerts).where(alert_changes.c.cell_id == cell_id)
    query = query.where(alert_changes.c.recovered, alerts.c.tracked, alerts.c.kind != "machine")
    return list(connection.scalars(query.where(alerts.c.state.in_(LIVE) | has_ended)))


def alerts_of_changes(connection: Connection, change_ids: Collection[int]) -> list[int]:
    query = select(alert_changes.c.alert_id)
    return sorted({row[0] for row in rows_among(connection, query, alert_changes.c.id, change_ids)})
