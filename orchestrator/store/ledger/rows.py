"""What the parts of the ledger share."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select, update

from warpwatch.provenance import Provenance
from warpwatch_orchestrator.store.interning import intern
from warpwatch_orchestrator.store.tables import commits, jobs

ACTIVE = ("queued", "running")
UNFINISHED = ("waiting", "claimed")

_LOCK: Any = (
    select(jobs.c.status, jobs.c.owner, jobs.c.project_id, jobs.c.reason, jobs.c.purpose)
    .where(jobs.c.id == bindparam("job"))
    .with_for_update(key_share=True)
)


def lock_active(connection: Connection, job_id: int, owner: str | None = None) -> Row[Any] | None:
    """The job's row, unless it is over or has passed from `owner` to another dispatcher."""
    row = connection.execute(_LOCK, {"job": job_id}).first()
    return row if row and row.status in ACTIVE and owner in (None, row.owner) else None


def change(connection: Connection, job_id: int, **values: object) -> None:
    connection.execute(update(jobs).where(jobs.c.id == job_id).values(**values))


def provenance_columns(
    connection: Connection, project_id: int, given: Provenance
) -> dict[str, Any]:
    commit_id = None
    if commit := given.commit:
        committed_at = commit.committed_at or datetime.now(UTC)
        row = {**vars(commit), "project_id": project_id, "committed_at": committed_at}
        (commit_id,) = intern(connection, commits, ["sha", "project_id"], [row])
    return {
        "purpose": given.purpose,
        "untracked_because": given.untracked_because,
        "commit_id": commit_id,
        "branch": given.branch,
        "dirty": given.dirty,
    }
