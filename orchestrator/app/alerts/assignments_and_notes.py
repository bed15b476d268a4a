"""A person assigns an alert, or adds a note to it. Neither changes the alert's state."""

from collections.abc import Sequence

from sqlalchemy import Connection, Engine

from warpwatch.model.api.alert import Alert
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.notify.digest import queue_assignment
from warpwatch_orchestrator.spec.alert_requests import AssignmentRequest, NoteRequest
from warpwatch_orchestrator.store.alerts import alert_threads
from warpwatch_orchestrator.store.alerts.alert_queries import (
    alerts_by_id,
    project_id_of,
    read_alert,
)
from warpwatch_orchestrator.store.service import audit_log
from warpwatch_orchestrator.store.sql.database import judge_transaction


def assign(
    database: Engine,
    alert_id: int,
    request: AssignmentRequest,
    by: str,
    destinations: Sequence[Destination],
) -> Alert:
    """Assigns or unassigns an alert, and returns it. A new assignee is announced in a message.

    The name is not checked against the tokens: that would tell one team the names of another's.
    """
    assignee, note = request.assignee, request.note
    with judge_transaction(database) as connection:
        (alert,) = alerts_by_id(connection, [alert_id])
        if assignee != alert.assignee:
            alert_threads.set_assignee(connection, alert_id, assignee, note, by)
            summary = f"unassigned alert {alert_id} from {alert.assignee}"
            if assignee:
                summary = f"assigned alert {alert_id} to {assignee}"
                queue_assignment(connection, destinations, alerts_by_id(connection, [alert_id])[0])
            audit_log.record(connection, by, "alert", summary, project_id_of(connection, alert_id))
        elif note and note.strip():
            _add_note(connection, alert_id, note, by)
    return read_alert(database, alert_id)


def add_note(database: Engine, alert_id: int, request: NoteRequest, by: str) -> Alert:
    """Adds a note to an alert's thread, and returns the alert."""
    with judge_transaction(database) as connection:
        _add_note(connection, alert_id, request.note, by)
    return read_alert(database, alert_id)


def _add_note(connection: Connection, alert_id: int, note: str, by: str) -> None:
    project_id = project_id_of(connection, alert_id)  # Raises NotFound.
    alert_threads.add_note(connection, alert_id, note, by)
    audit_log.record(connection, by, "alert", f"added a note to alert {alert_id}", project_id)
