"""Routes that assign an alert, and add notes to it."""

from typing import Annotated

from fastapi import APIRouter, Request

from warpwatch.model.api.alert import Alert
from warpwatch_orchestrator.api.access import Database, Reporter
from warpwatch_orchestrator.api.bodies import body
from warpwatch_orchestrator.api.parameters import AlertId
from warpwatch_orchestrator.api.routing import RecordRoute
from warpwatch_orchestrator.app.alerts.assignments_and_notes import add_note, assign
from warpwatch_orchestrator.spec.alert_requests import AssignmentRequest, NoteRequest

router = APIRouter(tags=["alerts"], route_class=RecordRoute)


@router.post("/alerts/{id}/assign")
def assign_alert(
    token: Reporter,
    id: AlertId,
    assignment: Annotated[AssignmentRequest, body(AssignmentRequest)],
    database: Database,
    request: Request,
) -> Alert:
    """Assign an alert and notify, or unassign it if `assignee` is null. Needs the role `report`."""
    return assign(database, id, assignment, token.name, request.app.state.destinations)


@router.post("/alerts/{id}/notes", status_code=201)
def add_alert_note(
    token: Reporter,
    id: AlertId,
    request: Annotated[NoteRequest, body(NoteRequest)],
    database: Database,
) -> Alert:
    """Add a note to an alert's `events`, without changing its state. Needs the role `report`."""
    return add_note(database, id, request, token.name)
