"""Reads alerts as the records that the API returns and the commands print."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import JSON, Connection, Engine, Row, Select, cast, func, select

from warpwatch.model.api.alert import (
    ENDED,
    LIVE,
    Alert,
    AlertChanges,
    AlertEvent,
    AlertKind,
    Change,
    Explanation,
)
from warpwatch.model.errors import NotFound
from warpwatch.model.json_encoding import decode
from warpwatch_orchestrator.model.alert_proof import RerunCounts, proof_of
from warpwatch_orchestrator.model.alerts import AlertHeader, is_worse
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.projects.cell_filter import CELL_KEY_COLUMNS
from warpwatch_orchestrator.store.projects.visibility import is_visible
from warpwatch_orchestrator.store.sql.bulk import chunks
from warpwatch_orchestrator.store.sql.columns import LARGEST_ID
from warpwatch_orchestrator.store.sql.pages import PageRequest, equal_where_given, page_of
from warpwatch_orchestrator.store.sql.row_mapping import from_row
from warpwatch_orchestrator.store.sql.tables import (
    alert_changes,
    alert_events,
    alerts,
    cells,
    jobs,
    projects,
    results,
    series,
)

from .alert_tags import tagged_alerts

FIRST_CHANGES = 20
"""In a list of alerts, each alert has at most this many of its changes."""

_ALERTS = (
    select(alerts, alerts.c.job_id.label("job"), projects.c.name.label("project"))
    .add_columns(jobs.c.imported.is_not(None).label("is_imported"))
    .join_from(alerts, projects)
    .outerjoin(jobs, jobs.c.id == alerts.c.job_id)
)
# A change is shown under the name that its result was measured with, even after a rename.
_NAMING_RESULT = func.coalesce(alert_changes.c.result_id, alert_changes.c.before_result_id)
_CHANGES = (
    select(alert_changes, series.c.metric, series.c.unit, series.c.better, *CELL_KEY_COLUMNS)
    .select_from(alert_changes.outerjoin(series))
    .outerjoin(results, results.c.id == _NAMING_RESULT)
    .join(cells, cells.c.id == func.coalesce(results.c.cell_id, alert_changes.c.cell_id))
    .order_by(alert_changes.c.alert_id, alert_changes.c.rank)
)


@dataclass(frozen=True)
class AlertFilter:
    """Which alerts to list. A field that is None matches all."""

    project: str | None = None
    state: str | Sequence[str] | None = None
    """One state, or any of several."""
    kind: str | None = None
    job: int | None = None
    assignee: str | None = None
    """An ad hoc job's alerts are listed only when `job` or `assignee` is given."""


def list_alerts(
    database: Engine, wanted: AlertFilter, window: PageRequest
) -> tuple[list[Alert], int | None]:
    """Returns one page of alerts, newest first, and the cursor of the next page."""
    query = _ALERTS.where(
        is_visible(database, alerts.c.project_id),
        *equal_where_given((projects.c.name, wanted.project), (alerts.c.kind, wanted.kind)),
        *equal_where_given((alerts.c.job_id, wanted.job), (alerts.c.assignee, wanted.assignee)),
    )
    if wanted.job is None and wanted.assignee is None:
        query = query.where(alerts.c.tracked)
    if states := wanted.state:
        query = query.where(alerts.c.state.in_([states] if isinstance(states, str) else states))
    with database.connect() as connection:
        if wanted.job is not None:
            read_job_record(connection, wanted.job)  # Raises NotFound.
        rows, cursor = page_of(connection, query, alerts.c.id, window, newest_first=True)
        return _records(connection, rows, FIRST_CHANGES), cursor


def alerts_of_job(connection: Connection, job_id: int, *, whole: bool = False) -> list[Alert]:
    """Returns the alerts that a job raised or confirmed. With `whole`, with all their changes."""
    is_of_job = (alerts.c.job_id == job_id) | alerts.c.id.in_(_changed_by(job_id, LIVE))
    rows = connection.execute(_ALERTS.where(is_of_job).order_by(alerts.c.id)).all()
    return _records(connection, rows, None if whole else FIRST_CHANGES)


def alerts_ended_by(connection: Connection, job_id: int) -> list[Alert]:
    return alerts_by_id(connection, sorted(set(connection.scalars(_changed_by(job_id, ENDED)))))


def read_alert_changes(database: Engine, job_id: int) -> AlertChanges:
    """Returns the alerts that a job raised or confirmed, and those that it ended."""
    with database.connect() as connection:
        read_job_record(connection, job_id)  # Raises NotFound.
        return AlertChanges(alerts_of_job(connection, job_id), alerts_ended_by(connection, job_id))


