"""Writes alerts, their changes and their events. Call these inside `judge_transaction`."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from warpwatch.model.api.alert import ITSELF, AlertState
from warpwatch_orchestrator.model.alerts import AlertDraft, Finding, ReportedChange
from warpwatch_orchestrator.store.sql.bulk import chunks, insert_all
from warpwatch_orchestrator.store.sql.new_ids import new_ids
from warpwatch_orchestrator.store.sql.tables import alert_changes, alert_events, alerts


def add_alert(connection: Connection, draft: AlertDraft, findings: Sequence[Finding] = ()) -> int:
    """Stores an open alert with one change for each finding, and returns its id."""
    statement = insert(alerts).values(**vars(draft), state="open", created_at=datetime.now(UTC))
    (alert_id,) = new_ids(connection, alerts, 1)
    connection.execute(statement.values(id=alert_id))
    _insert_changes(connection, alert_id, list(map(_change_row, findings)))
    add_event(connection, alert_id, "open", None, job_id=draft.job_id)
    return alert_id


def update_alert(connection: Connection, alert_id: int, /, **columns: object) -> None:
    connection.execute(update(alerts).where(alerts.c.id == alert_id).values(**columns))


def set_state(
    connection: Connection,
    alert_id: int,
    state: AlertState,
    note: str | None,
    *,
    by: str = ITSELF,
    until: datetime | None = None,
    job_id: int | None = None,
) -> None:
    """Changes an alert's state and logs the event. `until` is the end of a mute."""
    update_alert(connection, alert_id, state=state, muted_until=until)
    add_event(connection, alert_id, state, note, by=by, job_id=job_id)


def withdraw(connection: Connection, alert_id: int, note: str) -> None:
    """Ends an alert whose changes were never real."""
    connection.execute(update(alert_changes).filter_by(alert_id=alert_id).values(recovered=True))
    update_alert(connection, alert_id, bisect_due=False)
    set_state(connection, alert_id, "withdrawn", note)


def add_event(
    connection: Connection,
    alert_id: int,
    state: AlertState,
    note: str | None,
    *,
    by: str = ITSELF,
    job_id: int | None = None,
) -> None:
    event = {"state": state, "by": by, "note": note, "job_id": job_id, "at": datetime.now(UTC)}
    connection.execute(insert(alert_events).values(alert_id=alert_id, **event))


def update_changes(
    connection: Connection, changes: Collection[ReportedChange], /, **flags: bool
) -> None:
    """Sets `confirmed` or `recovered` on those changes."""
    for ids in chunks(change.id for change in changes):
        connection.execute(update(alert_changes).where(alert_changes.c.id.in_(ids)).values(**flags))


def rewrite_changes(connection: Connection, findings: Mapping[int, Finding]) -> None:
    """Makes each change, given by its id, an unrecovered change with the facts of its finding."""
    rewrite = update(alert_changes).where(alert_changes.c.id == bindparam("change"))
    if rows := [_change_row(finding) | {"change": i} for i, finding in findings.items()]:
        connection.execute(rewrite, rows)


def remove_changes(connection: Connection, changes: Collection[ReportedChange]) -> None:
    for ids in chunks(change.id for change in changes):
        connection.execute(delete(alert_changes).where(alert_changes.c.id.in_(ids)))


def append_changes(
    connection: Connection, alert_id: int, findings: Sequence[Finding], benchmarks: Sequence[str]
) -> None:
    """Adds changes after an alert's existing ones, and updates its benchmarks and cell count."""
    of_alert = alert_changes.c.alert_id == alert_id
    count = connection.execute(select(func.count()).where(of_alert)).scalar_one()
    _insert_changes(connection, alert_id, list(map(_change_row, findings)), count)
    cells = select(func.count(alert_changes.c.cell_id.distinct())).where(of_alert).scalar_subquery()
    old_names = connection.execute(select(alerts.c.benchmarks).filter_by(id=alert_id)).scalar_one()
    names = list(dict.fromkeys([*old_names, *benchmarks]))
    update_alert(connection, alert_id, cells=cells, benchmarks=names)


def replace_changes(connection: Connection, alert_id: int, findings: Sequence[Finding]) -> None:
    """Replaces an alert's unrecovered changes. Its recovered ones are kept, after the new ones."""
    rows = list(map(_change_row, findings))
    of_alert = alert_changes.c.alert_id == alert_id
    kept = select(*(alert_changes.c[name] for name in rows[0])).order_by(alert_changes.c.rank)
    recovered = connection.execute(kept.where(of_alert, alert_changes.c.recovered))
    rows += [row._asdict() for row in recovered]
    connection.execute(delete(alert_changes).where(of_alert))
    _insert_changes(connection, alert_id, rows)


def move_changes(connection: Connection, alert_id: int, changes: Sequence[ReportedChange]) -> None:
    """Makes those stored changes belong to that alert, in the given order."""
    move = update(alert_changes).where(alert_changes.c.id == bindparam("change"))
    ranks = [{"change": change.id, "new_rank": rank} for rank, change in enumerate(changes)]
    connection.execute(move.values(alert_id=alert_id, rank=bindparam("new_rank")), ranks)


def _insert_changes(
    connection: Connection, alert_id: int, rows: Sequence[Mapping[str, Any]], first_rank: int = 0
) -> None:
    ranked = [{**row, "alert_id": alert_id, "rank": n} for n, row in enumerate(rows, first_rank)]
    insert_all(connection, alert_changes, ranked)


def _change_row(finding: Finding) -> dict[str, Any]:
    return {
        "cell_id": finding.cell,
        "series_id": finding.value.series if finding.value else None,
        "result_id": finding.result,
        "before_result_id": finding.before_result,
        "before": finding.before,
        "after": finding.after,
        "reruns": list(finding.reruns),
        "reason": finding.reason,
        "confirmed": finding.confirmed,
        "recovered": False,
    }
