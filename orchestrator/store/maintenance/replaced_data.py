"""The checks on a database that a restore is about to replace."""

from sqlalchemy import Engine, inspect, select

from warpwatch.model.errors import Conflict
from warpwatch_migrations import VERSION_TABLE
from warpwatch_orchestrator.store.jobs.endings import read_local_owners
from warpwatch_orchestrator.store.service import owners
from warpwatch_orchestrator.store.service.leases import is_dispatching
from warpwatch_orchestrator.store.sql.database import shown_url
from warpwatch_orchestrator.store.sql.tables import leases, tokens, workers

KEPT_LABEL = "before-restore"
"""Names the backup of the data that a restore replaces."""


def is_bookkeeping(table: str) -> bool:
    """True if nothing is lost with the table's rows."""
    return table in (VERSION_TABLE, leases.name, workers.name) or table.startswith("sqlite_")


def require_overwrite(target: Engine, overwrite: bool, state: str = "has data") -> None:
    if not overwrite:
        raise Conflict(
            f"{shown_url(target.url)} {state}. To replace it, add --overwrite, which keeps a copy."
        )


def refuse_if_in_use(target: Engine) -> None:
    """Raises `Conflict` if a server, or a command on this machine, is running jobs."""
    if not inspect(target).has_table(leases.name):
        return
    if is_dispatching(target):
        raise Conflict("a server is using the database. Stop it first.")
    for job_id, owner in read_local_owners(target).items():
        # An owner that cannot be seen from here may have ended long ago, as after a reboot.
        if owner and owners.is_running_here(owner):
            raise Conflict(f"job {job_id} is running. Wait for it, or stop it.")


def read_tokens(database: Engine, *, revoked: bool) -> dict[str, str]:
    """Returns the names of the tokens that are revoked, or of those that are not, by digest."""
    if not inspect(database).has_table(tokens.name):
        return {}
    query = select(tokens.c.digest, tokens.c.name)
    with database.connect() as connection:
        rows = connection.execute(query.where(tokens.c.revoked_at.is_not(None) == revoked))
        return dict(rows.all())
