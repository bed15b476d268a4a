"""Reads what alerts have already reported, so that judging does not report it again."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import groupby
from operator import attrgetter

from sqlalchemy import ColumnElement, Connection, select, tuple_

from warpwatch.model.api.alert import ENDED, ITSELF, LIVE, AlertState
from warpwatch.model.api.job import EXCLUDED
from warpwatch_orchestrator.model.alerts import AlertHeader, ReportedChange
from warpwatch_orchestrator.store.series.baselines import HISTORY_ORDER, JOB_PLACE
from warpwatch_orchestrator.store.series.marks import CHANGED_POINT
from warpwatch_orchestrator.store.sql.bulk import rows_among
from warpwatch_orchestrator.store.sql.tables import (
    alert_changes,
    alert_events,
    alerts,
    commits,
    jobs,
    points,
    results,
    series,
)

from .judged_cells import HAS_A_VALUE_IN_EVERY_RUN

_CHANGE = alert_changes.c
_WITH_JOBS = alert_changes.join(alerts).join(jobs)
_IS_LIVE = alerts.c.state.in_(LIVE)


def changes_of_alert(connection: Connection, alert_id: int) -> list[ReportedChange]:
    """Returns all of an alert's changes, worst first."""
    return _read(connection, alerts.c.id == alert_id)


def live_changes(connection: Connection, project_id: int) -> dict[int, list[ReportedChange]]:
    """Returns, by cell, the changes that a measured job could confirm or show to be over."""
    is_watched = _IS_LIVE & (alerts.c.kind != "improvement")
    by_cell = defaultdict(list)
    for change in _read(connection, _is_unrecovered(project_id) & is_watched):
        by_cell[change.cell].append(change)
    return dict(by_cell)


def unrecovered_changes(connection: Connection, project_id: int) -> list[ReportedChange]:
    """Returns the unrecovered changes of alerts in any state, other than machine alerts."""
    return _read(connection, _is_unrecovered(project_id) & (alerts.c.kind != "machine"))


def all_changes(connection: Connection, project_id: int) -> list[ReportedChange]:
    """Returns every change of the project's alerts: also recovered ones, and ad hoc jobs'."""
    return _read(connection, alerts.c.project_id == project_id)


def cells_reported_failing(connection: Connection, good_results: Collection[int]) -> set[int]:
    """Returns the cells of those results that have a confirmed failure later in history."""
    query = (
        select(_CHANGE.cell_id)
        .select_from(_WITH_JOBS.outerjoin(commits, commits.c.id == jobs.c.commit_id))
        .join(results, results.c.id == _CHANGE.result_id)
        .join(series, series.c.cell_id == _CHANGE.cell_id)
        .join(points, points.c.series_id == series.c.id)
        .where(alerts.c.tracked, alerts.c.kind.in_(["regression", "failure"]))
        .where(alerts.c.state != "withdrawn")
        .where(_CHANGE.confirmed, _CHANGE.series_id.is_(None), HAS_A_VALUE_IN_EVERY_RUN)
        .where(tuple_(*HISTORY_ORDER) < tuple_(*JOB_PLACE, results.c.measured_at))
    )
    return {row.cell_id for row in rows_among(connection, query, points.c.result_id, good_results)}


def live_machine_alert(connection: Connection, project_id: int, worker: str) -> int | None:
    query = select(alerts.c.id).filter_by(project_id=project_id, kind="machine", subject=worker)
    alert_id: int | None = connection.scalar(query.where(alerts.c.tracked, _IS_LIVE))
    return alert_id


def live_jobless_alerts(connection: Connection) -> dict[str, int]:
    """Returns, by subject, the ids of the live alerts about a schedule or a project's imports."""
    query = select(alerts.c.subject, alerts.c.id).where(_IS_LIVE, alerts.c.job_id.is_(None))
    return {row.subject: row.id for row in connection.execute(query)}


