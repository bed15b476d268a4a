"""Prunes the database, for `warpwatch db prune` and for a server that does so every day."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from sqlalchemy import Engine

from warpwatch_orchestrator import logs
from warpwatch_orchestrator.store.maintenance.prune import Pruned, prune


def prune_older_than(
    database: Engine,
    age: timedelta,
    *,
    dry_run: bool = False,
    should_stop: Callable[[], bool] = lambda: False,
) -> Pruned:
    before = datetime.now(UTC) - age
    pruned = prune(database, before, dry_run=dry_run, should_stop=should_stop)
    if not dry_run:
        logs.info("pruned", before=before.isoformat(timespec="seconds"), **vars(pruned))
    return pruned
