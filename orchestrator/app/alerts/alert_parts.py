"""Describes a stored alert again when it keeps only some of its changes."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection

from warpwatch.model.api.alert import AlertKind
from warpwatch_orchestrator.model.alerts import AlertDraft, AlertHeader, ReportedChange, is_worse
from warpwatch_orchestrator.store.alerts import alert_writer
from warpwatch_orchestrator.store.alerts.alert_queries import alerts_by_id
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record

from .alert_builder import AlertBuilder, as_findings, worst_first


def needs_attention(alert: AlertHeader, changes: Sequence[ReportedChange]) -> bool:
    """True if the alert would stay open with only these changes."""
    left = [change for change in changes if not change.recovered]
    if alert.kind == "improvement":
        return bool(left)
    return any(is_worse(change.before, change.after, change.better) for change in left)


def rewrite_alert(
    connection: Connection, alert: AlertHeader, changes: Sequence[ReportedChange]
) -> None:
    """Gives the alert exactly these changes, and a summary of them."""
    draft, in_order = describe_part(connection, alert, changes)
    alert_writer.update_alert(connection, alert.id, **vars(draft))
    alert_writer.move_changes(connection, alert.id, in_order)


def describe_part(
    connection: Connection, alert: AlertHeader, changes: Sequence[ReportedChange]
) -> tuple[AlertDraft, list[ReportedChange]]:
    """Returns the alert as it would be with these changes, and the changes worst first."""
    findings = as_findings(connection, changes)
    if alert.kind == "machine":
        findings = [replace(f, kind="machine", worker=alert.subject) for f in findings]
    change_of = {id(finding): change for finding, change in zip(findings, changes, strict=True)}
    kinds: list[AlertKind] = ["regression", alert.kind, "failure", findings[0].kind]
    kind = next(kind for kind in kinds if any(finding.kind == kind for finding in findings))
    findings = worst_first(kind, findings)
    assert alert.job is not None
    job = read_job_record(connection, alert.job)
    draft = AlertBuilder(connection, job, findings).describe(kind, findings)
    # What was measured about the cause cannot be computed again from the changes.
    stored = alerts_by_id(connection, [alert.id])[0]
    old = stored.explanation
    explanation = replace(
        draft.explanation, control=old.control, bisection=old.bisection, doubt=old.doubt
    )
    is_measured = old.control or old.bisection or alert.kind == "machine"
    cause = stored.cause if is_measured else draft.cause
    in_order = [change_of[id(finding)] for finding in findings]
    return replace(draft, explanation=explanation, cause=cause), in_order
