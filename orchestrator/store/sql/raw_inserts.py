"""Inserts rows directly through the database driver, for results and for copying a database.

SQLAlchemy takes longer to process a row than SQLite takes to store it.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Table
from sqlalchemy.exc import DBAPIError, IntegrityError

from warpwatch.model.json_values import Json

from .encodings import refuse_missing_character

# Only these texts are written into a statement. Any other text may be a user's, and is bound.
_SAFE_TEXTS = ("", "[]", "{}", "ok", "done", "tracked")
_MANY_ROWS = 100


def time_as_text(moment: datetime) -> str:
    """The time as text, exactly as SQLAlchemy writes it. SQLite compares times as text."""
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds")


def insert_columns(connection: Connection, table: Table, **columns: Sequence[Json]) -> None:
    """Inserts rows that are given as one sequence of values for each column."""
    if not all(columns.values()):
        return
    if connection.dialect.name == "postgresql":
        _discard_old_plans(connection, columns)
        copy_rows(connection, table, list(columns), zip(*columns.values(), strict=True))
        return
    # The driver takes longer to bind a NULL or a flag than SQLite takes to store a row, so
    # constant columns are written into the statement.
    terms = [_constant_or_placeholder(values) for values in columns.values()]
    terms[0] = "?"  # At least one column must be bound, because it sets the number of rows.
    bound = (values for values, term in zip(columns.values(), terms, strict=True) if term == "?")
    statement = f"INSERT INTO {_table_and_columns(table, columns)} VALUES ({', '.join(terms)})"
    connection.exec_driver_sql(statement, list(zip(*bound, strict=True)))


def typed_time(connection: Connection, moment: datetime) -> datetime | str:
    """The time in the form that `insert_typed_columns` takes."""
    if connection.dialect.name == "postgresql":
        return moment.astimezone(UTC).replace(tzinfo=None)
    return time_as_text(moment)


def insert_typed_columns(connection: Connection, table: Table, **columns: Sequence[Json]) -> None:
    """A faster `insert_columns`, for values that have exactly their column's type.

    PostgreSQL receives them in binary, so no number is printed and parsed again.
    """
    if connection.dialect.name != "postgresql":
        insert_columns(connection, table, **columns)
    elif all(columns.values()):
        _discard_old_plans(connection, columns)
        rows = zip(*columns.values(), strict=True)
        copy_rows(connection, table, list(columns), rows, binary=True)


def try_insert_columns(connection: Connection, table: Table, **columns: Sequence[Json]) -> bool:
    """Like `insert_typed_columns`, for rows that this transaction has found to be missing.

    If another transaction has added one since then, it inserts none, and returns False.
    """
    if connection.dialect.name == "sqlite":  # It has one writer at a time, and savepoints cost.
        insert_columns(connection, table, **columns)
        return True
    try:
        with connection.begin_nested():
            insert_typed_columns(connection, table, **columns)
    except IntegrityError:
        return False
    return True


def _discard_old_plans(connection: Connection, columns: Mapping[str, Sequence[Json]]) -> None:
    """Makes PostgreSQL plan its checks of foreign keys again, before many rows are inserted.

    It keeps those plans. One that was made while a table was small scans it for every new row.
    """
    if len(next(iter(columns.values()))) >= _MANY_ROWS:
        connection.exec_driver_sql("DISCARD PLANS")


def _table_and_columns(table: Table, columns: Iterable[str]) -> str:
    names = ", ".join(f'"{name}"' for name in columns)
    return f"{table.name} ({names})"


def copy_rows(
    connection: Connection,
    table: Table,
    columns: Sequence[str],
    rows: Iterable[Sequence[Json]],
    *,
    binary: bool = False,
) -> None:
    """Inserts rows with PostgreSQL's COPY. Raises the same errors as SQLAlchemy would."""
    import psycopg

    statement = f"COPY {_table_and_columns(table, columns)} FROM STDIN{' BINARY' * binary}"
    driver: Any = connection.connection.driver_connection
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            if binary:
                types = (table.c[name].type.compile(connection.dialect) for name in columns)
                copy.set_types([name.lower() for name in types])
            for row in rows:
                copy.write_row(row)
    except psycopg.Error as error:
        refuse_missing_character(error)
        raise DBAPIError.instance(statement, None, error, psycopg.Error) from error


def _constant_or_placeholder(values: Sequence[Json]) -> str:
    """The column's value as SQL, if all rows have the same one and it is safe to write, or "?"."""
    value = values[0]
    if values.count(value) != len(values):
        return "?"
    if value is None:
        return "NULL"
    if isinstance(value, int):
        return str(int(value))
    return f"'{value}'" if value in _SAFE_TEXTS else "?"
