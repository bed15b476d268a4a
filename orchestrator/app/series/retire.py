"""The use cases of `warpwatch series retire` and `restore`."""

from sqlalchemy import Connection, Engine

from warpwatch.model.api.series_changes import MAX_LISTED, Retirement
from warpwatch.model.errors import BadInput, NotFound
from warpwatch_orchestrator.app.alerts.retirement import restore_series, retire_series
from warpwatch_orchestrator.spec.series_requests import RetirementRequest
from warpwatch_orchestrator.store.alerts.alert_queries import alerts_by_id
from warpwatch_orchestrator.store.alerts.reported_changes import changes_of_alert
from warpwatch_orchestrator.store.series import series_queries
from warpwatch_orchestrator.store.series.series_queries import SeriesRow
from warpwatch_orchestrator.store.sql.database import judge_transaction

from .choice import chosen_series


def retire(database: Engine, request: RetirementRequest, by: str) -> Retirement:
    """Takes series out of the lists, and closes their alerts. `by` is the person's name."""
    return _change(database, request, by, retires=True)


def restore(database: Engine, request: RetirementRequest, by: str) -> Retirement:
    """Undoes `retire`."""
    return _change(database, request, by, retires=False)


def _change(database: Engine, request: RetirementRequest, by: str, *, retires: bool) -> Retirement:
    with judge_transaction(database) as connection:
        rows, others = _choose(connection, request)
        ids = [row.id for row in rows if row.is_retired != retires]
        alerts = (retire_series if retires else restore_series)(connection, rows, by)
        report = Retirement(
            dry_run=request.dry_run,
            project=rows[0].project,
            count=len(ids),
            series=series_queries.series_by_id(connection, ids[:MAX_LISTED]),
            unchanged=len(rows) - len(ids),
            other_metrics=sum(row.is_retired != retires for row in others),
            alerts=alerts.whole,
            shared_alerts=alerts.shared,
        )
        if request.dry_run:
            connection.rollback()
    return report


def _choose(
    connection: Connection, request: RetirementRequest
) -> tuple[list[SeriesRow], list[SeriesRow]]:
    """Returns the series that the request names, and the other series of their cells."""
    if request.alert:
        return _series_of_alert(connection, request.alert, request), []
    rows = chosen_series(connection, request)
    ids = {
        series_queries.resolve_id(connection, row.id) if row.is_joined else row.id for row in rows
    }
    of_cells = series_queries.rows_of_cells(connection, {row.history_cell for row in rows})
    if request.all_metrics:
        return of_cells, []
    return [row for row in of_cells if row.id in ids], [r for r in of_cells if r.id not in ids]


def _series_of_alert(
    connection: Connection, alert_id: int, request: RetirementRequest
) -> list[SeriesRow]:
    if request.series or request.has_cell_filters or request.metric:
        raise BadInput("give an alert, or ids, or filters, but only one of them.")
    if request.project not in (None, alerts_by_id(connection, [alert_id])[0].project):
        raise NotFound(f'there is no alert {alert_id} in the project "{request.project}".')
    changes = changes_of_alert(connection, alert_id)
    cell_ids = {change.cell for change in changes if not change.recovered}
    if not (rows := series_queries.rows_of_cells(connection, cell_ids)):
        raise BadInput(f"alert {alert_id} has no series, or all of them have recovered.")
    return rows
