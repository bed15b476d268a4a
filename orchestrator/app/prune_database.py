"""Prunes the database, on request or for a server that does so every day."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from sqlalchemy import Engine

from warpwatch.model.api.pruning import Pruned
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.store.maintenance.prune import prune
from warpwatch_orchestrator.store.service import audit_log
from warpwatch_orchestrator.store.sql.database import write_transaction


def prune_older_than(
    database: Engine,
    age: timedelta,
    by: str,
    *,
    dry_run: bool = False,
    should_stop: Callable[[], bool] = lambda: False,
) -> Pruned:
    before = datetime.now(UTC) - age
    pruned = prune(database, before, dry_run=dry_run, should_stop=should_stop)
    if not dry_run:
        logs.info("pruned", before=before.isoformat(timespec="seconds"), **vars(pruned))
        if any(vars(pruned).values()):
            summary = f"pruned what is from before {before:%Y-%m-%d %H:%M} UTC: {pruned.describe()}"
            with write_transaction(database) as connection:
                audit_log.record(connection, by, "database", summary)
    return pruned
