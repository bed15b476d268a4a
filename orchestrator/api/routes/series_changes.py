"""Routes that retire, restore, join and unjoin series."""

from typing import Annotated

from fastapi import APIRouter, Request

from warpwatch.model.api.series_changes import Joins, Retirement
from warpwatch_orchestrator.api.access import Database, Reporter
from warpwatch_orchestrator.api.bodies import body
from warpwatch_orchestrator.api.routing import RecordRoute
from warpwatch_orchestrator.app.series import join, retire
from warpwatch_orchestrator.spec.series_requests import (
    JoinRequest,
    RetirementRequest,
    SeriesChoice,
)

router = APIRouter(tags=["series and environments"], route_class=RecordRoute)

_Retirement = Annotated[RetirementRequest, body(RetirementRequest)]


@router.post("/series/retire")
def retire_series(token: Reporter, choice: _Retirement, database: Database) -> Retirement:
    """Take series out of the lists, and close their alerts. Needs the role `report`.

    Name them in `series`, by an `alert`, or by `project` and filters.
    """
    return retire.retire(database, choice, token.name)


@router.post("/series/restore")
def restore_series(token: Reporter, choice: _Retirement, database: Database) -> Retirement:
    """Put retired series back, and reopen their alerts. Needs the role `report`."""
    return retire.restore(database, choice, token.name)


@router.post("/series/join")
def join_series(
    token: Reporter,
    choice: Annotated[JoinRequest, body(JoinRequest)],
    request: Request,
    database: Database,
) -> Joins:
    """Make new series continue the history of old ones. Needs the role `report`.

    Give `old` and `new`. Or give a `project`, a `benchmark` and what has changed. All the metrics
    of a cell are joined, and their baselines and alerts are computed again.
    """
    return join.join(database, choice, token.name, request.app.state.destinations)


@router.post("/series/unjoin")
def unjoin_series(
    token: Reporter,
    choice: Annotated[SeriesChoice, body(SeriesChoice)],
    request: Request,
    database: Database,
) -> Joins:
    """Undo joins. Needs the role `report`.

    The id of an old series undoes its own join. For any other series, its latest join is undone.
    """
    return join.unjoin(database, choice, token.name, request.app.state.destinations)