def has_jobless_alert(connection: Connection, subject: str) -> bool:
    """True if an alert about that schedule or those imports exists, in any state."""
    query = select(alerts.c.id).where(alerts.c.job_id.is_(None), alerts.c.subject == subject)
    return connection.scalar(query.limit(1)) is not None


def expired_mutes(connection: Connection, now: datetime) -> Sequence[int]:
    query = select(alerts.c.id).where(alerts.c.state == "muted", alerts.c.muted_until <= now)
    return connection.scalars(query.order_by(alerts.c.id)).all()


def past_states(connection: Connection, alert_id: int) -> Sequence[AlertState]:
    """Returns the state at each of an alert's events, newest first."""
    query = select(alert_events.c.state).where(alert_events.c.alert_id == alert_id)
    return connection.scalars(query.order_by(alert_events.c.id.desc())).all()


def state_before_ending(connection: Connection, alert_id: int) -> AlertState:
    """Returns the alert's last state, not counting the times that warpwatch itself ended it."""
    query = select(alert_events.c.state, alert_events.c.by).filter_by(alert_id=alert_id)
    events = connection.execute(query.order_by(alert_events.c.id))
    changes = [next(same) for _, same in groupby(events, attrgetter("state"))]
    kept = (c.state for c in reversed(changes) if c.state not in ENDED or c.by != ITSELF)
    return next(kept, "open")


def rests_on_a_removed_job(connection: Connection, alert_id: int) -> bool:
    """True if the alert's job, or a result that it compares with, is excluded or deleted."""
    own = select(_CHANGE.id).select_from(_WITH_JOBS).where(alerts.c.id == alert_id)
    excluded = select(results.c.id).where(results.c.id == _CHANGE.before_result_id)
    lacks_origin = own.where(excluded.where(results.c.purpose == EXCLUDED).exists())
    has_changes = own.where(jobs.c.exclusion.is_(None))
    return not connection.scalar(select(has_changes.exists() & ~lacks_origin.exists()))


def jobs_in_events(connection: Connection, alert_id: int, *states: AlertState) -> list[int]:
    """Returns the jobs that caused the alert's events, oldest first: all, or those of `states`."""
    query = select(alert_events.c.job_id).filter_by(alert_id=alert_id).order_by(alert_events.c.id)
    query = query.where(alert_events.c.state.in_(states)) if states else query
    return list(filter(None, connection.scalars(query)))


def _is_unrecovered(project_id: int) -> ColumnElement[bool]:
    return (alerts.c.project_id == project_id) & alerts.c.tracked & ~_CHANGE.recovered


def _read(connection: Connection, condition: ColumnElement[bool]) -> list[ReportedChange]:
    """Returns the matching changes: oldest alert first, and worst first within an alert."""
    alert = alerts.c
    header = (
        *(alert.id, alert.kind, alert.state, alert.confirmed, alert.tracked, alert.subject),
        *(alert.muted_until, alert.job_id, jobs.c.imported.is_not(None)),
    )
    query = (
        select(*header, _CHANGE.id, _CHANGE.cell_id, _CHANGE.series_id, _CHANGE.result_id)
        .add_columns(_CHANGE.before_result_id, _CHANGE.before, _CHANGE.after, _CHANGE.reason)
        .add_columns(_CHANGE.confirmed, _CHANGE.recovered, points.c.method, series.c.better)
        .add_columns(*JOB_PLACE, _CHANGE.reruns)
        .select_from(_WITH_JOBS.outerjoin(commits, commits.c.id == jobs.c.commit_id))
        .outerjoin(series, series.c.id == _CHANGE.series_id)
        .outerjoin(points, CHANGED_POINT)
        .order_by(alert.id, _CHANGE.rank)
    )
    rows, split = connection.execute(query.where(condition)), len(header)
    return [ReportedChange(AlertHeader(*row[:split]), *row[split:]) for row in rows]
