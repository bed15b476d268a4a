"""Applies a correction's edits to the stored alerts. An alert keeps its id, triage and events."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from warpwatch.model.api.alert import ENDED, LIVE
from warpwatch_orchestrator.analysis.corrections.episodes import Edit
from warpwatch_orchestrator.app.alerts.alert_builder import (
    AlertBuilder,
    as_findings,
    raise_alerts,
    worst_first,
)
from warpwatch_orchestrator.app.alerts.alert_parts import needs_attention
from warpwatch_orchestrator.app.alerts.state_changes import state_after_recovery
from warpwatch_orchestrator.model.alerts import AlertHeader, Finding, ReportedChange
from warpwatch_orchestrator.store.alerts import alert_writer, reported_changes
from warpwatch_orchestrator.store.alerts.alert_queries import alerts_by_id, read_header
from warpwatch_orchestrator.store.alerts.imported_series import jobs_of
from warpwatch_orchestrator.store.alerts.reported_changes import changes_of_alert
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record


class AlertEditor:
    """Use it inside a `judge_transaction`. `note` goes into the log of each alert that changes."""

    def __init__(self, connection: Connection, note: str) -> None:
        self._connection, self._note = connection, note
        self._new: list[Finding] = []
        self.raised: list[int] = []
        self.changed: list[int] = []
        """The older alerts whose state, job or confirmation has changed."""
        self.jobs: set[int] = set()
        """The jobs whose verdict may have changed."""

    def apply(self, edits: Sequence[Edit]) -> None:
        by_alert: dict[int, dict[int, Edit]] = defaultdict(dict)
        for edit in edits:
            if edit.stored:
                by_alert[edit.stored.alert.id][edit.stored.id] = edit
            elif edit.finding:
                self._new.append(edit.finding)
        for alert_id in sorted(by_alert):
            self._edit(read_header(self._connection, alert_id), by_alert[alert_id])
        job_of = jobs_of(self._connection, {f.result for f in self._new if f.result})
        by_job = defaultdict(list)
        for finding in self._new:
            by_job[job_of[finding.result or 0]].append(finding)
        for job_id in sorted(by_job):
            job = read_job_record(self._connection, job_id)
            for alert_id in raise_alerts(self._connection, job, by_job[job_id]):
                alert_writer.add_event(
                    self._connection, alert_id, "open", f"found when {self._note}"
                )
                self.raised.append(alert_id)
            self.jobs.add(job_id)

    def _edit(self, alert: AlertHeader, edits: Mapping[int, Edit]) -> None:
        """`edits` are by the id of the change."""
        connection, changes = self._connection, changes_of_alert(self._connection, alert.id)
        findings = {i: edit.finding for i, edit in edits.items() if edit.finding}
        untouched = [c for c in changes if c.id not in edits and alert.state != "withdrawn"]
        staying = [*untouched, *(change for change in changes if change.id in findings)]
        if not any(alert.kind in (change.kind, "machine") for change in staying):
            if alert.state != "withdrawn":
                self._new += [f for i, f in findings.items() if not edits[i].recovered]
                self._new += as_findings(connection, [c for c in untouched if not c.recovered])
                alert_writer.withdraw(connection, alert.id, self._note)
                self._note_change(alert)
            return
        kept = {change.id for change in staying}
        alert_writer.remove_changes(connection, [c for c in changes if c.id not in kept])
        alert_writer.rewrite_changes(connection, findings)
        recovered = [c for c in staying if c.id in findings and edits[c.id].recovered]
        alert_writer.update_changes(connection, recovered, recovered=True)
        changes = changes_of_alert(connection, alert.id)
        self._describe(alert, changes, self._job_for(alert, changes, edits))
        self._update_state(alert, changes, [e.ended_by for e in edits.values() if e.ended_by])

    def _job_for(
        self, alert: AlertHeader, changes: Sequence[ReportedChange], edits: Mapping[int, Edit]
    ) -> int:
        """The alert stays with its job as long as that shows one of its changes."""
        assert alert.job is not None
        if alert.kind == "silence":
            return min(filter(None, (edit.job for edit in edits.values())), default=alert.job)
        own = {c.result for c in changes if c.result and alert.kind in (c.kind, "machine")}
        job_ids = set(jobs_of(self._connection, own).values())
        return alert.job if alert.job in job_ids else min(job_ids)

    def _describe(self, alert: AlertHeader, changes: Sequence[ReportedChange], job_id: int) -> None:
        connection = self._connection
        if alert.kind == "machine":  # Its text is about the machine, and still holds.
            alert_writer.move_changes(connection, alert.id, changes)
            cells = len({change.cell for change in changes})
            alert_writer.update_alert(connection, alert.id, job_id=job_id, cells=cells)
            return
        (earlier,), findings = (
            alerts_by_id(connection, [alert.id]),
            as_findings(connection, changes),
        )
        change_of = {id(finding): change for finding, change in zip(findings, changes, strict=True)}
        findings = worst_first(alert.kind, findings)
        builder = AlertBuilder(connection, read_job_record(connection, job_id), findings)
        draft, old = builder.describe(alert.kind, findings), earlier.explanation
        new = replace(draft.explanation, doubt=None if draft.confirmed else old.doubt)
        if old.control and old.control.merge_base:
            new = replace(new, commits=old.commits)
        if job_id == alert.job and new.commits == old.commits:
            new = replace(new, control=old.control, bisection=old.bisection)
        elif old.bisection and old.bisection.outcome in ("culprit", "running"):
            new = replace(new, bisection=old.bisection)  # It has measured the commits by itself.
        cause = earlier.cause if new.control or new.bisection else draft.cause
        draft = replace(draft, explanation=new, cause=cause)
        alert_writer.update_alert(connection, alert.id, **vars(draft))
        alert_writer.move_changes(connection, alert.id, [change_of[id(f)] for f in findings])

    def _update_state(
        self, was: AlertHeader, changes: Sequence[ReportedChange], ending_results: Sequence[int]
    ) -> None:
        connection, alert = self._connection, read_header(self._connection, was.id)
        has_recovered = alert.kind != "improvement" and not needs_attention(alert, changes)
        state, note, until = alert.state, self._note, alert.muted_until
        if state in ENDED:
            state = reported_changes.state_before_ending(connection, alert.id)
            state = "open" if state == "muted" else state  # The end of the mute is not kept.
        ending_job = max(jobs_of(connection, ending_results).values(), default=None)
        if has_recovered and state in LIVE:
            ended_by = reported_changes.jobs_in_events(connection, alert.id, *ENDED)[-1:]
            state, reason = state_after_recovery(
                alert, ending_job or max(ended_by, default=alert.job)
            )
            note, until = f"{note}: {reason}", None
        elif alert.job != was.job:
            note = f"{note}: it now starts in job {alert.job}"
        has_changed = (state, alert.job, alert.confirmed) != (was.state, was.job, was.confirmed)
        if has_changed or (has_recovered and ending_job):
            job_id = ending_job if state in ENDED else None
            alert_writer.set_state(connection, alert.id, state, note, until=until, job_id=job_id)
        if has_changed:
            self._note_change(was, alert.job)

    def _note_change(self, was: AlertHeader, new_job: int | None = None) -> None:
        self.changed.append(was.id)
        confirming = reported_changes.jobs_in_events(self._connection, was.id, *LIVE)
        self.jobs.update(filter(None, [was.job, new_job, *confirming]))
