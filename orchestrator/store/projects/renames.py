"""Lets a renamed cell keep its history.

Results keep the name under which they were measured. Only the series move to the new cell. The old
cell's `history_in` then points at the new one, so a run of an old commit adds to the same series.
"""

from collections.abc import Mapping, Sequence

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
    for cell_id, digests in previous.items():
        old_holders = dict.fromkeys(holders[digest] for digest in digests if digest in holders)
        others = [holder for holder in old_holders if holder != cell_id]
        if tracked:
            for holder in others:
                _take_over(connection, cell_id, holder)
        elif others and holders[cell_id] == cell_id:
            has_history = exists().where(
                series.c.cell_id == cell_id,
                points.c.series_id == series.c.id,
                points.c.purpose == "tracked",
            )
            without_history = update(cells).where(cells.c.id == cell_id, ~has_history)
            connection.execute(without_history.values(history_in=others[0]))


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
    all_names = or_(cells.c.id == holder, cells.c.history_in == holder)
    connection.execute(update(cells).where(all_names).values(history_in=new_holder))
    connection.execute(update(cells).where(cells.c.id == new_holder).values(history_in=None))
