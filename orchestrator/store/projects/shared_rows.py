"""Finds the rows that many jobs share, such as cells and series, and inserts missing ones."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection, Table, select, update

from warpwatch.model.cell import Cell
from warpwatch.model.cell_key import CellIdentity
from warpwatch.model.json_values import canonical_json, json_digest
from warpwatch_orchestrator.store.sql.bulk import RowValues, among, chunks, insert_all
from warpwatch_orchestrator.store.sql.by_key import select_by_key
from warpwatch_orchestrator.store.sql.new_ids import new_ids, with_new_ids
from warpwatch_orchestrator.store.sql.raw_inserts import try_insert_columns
from warpwatch_orchestrator.store.sql.tables import environments, kernel_names, projects, series

from .visibility import is_visible, require_visible

# Never change these names. They are part of each cell's digest, so no stored cell would be found.
_DIGESTED_COLUMNS = ("benchmark", "params", "mode", "cache", "variant", "device", "project_id")
_MIN_ROWS_TO_COPY = 20
_SERIES = select(*series.c["cell_id", "metric", "unit", "better", "id"])


def identity_of(cell: Cell, model: str) -> CellIdentity:
    """The identity of the cell on the device model `model`."""
    return CellIdentity(
        cell.benchmark, canonical_json(cell.params), cell.mode, cell.cache, cell.variant, model
    )


def cell_row(project: int, cell: CellIdentity) -> dict[str, Any]:
    """The cell's row of the table `cells`."""
    columns = dict(zip(_DIGESTED_COLUMNS, (*cell, project), strict=True))
    return columns | {"digest": json_digest(columns, 32)}


def find_or_insert(
    connection: Connection, table: Table, key: Sequence[str], rows: Sequence[RowValues]
) -> list[int]:
    """The id of each row, found by the unique columns `key`. Missing rows are inserted.

    Put the most selective column first in `key`.
    """
    rows_by_key = {tuple(row[name] for name in key): row for row in rows}
    ids = _find(connection, table, key, list(rows_by_key))
    # Sorted, so that two transactions take their locks in the same order.
    if missing := sorted(rows_by_key.keys() - ids.keys()):
        new_rows = with_new_ids(connection, table, [rows_by_key[values] for values in missing])
        if len(new_rows) < _MIN_ROWS_TO_COPY or not _try_to_copy(connection, table, new_rows):
            insert_all(connection, table, new_rows, skip_existing=True)
        ids |= _find(connection, table, key, missing)
    return [ids[tuple(row[name] for name in key)] for row in rows]


def project_id(connection: Connection, name: str) -> int:
    """The id of the project, which is created if it is missing. It must be a visible one."""
    require_visible(connection, name)
    return find_or_insert(connection, projects, ["name"], [{"name": name}])[0]


def environment_ids(connection: Connection, facts: Sequence[dict[str, Any]]) -> list[int]:
    """The id of each environment, given its facts. Adds those that are missing."""
    rows = [{"digest": json_digest(item, 12), "facts": item} for item in facts]
    return find_or_insert(connection, environments, ["digest"], rows)


def kernel_name_ids(connection: Connection, names: Collection[str]) -> dict[str, int]:
    """The id of each kernel name. Adds those that are missing."""
    rows = [{"digest": json_digest(name, 32), "name": name} for name in names]
    return dict(zip(names, find_or_insert(connection, kernel_names, ["digest"], rows), strict=True))


def _try_to_copy(connection: Connection, table: Table, rows: Sequence[RowValues]) -> bool:
    """Inserts the rows faster than `insert_all`, unless one exists. Returns True if it did."""
    columns = {}
    for name in rows[0]:
        convert = (
            table.c[name].type.dialect_impl(connection.dialect).bind_processor(connection.dialect)
        )
        columns[name] = [convert(row[name]) if convert else row[name] for row in rows]
    return try_insert_columns(connection, table, **columns)


