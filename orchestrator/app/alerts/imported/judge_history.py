"""Judges all of a project's waiting imported jobs together.

First the series (`levels.py`) and the cells (`cells.py`) are reviewed. Then the alerts are updated
to match (`reconciler.py`). The marks, pins and live alerts depend only on the stored results in the
order of history, and not on the order or the batches of their import.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, Engine

from warpwatch.model.api.alert import Alert, Verdict
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.model.alerts import ReportedChange
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.notify.digest import queue_digest
from warpwatch_orchestrator.store.alerts import imported_series
from warpwatch_orchestrator.store.alerts.alert_queries import alerts_by_id
from warpwatch_orchestrator.store.alerts.reported_changes import unrecovered_changes
from warpwatch_orchestrator.store.corrections.exclusions import count_corrections
from warpwatch_orchestrator.store.jobs import verdicts
from warpwatch_orchestrator.store.projects.thresholds import read_thresholds
from warpwatch_orchestrator.store.series import marks
from warpwatch_orchestrator.store.sql.database import judge_transaction

from .cells import review_cells
from .levels import BaselineChanges, in_batches, review_levels
from .reconciler import AlertReconciler
from .review import Review


def judge_imported_history(
    database: Engine, project: str, destinations: Sequence[Destination]
) -> list[Alert]:
    """Judges the waiting tracked jobs, including those of an interrupted import.

    Returns the alerts that it raised, confirmed or ended.
    """
    while (alerts := _try_to_judge(database, project, destinations)) is None:
        pass
    return alerts


def _try_to_judge(
    database: Engine, project: str, destinations: Sequence[Destination]
) -> list[Alert] | None:
    """Returns None if another import, a triage or a correction changed the data in the meantime.

    The slow part only reads, so that it does not block a server's writes.
    """
    review, changes = Review(), BaselineChanges()
    with database.connect() as connection:
        project_id = imported_series.find_project_id(connection, project)
        if not (project_id and (job_ids := imported_series.unjudged_jobs(connection, project_id))):
            return []
        reported = unrecovered_changes(connection, project_id)
        corrections = count_corrections(connection, project_id)
        thresholds = read_thresholds(connection, project)
        all_series = imported_series.unjudged_series(connection, project_id)
        by_series: dict[int | None, list[ReportedChange]] = defaultdict(list)
        for change in reported:
            by_series[change.series].append(change)
        review_cells(connection, project_id, by_series[None], review)
    for batch in in_batches(all_series):
        with database.connect() as connection:
            review_levels(connection, project_id, batch, thresholds, by_series, review, changes)
        if changes.marks_from_scratch:
            with judge_transaction(database) as connection:
                if imported_series.unjudged_jobs(connection, project_id) != job_ids:
                    return None
                marks.set_marks(connection, changes.marks_from_scratch)
            changes.marks_from_scratch.clear()
    with judge_transaction(database) as connection:
        waiting = imported_series.unjudged_jobs(connection, project_id)
        if waiting != job_ids or unrecovered_changes(connection, project_id) != reported:
            return None
        if count_corrections(connection, project_id) != corrections:
            return None
        marks.set_marks(connection, changes.marks)
        marks.remove_pins(connection, changes.removed_pins)
        marks.replace_pins(connection, changes.pins)
        reconciler = AlertReconciler(connection, review)
        reconciler.reconcile(reported)
        _give_verdicts(connection, job_ids, changes.first_results, reconciler.verdicts)
        alerts = alerts_by_id(
            connection, list(dict.fromkeys([*reconciler.raised, *reconciler.changed]))
        )
        # A digest for one job shows the alerts of other jobs as old. So if a new alert belongs
        # to an earlier job than the last, the digest names no job.
        has_older_news = any(a.id in reconciler.raised and a.job != job_ids[-1] for a in alerts)
        unmuted = [alert for alert in alerts if alert.state != "muted"]
        queue_digest(
            connection, destinations, project, None if has_older_news else job_ids[-1], unmuted
        )
    for alert in alerts:
        logs.info("alert", alert=alert.id, kind=alert.kind, state=alert.state, job=alert.job)
    return alerts


def _give_verdicts(
    connection: Connection,
    job_ids: Sequence[int],
    first_results: Sequence[int],
    not_passed: Mapping[int, Verdict],
) -> None:
    """Marks the jobs as judged. `first_results` has the result of each series' first value.

    A job that has only first values had no baseline, so it gets no verdict.
    """
    job_of = imported_series.jobs_of(connection, set(first_results))
    firsts = Counter(job_of[result] for result in first_results)
    imported_series.mark_as_passed(connection, job_ids)
    for job_id in job_ids:
        if job_id in not_passed:
            verdicts.set_verdict(connection, job_id, not_passed[job_id])
        elif job_id in firsts and not imported_series.has_more_values(
            connection, job_id, firsts[job_id]
        ):
            verdicts.set_verdict(connection, job_id, None)
