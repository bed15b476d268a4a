"""Closes the alerts of retired series, and reopens them when the series are restored.

If an alert also has other series, the retired ones move to a new, closed alert. So the open alert
describes only what is left, and ends when that recovers. Call these inside a `judge_transaction`.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Connection

from warpwatch_orchestrator.model.alerts import AlertHeader, ReportedChange
from warpwatch_orchestrator.store.alerts import alert_writer, retired_alerts
from warpwatch_orchestrator.store.alerts.alert_queries import read_header
from warpwatch_orchestrator.store.alerts.reported_changes import changes_of_alert, past_states
from warpwatch_orchestrator.store.alerts.retired_alerts import BeforeRetiring
from warpwatch_orchestrator.store.jobs import bisections
from warpwatch_orchestrator.store.series import retirements

from . import silences
from .alert_parts import describe_part, needs_attention, rewrite_alert


@dataclass
class ChangedAlerts:
    whole: list[int] = field(default_factory=list)
    """The alerts that were closed or reopened."""
    shared: list[int] = field(default_factory=list)
    """The live alerts that lost or regained some series."""


class RetiredAlerts:
    """Updates a project's alerts after series of some cells were retired or restored."""

    def __init__(self, connection: Connection, project_id: int, by: str) -> None:
        self._connection, self._project_id, self._by = connection, project_id, by
        self._series = retirements.retired_series(connection, project_id)
        self._cells = retirements.retired_cells(connection, set(self._series.values()))
        self._is_project_retired = retirements.is_project_retired(connection, project_id)

    def close(self, cell_ids: Collection[int]) -> ChangedAlerts:
        connection, changed = self._connection, ChangedAlerts()
        for alert_id in retired_alerts.live_alerts_of(connection, cell_ids):
            self._close_retired_part(read_header(connection, alert_id), changed)
        if self._is_project_retired:
            for alert_id in silences.live_alerts_about_imports(connection, self._project_id):
                self._close(alert_id, read_header(connection, alert_id))
                changed.whole.append(alert_id)
        return changed

    def reopen(self, cell_ids: Collection[int], note: str) -> ChangedAlerts:
        connection, changed = self._connection, ChangedAlerts()
        closed = retired_alerts.closed_alerts_of(connection, cell_ids)
        if not self._is_project_retired:
            closed += retired_alerts.closed_jobless_alerts(connection, self._project_id)
        for alert_id in closed:  # Oldest first, so an alert is reopened before its parts.
            before = retired_alerts.recall(connection, alert_id)
            changes = changes_of_alert(connection, alert_id)
            alert = read_header(connection, alert_id)
            if not before or (changes and not self._needs_attention(alert, changes)):
                continue
            retired_alerts.remember(connection, alert_id, None)
            origin = read_header(connection, before.split_from) if before.split_from else None
            if origin and origin.is_live:
                self._move_back(alert_id, changes, origin, note)
                alert_id = origin.id
                changed.shared += [] if alert_id in changed.whole + changed.shared else [alert_id]
            else:
                until = datetime.fromisoformat(before.muted_until) if before.muted_until else None
                alert_writer.set_state(
                    connection, alert_id, before.state, note, by=self._by, until=until
                )
                changed.whole.append(alert_id)
            self._close_retired_part(read_header(connection, alert_id), ChangedAlerts())
        return changed

    def _is_retired(self, change: ReportedChange) -> bool:
        return change.series in self._series if change.series else change.cell in self._cells

    def _needs_attention(self, alert: AlertHeader, changes: Sequence[ReportedChange]) -> bool:
        """True if a change that keeps such an alert open is neither recovered nor retired."""
        return needs_attention(alert, [c for c in changes if not self._is_retired(c)])

    def _close_retired_part(self, alert: AlertHeader, changed: ChangedAlerts) -> None:
        connection, changes = self._connection, changes_of_alert(self._connection, alert.id)
        if not (retired := [c for c in changes if self._is_retired(c) and not c.recovered]):
            return
        if not self._needs_attention(alert, changes):
            self._close(alert.id, alert)
            changed.whole.append(alert.id)
            return
        draft, retired = describe_part(connection, alert, retired)
        part_id = alert_writer.add_alert(connection, draft)
        alert_writer.move_changes(connection, part_id, retired)
        self._close(part_id, alert)
        moved = {change.id for change in retired}
        rewrite_alert(connection, alert, [change for change in changes if change.id not in moved])
        note = f"its retired series moved to alert {part_id}"
        alert_writer.add_event(connection, alert.id, alert.state, note, by=self._by)
        changed.shared.append(alert.id)

    def _close(self, alert_id: int, origin: AlertHeader) -> None:
        """Closes an alert: `origin` itself, or a part that was split from it."""
        connection, split_from = self._connection, None if origin.id == alert_id else origin.id
        until = origin.muted_until.isoformat() if origin.muted_until else None
        events = len(past_states(connection, alert_id))
        before = BeforeRetiring(origin.state, until, split_from, events)
        retired_alerts.remember(connection, alert_id, before)
        note = "its series were retired" + (f"; split from alert {origin.id}" if split_from else "")
        alert_writer.set_state(connection, alert_id, "expected", note, by=self._by)
        bisections.set_due(connection, [alert_id], is_due=False)

    def _move_back(
        self, part_id: int, changes: Sequence[ReportedChange], origin: AlertHeader, note: str
    ) -> None:
        connection = self._connection
        rewrite_alert(connection, origin, [*changes_of_alert(connection, origin.id), *changes])
        back = f"{note}, and came back from alert {part_id}"
        alert_writer.add_event(connection, origin.id, origin.state, back, by=self._by)
        moved = f"its changes now belong to alert {origin.id}"
        alert_writer.set_state(connection, part_id, "withdrawn", moved, by=self._by)
