"""Joins the histories of two cells, and separates them again.

As after a declared rename (`store/projects/renames.py`), results keep their cell, and the old
cell's `history_in` points at the cell whose series have all the values. A join deletes nothing:
the old cell keeps its series without values, and their pins.

`history_in` skips the cells between the first name and the last. `continued_by` has each single
step, so undoing one join gives the old cell back the names that it had brought along.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, delete, exists, false, func, intersect, select, update

from warpwatch.model.api.job import ACTIVE
from warpwatch.model.cell_key import CellKey
from warpwatch_orchestrator.model.history import Pin, Place
from warpwatch_orchestrator.store.projects.cell_filter import CELL_KEY_COLUMNS, CellFilter
from warpwatch_orchestrator.store.projects.renames import redirect_names
from warpwatch_orchestrator.store.projects.shared_rows import SeriesDescription, series_ids
from warpwatch_orchestrator.store.sql.bulk import rows_among
from warpwatch_orchestrator.store.sql.new_ids import reserve_used_ids
from warpwatch_orchestrator.store.sql.row_mapping import from_row
from warpwatch_orchestrator.store.sql.tables import (
    alert_changes,
    cells,
    job_cells,
    jobs,
    pins,
    points,
    results,
    series,
)

from . import marks, retirements
from .baselines import HISTORY_ORDER, IS_TRACKED
from .series_queries import SeriesRow, rows_of_cells

PAIRS_PER_TRANSACTION = 20

_CELLS = select(*CELL_KEY_COLUMNS, *cells.c["id", "history_in", "continued_by", "joined_at"])


@dataclass(frozen=True)
class StoredCell(CellKey):
    """A row of the table `cells`."""

    id: int
    history_in: int | None
    continued_by: int | None
    joined_at: datetime | None


def read_cells(connection: Connection, cell_ids: Collection[int]) -> dict[int, StoredCell]:
    rows = rows_among(connection, _CELLS, cells.c.id, cell_ids)
    return {row.id: from_row(StoredCell, row) for row in rows}


def cells_by_digest(connection: Connection, digests: Collection[str]) -> dict[str, int]:
    rows = rows_among(connection, select(cells.c.digest, cells.c.id), cells.c.digest, digests)
    return {row.digest: row.id for row in rows}


def cells_of_benchmark(connection: Connection, project: str, benchmark: str) -> list[StoredCell]:
    """Returns the benchmark's cells that have a series, or whose history another cell holds."""
    has_series = exists().where(series.c.cell_id == cells.c.id) | cells.c.history_in.is_not(None)
    query = _CELLS.where(*CellFilter(project, benchmark).clauses(connection), has_series)
    return [from_row(StoredCell, row) for row in connection.execute(query.order_by(cells.c.id))]


def latest_joins(connection: Connection, holders: Collection[int]) -> list[int]:
    """Returns, for each of the cells that has one, the cell that was last joined to its history."""
    query = select(cells.c.id, cells.c.history_in).where(cells.c.joined_at.is_not(None))
    query = query.order_by(cells.c.joined_at, cells.c.id)
    rows = rows_among(connection, query, cells.c.history_in, holders)
    return sorted({row.history_in: row.id for row in rows}.values())


def names_of(connection: Connection, holder: int) -> list[int]:
    """Returns the cell, and the cells whose history it holds."""
    return [holder, *connection.scalars(select(cells.c.id).where(cells.c.history_in == holder))]


def job_with_both(connection: Connection, one: Sequence[int], other: Sequence[int]) -> int | None:
    """Returns the first tracked job that has a value of a cell from each list."""
    with_values = select(results.c.job_id).filter_by(status="ok", purpose="tracked")
    both = intersect(*(with_values.where(results.c.cell_id.in_(ids)) for ids in (one, other)))
    return min(connection.scalars(both), default=None)


def joined_cells_run_twice(connection: Connection, job_ids: Collection[int]) -> list[StoredCell]:
    """Returns the joined cells that one of the jobs has run under another of their names too."""
    is_joined = cells.c.history_in.is_not(None) & cells.c.joined_at.is_not(None)
    if not connection.scalar(select(exists().where(is_joined))):
        return []
    twin, name = results.alias(), cells.alias()
    is_same_history = (name.c.id == cells.c.history_in) | (name.c.history_in == cells.c.history_in)
    names = select(name.c.id).where(is_same_history, name.c.id != cells.c.id).correlate(cells)
    has_twin = exists().where(twin.c.job_id == results.c.job_id, twin.c.cell_id.in_(names))
    query = select(cells.c.id).distinct().join(results).where(is_joined, has_twin)
    ids = {row.id for row in rows_among(connection, query, results.c.job_id, job_ids)}
    return list(read_cells(connection, sorted(ids)).values())


def cells_being_measured(connection: Connection, project_id: int) -> dict[int, int]:
    """Returns a job for each cell whose history a measured job is about to judge."""
    waiting = select(jobs.c.id).where(jobs.c.judged == false(), jobs.c.project_id == project_id)
    waiting = waiting.where(jobs.c.status.in_(ACTIVE))
    query = select(func.coalesce(cells.c.history_in, cells.c.id), job_cells.c.job_id)
    query = query.join_from(job_cells, cells).where(job_cells.c.job_id.in_(waiting))
    return {row[0]: row.job_id for row in connection.execute(query)}


