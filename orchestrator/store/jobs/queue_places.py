"""Stores each waiting job's place in the queue, for the API and the commands to show."""

from collections.abc import Mapping

from sqlalchemy import ColumnElement, Engine, bindparam, select, update

from warpwatch.model.api.job import ACTIVE
from warpwatch_orchestrator.model.queue_place import QueuePlace
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.tables import jobs

from .rows import IS_LOCAL

_IS_ACTIVE = jobs.c.status.in_(ACTIVE)
_SET_PLACE = update(jobs).where(jobs.c.id == bindparam("job"))


def save_places(
    database: Engine, places: Mapping[int, QueuePlace], others: QueuePlace | None = None
) -> None:
    """Stores the places of a server's jobs. Its other jobs get `others`, or else no place."""
    _save(database, ~IS_LOCAL, places, others or QueuePlace())


def save_local_place(database: Engine, job_id: int, place: QueuePlace) -> None:
    _save(database, jobs.c.id == job_id, {}, place)


def _save(
    database: Engine,
    which: ColumnElement[bool],
    places: Mapping[int, QueuePlace],
    default: QueuePlace,
) -> None:
    stored = select(jobs.c.id, jobs.c.queue_position, jobs.c.waiting).where(_IS_ACTIVE, which)
    with database.connect() as connection:
        rows = connection.execute(stored).all()
    if not (changed := [row.id for row in rows if row[1:] != places.get(row.id, default)]):
        return
    # A row that is locked is left for the next call. To wait for it could cause a deadlock.
    free = select(jobs.c.id).where(_IS_ACTIVE, jobs.c.id.in_(changed))
    with write_transaction(database) as connection:
        values = []
        for job_id in connection.scalars(free.with_for_update(key_share=True, skip_locked=True)):
            position, waiting = places.get(job_id, default)
            values.append({"job": job_id, "queue_position": position, "waiting": waiting})
        if values:
            connection.execute(_SET_PLACE, values)
