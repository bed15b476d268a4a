"""Updates the stored alerts to match a `Review` of imported history.

An alert keeps its id, its triage and its events when more results narrow it down or confirm it.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection

from warpwatch.model.api.alert import KINDS, AlertState, Verdict
from warpwatch_orchestrator.app.alerts import state_changes
from warpwatch_orchestrator.app.alerts.alert_builder import AlertBuilder, as_findings
from warpwatch_orchestrator.model.alerts import AlertDraft, AlertHeader, ReportedChange
from warpwatch_orchestrator.store.alerts import alert_threads, alert_writer
from warpwatch_orchestrator.store.alerts.imported_series import jobs_of
from warpwatch_orchestrator.store.alerts.judged_cells import shapes
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record

from .review import AlertUpdate, Review


class AlertReconciler:
    """Applies one review, and records what it did. Use it inside a `judge_transaction`."""

    def __init__(self, connection: Connection, review: Review) -> None:
        self._connection, self._review = connection, review
        ids = {i for update in review.updates for i in (update.finding.result, update.shown_by)}
        ids |= {ending.result for ending in review.endings.values()} | review.doubtful
        self._job_of = dict[int | None, int](jobs_of(connection, set(filter(None, ids))).items())
        self._rewritten: set[int] = set()
        self.raised: list[int] = []
        """The new alerts that report something new."""
        self.changed: list[int] = []
        """The older alerts that were confirmed, gained a series, or ended."""
        self.verdicts: dict[int, Verdict] = {self._job_of[i]: "no verdict" for i in review.doubtful}
        """The verdict of each job that does not pass."""

    def reconcile(self, reported: Sequence[ReportedChange]) -> None:
        """Updates the alerts. `reported` are the changes that the review was made against."""
        self._update_measured_alerts()
        self._update_imported_alerts(
            [c for c in reported if c.alert.is_live and c.alert.is_imported]
        )

    def _update_measured_alerts(self) -> None:
        """Imported values can confirm or end a measured job's alert, but do not rewrite it."""
        confirmed = {u.reported: u.shown_by for u in self._review.updates if u.reported}
        ended = {change: ending.result for change, ending in self._review.endings.items()}
        for results, apply in ((confirmed, state_changes.confirm), (ended, state_changes.recover)):
            by_job = defaultdict(list)
            for change, result in results.items():
                if not change.alert.is_imported and change.alert.kind != "improvement":
                    by_job[self._job_of[result]].append(change)
            for job_id, changes in by_job.items():
                self.changed += apply(self._connection, changes, job_id)

    def _update_imported_alerts(self, live: Sequence[ReportedChange]) -> None:
        """Groups and describes again all the live changes of each job where anything changed."""
        endings = {c: ending for c, ending in self._review.endings.items() if c.alert.is_imported}
        updates = [
            u for u in self._review.updates if not u.reported or u.reported.alert.is_imported
        ]
        outdated = {update.reported for update in updates if update.reported} | endings.keys()
        job_ids = {*map(self._job_for, updates), *(change.alert.job for change in outdated)}
        involved = [change for change in live if change.alert.job in job_ids]
        unchanged = [change for change in involved if change not in outdated]
        for finding, change in zip(
            as_findings(self._connection, unchanged), unchanged, strict=True
        ):
            updates.append(AlertUpdate(finding, change, job=change.alert.job))
        recovered = [change for change, ending in endings.items() if ending.why == "recovered"]
        alert_writer.update_changes(self._connection, recovered, recovered=True)
        by_job = defaultdict(list)
        for update in updates:
            by_job[self._job_for(update)].append(update)
        for job_id in sorted(by_job):
            self._save_alerts_of(job_id, by_job[job_id])
        not_rewritten = defaultdict(list)
        for change in involved:
            if change.alert.id not in self._rewritten:
                not_rewritten[change.alert].append(change)
        for alert, changes in not_rewritten.items():
            self._end(alert, changes)

    def _job_for(self, update: AlertUpdate) -> int:
        return update.job or self._job_of[update.finding.result]

    def _save_alerts_of(self, job_id: int, updates: Sequence[AlertUpdate]) -> None:
        # A mute covers only the changes that were muted, so no other change may join their alert.
        by_muted_alert = defaultdict(list)
        # Sorted by name, because the ids of cells depend on which was imported first.
        names = shapes(self._connection, {update.finding.cell for update in updates})
        for update in sorted(updates, key=lambda update: names[update.finding.cell]):
            alert = update.reported.alert if update.reported else None
            by_muted_alert[alert.id if alert and alert.state == "muted" else None].append(update)
        job = read_job_record(self._connection, job_id)
        for together in by_muted_alert.values():
            update_of = {id(update.finding): update for update in together}
            builder = AlertBuilder(self._connection, job, [update.finding for update in together])
            for kind, group in builder.groups():
                self._save(builder.describe(kind, group), [update_of[id(f)] for f in group])

    def _save(self, draft: AlertDraft, updates: Sequence[AlertUpdate]) -> None:
        """Rewrites the alert that had most of these changes, or else adds a new alert."""
        connection, findings = self._connection, [update.finding for update in updates]
        counts = Counter(update.reported.alert for update in updates if update.reported)
        previous = [alert for alert, _ in counts.most_common() if alert.kind == draft.kind]
        news = [
            update
            for update in updates
            if not update.reported or (update.finding.confirmed and not update.reported.confirmed)
        ]
        state: AlertState = "open"
        until = None
        if kept := next((alert for alert in previous if alert.id not in self._rewritten), None):
            alert_id, state, until = kept.id, kept.state, kept.muted_until
            self._rewritten.add(alert_id)
            alert_writer.update_alert(connection, alert_id, **vars(draft))
            alert_writer.replace_changes(connection, alert_id, findings)
            if any(update.finding.confirmed for update in news):
                self.changed.append(alert_id)
        else:
            alert_id = alert_writer.add_alert(connection, draft, findings)
            if news:
                self.raised.append(alert_id)
            if previous:
                alert_threads.inherit_assignee(connection, alert_id, previous[0].id)
            if previous and previous[0].state != "open":  # The new alert inherits the triage.
                state, until = previous[0].state, previous[0].muted_until
                note = f"split from alert {previous[0].id}"
                alert_writer.set_state(connection, alert_id, state, note, until=until)
        failing = [u for u in news if KINDS[u.finding.kind].fails_gate and u.finding.confirmed]
        if job_id := max((self._job_of[update.shown_by] for update in failing), default=None):
            note = f"confirmed by job {job_id}"
            alert_writer.add_event(connection, alert_id, state, note, job_id=job_id)
            if state == "open":
                self.verdicts[job_id] = "fail"

    def _end(self, alert: AlertHeader, changes: Sequence[ReportedChange]) -> None:
        """Ends an alert whose own changes have all ended, or have moved to another alert."""
        own = (self._review.endings.get(change) for change in changes if change.kind == alert.kind)
        endings = list(filter(None, own))
        reasons = {ending.why for ending in endings}
        job_id = max((self._job_of[e.result] for e in endings if e.result), default=None)
        state: AlertState
        if reasons == {"long ago"}:
            state, note = "expected", "the change has lasted so long that it counts as intended"
        elif "recovered" in reasons or (reasons and not alert.confirmed):
            state, note = state_changes.state_after_recovery(alert, job_id)
        elif reasons:
            state, note = "withdrawn", "results that were imported later show no such change"
        else:
            state, note = "withdrawn", "its changes now belong to another alert"
        if state != "expected":
            alert_writer.update_changes(self._connection, changes, recovered=True)
            if reasons:
                self.changed.append(alert.id)
        alert_writer.set_state(self._connection, alert.id, state, note, job_id=job_id)
