"""Finds the alerts of some series, and remembers which alerts were closed by retiring."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, select

from warpwatch.model.api.alert import LIVE, AlertState
from warpwatch.model.json_encoding import decode
from warpwatch_orchestrator.store.sql.bulk import rows_among
from warpwatch_orchestrator.store.sql.tables import alert_changes, alerts

from .alert_writer import update_alert
from .reported_changes import past_states


@dataclass(frozen=True)
class BeforeRetiring:
    """What restoring a series needs to reopen its alert."""

    state: AlertState
    muted_until: str | None
    split_from: int | None
    """The alert that had these changes, and stayed open for its others."""
    events: int
    """How many events the alert had. Later ones show whether a person has changed it since."""


def live_alerts_of(connection: Connection, cell_ids: Collection[int]) -> list[int]:
    """Returns the live, tracked alerts that have an unrecovered change of one of the cells."""
    return _alerts_of(connection, cell_ids, alerts.c.tracked & alerts.c.state.in_(LIVE))


def closed_alerts_of(connection: Connection, cell_ids: Collection[int]) -> list[int]:
    """Like `live_alerts_of`, for the alerts that were closed by retiring."""
    return _alerts_of(connection, cell_ids, alerts.c.before_retiring.is_not(None))


def closed_jobless_alerts(connection: Connection, project_id: int) -> list[int]:
    query = select(alerts.c.id).filter_by(project_id=project_id, state="expected", job_id=None)
    return list(connection.scalars(query.where(alerts.c.before_retiring.is_not(None))))


def remember(connection: Connection, alert_id: int, before: BeforeRetiring | None) -> None:
    update_alert(connection, alert_id, before_retiring=before and vars(before))


def recall(connection: Connection, alert_id: int) -> BeforeRetiring | None:
    """Returns None unless retiring closed the alert, and nobody has changed its state since."""
    if not (stored := connection.scalar(select(alerts.c.before_retiring).filter_by(id=alert_id))):
        return None
    before = decode(BeforeRetiring, stored)
    since = past_states(connection, alert_id)[::-1][before.events :]
    return before if set(since) == {"expected"} else None


def _alerts_of(
    connection: Connection, cell_ids: Collection[int], condition: ColumnElement[bool]
) -> list[int]:
    query = select(alerts.c.id).distinct().join_from(alert_changes, alerts)
    query = query.where(condition, ~alert_changes.c.recovered)
    rows = rows_among(connection, query, alert_changes.c.cell_id, cell_ids)
    return sorted({row.id for row in rows})
