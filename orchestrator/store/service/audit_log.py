"""Writes and reads the audit log."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, Engine, insert, select

from warpwatch.model.api.audit import AuditEntry, AuditKind
from warpwatch_orchestrator.store.projects.visibility import is_visible
from warpwatch_orchestrator.store.sql.pages import PageRequest, equal_where_given, page_of
from warpwatch_orchestrator.store.sql.row_mapping import from_row
from warpwatch_orchestrator.store.sql.tables import audit_log, projects

SERVER = "(server)"
"""The author of a change that the server makes by itself. No token can have this name."""


@dataclass(frozen=True)
class AuditFilter:
    """Which entries to list. A field that is None matches all."""

    project: str | None = None
    kind: str | None = None
    by: str | None = None
    is_for_admin: bool = True
    """If false, changes to tokens and to the whole server are left out."""


def record(
    connection: Connection, by: str, kind: AuditKind, summary: str, project_id: int | None = None
) -> None:
    """Adds an entry. Call it in the transaction that makes the change, so that both are kept.

    The tokens of `project_id` can read `summary`, so it must not name another project or a secret.
    """
    entry = {"by": by, "kind": kind, "summary": summary, "project_id": project_id}
    connection.execute(insert(audit_log).values(at=datetime.now(UTC), **entry))


def list_entries(
    database: Engine, wanted: AuditFilter, window: PageRequest
) -> tuple[list[AuditEntry], int | None]:
    """Returns one page of entries, newest first, and the cursor of the next page."""
    given = equal_where_given(
        (projects.c.name, wanted.project),
        (audit_log.c.kind, wanted.kind),
        (audit_log.c.by, wanted.by),
    )
    query = select(audit_log, projects.c.name.label("project")).outerjoin_from(audit_log, projects)
    query = query.where(*given, is_visible(database, audit_log.c.project_id))
    if not wanted.is_for_admin:
        query = query.where(audit_log.c.project_id.is_not(None), audit_log.c.kind != "token")
    with database.connect() as connection:
        rows, cursor = page_of(connection, query, audit_log.c.id, window, newest_first=True)
    return [from_row(AuditEntry, row) for row in rows], cursor
