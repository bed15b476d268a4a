"""Finishes the jobs of comparisons and bisections. They are not judged against a baseline."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from sqlalchemy import Connection, Engine

from warpwatch.model.api.alert import AlertKind, Bisection, Verdict
from warpwatch.model.json_encoding import decode
from warpwatch.model.units import show_count
from warpwatch_orchestrator.analysis.explanation.phrases import show_culprit
from warpwatch_orchestrator.analysis.trials.bisection_report import stopped
from warpwatch_orchestrator.model.alerts import AlertDraft, Finding
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.notify.digest import queue_bisection_digest
from warpwatch_orchestrator.store.alerts import alert_threads, alert_writer
from warpwatch_orchestrator.store.alerts.alert_queries import alerts_by_id, read_header
from warpwatch_orchestrator.store.alerts.reported_changes import changes_of_alert
from warpwatch_orchestrator.store.jobs import bisections, verdicts
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.sql.database import judge_transaction

from .alert_builder import AlertBuilder, as_findings, worst_first
from .finish_backfill import end_sample
from .state_changes import end_if_recovered


def end_side(database: Engine, job_id: int, verdict: Verdict | None) -> None:
    """Gives the job of one side of a comparison its verdict, unless it is already judged."""
    with judge_transaction(database) as connection:
        if verdicts.is_unjudged(connection, job_id):
            verdicts.set_verdict(connection, job_id, verdict)


def end_bisection(
    database: Engine,
    bisection: Bisection,
    destinations: Sequence[Destination],
    others: Collection[int] = (),
) -> None:
    """Stores a bisection's answer. If it bisected an alert, updates the alert and notifies.

    `others` are the alert's cells that the culprit does not explain. They move to a new alert.
    """
    with judge_transaction(database) as connection:
        if not verdicts.is_unjudged(connection, bisection.job):
            return
        verdicts.set_verdict(connection, bisection.job, None)
        alert_id = read_job_record(connection, bisection.job).alert_id
        if others and alert_id and (new_id := _split(connection, alert_id, others, bisection.job)):
            moved = f"{show_count(len(others), 'other cell')} moved to alert {new_id}"
            bisection = replace(
                bisection, summary=f"{bisection.summary}; {moved}", split_into=new_id
            )
        bisections.save_answer(connection, bisection, alert_id)
        if alert_id is None:
            return
        if cause := show_culprit(bisection):
            alert_writer.update_alert(connection, alert_id, cause=cause)
        note = f"bisected in job {bisection.job}: {bisection.summary}"
        alert_writer.add_event(connection, alert_id, read_header(connection, alert_id).state, note)
        if bisection.outcome in ("culprit", "range"):
            alert, *new = alerts_by_id(
                connection, list(filter(None, [alert_id, bisection.split_into]))
            )
            queue_bisection_digest(connection, destinations, alert, new)


def finish_stopped_trial(
    database: Engine, job: JobRecord, destinations: Sequence[Destination]
) -> None:
    """Finishes the job of a comparison, bisection or backfill that was cancelled or has failed."""
    if job.trial == "bisect":
        bisection = stopped(decode(Bisection, job.answer), job.status, job.reason)
        end_bisection(database, bisection, destinations)
    elif job.trial == "backfill":
        end_sample(database, job.id, {})
    else:
        end_side(database, job.id, "no verdict" if job.trial == "b" else None)


def _split(connection: Connection, alert_id: int, cells: Collection[int], job: int) -> int | None:
    """Moves those cells' changes to a new alert that is due to be bisected, and returns its id.

    `job` is the bisection. Returns None if nothing would move, or if nothing worse would stay.
    """
    alert, changes = read_header(connection, alert_id), changes_of_alert(connection, alert_id)
    earlier = alerts_by_id(connection, [alert_id])[0].explanation
    findings = as_findings(connection, changes)
    findings[0] = replace(findings[0], control=earlier.control)
    change_of = {id(finding): change for finding, change in zip(findings, changes, strict=True)}
    staying = [finding for finding in findings if finding.cell not in cells]
    moving = [finding for finding in findings if finding.cell in cells]
    if not (alert.job and moving and any(finding.kind != "improvement" for finding in staying)):
        return None
    builder = AlertBuilder(connection, read_job_record(connection, alert.job), findings)

    def describe(group: list[Finding]) -> AlertDraft:
        """Sorts `group` worst first, and returns its alert."""
        kinds: list[AlertKind] = [alert.kind, "regression", "failure"]
        kind = next(kind for kind in kinds if any(finding.kind == kind for finding in group))
        group[:] = worst_first(kind, group)
        draft = builder.describe(kind, group)
        if earlier.control and earlier.control.merge_base:
            return replace(draft, explanation=replace(draft.explanation, commits=earlier.commits))
        return draft

    new_id = alert_writer.add_alert(connection, describe(moving))
    alert_writer.update_alert(connection, alert_id, **vars(describe(staying)))
    note = f"split from alert {alert_id}, whose bisection does not explain these cells"
    alert_writer.set_state(
        connection, new_id, alert.state, note, until=alert.muted_until, job_id=job
    )
    alert_threads.inherit_assignee(connection, new_id, alert_id)
    for each_id, group in ((alert_id, staying), (new_id, moving)):
        alert_writer.move_changes(
            connection, each_id, [change_of[id(finding)] for finding in group]
        )
    for each_id in (alert_id, new_id):
        end_if_recovered(connection, each_id, "its other cells have recovered", job)
    bisections.set_due(connection, [new_id], is_due=True)
    return new_id
