"""Creates, changes and fires schedules. A slot is one of the times that a cron expression names.

Every change is made inside `submit_transaction`. The transaction that queues a slot's job also
moves the schedule past that slot, so a slot fires once even if servers share the database.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection, Engine

from warpwatch.model.api.job import ACTIVE
from warpwatch.model.api.schedule import Applied, StoredSchedule
from warpwatch.model.errors import (
    BadInput,
    Conflict,
    NotFound,
    QueueFull,
    describe_unknown,
    error_prefix,
)
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.model.project import DEFAULT_PROJECT
from warpwatch_orchestrator.model.schedule import ScheduleRecord
from warpwatch_orchestrator.spec.schedule import MAX_SCHEDULES, ScheduleSpec, next_slot
from warpwatch_orchestrator.spec.submission import Submission
from warpwatch_orchestrator.store.projects.shared_rows import project_id
from warpwatch_orchestrator.store.service import audit_log, schedules
from warpwatch_orchestrator.store.sql.database import submit_transaction

from .submit import Sender, queue_job, queue_once, store_files_and_project

_DEFAULT_PRIORITY = "low"


@dataclass(frozen=True)
class Firing:
    """What happened at one slot of a schedule: a job was queued, or the slot was skipped."""

    schedule: str
    slot: datetime | None
    job: int | None
    skipped_because: str | None


def list_schedules(database: Engine) -> list[StoredSchedule]:
    with database.connect() as connection:
        return list(map(_api_record, schedules.read_schedules(connection)))


def read_schedule(database: Engine, name: str) -> StoredSchedule:
    with database.connect() as connection:
        return _api_record(_require(connection, name))


def save_schedule(
    database: Engine, name: str, schedule: ScheduleSpec, by: str, now: datetime, *, replace: bool
) -> StoredSchedule:
    """Creates a schedule. A name that is taken is an error, unless `replace` is set."""
    with error_prefix("spec."):
        schedule.spec.check()
    with submit_transaction(database) as connection:
        if not replace and schedules.find_schedule(connection, name):
            raise Conflict(f'a schedule called "{name}" already exists.')
        _save(connection, name, schedule, by, now, applied=False)
    return read_schedule(database, name)


def apply_schedules(
    database: Engine, by_name: Mapping[str, ScheduleSpec], by: str, now: datetime, *, prune: bool
) -> Applied:
    """Saves all the schedules of a file, or none.

    `prune` removes the schedules that came from an earlier file and are not in this one.
    """
    for name, schedule in by_name.items():
        with error_prefix(f"schedules.{name}.spec."):
            schedule.spec.check()
    with submit_transaction(database) as connection:
        outcome = Applied([], [], [], [])
        for stored in schedules.read_prunable(connection) if prune else []:
            if stored.name not in by_name:
                _remove(connection, stored, by)
                outcome.removed.append(stored.name)
        for name, schedule in by_name.items():
            list_name = _save(connection, name, schedule, by, now, applied=True)
            getattr(outcome, list_name).append(name)
    return outcome


def set_paused(database: Engine, name: str, paused: bool, by: str, now: datetime) -> StoredSchedule:
    """Pauses or resumes a schedule. Slots that pass while it is paused never fire."""
    with submit_transaction(database) as connection:
        if (stored := _require(connection, name)).paused != paused:
            after = _not_before_last_slot(stored, now)
            next_at = None if paused else next_slot(stored.cron, stored.timezone, after)
            schedules.update_schedule(
                connection, name, paused=paused, next_at=next_at, changed_by=by
            )
            _record(connection, by, "paused" if paused else "resumed", stored)
    return read_schedule(database, name)


def remove_schedule(database: Engine, name: str, by: str) -> None:
    with submit_transaction(database) as connection:
        _remove(connection, _require(connection, name), by)


def fire_now(database: Engine, name: str, sender: Sender) -> tuple[int, bool]:
    """Queues a schedule's job without moving its slots. Returns the id, and whether it is new."""

    def fire(connection: Connection) -> int:
        return _fire(connection, _require(connection, name), sender)

    return queue_once(database, sender, ["fire", name], fire)


def fire_due(database: Engine, now: datetime, max_jobs: int) -> list[Firing]:
    """Fires the schedules that are due. One that has missed several slots fires only once."""
    with database.connect() as connection:  # Usually nothing is due, and no lock is needed.
        if not schedules.read_schedules(connection, now):
            return []
    firings = []
    with submit_transaction(database) as connection:
        for due in schedules.read_schedules(connection, now):
            job_id, skipped = None, None
            try:
                job_id = _fire(connection, due, Sender(due.changed_by, max_jobs))
            except (Conflict, QueueFull) as error:
                skipped = str(error)
            schedules.update_schedule(
                connection,
                due.name,
                next_at=next_slot(due.cron, due.timezone, now),
                last_slot=due.next_at,
                last_skipped_because=skipped,
            )
            firings.append(Firing(due.name, due.next_at, job_id, skipped))
    return firings


