"""Chooses the ids of new rows, so that the id of a deleted row is never used again.

Links and the audit log hold ids. A PostgreSQL sequence never goes back, but SQLite would give a
new row the highest remaining id plus one.
"""

from collections.abc import Sequence

from sqlalchemy import Connection, Table, cast, func, select, update
from sqlalchemy.dialects.postgresql import REGCLASS

from .bulk import RowValues, insert_all
from .tables import alerts, highest_ids, jobs, projects, results, series

PUBLIC_IDS = (projects, jobs, results, series, alerts)
"""The tables whose ids users see. Insert into them with `new_ids` or `with_new_ids`."""


def new_ids(connection: Connection, table: Table, count: int) -> list[int]:
    """Ids for `count` new rows, in rising order. Insert the rows in the same write transaction."""
    if connection.dialect.name == "postgresql":
        # As a subquery, the name is looked up once. That takes ten times as long as `nextval`.
        name = func.pg_get_serial_sequence(table.name, "id")
        sequence = select(cast(name, REGCLASS)).scalar_subquery()
        query = select(func.nextval(sequence)).select_from(func.generate_series(1, count))
        return sorted(connection.scalars(query))
    last = highest_id(connection, table)
    return list(range(last + 1, last + 1 + count))


def with_new_ids(
    connection: Connection, table: Table, rows: Sequence[RowValues]
) -> Sequence[RowValues]:
    """Adds an id to each row, if the database might otherwise choose one that has been used."""
    if connection.dialect.name == "postgresql" or table not in PUBLIC_IDS:
        return rows
    ids = new_ids(connection, table, len(rows))
    return [{**row, "id": new_id} for row, new_id in zip(rows, ids, strict=True)]


def highest_id(connection: Connection, table: Table) -> int:
    """The highest id that a SQLite table has ever had, or 0."""
    reserved = select(highest_ids.c.highest).filter_by(table_name=table.name).scalar_subquery()
    present = select(func.max(table.c.id)).scalar_subquery()
    return max(filter(None, connection.execute(select(reserved, present)).one()), default=0)


def reserve_used_ids(connection: Connection, table: Table) -> None:
    """Call this before deleting rows of the table, in the same transaction."""
    if connection.dialect.name == "sqlite" and table in PUBLIC_IDS:
        row = {"table_name": table.name, "highest": highest_id(connection, table)}
        insert_all(connection, highest_ids, [row], skip_existing=True)
        connection.execute(update(highest_ids).filter_by(table_name=table.name).values(row))
