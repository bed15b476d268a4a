"""Routes that list and drain workers."""

from typing import Annotated

from fastapi import APIRouter, Path, Query

from warpwatch.model.api.worker import StoredWorker, WorkerStatus
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.api.access import Database, ServerAdmin
from warpwatch_orchestrator.api.parameters import Device, NameCursor, PageSize, Text, page_model
from warpwatch_orchestrator.api.routing import RecordRoute
from warpwatch_orchestrator.store.service import workers
from warpwatch_orchestrator.store.sql.pages import page_by_name

router = APIRouter(prefix="/workers", tags=["workers"], route_class=RecordRoute)

Name = Annotated[Text, Path(description="A worker's id, or a node's name for all its workers.")]
_WorkerPage = page_model("workers", StoredWorker, str)


@router.get("", response_model=_WorkerPage)
def list_workers(
    database: Database,
    limit: PageSize = 100,
    cursor: NameCursor = None,
    node: Annotated[Text | None, Query(description="Only the workers of this node.")] = None,
    device: Device = None,
    status: Annotated[WorkerStatus | None, Query(description="Only this status.")] = None,
) -> Json:
    """List workers and what each is doing, ordered by id."""
    matching = workers.find_workers(database, node, device, status)
    page, next_cursor = page_by_name(matching, "id", limit, cursor)
    return {"workers": page, "next": next_cursor}


@router.post("/{name}/drain", response_model=_WorkerPage)
def drain(
    token: ServerAdmin,
    name: Name,
    database: Database,
    reason: Annotated[Text | None, Query(description="A note to show with the worker.")] = None,
) -> Json:
    """Stop giving work to a worker. Other workers take its cells.

    Needs the role `admin`, for all projects.
    """
    note = f"by {token.name}: {reason}" if reason else f"by {token.name}"
    return {"workers": workers.set_hold(database, name, "drained", note, token.name), "next": None}


@router.post("/{name}/undrain", response_model=_WorkerPage)
def undrain(token: ServerAdmin, name: Name, database: Database) -> Json:
    """Give work again to a worker that was drained or set aside.

    Needs the role `admin`, for all projects.
    """
    return {"workers": workers.set_hold(database, name, None, None, token.name), "next": None}
