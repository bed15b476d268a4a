"""Finds the rows that many jobs share, such as cells and series, and inserts missing ones."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, select, update

from warpwatch.model.cell import Cell
from warpwatch.model.cell_key import CellIdentity
from warpwatch.model.json_values import canonical_json, json_digest
from warpwatch_orchestrator.store.sql.bulk import RowValues, among, chunks, insert_all, rows_among
from warpwatch_orchestrator.store.sql.new_ids import with_new_ids
from warpwatch_orchestrator.store.sql.tables import environments, kernel_names, projects, series

from .visibility import is_visible, require_visible

# Never change these names. They are part of each cell's digest, so no stored cell would be found.
_DIGESTED_COLUMNS = ("benchmark", "params", "mode", "cache", "variant", "device", "project_id")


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


def series_ids(
    connection: Connection, wanted: Collection[SeriesDescription]
) -> dict[SeriesDescription, int]:
    """The id of each series, which is created if it is missing.

    A series has one unit. A value in another unit goes to a series named `METRIC (UNIT)`.
    """
    distinct = dict.fromkeys(wanted)
    stored = _find_series(connection, {item.cell_id for item in distinct})
    missing: dict[tuple[int, str], SeriesDescription] = {}
    for item in distinct:
        if (item.cell_id, item.metric) not in stored:
            missing.setdefault((item.cell_id, item.metric), item)
    if missing:
        # Sorted, so that two transactions take their locks in the same order.
        rows = [missing[key]._asdict() for key in sorted(missing)]
        insert_all(connection, series, with_new_ids(connection, series, rows), skip_existing=True)
        stored |= _find_series(connection, {cell_id for cell_id, _ in missing})
    ids, other_units = {}, {}
    for item in distinct:
        row = stored[item.cell_id, item.metric]
        if row.unit != item.unit:
            other_units[item] = item._replace(metric=f"{item.metric} ({item.unit or 'no unit'})")
            continue
        if item.better and item.better != row.better:
            connection.execute(update(series).filter_by(id=row.id).values(better=item.better))
        ids[item] = row.id
    other_ids = series_ids(connection, other_units.values()) if other_units else {}
    return ids | {item: other_ids[renamed] for item, renamed in other_units.items()}


def _find_series(connection: Connection, cell_ids: Collection[int]) -> dict[tuple[int, str], Any]:
    """The rows of the cells' series, by cell and metric."""
    query = select(series.c.cell_id, series.c.metric, series.c.id, series.c.unit, series.c.better)
    rows = rows_among(connection, query, series.c.cell_id, cell_ids)
    return {(row.cell_id, row.metric): row for row in rows}
