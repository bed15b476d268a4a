"""Routes that read the audit log and prune the database."""

from typing import Annotated

from fastapi import APIRouter, Query

from warpwatch.model.api.audit import AuditEntry, AuditKind
from warpwatch.model.api.pruning import Pruned
from warpwatch.model.errors import error_prefix
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.api.access import Database, Reader, ServerAdmin
from warpwatch_orchestrator.api.parameters import Paged, Project, Text, page_model
from warpwatch_orchestrator.api.routing import RecordRoute
from warpwatch_orchestrator.app.prune_database import prune_older_than
from warpwatch_orchestrator.settings import parse_age
from warpwatch_orchestrator.store.service import audit_log

router = APIRouter(tags=["administration"], route_class=RecordRoute)


@router.get("/audit-log", response_model=page_model("entries", AuditEntry))
def list_audit_log(
    token: Reader,
    page: Paged,
    database: Database,
    project: Project = None,
    kind: Annotated[AuditKind | None, Query(description="Only changes of this kind.")] = None,
    by: Annotated[Text | None, Query(description="Only changes by this token or user.")] = None,
) -> Json:
    """List who changed what, newest first.

    Changes to tokens and to the whole server are listed only for the role `admin`.
    """
    wanted = audit_log.AuditFilter(project, kind, by, is_for_admin=token.may("admin"))
    entries, cursor = audit_log.list_entries(database, wanted, page)
    return {"entries": entries, "next": cursor}


@router.post("/prune")
def prune(
    token: ServerAdmin,
    database: Database,
    older_than: Annotated[Text, Query(description="An age, such as 12h, 90d or 4w.")],
    dry_run: Annotated[bool, Query(description="Count, but delete nothing.")] = False,
) -> Pruned:
    """Delete old samples, logs, uploaded files and machine code. Values are kept.

    Needs the role `admin`, for all projects.
    """
    with error_prefix("older_than: "):
        age = parse_age(older_than)
    return prune_older_than(database, age, token.name, dry_run=dry_run)
