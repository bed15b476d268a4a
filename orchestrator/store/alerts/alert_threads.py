"""Writes an alert's notes and assignments. Call these inside `judge_transaction`."""

from datetime import UTC, datetime

from sqlalchemy import Connection, insert, select

from warpwatch.model.api.alert import ITSELF
from warpwatch_orchestrator.store.sql.tables import alert_events, alerts

from .alert_writer import update_alert


def add_note(connection: Connection, alert_id: int, note: str, by: str) -> None:
    _add_event(connection, alert_id, kind="note", by=by, note=note)


def set_assignee(
    connection: Connection, alert_id: int, assignee: str | None, note: str | None, by: str
) -> None:
    update_alert(connection, alert_id, assignee=assignee)
    _add_event(connection, alert_id, kind="assignment", by=by, note=note, assignee=assignee)


def inherit_assignee(connection: Connection, alert_id: int, split_from: int) -> None:
    """Gives an alert the assignee of the alert that it was split from."""
    if assignee := connection.scalar(select(alerts.c.assignee).where(alerts.c.id == split_from)):
        set_assignee(connection, alert_id, assignee, None, ITSELF)


def _add_event(connection: Connection, alert_id: int, **columns: str | None) -> None:
    """Logs an event that leaves the alert in its state."""
    state = select(alerts.c.state).where(alerts.c.id == alert_id).scalar_subquery()
    event = {"alert_id": alert_id, "state": state, "at": datetime.now(UTC), **columns}
    connection.execute(insert(alert_events).values(event))
