"""Replaces warpwatch's tables in a PostgreSQL database with a backup, in one transaction.

The tables are made by the migrations, at the backup's schema. They are then filled and upgraded.
Other tables in the database are not touched.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, inspect, text
from sqlalchemy.exc import DBAPIError

import warpwatch_migrations
from warpwatch.model.errors import BadInput
from warpwatch_migrations import VERSION_TABLE
from warpwatch_orchestrator.store.sql.backups import back_up, default_backup_path
from warpwatch_orchestrator.store.sql.database import schema_of, shown_url, write_transaction
from warpwatch_orchestrator.store.sql.encodings import require_full_encoding
from warpwatch_orchestrator.store.sql.tables import leases

from .backup_files import SqliteCopy, damaged
from .copy_database import copy_tables
from .dump_reader import Dump, DumpedTable
from .replaced_data import KEPT_LABEL, is_bookkeeping, require_overwrite

_SETTINGS = (
    "SET LOCAL lock_timeout = '10s'",
    # The transaction is idle while the old data is backed up.
    "SET LOCAL idle_in_transaction_session_timeout = 0",
    "SET LOCAL statement_timeout = 0",
)
_FOREIGN_KEYS = text(
    "SELECT conrelid::regclass::text, quote_ident(conname), pg_get_constraintdef(oid) "
    "FROM pg_constraint WHERE contype = 'f' AND conrelid = ANY(CAST(:tables AS regclass[]))"
)
_SEQUENCES = text(
    "SELECT table_name, pg_get_serial_sequence(quote_ident(table_name), 'id') "
    "FROM information_schema.columns WHERE table_schema = current_schema() "
    "AND table_name = ANY(:tables) AND column_name = 'id' AND column_default LIKE 'nextval%'"
)


def restore_postgresql(
    target: Engine, backup: Dump | SqliteCopy, say: Callable[[str], None], *, overwrite: bool
) -> Path | None:
    """Returns the file that has the data from before, if there was any."""
    with write_transaction(target) as connection:
        connection.exec_driver_sql("; ".join(_SETTINGS))
        kept = _drop_old_tables(connection, say, overwrite=overwrite)
        if isinstance(backup, Dump):
            _load_dump(connection, backup, say)
        else:
            warpwatch_migrations.upgrade(connection)
            with backup.engine.connect() as source:
                copy_tables(source, connection, say)
    return kept


def _drop_old_tables(
    connection: Connection, say: Callable[[str], None], *, overwrite: bool
) -> Path | None:
    target, kept = connection.engine, None
    if (schema := schema_of(connection)) is None:
        require_full_encoding(connection)
        return None
    if schema not in warpwatch_migrations.revisions():
        raise BadInput(
            f"{shown_url(target.url)} has schema {schema}, from a newer warpwatch, whose tables "
            "this one does not know. Restore into an empty database."
        )
    tables = sorted(_tables_at(schema).intersection(inspect(connection).get_table_names()))
    # This lock keeps out writers, but not pg_dump.
    connection.exec_driver_sql(f"LOCK TABLE {_quoted(tables)} IN EXCLUSIVE MODE")
    queries = (f'SELECT 1 FROM "{name}" LIMIT 1' for name in tables if not is_bookkeeping(name))
    if any(connection.exec_driver_sql(query).first() for query in queries):
        require_overwrite(target, overwrite)
        say("backing up the data that will be replaced")
        kept = back_up(target, default_backup_path(target, KEPT_LABEL))
    connection.exec_driver_sql(f"DROP TABLE {_quoted(tables)}")
    return kept


def _tables_at(schema: str) -> set[str]:
    """The names of the tables that warpwatch has at a schema revision."""
    with create_engine("sqlite://").begin() as connection:
        warpwatch_migrations.upgrade(connection, schema)
        return set(inspect(connection).get_table_names())


def _load_dump(connection: Connection, dump: Dump, say: Callable[[str], None]) -> None:
    warpwatch_migrations.upgrade(connection, dump.schema)
    # The lease is left out. With it, a copy of a store would stop the original's Ray actors.
    tables = sorted(_tables_at(dump.schema) - {VERSION_TABLE, leases.name})
    with _without_foreign_keys(connection, tables):
        connection.exec_driver_sql(f"TRUNCATE {_quoted(tables)}")  # A migration may add rows.
        for table in dump.tables(tables):
            say(f"restoring {table.name}")
            _copy_in(connection, table, dump.encoding)
    for name, sequence in connection.execute(_SEQUENCES, {"tables": tables}).all():
        last = f'(SELECT nullif(greatest(max(id), :dumped), 0) FROM "{name}")'
        values = {"sequence": sequence, "dumped": dump.last_value(sequence.rpartition(".")[2])}
        connection.execute(text(f"SELECT setval(:sequence, {last})"), values)
    connection.exec_driver_sql(f"ANALYZE {_quoted(tables)}")
    say("upgrading the schema")
    warpwatch_migrations.upgrade(connection)


@contextmanager
def _without_foreign_keys(connection: Connection, tables: list[str]) -> Iterator[None]:
    """Lets tables be filled in any order. The keys are checked when they are added again."""
    keys = connection.execute(_FOREIGN_KEYS, {"tables": tables}).all()
    for table, name, _ in keys:
        connection.exec_driver_sql(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
    yield
    for table, name, definition in keys:
        connection.exec_driver_sql(f"ALTER TABLE {table} ADD CONSTRAINT {name} {definition}")


def _copy_in(connection: Connection, table: DumpedTable, encoding: str) -> None:
    import psycopg
    from psycopg.sql import SQL, Identifier

    columns = SQL(", ").join(map(Identifier, table.columns))
    statement = SQL("COPY {} ({}) FROM STDIN").format(Identifier(table.name), columns)
    if encoding != "SQL_ASCII":  # That one has whatever bytes its client sent.
        statement += SQL(" (ENCODING {})").format(encoding)
    driver: Any = connection.connection.driver_connection
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            for row in table.rows:
                copy.write(row)
    except psycopg.OperationalError as error:
        raise DBAPIError.instance(None, None, error, psycopg.Error) from error
    except psycopg.Error as error:
        raise damaged(f"in {table.name}: {error.diag.message_primary}") from None


def _quoted(tables: Collection[str]) -> str:
    return ", ".join(f'"{name}"' for name in tables)
