"""Retires and restores series together with their alerts.

A retired series that runs again is restored, so retiring can never hide a slowdown.
"""

from collections.abc import Collection
from datetime import UTC, datetime

from sqlalchemy import Connection, Engine

from warpwatch.model.api.alert import ITSELF
from warpwatch_orchestrator.store.alerts import arrivals
from warpwatch_orchestrator.store.series import retirements, series_queries
from warpwatch_orchestrator.store.series.series_queries import SeriesRow
from warpwatch_orchestrator.store.service import audit_log
from warpwatch_orchestrator.store.sql.database import judge_transaction

from .retired_alerts import ChangedAlerts, RetiredAlerts

_NAMED_IN_THE_LOG = 5


def retire_series(connection: Connection, rows: list[SeriesRow], by: str) -> ChangedAlerts:
    """Retires series of one project. Call it inside a `judge_transaction`."""
    project_id = rows[0].project_id
    if listed := [row for row in rows if not row.is_retired]:
        ids = [row.id for row in listed]
        retirements.set_retired(connection, ids, by, datetime.now(UTC))
        audit_log.record(connection, by, "series", f"retired {_named(listed)}", project_id)
    return RetiredAlerts(connection, project_id, by).close({row.cell for row in rows})


def restore_series(
    connection: Connection, rows: list[SeriesRow], by: str, reason: str = ""
) -> ChangedAlerts:
    """Undoes `retire_series`. `reason` is added to the alerts' notes and to the audit log."""
    if not (retired := [row for row in rows if row.is_retired]):
        return ChangedAlerts()
    project_id = rows[0].project_id
    retirements.set_retired(connection, [row.id for row in retired], None, None)
    audit_log.record(connection, by, "series", f"restored {_named(retired)}{reason}", project_id)
    note = f"its series were restored{reason}"
    return RetiredAlerts(connection, project_id, by).reopen({row.cell for row in retired}, note)


def restore_returned(database: Engine, job_ids: Collection[int]) -> None:
    """Restores the series that have run again. Call it with new jobs, before they are judged.

    A series is restored if one of the jobs has its latest tracked value, or a later failure of its
    cell. Results for the past, such as an imported archive, restore nothing.
    """
    with database.connect() as connection:  # Most calls find nothing, and take no write lock.
        projects = arrivals.projects_of_tracked_jobs(connection, job_ids)
        returned = [_returned(connection, project, set(job_ids)) for project in projects]
    for series_ids in filter(None, returned):
        with judge_transaction(database) as connection:
            rows = list(series_queries.rows_by_id(connection, series_ids).values())
            restore_series(connection, rows, ITSELF, " because they ran again")


def _returned(connection: Connection, project_id: int, job_ids: set[int]) -> list[int]:
    if not (cell_of := retirements.retired_series(connection, project_id)):
        return []
    latest = retirements.latest_values(connection, cell_of)
    retired_cells = retirements.retired_cells(connection, set(cell_of.values()))
    failures = arrivals.latest_failures(connection, job_ids) if retired_cells else {}
    failed_at = {cell: place for cell, place in failures.items() if cell in retired_cells}
    return sorted(
        series_id
        for series_id, value in latest.items()
        if value.job in job_ids or failed_at.get(cell_of[series_id], value.place) > value.place
    )


def _named(rows: list[SeriesRow]) -> str:
    """Returns text such as `2 series of gemm (7, 8)`."""
    benchmarks = list(dict.fromkeys(row.benchmark for row in rows))
    return f"{len(rows):,} series of {_first(benchmarks)} ({_first([str(r.id) for r in rows])})"


def _first(names: list[str]) -> str:
    rest = len(names) - _NAMED_IN_THE_LOG
    return ", ".join(names[:_NAMED_IN_THE_LOG]) + (f" and {rest:,} more" if rest > 0 else "")