def _fire(connection: Connection, stored: ScheduleRecord, sender: Sender) -> int:
    if stored.last_job_status in ACTIVE:
        raise Conflict(f"its last job, {stored.last_job_id}, is still {stored.last_job_status}.")
    request = stored.request | {"priority": stored.request.get("priority") or _DEFAULT_PRIORITY}
    job_id = queue_job(connection, request, stored.upload_id, sender, schedule=stored.name)
    schedules.update_schedule(connection, stored.name, last_job_id=job_id)
    return job_id


def _save(
    connection: Connection,
    name: str,
    schedule: ScheduleSpec,
    by: str,
    now: datetime,
    *,
    applied: bool,
) -> Literal["created", "changed", "unchanged"]:
    """Creates or updates a schedule. Returns the name of the list in `Applied` that it goes in."""
    stored = schedules.find_schedule(connection, name)
    request, upload_id = store_files_and_project(connection, schedule.spec)
    paused = bool(stored and stored.paused) if schedule.paused is None else schedule.paused
    values = {
        "cron": schedule.cron,
        "timezone": schedule.timezone,
        "paused": paused,
        "request": request,
        "upload_id": upload_id,
        "applied": applied,
    }
    changed = {key for key, value in values.items() if not stored or getattr(stored, key) != value}
    if changed & {"cron", "timezone", "paused"}:
        after = _not_before_last_slot(stored, now) if stored else now
        values["next_at"] = None if paused else next_slot(schedule.cron, schedule.timezone, after)
    if stored and _may_change_project(stored, request):
        values |= {"last_job_id": None, "last_skipped_because": None}  # They are the old project's.
    if stored is None:
        if name in (names := schedules.names_in_use(connection)):
            raise Conflict(f'the name "{name}" is not available for a schedule. Choose another.')
        if len(names) >= MAX_SCHEDULES:
            raise BadInput(f"there may be at most {MAX_SCHEDULES:,} schedules. Remove one first.")
        schedules.insert_schedule(connection, name, changed_by=by, **values)
        _record(connection, by, "created", _require(connection, name))
        return "created"
    if changed:
        schedules.update_schedule(connection, name, changed_by=by, **values)
        _record(connection, by, "changed", _require(connection, name))
    return "changed" if changed else "unchanged"


def _may_change_project(stored: ScheduleRecord, request: Json) -> bool:
    if "project" in request:
        return bool(stored.project != request["project"])
    old_url, new_url = ((r.get("source") or {}).get("git") for r in (stored.request, request))
    return "project" in stored.request or old_url != new_url


def _remove(connection: Connection, stored: ScheduleRecord, by: str) -> None:
    schedules.delete_schedule(connection, stored.name)
    _record(connection, by, "removed", stored)


def _record(connection: Connection, by: str, verb: str, stored: ScheduleRecord) -> None:
    project = project_id(connection, stored.project) if stored.project else None
    audit_log.record(connection, by, "schedule", f"{verb} the schedule {stored.name}", project)


def _not_before_last_slot(stored: ScheduleRecord, now: datetime) -> datetime:
    """Returns `now`, or the last slot if that is later, so that no slot fires twice.

    It can be later if this server's clock is behind that of the server that fired it.
    """
    return max(now, stored.last_slot or now)


def _require(connection: Connection, name: str) -> ScheduleRecord:
    if stored := schedules.find_schedule(connection, name):
        return stored
    names = [schedule.name for schedule in schedules.read_schedules(connection)]
    raise NotFound(describe_unknown("schedule", name, names))


def _api_record(stored: ScheduleRecord) -> StoredSchedule:
    # A git source that names no project is shown with the project of its last job.
    project = stored.project or DEFAULT_PROJECT
    submission = Submission.model_validate({"project": project} | stored.request)
    return StoredSchedule(
        stored.name,
        stored.cron,
        stored.timezone,
        stored.paused,
        stored.next_at.isoformat() if stored.next_at else None,
        stored.last_slot.isoformat() if stored.last_slot else None,
        stored.last_skipped_because,
        stored.last_job_id,
        stored.last_job_status,
        stored.changed_by,
        submission.priority or _DEFAULT_PRIORITY,
        submission.spec.without_secrets(),
    )
