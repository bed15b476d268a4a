"""Routes that explain what differs between two results, down to their machine code."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from warpwatch.model.api.result_diff import ProfileSide, ResultDiff
from warpwatch_orchestrator.api.access import Database
from warpwatch_orchestrator.api.parameters import AlertId, Id
from warpwatch_orchestrator.api.routing import RecordRoute
from warpwatch_orchestrator.app.explanations import explain

from .results import ResultId

router = APIRouter(tags=["explanations"], route_class=RecordRoute)

_BINARY = "application/octet-stream"


@router.get("/alerts/{id}/explanation")
def explain_alert(id: AlertId, database: Database) -> ResultDiff:
    """Get what differs between the two results of an alert's worst cell, with SASS diffs."""
    return explain.explain_alert(database, id)


@router.get("/results/{id}/explanation")
def explain_results(
    id: ResultId,
    before: Annotated[Id, Query(description="The id of the result to compare it with.")],
    database: Database,
) -> ResultDiff:
    """Get what differs between any two results, with SASS diffs."""
    return explain.explain_results(database, before, id)


@router.get("/results/{id}/reports/{side}", responses={200: {"content": {_BINARY: {}}}})
def get_report(
    id: ResultId,
    side: Annotated[ProfileSide, Path(description="One of an explanation's `reports`.")],
    database: Database,
) -> Response:
    """Download a report of Nsight Compute. `id` is an explanation's `after`."""
    headers = {"Content-Disposition": f'attachment; filename="result-{id}-{side}.ncu-rep"'}
    return Response(explain.profile_report(database, id, side), headers=headers, media_type=_BINARY)
