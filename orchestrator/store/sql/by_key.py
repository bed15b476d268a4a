"""Reads or updates many rows in one call, at the cost of one index lookup for each row.

PostgreSQL's statistics do not know a new job yet. Given `job_id = 7 AND position IN (...)`, it
expects the job to have one row, and scans all of them. These statements avoid that plan.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnElement, Connection, Table

Query = sa.Select[*tuple[Any, ...]]
AnyRow = sa.Row[*tuple[Any, ...]]
Scalar = int | str | None


def select_by_key(
    connection: Connection,
    query: Query,
    column: ColumnElement[Any],
    keys: Collection[Scalar],
    **parameters: Scalar,
) -> Sequence[AnyRow]:
    """The rows of `query` whose `column` is among `keys`, which must be distinct.

    Build `query` once, with a `bindparam` for each of `parameters`: its statement is cached.
    """
    if not keys:
        return []
    statement = _select_statement(connection.dialect.name, query, column)
    return connection.execute(statement, {"keys": json.dumps(list(keys)), **parameters}).all()


@lru_cache(maxsize=64)
def _select_statement(dialect: str, query: Query, column: ColumnElement[Any]) -> Query:
    keys = sa.bindparam("keys", type_=sa.Text)
    if dialect == "sqlite":
        return query.where(column.in_(sa.select(sa.func.json_each(keys).table_valued("value"))))
    listed = sa.func.json_array_elements_text(sa.cast(keys, sa.JSON)).table_valued("value")
    # With an OFFSET, the planner cannot turn the subquery into a join.
    found = query.where(column == sa.cast(listed.c.value, column.type)).offset(0).lateral()
    return sa.select(found).select_from(listed.join(found, sa.true()))


def update_by_key(
    connection: Connection,
    table: Table,
    where: Mapping[str, Sequence[Scalar]],
    **values: Sequence[Scalar],
) -> int:
    """Gives each row its own values, and returns the number of rows that were found.

    Each sequence is a column, with one item for each row.
    """
    columns = [*values.items(), *where.items()]
    if not columns[0][1]:
        return 0
    if connection.dialect.name == "sqlite":
        terms, source = [f'"{name}" = ?' for name, _ in columns], ""
        parameters: Any = list(zip(*(items for _, items in columns), strict=True))
    else:
        aliases = [f"given_{number}" for number in range(len(columns))]
        terms = [
            f'"{name}" = {alias}::{table.c[name].type.compile(connection.dialect)}'
            for (name, _), alias in zip(columns, aliases, strict=True)
        ]
        arrays = ", ".join(["json_array_elements_text(%s::json)"] * len(columns))
        source = f"FROM ROWS FROM ({arrays}) AS given({', '.join(aliases)})"
        parameters = tuple(json.dumps(items, ensure_ascii=False) for _, items in columns)
    changes, conditions = ", ".join(terms[: len(values)]), " AND ".join(terms[len(values) :])
    statement = f"UPDATE {table.name} SET {changes} {source} WHERE {conditions}"
    return connection.exec_driver_sql(statement, parameters).rowcount
