"""Statements over many rows or values.

PostgreSQL is sent each column as one array. Row by row, or as a long list of values, most of the
time would go to the driver.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Float,
    FromClause,
    Table,
    any_,
    bindparam,
    func,
    literal,
    select,
    true,
)
from sqlalchemy.dialects import postgresql, sqlite

Row = Mapping[str, Any]


def insert_all(
    connection: Connection, table: Table, rows: Sequence[Row], *, unless_there: bool = False
) -> None:
    """Every row has the same keys."""
    if not rows:
        return
    if connection.dialect.name == "postgresql":
        columns = {f"all_{name}": _array(table, name, rows) for name in rows[0]}
        connection.execute(_from_arrays(table, tuple(rows[0]), unless_there), columns)
    else:
        statement = sqlite.insert(table)
        connection.execute(statement.on_conflict_do_nothing() if unless_there else statement, rows)


def among(
    connection: Connection, column: ColumnElement[Any], values: Collection[Any]
) -> ColumnElement[bool]:
    if connection.dialect.name == "postgresql":
        return column == any_(literal(list(values), postgresql.ARRAY(column.type)))
    return column.in_(values)


def looked_up(
    connection: Connection, table: Table, key: ColumnElement[Any]
) -> tuple[FromClause, ColumnElement[bool]]:
    """What to join, and on what, to have each row's own row of `table` found by its id.

    Given a plain join and a few thousand rows, PostgreSQL would rather read the whole table.
    """
    if connection.dialect.name == "postgresql":
        return select(table).where(table.c.id == key).correlate_except(table).limit(
            1
        ).lateral(), true()
    return table, table.c.id == key


def _array(table: Table, name: str, rows: Sequence[Row]) -> list[Any]:
    """The driver refuses one that mixes whole numbers and fractions."""
    values = [row[name] for row in rows]
    if isinstance(table.c[name].type, Float):
        return [None if value is None else float(value) for value in values]
    return values


@cache
def _from_arrays(table: Table, names: tuple[str, ...], unless_there: bool) -> Executable:
    arrays = (
        bindparam(f"all_{name}", type_=postgresql.ARRAY(table.c[name].type, dimensions=1))
        for name in names
    )
    rows = func.unnest(*arrays).table_valued(*names).render_derived()
    statement = postgresql.insert(table).from_select(names, select(rows))
    return statement.on_conflict_do_nothing() if unless_there else statement
