"""Brings a project's marks, pins, alerts and verdicts in line with its excluded jobs."""

from collections.abc import Sequence

from sqlalchemy import Connection, Engine

from warpwatch.model.api.alert import ITSELF, KINDS, Verdict
from warpwatch_orchestrator.analysis.corrections.series_revision import Revision
from warpwatch_orchestrator.app.alerts.retired_alerts import RetiredAlerts
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.notify.digest import queue_digest
from warpwatch_orchestrator.store.alerts import imported_series
from warpwatch_orchestrator.store.alerts.alert_queries import alerts_by_id, alerts_of_job
from warpwatch_orchestrator.store.corrections import exclusions, undo
from warpwatch_orchestrator.store.corrections.histories import has_baseline
from warpwatch_orchestrator.store.jobs import verdicts
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.series import marks, retirements
from warpwatch_orchestrator.store.sql.database import judge_transaction

from .alert_editor import AlertEditor
from .history_review import JobChanges, read_job_changes, review_history
from .other_changes import review_other_changes
from .silent_cells import review_silences


def finish_changes(
    database: Engine, project_id: int, note: str, destinations: Sequence[Destination]
) -> list[int]:
    """Finishes the jobs that are `excluding` or `including`. Returns the alerts that changed.

    The slow part only reads. It starts again if a job or a person changes the history meanwhile.
    """
    while True:
        with database.connect() as connection:
            if not (states := exclusions.changing_jobs(connection, project_id)):
                return []
        exclusions.move_values(database, sorted(states))
        with database.connect() as connection:
            stamp = exclusions.history_stamp(connection, project_id)
            changes = read_job_changes(connection, project_id, states)
            overwritten = undo.read(connection, project_id)
        revision = Revision() if overwritten else review_history(database, changes)
        with judge_transaction(database) as connection:
            is_current = exclusions.changing_jobs(connection, project_id) == states
            if not is_current or exclusions.history_stamp(connection, project_id) != stamp:
                continue
            exclusions.set_states(connection, changes.leaving_jobs, "excluded")
            exclusions.set_states(connection, changes.entering_jobs, None)
            exclusions.note_correction(connection, project_id)
            undo.forget(connection, project_id)
            if overwritten:
                changed = undo.restore(connection, overwritten, note)
            else:
                changed = _store(connection, changes, revision, note)
            if retired := set(retirements.retired_series(connection, project_id).values()):
                RetiredAlerts(connection, project_id, ITSELF).close(retired)
            alerts = alerts_by_id(connection, sorted(changed))
            news = [a for a in alerts if a.tracked and a.state not in ("muted", "expected")]
            queue_digest(connection, destinations, changes.project, None, news)
            return changed


def _store(connection: Connection, changes: JobChanges, revision: Revision, note: str) -> list[int]:
    overwritten = undo.Overwritten()
    overwritten.keep_marks(connection, revision.marks)
    marks.set_marks(connection, revision.marks)
    overwritten.keep_pins(connection, revision.pins)
    marks.remove_pins(connection, revision.pins)
    marks.add_pins(connection, [pin for pin in revision.pins.values() if pin])
    edits = [*revision.edits, *review_silences(connection, changes)]
    edits += review_other_changes(connection, changes, edits)
    overwritten.keep_alerts(connection, {edit.stored.alert.id for edit in edits if edit.stored})
    editor = AlertEditor(connection, note)
    editor.apply(edits)
    overwritten.new_alerts = editor.raised
    firsts = set(imported_series.jobs_of(connection, set(revision.first_results)).values())
    for job_id in editor.jobs | firsts:
        job = read_job_record(connection, job_id)
        if job.judged and not (job.exclusion or job.trial):
            overwritten.verdicts.append((job_id, job.verdict))
            verdicts.set_verdict(connection, job_id, _verdict(connection, job_id))
    if changes.leaving_jobs:
        undo.save(connection, changes.project_id, changes.leaving_jobs, overwritten)
    return [*editor.raised, *editor.changed]


def _verdict(connection: Connection, job_id: int) -> Verdict | None:
    """The verdict that goes with the job's alerts. A later recovery or triage does not count."""
    standing = [alert for alert in alerts_of_job(connection, job_id) if alert.state != "withdrawn"]
    gates = [alert for alert in standing if KINDS[alert.kind].fails_gate]
    if any(alert.confirmed for alert in gates):
        return "fail"
    if gates or any(alert.kind == "machine" for alert in standing):
        return "no verdict"
    return "pass" if has_baseline(connection, read_job_record(connection, job_id)) else None