def tracked_places(connection: Connection, series_id: int) -> list[Place]:
    query = select(*HISTORY_ORDER).where(points.c.series_id == series_id, IS_TRACKED)
    return [Place(*row) for row in connection.execute(query)]


def has_values(connection: Connection, cell_id: int) -> bool:
    query = exists().where(series.c.cell_id == cell_id, points.c.series_id == series.c.id)
    return bool(connection.scalar(select(query)))


def join(connection: Connection, old: int, new: int, at: datetime) -> None:
    """Moves the values and alert changes of the cell `old` to the series of the cell `new`."""
    had = {row.metric for row in rows_of_cells(connection, [new])}
    for row in rows_of_cells(connection, [old]):
        target = _series_like(connection, row, new)
        connection.execute(update(points).filter_by(series_id=row.id).values(series_id=target))
        changes = update(alert_changes).filter_by(cell_id=old, series_id=row.id)
        connection.execute(changes.values(series_id=target))
        _copy_pins(connection, row.id, target)
        if row.is_retired and row.metric not in had:
            by, since = connection.execute(
                select(series.c.retired_by, series.c.retired_at).filter_by(id=row.id)
            ).one()
            retirements.set_retired(connection, [target], by, since)
    connection.execute(update(alert_changes).filter_by(cell_id=old).values(cell_id=new))
    declared = update(cells).filter_by(history_in=old, continued_by=None)
    connection.execute(declared.values(continued_by=old))
    redirect_names(connection, old, new)
    record_step(connection, old, new, at)


def keep_ids(connection: Connection, cell_id: int) -> None:
    """Gives a joined cell series without values, if it lacks them, so that an id can name it."""
    first = select(func.min(results.c.id)).filter_by(cell_id=cell_id, status="ok")
    of_first = points.c.result_id == connection.scalar(first)
    rows = connection.execute(
        select(*series.c["metric", "unit", "better"]).join(points).where(of_first)
    )
    series_ids(connection, [SeriesDescription(cell_id, *row) for row in rows])


def record_step(connection: Connection, old: int, new: int, at: datetime | None) -> None:
    """Records that `new` continues `old`. `at` is None if the benchmark declared that."""
    connection.execute(update(cells).filter_by(id=old).values(continued_by=new, joined_at=at))


def unjoin(connection: Connection, old: StoredCell) -> list[int]:
    """Undoes `join`. Values that were stored since under the old names go back too.

    Returns the alert changes that compared a value of one cell with a value of the other.
    """
    assert old.history_in is not None
    names = _with_predecessors(connection, old)
    old_results = select(results.c.id).where(results.c.cell_id.in_(names))
    change = alert_changes.c
    is_old = func.coalesce(change.result_id, change.before_result_id).in_(old_results)
    of_holder = select(change.id).where(change.cell_id == old.history_in)
    spanning = connection.scalars(
        of_holder.where(is_old != change.before_result_id.in_(old_results))
    ).all()
    for row in rows_of_cells(connection, [old.history_in]):
        values = (points.c.series_id == row.id) & points.c.result_id.in_(old_results)
        if not connection.scalar(select(exists().where(values))):
            continue
        target = _series_like(connection, row, old.id)
        connection.execute(update(points).where(values).values(series_id=target))
        moved = update(alert_changes).where(change.cell_id == row.cell, change.series_id == row.id)
        connection.execute(moved.where(is_old).values(series_id=target))
        of_series = delete(pins).filter_by(series_id=row.id)
        if connection.scalar(select(exists().where(points.c.series_id == row.id))):
            connection.execute(of_series.where(pins.c.result_id.in_(old_results)))
        else:  # Only the old cell has this metric.
            connection.execute(of_series)
            reserve_used_ids(connection, series)
            connection.execute(delete(series).filter_by(id=row.id))
    moved = update(alert_changes).where(change.cell_id == old.history_in, is_old)
    connection.execute(moved.values(cell_id=old.id))
    connection.execute(update(cells).where(cells.c.id.in_(names)).values(history_in=old.id))
    unlinked = {"history_in": None, "continued_by": None, "joined_at": None}
    connection.execute(update(cells).filter_by(id=old.id).values(unlinked))
    return list(spanning)


def _series_like(connection: Connection, row: SeriesRow, cell_id: int) -> int:
    """Returns the id of the cell's series of the same metric, which is created if it is missing."""
    wanted = SeriesDescription(cell_id, row.metric, row.unit, row.better)
    return series_ids(connection, [wanted])[wanted]


def _copy_pins(connection: Connection, old: int, new: int) -> None:
    """Gives `new` the pins of `old`, except where a job or a person has pinned `new`."""
    stored = marks.read_pins(connection, [old, new])
    copies = [
        Pin(new, method, pin.value, pin.result_id, pin.derived)
        for (series_id, method), pin in stored.items()
        if series_id == old and ((new, method) not in stored or stored[new, method].derived)
    ]
    marks.replace_pins(connection, copies)


def _with_predecessors(connection: Connection, cell: StoredCell) -> list[int]:
    """Returns the cell, and the cells that it continues, directly or through others."""
    query = select(cells.c.id, cells.c.continued_by).where(cells.c.history_in == cell.history_in)
    steps, names = connection.execute(query).all(), [cell.id]
    for name in names:  # The list grows while it is read.
        names += [old for old, new in steps if new == name and old not in names]
    return names
