"""Keeps what an exclusion has overwritten, so that including the same jobs restores it exactly.

Judging again would come close, but could not repeat a control or a pin that a person had set. The
record is valid only until anything else changes in the project.
"""

from collections.abc import Collection
from dataclasses import astuple, dataclass, field
from datetime import datetime

from sqlalchemy import Connection, delete, func, insert, select

from warpwatch.model.api.alert import Verdict
from warpwatch.model.json_values import Json, json_digest
from warpwatch_orchestrator.model.history import Pin, PointKey, SeriesKey
from warpwatch_orchestrator.store.alerts import alert_writer
from warpwatch_orchestrator.store.alerts.alert_queries import read_header
from warpwatch_orchestrator.store.jobs.verdicts import set_verdict
from warpwatch_orchestrator.store.series import marks
from warpwatch_orchestrator.store.sql.bulk import insert_all, rows_among
from warpwatch_orchestrator.store.sql.tables import alert_changes, alerts, audit_log, undo_records

from .exclusions import history_stamp

_DESCRIPTION = ("job_id", "confirmed", "benchmarks", "summary", "cause", "change", "cells")
_DESCRIPTION_COLUMNS = alerts.c[*_DESCRIPTION, "explanation", "bisect_due"]


@dataclass
class Overwritten:
    """What an exclusion overwrites, as JSON. Call each method before writing."""

    marks: list[Json] = field(default_factory=list)
    pins: list[Json] = field(default_factory=list)
    new_pins: list[Json] = field(default_factory=list)
    alerts: list[Json] = field(default_factory=list)
    new_alerts: list[int] = field(default_factory=list)
    verdicts: list[tuple[int, Verdict | None]] = field(default_factory=list)

    def keep_marks(self, connection: Connection, keys: Collection[PointKey]) -> None:
        values = marks.values_of_results(connection, {result for result, _ in keys})
        self.marks += [[*value.key, value.mark] for value in values if value.key in keys]

    def keep_pins(self, connection: Connection, keys: Collection[SeriesKey]) -> None:
        stored = marks.read_pins(connection, {series_id for series_id, _ in keys})
        self.pins += [astuple(stored[key]) for key in keys if key in stored]
        self.new_pins += [key for key in keys if key not in stored]

    def keep_alerts(self, connection: Connection, alert_ids: Collection[int]) -> None:
        query = select(*alerts.c["id", "state", "muted_until"], *_DESCRIPTION_COLUMNS)
        changes = select(*(column for column in alert_changes.c if column.name != "id"))
        for row in rows_among(connection, query, alerts.c.id, alert_ids):
            own = connection.execute(changes.filter_by(alert_id=row.id).order_by("rank"))
            until = row.muted_until and row.muted_until.isoformat()
            self.alerts.append(
                row._asdict() | {"muted_until": until, "changes": [c._asdict() for c in own]}
            )


def save(
    connection: Connection, project_id: int, job_ids: Collection[int], overwritten: Overwritten
) -> None:
    """Call this last in the transaction that has overwritten it."""
    stamp = [_request(connection, project_id, job_ids), history_stamp(connection, project_id)]
    forget(connection, project_id)
    row = {"project_id": project_id, "stamp": stamp, "overwritten": vars(overwritten)}
    connection.execute(insert(undo_records).values(row))


def forget(connection: Connection, project_id: int, unless_of: Collection[int] = ()) -> None:
    """Deletes the record, unless it is of exactly those jobs and no user has changed anything."""
    stamp = connection.scalar(select(undo_records.c.stamp).filter_by(project_id=project_id))
    if stamp and stamp[0] != _request(connection, project_id, unless_of):
        connection.execute(delete(undo_records).filter_by(project_id=project_id))


def read(connection: Connection, project_id: int) -> Overwritten | None:
    """Returns the record, unless the project's history has changed since it was saved."""
    row = connection.execute(select(undo_records).filter_by(project_id=project_id)).first()
    is_valid = row and row.stamp[1] == history_stamp(connection, project_id)
    return Overwritten(**row.overwritten) if row and is_valid else None


def restore(connection: Connection, overwritten: Overwritten, note: str) -> list[int]:
    """Writes the record back. Returns the alerts whose state or job that changes."""
    marks.set_marks(connection, {(result, s): mark for result, s, mark in overwritten.marks})
    marks.remove_pins(connection, [(s, method) for s, method in overwritten.new_pins])
    marks.replace_pins(connection, [Pin(*pin) for pin in overwritten.pins])
    for job_id, verdict in overwritten.verdicts:
        set_verdict(connection, job_id, verdict)
    for alert_id in overwritten.new_alerts:
        alert_writer.withdraw(connection, alert_id, note)
    changed = list(overwritten.new_alerts)
    for row in overwritten.alerts:
        now, until = read_header(connection, row["id"]), row["muted_until"]
        columns = {column.name: row[column.name] for column in _DESCRIPTION_COLUMNS}
        alert_writer.update_alert(connection, now.id, **columns)
        connection.execute(delete(alert_changes).filter_by(alert_id=now.id))
        insert_all(connection, alert_changes, row["changes"])
        if (now.state, now.job) != (row["state"], row["job_id"]):
            until = until and datetime.fromisoformat(until)
            alert_writer.set_state(connection, now.id, row["state"], note, until=until)
            changed.append(now.id)
    return changed


def _request(connection: Connection, project_id: int, job_ids: Collection[int]) -> Json:
    """Identifies the jobs, and the latest change that a user has made to the project."""
    latest = connection.scalar(select(func.max(audit_log.c.id)).filter_by(project_id=project_id))
    return [json_digest(sorted(job_ids), 32), latest]
