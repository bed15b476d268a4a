"""Copies a whole SQLite database into an empty PostgreSQL one, for `warpwatch db move`."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, Engine, Table, delete, exists, func, select

from warpwatch.model.api.job import ACTIVE
from warpwatch.model.errors import BadInput, Conflict
from warpwatch_orchestrator.store.jobs.rows import IS_LOCAL
from warpwatch_orchestrator.store.sql.database import shown_url, upgrade_schema, write_transaction
from warpwatch_orchestrator.store.sql.new_ids import highest_id
from warpwatch_orchestrator.store.sql.raw_inserts import copy_rows
from warpwatch_orchestrator.store.sql.tables import jobs, leases, metadata

# A server counts as running if it has renewed the dispatcher's lease within this time.
_LEASE_TIMEOUT = timedelta(seconds=15)
_TABLES = [table for table in metadata.sorted_tables if table is not leases]


def copy_to_postgresql(
    source: Engine, target: Engine, say: Callable[[str], None]
) -> dict[str, int]:
    """Copies in one transaction, and returns each table's row count. The source is only read."""
    if (source.dialect.name, target.dialect.name) != ("sqlite", "postgresql"):
        raise BadInput("`db move` needs a SQLite file in WARPWATCH_DB, and a postgresql:// URL.")
    with source.connect() as old:
        _refuse_if_in_use(old)
        upgrade_schema(target, asked=False)
        with write_transaction(target) as new:
            if any(new.scalar(select(exists().select_from(table))) for table in _TABLES):
                raise Conflict(f"{shown_url(target.url)} is not empty. Nothing was changed.")
            new.execute(delete(leases))
            return copy_tables(old, new, say)


def copy_tables(old: Connection, new: Connection, say: Callable[[str], None]) -> dict[str, int]:
    """Copies from SQLite into PostgreSQL's empty tables. Returns each table's row count."""
    return {table.name: _copy(old, new, table, say) for table in _TABLES}


def _refuse_if_in_use(connection: Connection) -> None:
    """Raises `Conflict` if another process is writing, since its later rows would be lost."""
    is_held = leases.c.holder.is_not(None) & (leases.c.beat_at > datetime.now(UTC) - _LEASE_TIMEOUT)
    if connection.scalar(select(exists().where(is_held))):
        raise Conflict("a server is using this store. Stop it first.")
    if job := connection.scalar(select(jobs.c.id).where(jobs.c.status.in_(ACTIVE), IS_LOCAL)):
        raise Conflict(f"job {job} is running. Wait for it, or stop it.")


def _copy(old: Connection, new: Connection, table: Table, say: Callable[[str], None]) -> int:
    say(f"copying {table.name}")
    names = [column.name for column in table.c]
    quoted = ", ".join(f'"{name}"' for name in names)
    copy_rows(new, table, names, old.exec_driver_sql(f"SELECT {quoted} FROM {table.name}"))
    if table.autoincrement_column is not None:  # New ids must continue after the copied ones.
        last = highest_id(old, table) or None
        new.execute(select(func.setval(func.pg_get_serial_sequence(table.name, "id"), last)))
    new.exec_driver_sql(f"ANALYZE {table.name}")
    return int(new.execute(select(func.count()).select_from(table)).scalar_one())