def alerts_by_id(connection: Connection, ids: Sequence[int]) -> list[Alert]:
    return _records(connection, [_row(connection, alert_id) for alert_id in ids], FIRST_CHANGES)


def read_alert(database: Engine, alert_id: int, max_changes: int | None = None) -> Alert:
    with database.connect() as connection:
        return _records(connection, [_row(connection, alert_id)], max_changes)[0]


def read_header(connection: Connection, alert_id: int) -> AlertHeader:
    return from_row(AlertHeader, _row(connection, alert_id))


def project_id_of(connection: Connection, alert_id: int) -> int:
    return int(_row(connection, alert_id).project_id)


def changes_by_cell(connection: Connection, alert_id: int) -> tuple[int, dict[int, Change]]:
    """Returns the job that raised an alert, and the worst change of each cell that got worse."""
    changes: dict[int, Change] = {}
    for row in connection.execute(_CHANGES.where(alert_changes.c.alert_id == alert_id)):
        if is_worse(row.before, row.after, row.better):
            changes.setdefault(row.cell_id, _change(row))
    return _row(connection, alert_id).job_id, changes


def count_alerts(database: Engine) -> dict[AlertKind, int]:
    """Returns the number of open, tracked alerts of each kind that has any."""
    query = select(alerts.c.kind, func.count().label("alerts")).group_by(alerts.c.kind)
    query = query.where(is_visible(database, alerts.c.project_id))
    with database.connect() as connection:
        rows = connection.execute(query.where(alerts.c.state == "open", alerts.c.tracked))
        return {row.kind: row.alerts for row in rows}


def _row(connection: Connection, alert_id: int) -> Row[Any]:
    query = _ALERTS.where(alerts.c.id == alert_id, is_visible(connection, alerts.c.project_id))
    if 0 < alert_id <= LARGEST_ID and (row := connection.execute(query).first()):
        return row
    raise NotFound(f"there is no alert {alert_id}.")


def _changed_by(job_id: int, states: Sequence[str]) -> Select[Any]:
    """Selects the ids of the alerts for which that job logged an event in one of those states."""
    query = select(alert_events.c.alert_id).where(alert_events.c.job_id == job_id)
    return query.where(alert_events.c.state.in_(states))


def _records(connection: Connection, rows: Sequence[Row[Any]], limit: int | None) -> list[Alert]:
    """Builds the alert of each row, with its events and its first `limit` changes."""
    changes, events = defaultdict(list), defaultdict(list)
    counts: dict[int, RerunCounts] = {}
    query = _CHANGES if limit is None else _CHANGES.where(alert_changes.c.rank < limit)
    for ids in chunks(row.id for row in rows):
        for row in connection.execute(query.where(alert_changes.c.alert_id.in_(ids))).all():
            changes[row.alert_id].append(_change(row))
        log = select(alert_events).where(alert_events.c.alert_id.in_(ids))
        for row in connection.execute(log.order_by(alert_events.c.id)):
            events[row.alert_id].append(from_row(AlertEvent, row, job=row.job_id))
        counts |= _rerun_counts(connection, ids)
    records = []
    for row in rows:
        own_changes = changes[row.id]
        alert = from_row(
            Alert,
            row,
            change=own_changes[0].change if row.change is not None and own_changes else row.change,
            explanation=decode(Explanation, row.explanation),
            changes=own_changes,
            events=events[row.id],
            imported=row.is_imported,
        )
        records.append(replace(alert, proof=proof_of(alert, counts.get(row.id, RerunCounts()))))
    return tagged_alerts(connection, records)


def _rerun_counts(connection: Connection, alert_ids: Sequence[int]) -> dict[int, RerunCounts]:
    """For each alert: how many changed values it has, how many were re-run, and how often."""
    change = alert_changes.c
    reruns = cast(change.reruns, JSON) if connection.dialect.name == "postgresql" else change.reruns
    count = func.nullif(func.json_array_length(reruns), 0)  # Aggregates skip NULL.
    columns = (func.count(), func.count(count), func.min(count), func.max(count))
    query = select(change.alert_id, *columns).group_by(change.alert_id)
    query = query.where(change.alert_id.in_(alert_ids), change.series_id.is_not(None))
    return {
        alert_id: RerunCounts(values, rerun, fewest or 0, most or 0)
        for alert_id, values, rerun, fewest, most in connection.execute(query)
    }


def _change(row: Row[Any]) -> Change:
    change = row.after / row.before - 1 if row.before and row.after is not None else None
    ids = {"series": row.series_id, "result": row.result_id, "before_result": row.before_result_id}
    return from_row(Change, row, change=change, **ids)
