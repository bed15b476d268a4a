"""Checks the changes that the tracked history does not explain, after a correction.

These are the changes of ad hoc jobs and of slow machines, and those that only a control showed.
"""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection

from warpwatch.model.api.alert import ENDED
from warpwatch_orchestrator.analysis.corrections.episodes import Edit
from warpwatch_orchestrator.app.alerts.alert_builder import as_findings
from warpwatch_orchestrator.app.alerts.baselines import read_baselines_of_job
from warpwatch_orchestrator.model.alerts import Finding, ReportedChange
from warpwatch_orchestrator.model.history import place_of
from warpwatch_orchestrator.store.alerts import imported_series, judged_cells
from warpwatch_orchestrator.store.alerts.reported_changes import jobs_in_events
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.projects.thresholds import read_thresholds
from warpwatch_orchestrator.store.series import marks

from .history_review import JobChanges


def review_other_changes(
    connection: Connection, changes: JobChanges, edits: Sequence[Edit]
) -> list[Edit]:
    """Returns the edits of the changes that `edits` leave alone. Store the new marks first."""
    edited = {edit.stored.id for edit in edits if edit.stored}
    gone, revived, without_origin = [], [], []
    for change in changes.reported:
        alert = change.alert
        if change.id in edited or alert.kind == "silence":
            continue
        if alert.state == "withdrawn":
            if change.result in changes.entering and (alert.kind == "machine" or not alert.tracked):
                revived.append(change)
        elif change.result in changes.leaving:
            gone.append(change)
        elif change.before_result in changes.leaving:
            without_origin.append(change)
        elif alert.kind == "machine" and _is_slow_again(connection, change, changes):
            revived.append(change)
    checked = [*without_origin, *revived]
    return [
        *(Edit(change, None) for change in gone),
        *(
            Edit(c, _against_baseline(connection, f), c.recovered and c in without_origin)
            for c, f in zip(checked, as_findings(connection, checked), strict=True)
        ),
    ]


def _is_slow_again(connection: Connection, change: ReportedChange, changes: JobChanges) -> bool:
    """True if an excluded job ended the alert, and the series has had no usual value since."""
    if not (change.recovered and change.result and change.cell in changes.cells):
        return False
    if changes.leaving_jobs.isdisjoint(jobs_in_events(connection, change.alert.id, *ENDED)[-1:]):
        return False
    values = marks.values_of_results(connection, [change.result])
    since = (marks.values_from(connection, v) for v in values if v.series == change.series)
    return all(value.mark == "machine" for own in since for value in own)


def _against_baseline(connection: Connection, finding: Finding) -> Finding | None:
    """Returns the finding from its job's present baseline, or None if that shows no such change."""
    assert finding.result is not None
    job_id = imported_series.jobs_of(connection, [finding.result])[finding.result]
    job = read_job_record(connection, job_id)
    if finding.value is None or finding.after is None:
        place = place_of(job) if job.purpose == "tracked" else None
        good = judged_cells.last_good_results(connection, [finding.cell], place).get(finding.cell)
        return replace(finding, before_result=good) if good else None
    thresholds = read_thresholds(connection, job.project)
    (baseline,) = read_baselines_of_job(connection, job, [finding.value], thresholds)
    if baseline is None or baseline.side(finding.after) * finding.size <= 0:
        return None
    (usual,) = judged_cells.baseline_runs(connection, finding.value, place_of(job), 1)
    size = baseline.change(finding.after)
    return replace(finding, before_result=usual.result, before=baseline.level, size=size)
