"""The last step in judging a measured job: store the marks, alerts, notification and verdict.

All of it is written in one transaction, so a job is judged exactly once.
"""

from collections.abc import Sequence

from sqlalchemy import Connection, Engine

from warpwatch.model.api.alert import Alert, Verdict
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.app.alerts import silences, state_changes
from warpwatch_orchestrator.app.alerts.alert_bisection import should_bisect
from warpwatch_orchestrator.app.alerts.alert_builder import raise_alerts
from warpwatch_orchestrator.model.history import place_of
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.notify.digest import queue_digest
from warpwatch_orchestrator.store.alerts.alert_queries import alerts_by_id
from warpwatch_orchestrator.store.corrections.exclusions import count_corrections
from warpwatch_orchestrator.store.jobs import bisections, verdicts
from warpwatch_orchestrator.store.series import marks
from warpwatch_orchestrator.store.sql.database import judge_transaction

from . import steps
from .alert_evaluator import AlertEvaluator, Evaluation
from .confirmation import Confirmation
from .finding_filters import without_brief_load, without_ray_defaults
from .screen_job import Screening, screen_at_once


def finish_job(
    database: Engine, evidence: Confirmation, destinations: Sequence[Destination]
) -> None:
    """Judges a job from its evidence and queues its digest, unless it is already judged.

    If other jobs were excluded or included since its screening, it is screened again.
    """
    while not _try_to_finish(database, evidence, destinations):
        evidence = Confirmation(database, screen_at_once(database, evidence.screening.job.id))
        evidence.catch_up()


def _try_to_finish(
    database: Engine, evidence: Confirmation, destinations: Sequence[Destination]
) -> bool:
    """Returns False, and stores nothing, if the evidence is out of date."""
    job = evidence.screening.job
    with judge_transaction(database) as connection:
        if not verdicts.is_unjudged(connection, job.id):
            return True
        if count_corrections(connection, job.project_id) != evidence.screening.corrections:
            return False
        evaluation = AlertEvaluator(connection, evidence).evaluate()
        alerts = _store(connection, evidence.screening, evaluation)
        verdict: Verdict | None = "pass" if evidence.screening.has_baseline else None
        if any(alert.fails_gate for alert in alerts):
            verdict = "fail"
        elif evaluation.is_in_doubt:
            verdict = "no verdict"
        verdicts.set_verdict(connection, job.id, verdict)
        if job.spec.get("bisect"):
            own = [alert.id for alert in alerts if alert.job == job.id and should_bisect(alert)]
            bisections.set_due(connection, own, is_due=True)
        if job.purpose == "tracked":
            queue_digest(
                connection,
                destinations,
                job.project,
                job.id,
                [a for a in alerts if a.state != "muted"],
            )
    for alert in alerts:
        logs.info("alert", alert=alert.id, kind=alert.kind, state=alert.state, job=job.id)
    return True


def _store(connection: Connection, screening: Screening, evaluation: Evaluation) -> list[Alert]:
    """Writes an evaluation, and returns the alerts that it raised, confirmed or ended."""
    job = screening.job
    place, findings = place_of(job), evaluation.findings
    if job.purpose == "tracked":
        already_reported = steps.write_history(
            connection, place, evaluation.steps, evaluation.marks
        )
        findings = [finding for finding in findings if finding.value not in already_reported]
        findings = steps.without_implied_wall_times(findings, evaluation.steps)
    else:  # No baseline reads an ad hoc job's marks, but a comparison does.
        marks.set_marks(connection, {k: m for k, m in evaluation.marks.items() if m != "start"})
    changed = state_changes.confirm(connection, evaluation.confirmed, job.id)
    changed += state_changes.recover(connection, evaluation.recovered, job.id)
    findings = without_brief_load(connection, findings, place, screening.cells_by_worker)
    findings += silences.without_retired_cells(connection, evaluation.drifts_and_silences)
    findings = without_ray_defaults(connection, findings)
    return alerts_by_id(connection, [*raise_alerts(connection, job, findings), *changed])
