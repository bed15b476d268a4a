"""Statements over many rows or many values.

PostgreSQL receives each column as one array. If the values were sent row by row, or as a long list,
most of the time would be spent in the driver.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import ColumnElement, Connection, Table
from sqlalchemy.dialects import postgresql, sqlite

T = TypeVar("T")
_CHUNK_SIZE = 2000

RowValues = Mapping[str, Any]
"""A row to insert: its values by column name."""


class _IntegerArray(sa.TypeDecorator[list[int]]):
    """Is sent as one text. The driver would take much longer to convert each number."""

    impl, cache_ok = postgresql.ARRAY(sa.BigInteger), True

    def bind_processor(self, dialect: sa.Dialect) -> Callable[[Any], str]:
        return lambda numbers: f"{{{str(numbers)[1:-1]}}}"


def insert_all(
    connection: Connection, table: Table, rows: Sequence[RowValues], *, skip_existing: bool = False
) -> None:
    """Inserts rows that all have the same keys. `skip_existing` ignores duplicate keys."""
    if not rows:
        return
    if connection.dialect.name == "postgresql":
        columns = {f"all_{name}": _array(table, name, rows) for name in rows[0]}
        connection.execute(_insert_from_arrays(table, tuple(rows[0]), skip_existing), columns)
    else:
        statement = sqlite.insert(table)
        connection.execute(statement.on_conflict_do_nothing() if skip_existing else statement, rows)


def among(
    connection: Connection, column: ColumnElement[Any], values: Collection[Any]
) -> ColumnElement[bool]:
    """The clause `column IN values`. For more than a few thousand values, use `rows_among`."""
    if connection.dialect.name == "postgresql":
        if isinstance(column.type, sa.Integer) and set(map(type, values)) == {int}:
            return column == sa.any_(sa.literal(list(values), _IntegerArray()))
        return column == sa.any_(sa.literal(list(values), postgresql.ARRAY(column.type)))
    return column.in_(values)


def rows_among(
    connection: Connection,
    query: sa.Select[*tuple[Any, ...]],
    column: ColumnElement[Any],
    values: Iterable[Any],
) -> Iterator[sa.Row[*tuple[Any, ...]]]:
    """The rows of `query` whose `column` is among `values`, however many values there are."""
    for chunk in chunks(values):
        yield from connection.execute(query.where(among(connection, column, chunk))).all()


def join_by_id(
    connection: Connection, table: Table, key: ColumnElement[Any]
) -> tuple[sa.FromClause, ColumnElement[bool]]:
    """The target and condition of a join that looks up each row of `table` by its id, `key`.

    With a plain join and a few thousand rows, PostgreSQL would scan the whole table instead.
    """
    if connection.dialect.name == "postgresql":
        one_row = sa.select(table).where(table.c.id == key).correlate_except(table).limit(1)
        return one_row.lateral(), sa.true()
    return table, table.c.id == key


def _array(table: Table, name: str, rows: Sequence[RowValues]) -> list[Any]:
    values = [row[name] for row in rows]
    if isinstance(table.c[name].type, sa.Float):  # The driver refuses a mix of ints and floats.
        return [None if value is None else float(value) for value in values]
    return values


@cache
def _insert_from_arrays(table: Table, names: tuple[str, ...], skip_existing: bool) -> sa.Executable:
    arrays = (
        sa.bindparam(f"all_{name}", type_=postgresql.ARRAY(table.c[name].type, dimensions=1))
        for name in names
    )
    rows = sa.func.unnest(*arrays).table_valued(*names).render_derived()
    statement = postgresql.insert(table).from_select(names, sa.select(rows))
    return statement.on_conflict_do_nothing() if skip_existing else statement


def chunks(items: Iterable[T], size: int = _CHUNK_SIZE) -> Iterator[list[T]]:
    """Splits `items` into lists, because a statement can bind only a limited number of values."""
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk
