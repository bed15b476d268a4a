"""Rows that go to the driver as they are, for the millions of an import or a move.

SQLAlchemy's own handling of a row would take longer than SQLite does to store it.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Table, func, select

from warpwatch.records import Json


def as_moment(moment: datetime) -> str:
    """As SQLAlchemy writes it for SQLite, where moments are compared as text."""
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds")


def load(
    connection: Connection, table: Table, columns: str, rows: Iterable[Sequence[Json]]
) -> None:
    """`columns` are names, with spaces between."""
    names = ", ".join(f'"{name}"' for name in columns.split())
    if connection.dialect.name == "postgresql":
        driver: Any = connection.connection.driver_connection
        with (
            driver.cursor() as cursor,
            cursor.copy(f"COPY {table.name} ({names}) FROM STDIN") as copy,
        ):
            for row in rows:
                copy.write_row(row)
    elif listed := list(map(tuple, rows)):
        marks = ", ".join("?" * len(columns.split()))
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({marks})", listed)


def new_ids(connection: Connection, table: Table, count: int) -> list[int]:
    """In rising order. The caller is writing."""
    if connection.dialect.name == "postgresql":
        sequence = func.pg_get_serial_sequence(table.name, "id")
        query = select(func.nextval(sequence)).select_from(func.generate_series(1, count))
        return sorted(connection.scalars(query))
    last: int = connection.scalar(select(func.max(table.c.id))) or 0
    return list(range(last + 1, last + 1 + count))
