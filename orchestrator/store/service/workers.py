"""The `workers` table: each worker's last reported status, and its hold.

A worker with a hold gets no new work. A user sets one by draining the worker. The dispatcher sets
one, `set_aside`, when the device keeps failing.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Engine, Row, bindparam, delete, select, update

from warpwatch.model.api.worker import StoredWorker
from warpwatch.model.device_names import device_matches
from warpwatch.model.errors import NotFound, describe_unknown
from warpwatch_orchestrator.store.projects.visibility import is_limited, is_visible
from warpwatch_orchestrator.store.sql.bulk import insert_all
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.tables import jobs, workers

from . import audit_log
from .leases import is_dispatching, is_held_by_another_process

Hold = Literal["drained", "set_aside"]

_KEEP_OFFLINE_FOR = timedelta(days=7)
_OFFLINE = {"state": "offline", "job_id": None, "doing": None}
_UPDATE_NAMED = update(workers).where(workers.c.id == bindparam("name"))


def save_workers(
    database: Engine, changed: Sequence[StoredWorker], gone: Collection[str] = ()
) -> None:
    """Stores what the dispatcher reports, and marks the workers that are `gone` as offline.

    The dispatcher reports an idle worker with any hold as `drained`. `changed_at` is set here.
    A worker that has no `environment` keeps the stored one.

    A dispatcher that has been replaced stores nothing. Its successor writes only changes, so it
    would never correct a stale status.
    """
    with write_transaction(database) as connection:
        if is_held_by_another_process(connection):
            return
        stored_ids, now = set(connection.scalars(select(workers.c.id))), datetime.now(UTC)
        rows = {
            worker.id: {
                "node": worker.node,
                "model": worker.device,
                "gpu": worker.gpu,
                "state": "held" if worker.status == "drained" else worker.status,
                "trouble": worker.reason,
                "job_id": worker.job,
                "doing": worker.doing,
                "changed_at": now,
            }
            for worker in sorted(changed, key=lambda worker: worker.id)
        }
        new = [row | {"id": name} for name, row in rows.items() if name not in stored_ids]
        insert_all(connection, workers, new, skip_existing=True)
        updates = [row | {"name": name} for name, row in rows.items() if name in stored_ids]
        if updates:
            connection.execute(_UPDATE_NAMED, updates)
        if facts := [{"name": w.id, "facts": w.environment} for w in changed if w.environment]:
            connection.execute(_UPDATE_NAMED, facts)
        if gone:
            _take_offline(connection, workers.c.id.in_(gone))


def take_all_offline(database: Engine) -> None:
    """Marks every worker as offline, unless another dispatcher has taken over."""
    with write_transaction(database) as connection:
        if not is_held_by_another_process(connection):
            _take_offline(connection, workers.c.state != "offline")


def read_holds(database: Engine) -> set[str]:
    """Returns the ids of the workers that have a hold."""
    with database.connect() as connection:
        return set(connection.scalars(select(workers.c.id).where(workers.c.hold.is_not(None))))


def set_hold(
    database: Engine, name: str, hold: Hold | None, reason: str | None, by: str
) -> list[StoredWorker]:
    """Sets or clears the hold of the worker, or of all workers of the node, called `name`."""
    named = update(workers).where((workers.c.id == name) | (workers.c.node == name))
    with write_transaction(database) as connection:
        if not connection.execute(named.values(hold=hold, hold_reason=reason)).rowcount:
            names = chain.from_iterable(connection.execute(select(workers.c.id, workers.c.node)))
            raise NotFound(describe_unknown("worker or node", name, names))
        verb = {"drained": "drained", "set_aside": "set aside", None: "returned to service"}[hold]
        audit_log.record(connection, by, "worker", f"{verb}: {name}")
    return [worker for worker in list_workers(database) if name in (worker.id, worker.node)]


def list_workers(database: Engine, *, with_environments: bool = True) -> list[StoredWorker]:
    """Returns all workers. While no dispatcher is running, they are all shown as offline."""
    columns = (column for column in workers.c if with_environments or column.name != "facts")
    has_dispatcher = is_dispatching(database)
    with database.connect() as connection:
        rows = connection.execute(select(*columns).order_by(workers.c.id))
        stored = [_worker(row, has_dispatcher) for row in rows]
        return _without_other_projects(connection, stored) if is_limited(database) else stored


def find_workers(
    database: Engine, node: str | None, device: str | None, status: str | None
) -> list[StoredWorker]:
    """Returns the workers that match every filter that is not None."""
    return [
        worker
        for worker in list_workers(database)
        if node in (None, worker.node)
        and status in (None, worker.status)
        and (device is None or device_matches(device, worker.device or ""))
    ]


def _without_other_projects(
    connection: Connection, stored: Sequence[StoredWorker]
) -> list[StoredWorker]:
    """Hides what workers do for other projects, and their errors, which may quote any job."""
    running = select(jobs.c.id).where(jobs.c.id.in_(select(workers.c.job_id)))
    visible = set(connection.scalars(running.where(is_visible(connection, jobs.c.project_id))))
    return [
        replace(w, reason=None)
        if w.job in visible
        else replace(w, reason=None, job=None, doing=None)
        for w in stored
    ]


def _take_offline(connection: Connection, which: ColumnElement[bool]) -> None:
    """Marks workers as offline. Deletes those with no hold that never started or left long ago."""
    now = datetime.now(UTC)
    connection.execute(update(workers).where(which).values(**_OFFLINE, changed_at=now))
    is_stale = workers.c.model.is_(None) | (workers.c.changed_at < now - _KEEP_OFFLINE_FOR)
    connection.execute(delete(workers).filter_by(state="offline", hold=None).where(is_stale))


def _worker(row: Row[Any], has_dispatcher: bool) -> StoredWorker:
    columns = {**row._mapping, **({} if has_dispatcher else _OFFLINE)}
    # A drained worker is shown as `draining` until the dispatcher reports the state `held`.
    may_get_work = columns["state"] in ("starting", "idle", "busy")
    status: Any = "draining" if row.hold == "drained" and may_get_work else row.hold
    return StoredWorker(
        row.id,
        row.node,
        row.model,
        row.gpu,
        status or ("idle" if columns["state"] == "held" else columns["state"]),
        row.hold_reason or row.trouble,
        columns["job_id"],
        columns["doing"],
        row.changed_at.isoformat(),
        columns.get("facts"),
    )
