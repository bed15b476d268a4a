"""Lets a renamed cell keep its history.

Results keep the name under which they were measured. Only the series move to the new cell. The old
cell's `history_in` then points at the new one, so a run of an old commit adds to the same series.

These are the renames that benchmarks declare. `store/series/joins.py` has those that users make.
"""

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import Connection, delete, exists, or_, select, update

from warpwatch_orchestrator.store.sql.bulk import rows_among
from warpwatch_orchestrator.store.sql.new_ids import reserve_used_ids
from warpwatch_orchestrator.store.sql.tables import alert_changes, cells, pins, points, series


def inherit_history(
    connection: Connection, previous: Mapping[int, Sequence[str]], *, tracked: bool
) -> None:
    """Connects cells to the series of their previous names.

    `previous` maps each cell's id to the digests of the cells that it used to be. A tracked job
    moves the series to the new cell. A branch only points its cell at them, and moves nothing.
    """
    holders: dict[str | int, int] = {}  # By a cell's id or digest, the cell that holds its series.
    all_digests = {digest for digests in previous.values() for digest in digests}
    for column, keys in ((cells.c.id, previous), (cells.c.digest, all_digests)):
        rows = rows_among(connection, select(column, cells.c.history_in, cells.c.id), column, keys)
        holders |= {key: holder or own for key, holder, own in rows}
    is_joined = select(cells.c.id).where(cells.c.joined_at.is_not(None))
    joined = {row.id for row in rows_among(connection, is_joined, cells.c.id, previous)}
    for named_id, digests in previous.items():
        # A join stays in place, so the cell that it leads to takes over.
        cell_id = holders[named_id] if named_id in joined else named_id
        old_holders = dict.fromkeys(holders[digest] for digest in digests if digest in holders)
        others = [holder for holder in old_holders if holder != cell_id]
        if tracked:
            for holder in others:
                _take_over(connection, cell_id, holder)
        elif others and holders[named_id] == named_id:
            has_history = exists().where(
                series.c.cell_id == cell_id,
                points.c.series_id == series.c.id,
                points.c.purpose == "tracked",
            )
            without_history = update(cells).where(cells.c.id == cell_id, ~has_history)
            connection.execute(without_history.values(history_in=others[0]))


def redirect_names(connection: Connection, holder: int, new_holder: int) -> None:
    """Sends the later values of the cell `holder`, under all its names, to `new_holder`."""
    all_names = or_(cells.c.id == holder, cells.c.history_in == holder)
    connection.execute(update(cells).where(all_names).values(history_in=new_holder))
    holds_its_own = update(cells).where(cells.c.id == new_holder)
    connection.execute(holds_its_own.values(history_in=None, continued_by=None))


def read_holders(connection: Connection, cell_ids: Collection[int]) -> dict[int, int]:
    """Returns, for each of the cells whose series another cell holds, that other cell."""
    query = select(cells.c.id, cells.c.history_in).where(cells.c.history_in.is_not(None))
    if not connection.execute(query.limit(1)).first():  # Most stores have none.
        return {}
    return {row.id: row.history_in for row in rows_among(connection, query, cells.c.id, cell_ids)}


def link_to_holder(connection: Connection, cell_id: int, holder: int) -> None:
    """Sends the cell's later values to the history of `holder`, unless they go elsewhere."""
    holders = read_holders(connection, [cell_id, holder])
    if cell_id not in holders and (holder := holders.get(holder, holder)) != cell_id:
        redirect_names(connection, cell_id, holder)


def _take_over(connection: Connection, new_holder: int, holder: int) -> None:
    """Moves the series and alert changes of the cell `holder` to the cell `new_holder`."""
    rows = connection.execute(
        select(series).where(series.c.cell_id.in_([new_holder, holder]))
    ).all()
    older = {row.metric: row.id for row in rows if row.cell_id == holder}
    for row in rows:
        # If the new name ran before the rename was declared, its series is merged into the old one.
        if row.cell_id == new_holder and row.metric in older:
            for table in (points, alert_changes):
                of_series = update(table).where(table.c.series_id == row.id)
                connection.execute(of_series.values(series_id=older[row.metric]))
            connection.execute(delete(pins).where(pins.c.series_id == row.id))
            reserve_used_ids(connection, series)
            connection.execute(delete(series).where(series.c.id == row.id))
    for table in (series, alert_changes):
        connection.execute(
            update(table).where(table.c.cell_id == holder).values(cell_id=new_holder)
        )
    redirect_names(connection, holder, new_holder)
