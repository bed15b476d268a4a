"""Reads and changes the rows of `job_cells` that are in one state, by their positions."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, bindparam

from warpwatch_orchestrator.store.sql.by_key import (
    AnyRow,
    Query,
    Scalar,
    select_by_key,
    update_by_key,
)
from warpwatch_orchestrator.store.sql.tables import job_cells

OF_JOB = job_cells.c.job_id == bindparam("job")
IN_STATE = OF_JOB & (job_cells.c.state == bindparam("state"))


def read_cells(
    connection: Connection,
    query: Query,
    job_id: int,
    state: str,
    positions: Collection[int],
    **parameters: Scalar,
) -> Sequence[AnyRow]:
    """The rows for those of the cells that are in `state`. `query` must have `IN_STATE`."""
    key = job_cells.c.position
    return select_by_key(connection, query, key, positions, job=job_id, state=state, **parameters)


def change_state(
    connection: Connection,
    job_id: int,
    positions: Sequence[int],
    old: str,
    new: str,
    **columns: Sequence[Scalar],
) -> int:
    """Updates those of the cells that are in the state `old`, and returns their number.

    Each of `columns` has one value for each position. Lock the job's row first.
    """
    count = len(positions)
    where: dict[str, Sequence[Scalar]] = {"job_id": [job_id] * count, "position": positions}
    where["state"] = [old] * count
    return update_by_key(connection, job_cells, where, state=[new] * count, **columns)
