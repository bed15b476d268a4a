"""Routes that list, change and fire schedules."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from warpwatch.model.api.schedule import Applied, StoredSchedule
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.api.access import Database, JobSender, Submitter
from warpwatch_orchestrator.api.bodies import body
from warpwatch_orchestrator.api.parameters import NameCursor, PageSize, page_model
from warpwatch_orchestrator.api.routing import RecordRoute
from warpwatch_orchestrator.app import schedules
from warpwatch_orchestrator.spec.schedule import NAME, NamedSchedule, Schedules, ScheduleSpec
from warpwatch_orchestrator.store.sql.pages import page_by_name

from .jobs import QUEUES_A_JOB, queued_response

router = APIRouter(prefix="/schedules", tags=["schedules"], route_class=RecordRoute)

Name = Annotated[str, Path(pattern=NAME, description="The schedule's name.")]
_PRUNE = Query(description="Remove schedules that were applied earlier and are not in the body.")


@router.get("", response_model=page_model("schedules", StoredSchedule, str))
def list_schedules(database: Database, limit: PageSize = 100, cursor: NameCursor = None) -> Json:
    """List schedules, ordered by name."""
    page, next_cursor = page_by_name(schedules.list_schedules(database), "name", limit, cursor)
    return {"schedules": page, "next": next_cursor}


@router.post("", status_code=201)
def create_schedule(
    token: Submitter,
    spec: Annotated[NamedSchedule, body(NamedSchedule, spec_depth=1)],
    database: Database,
) -> StoredSchedule:
    """Create a schedule. The status is 409 if the name is in use. Needs the role `submit`."""
    now = datetime.now(UTC)
    return schedules.save_schedule(database, spec.name, spec, token.name, now, replace=False)


@router.put("")
def apply_schedules(
    token: Submitter,
    file: Annotated[Schedules, body(Schedules, spec_depth=3)],
    database: Database,
    prune: Annotated[bool, _PRUNE] = False,
) -> Applied:
    """Create or replace all schedules in the body, or none if one is invalid.

    Needs the role `submit`.
    """
    now = datetime.now(UTC)
    return schedules.apply_schedules(database, file.schedules, token.name, now, prune=prune)


@router.get("/{name}")
def get_schedule(name: Name, database: Database) -> StoredSchedule:
    """Get a schedule, with its spec, its next slot and its last job."""
    return schedules.read_schedule(database, name)


@router.put("/{name}")
def set_schedule(
    token: Submitter,
    name: Name,
    spec: Annotated[ScheduleSpec, body(ScheduleSpec, spec_depth=1)],
    database: Database,
) -> StoredSchedule:
    """Create or replace a schedule. Needs the role `submit`."""
    now = datetime.now(UTC)
    return schedules.save_schedule(database, name, spec, token.name, now, replace=True)


@router.delete("/{name}", status_code=204)
def remove_schedule(token: Submitter, name: Name, database: Database) -> Response:
    """Remove a schedule. Its jobs and their results are kept. Needs the role `submit`."""
    schedules.remove_schedule(database, name, token.name)
    return Response(status_code=204)


@router.post("/{name}/pause")
def pause_schedule(token: Submitter, name: Name, database: Database) -> StoredSchedule:
    """Stop a schedule from queueing jobs. Needs the role `submit`."""
    return schedules.set_paused(database, name, True, token.name, datetime.now(UTC))


@router.post("/{name}/resume")
def resume_schedule(token: Submitter, name: Name, database: Database) -> StoredSchedule:
    """Let a paused schedule queue jobs again, from its next slot. Needs the role `submit`."""
    return schedules.set_paused(database, name, False, token.name, datetime.now(UTC))


@router.post("/{name}/fire", **QUEUES_A_JOB)
def fire_schedule(sender: JobSender, name: Name, database: Database) -> Response:
    """Queue a schedule's job now, unless its last job is still active. Needs the role `submit`."""
    return queued_response(database, *schedules.fire_now(database, name, sender))
