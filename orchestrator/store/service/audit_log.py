"""Writes and reads the audit log."""

from datetime import UTC, datetime

from sqlalchemy import Connection, insert

from warpwatch.model.api.audit import AuditKind
from warpwatch_orchestrator.store.sql.tables import audit_log


def record(
    connection: Connection, by: str, kind: AuditKind, summary: str, project_id: int | None = None
) -> None:
    """Adds an entry. Call it in the transaction that makes the change, so that both are kept.

    The tokens of `project_id` can read `summary`, so it must not name another project or a secret.
    """
    entry = {"by": by, "kind": kind, "summary": summary, "project_id": project_id}
    connection.execute(insert(audit_log).values(at=datetime.now(UTC), **entry))
