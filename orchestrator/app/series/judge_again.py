"""Judges the cells that a join or an unjoin has changed, from their first value.

It uses the judge of imported history, which needs no re-runs and keeps what re-runs have decided.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import Engine

from warpwatch.model.api.alert import Alert
from warpwatch_orchestrator.app.alerts.imported.cells import review_cells
from warpwatch_orchestrator.app.alerts.imported.judge_history import judge_imported_history
from warpwatch_orchestrator.app.alerts.imported.levels import (
    BaselineChanges,
    in_batches,
    review_levels,
)
from warpwatch_orchestrator.app.alerts.imported.reconciler import AlertReconciler
from warpwatch_orchestrator.app.alerts.imported.review import Review
from warpwatch_orchestrator.app.alerts.retired_alerts import RetiredAlerts
from warpwatch_orchestrator.model.alerts import ReportedChange
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.notify.digest import queue_digest
from warpwatch_orchestrator.store.alerts import joined_alerts
from warpwatch_orchestrator.store.alerts.alert_queries import alerts_by_id
from warpwatch_orchestrator.store.alerts.reported_changes import unrecovered_changes
from warpwatch_orchestrator.store.projects import shared_rows
from warpwatch_orchestrator.store.projects.thresholds import read_thresholds
from warpwatch_orchestrator.store.series import marks
from warpwatch_orchestrator.store.sql.database import judge_transaction


def judge_again(
    database: Engine,
    project: str,
    cell_ids: Collection[int],
    by: str,
    destinations: Sequence[Destination],
    changed_alerts: Sequence[int] = (),
) -> list[Alert]:
    """Updates the cells' marks, pins and alerts. Returns the alerts that changed.

    `changed_alerts` were changed by the caller. They are returned and notified with the others.
    """
    if not cell_ids:
        return []
    with judge_transaction(database) as connection:
        project_id = shared_rows.project_id(connection, project)
        # An alert that came with retired values now belongs to a series that may be listed.
        RetiredAlerts(connection, project_id, by).reopen(cell_ids, "its series were joined")
    while True:
        judge_imported_history(database, project, destinations)  # An interrupted import's jobs.
        review, changes = Review(), BaselineChanges()
        reported = _review(database, project, project_id, cell_ids, review, changes)
        with judge_transaction(database) as connection:
            if unrecovered_changes(connection, project_id) != reported:
                continue  # A job or a person has changed the alerts in the meantime.
            marks.set_marks(connection, changes.marks_from_scratch)
            marks.remove_pins(connection, changes.removed_pins)
            marks.replace_pins(connection, changes.pins)
            reconciler = AlertReconciler(connection, review)
            reconciler.reconcile(reported)
            RetiredAlerts(connection, project_id, by).close(cell_ids)
            ids = {*changed_alerts, *reconciler.raised, *reconciler.changed}
            alerts = alerts_by_id(connection, sorted(ids))
            news = [alert for alert in alerts if alert.state not in ("muted", "expected")]
            queue_digest(connection, destinations, project, None, news)
            return alerts


def _review(
    database: Engine,
    project: str,
    project_id: int,
    cell_ids: Collection[int],
    review: Review,
    changes: BaselineChanges,
) -> list[ReportedChange]:
    """Adds to `review` and `changes`. Returns the stored changes that they are relative to."""
    with database.connect() as connection:
        reported = unrecovered_changes(connection, project_id)
        thresholds = read_thresholds(connection, project)
        by_series: dict[int | None, list[ReportedChange]] = defaultdict(list)
        for change in reported:
            by_series[change.series].append(change)
        review_cells(connection, project_id, by_series[None], review, cell_ids)
        all_series = joined_alerts.whole_series(connection, cell_ids)
    for batch in in_batches(all_series):
        with database.connect() as connection:
            review_levels(connection, project_id, batch, thresholds, by_series, review, changes)
    return reported
