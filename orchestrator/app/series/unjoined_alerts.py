"""Undoes what a join did to alerts. `judge_again` then checks them against each history."""

from collections.abc import Collection

from sqlalchemy import Connection

from warpwatch.model.api.alert import LIVE
from warpwatch_orchestrator.app.alerts.alert_parts import needs_attention, rewrite_alert
from warpwatch_orchestrator.store.alerts import alert_writer
from warpwatch_orchestrator.store.alerts.alert_queries import read_header
from warpwatch_orchestrator.store.alerts.joined_alerts import alerts_of_changes
from warpwatch_orchestrator.store.alerts.reported_changes import changes_of_alert, past_states


def withdraw_changes(connection: Connection, change_ids: set[int], by: str) -> list[int]:
    """Takes changes between two cells out of their live alerts. Returns the alerts that end."""
    ended = []
    for alert_id in alerts_of_changes(connection, change_ids):
        if not (alert := read_header(connection, alert_id)).is_live:
            continue
        changes = changes_of_alert(connection, alert_id)
        others = [change for change in changes if change.id not in change_ids]
        if needs_attention(alert, others):
            alert_writer.remove_changes(connection, [c for c in changes if c.id in change_ids])
            rewrite_alert(connection, alert, others)
        else:
            alert_writer.update_changes(connection, changes, recovered=True)
            note = "it compared two series that are no longer joined"
            alert_writer.set_state(connection, alert_id, "withdrawn", note, by=by)
            ended.append(alert_id)
    return ended


def revive_changes(connection: Connection, change_ids: Collection[int], by: str) -> list[int]:
    """Undoes recoveries that the other cell's values may have caused. Returns reopened alerts."""
    reopened = []
    for alert_id in alerts_of_changes(connection, change_ids):
        own = [c for c in changes_of_alert(connection, alert_id) if c.id in change_ids]
        alert_writer.update_changes(connection, own, recovered=False)
        if not read_header(connection, alert_id).is_live:
            state = next(state for state in past_states(connection, alert_id) if state in LIVE)
            state = "open" if state == "muted" else state  # The end of the mute is not kept.
            alert_writer.set_state(connection, alert_id, state, "its series were unjoined", by=by)
            reopened.append(alert_id)
    return reopened