def _find(
    connection: Connection, table: Table, key: Sequence[str], wanted: list[tuple[Any, ...]]
) -> dict[tuple[Any, ...], int]:
    ids: dict[tuple[Any, ...], int] = {}
    for chunk in chunks(wanted):
        columns = zip(key, zip(*chunk, strict=True), strict=True)
        query = select(table.c.id, *(table.c[name] for name in key))
        query = query.where(
            *(among(connection, table.c[name], set(values)) for name, values in columns)
        )
        ids |= {tuple(row[1:]): row[0] for row in connection.execute(query)}
    return ids


def project_names(connection: Connection) -> list[str]:
    visible = select(projects.c.name).where(is_visible(connection, projects.c.id))
    return sorted(connection.scalars(visible))


class SeriesDescription(NamedTuple):
    """A series to find or create: one metric of one cell, with its unit and direction."""

    cell_id: int
    metric: str
    unit: str
    better: str | None


SeriesKey = TypeVar("SeriesKey", bound=tuple[int, str, str, str | None])
"""A `SeriesDescription`, or a plain tuple with the same fields."""


def series_ids(connection: Connection, wanted: Collection[SeriesKey]) -> dict[SeriesKey, int]:
    """The id of each series, which is created if it is missing.

    A series has one unit. A value in another unit goes to a series named `METRIC (UNIT)`.
    """
    stored = _find_series(connection, {item[0] for item in wanted})
    ids = {item: stored.get(item, 0) for item in wanted}
    if not (unmatched := [item for item, found in ids.items() if not found]):
        return ids
    names = {key[:2] for key in stored}
    if missing := {item[:2]: item for item in reversed(unmatched) if item[:2] not in names}:
        # Sorted, so that two transactions take their locks in the same order.
        stored |= _add_series(connection, [missing[name] for name in sorted(missing)])
        ids |= {item: stored.get(item, 0) for item in unmatched}
    if unmatched := [item for item in unmatched if not ids[item]]:
        ids |= _ids_of_differing_series(connection, unmatched, stored)
    return ids


def _ids_of_differing_series(
    connection: Connection, wanted: Sequence[SeriesKey], stored: Mapping[tuple[Any, ...], int]
) -> dict[SeriesKey, int]:
    """The ids for descriptions whose unit or direction is not that of the stored series."""
    by_name = {key[:2]: (found, *key[2:]) for key, found in stored.items()}
    ids, renamed = {}, {}
    for item in wanted:
        cell_id, metric, unit, better = item
        found, stored_unit, stored_better = by_name[cell_id, metric]
        if unit != stored_unit:
            renamed[item] = (cell_id, f"{metric} ({unit or 'no unit'})", unit, better)
            continue
        if better and better != stored_better:
            connection.execute(update(series).filter_by(id=found).values(better=better))
        ids[item] = found
    other_ids = series_ids(connection, renamed.values())
    return ids | {item: other_ids[other] for item, other in renamed.items()}


def _find_series(connection: Connection, cell_ids: Collection[int]) -> dict[tuple[Any, ...], int]:
    """The ids of the cells' series, by their descriptions."""
    rows = select_by_key(connection, _SERIES, series.c.cell_id, sorted(cell_ids))
    return {row[:4]: row[4] for row in rows}


def _add_series(connection: Connection, new: Sequence[SeriesKey]) -> dict[tuple[Any, ...], int]:
    """Inserts series that were not found, and returns their ids as `_find_series` does."""
    ids, fields = new_ids(connection, series, len(new)), SeriesDescription._fields
    columns = dict(zip(fields, zip(*new, strict=True), strict=True))
    if not try_insert_columns(connection, series, id=ids, **columns):
        rows = [dict(zip(fields, item, strict=True)) for item in new]
        insert_all(connection, series, with_new_ids(connection, series, rows), skip_existing=True)
        return _find_series(connection, set(columns["cell_id"]))
    return dict(zip(new, ids, strict=True))
