"""Routes that list and triage alerts, and set the thresholds and pins that alerts depend on."""

from typing import Annotated

from fastapi import APIRouter, Query

from warpwatch.model.api.alert import Alert, AlertChanges, AlertKind, AlertState
from warpwatch.model.api.threshold import Pinned, Thresholds
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.api import parameters
from warpwatch_orchestrator.api.access import Database, Reporter
from warpwatch_orchestrator.api.bodies import body
from warpwatch_orchestrator.api.parameters import AlertId, JobId, Paged, Project, page_model
from warpwatch_orchestrator.api.routing import RecordRoute
from warpwatch_orchestrator.app.alerts import thresholds as alert_settings
from warpwatch_orchestrator.app.alerts.triage import triage
from warpwatch_orchestrator.spec.alert_requests import ThresholdRequest, TriageRequest
from warpwatch_orchestrator.store.alerts import alert_queries
from warpwatch_orchestrator.store.projects import thresholds

router = APIRouter(tags=["alerts"], route_class=RecordRoute)

_STATE_HELP = "Only alerts in this state. May be repeated. All states by default."
_ASSIGNEE_HELP = "Only alerts that are assigned to this name. `/whoami` gives your own."
_LIMIT_HELP = "The maximum number of `changes`, largest first. All by default."


@router.get("/alerts", response_model=page_model("alerts", Alert))
def list_alerts(
    page: Paged,
    database: Database,
    project: Project = None,
    state: Annotated[list[AlertState], Query(max_length=16, description=_STATE_HELP)] = [],  # noqa: B006
    kind: Annotated[AlertKind | None, Query(description="Only alerts of this kind.")] = None,
    job: parameters.Job = None,
    assignee: Annotated[parameters.Text | None, Query(description=_ASSIGNEE_HELP)] = None,
) -> Json:
    """List alerts, newest first. Those of ad hoc jobs are listed only with `job` or `assignee`."""
    filters = alert_queries.AlertFilter(project, state, kind, job, assignee)
    alerts, cursor = alert_queries.list_alerts(database, filters, page)
    return {"alerts": alerts, "next": cursor}


@router.get("/alerts/{id}")
def get_alert(
    id: AlertId,
    database: Database,
    limit: Annotated[parameters.RowCount | None, Query(description=_LIMIT_HELP)] = None,
) -> Alert:
    """Get an alert, with its changes, its explanation and the history of its state."""
    return alert_queries.read_alert(database, id, limit)


@router.post("/alerts/{id}/triage")
def triage_alert(
    token: Reporter,
    id: AlertId,
    request: Annotated[TriageRequest, body(TriageRequest)],
    database: Database,
) -> Alert:
    """Change an alert's state. The state `muted` needs `until`. Needs the role `report`."""
    return triage(database, id, request, token.name)


@router.get("/jobs/{id}/alerts")
def list_alerts_of_job(id: JobId, database: Database) -> AlertChanges:
    """List the `alerts` that a job raised or confirmed, and the `ended_alerts` that it closed."""
    return alert_queries.read_alert_changes(database, id)


@router.get("/thresholds")
def list_thresholds(database: Database, project: Project = None) -> Thresholds:
    """List the thresholds that projects have set."""
    return Thresholds(thresholds.list_thresholds(database, project))


@router.put("/thresholds")
def set_threshold(
    token: Reporter,
    request: Annotated[ThresholdRequest, body(ThresholdRequest)],
    database: Database,
) -> Thresholds:
    """Set a threshold, or remove it if `percent` is null. Needs the role `report`.

    Returns all thresholds of the project.
    """
    return Thresholds(alert_settings.set_threshold(database, request, token.name))


@router.post("/jobs/{id}/pin")
def pin_job(token: Reporter, id: JobId, database: Database) -> Pinned:
    """Make a job's values the reference for the drift of their series. Needs the role `report`."""
    return alert_settings.pin_job(database, id, token.name)
