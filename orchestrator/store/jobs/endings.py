"""The transactions that end a job: completion, failure and cancellation."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal

from sqlalchemy import ColumnElement, Connection, Engine, exists, select, update

from warpwatch.model.api.job import ACTIVE
from warpwatch.model.errors import Conflict
from warpwatch_orchestrator.analysis.queue_rules import is_complete
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.tables import job_cells, jobs

from .job_queries import read_job_record
from .rows import IS_LOCAL, NO_ACTIVITY, lock_active, update_job

EarlyStatus = Literal["failed", "cancelled"]
"""The status of a job that ends before its work is complete."""


def finish(
    database: Engine,
    job_id: int,
    status: EarlyStatus,
    reason: str,
    *,
    bad_input: bool = False,
    owner: str | None = None,
) -> None:
    """Ends a job now with `status`, or with `done` if its work is already complete.

    With `owner`, it does nothing if another process has adopted the job.
    """
    with write_transaction(database) as connection:
        if lock_active(connection, job_id, owner):
            _end(connection, job_id, status, reason, bad_input)


def cancel(database: Engine, job_id: int, by: str) -> None:
    """Cancels a job. Cancelling side B of a comparison also cancels A. Stored results are kept.

    Raises `Conflict` if the job has already ended, unless it ended by being cancelled.
    """
    with write_transaction(database) as connection:
        if job := lock_active(connection, job_id):
            _end(connection, job_id, "cancelled", f"by {by}")
            if job.against and lock_active(connection, job.against):
                _end(connection, job.against, "cancelled", f"by {by}")
        elif (status := read_job_record(connection, job_id).status) != "cancelled":
            raise Conflict(f"job {job_id} has already ended, with the status {status}.")


def drop_device_models(
    database: Engine, job_id: int, spans: Iterable[Sequence[int]], reason: str
) -> None:
    """Drops the cells of some device models. The job fails when the other cells are done."""
    with write_transaction(database) as connection:
        if lock_active(connection, job_id):
            for span in spans:
                _drop_unfinished(connection, job_id, within(span))
            update_job(connection, job_id, reason=reason, note=None)
            end_if_over(connection, job_id)


def end_if_over(connection: Connection, job_id: int) -> bool:
    """Ends a planned job if no cell is left, and returns True if so. Lock the job's row first."""
    if has_cells_left(connection, job_id):
        return False
    reason = connection.scalar(select(jobs.c.reason).where(jobs.c.id == job_id))
    _end(connection, job_id, "failed", reason)  # It becomes `done` unless cells were dropped.
    return True


def read_local_owners(database: Engine) -> dict[int, str | None]:
    """Returns the owner of each job of `warpwatch run` that is not over, by the job's id."""
    query = select(jobs.c.id, jobs.c.owner).where(jobs.c.status.in_(ACTIVE), IS_LOCAL)
    with database.connect() as connection:
        return dict(connection.execute(query).all())


def has_cells_left(connection: Connection, job_id: int, *where: ColumnElement[bool]) -> bool:
    """True if any cell that matches `where` is waiting or claimed."""
    return bool(connection.scalar(select(exists().where(_is_unfinished(job_id), *where))))


def within(span: Sequence[int]) -> ColumnElement[bool]:
    """The condition that selects one device model's cells. See `JobQueue.spans`."""
    return job_cells.c.position.between(span[0], span[1] - 1)


def _is_unfinished(job_id: int) -> ColumnElement[bool]:
    return (job_cells.c.job_id == job_id) & job_cells.c.state.in_(("waiting", "claimed"))


def _drop_unfinished(connection: Connection, job_id: int, *where: ColumnElement[bool]) -> None:
    drop = update(job_cells).values(state="dropped")
    connection.execute(drop.where(_is_unfinished(job_id), *where))


def _end(
    connection: Connection, job_id: int, status: str, reason: str | None, bad_input: bool = False
) -> None:
    """Ends the job as `done` if its work is complete, and otherwise with `status`."""
    _drop_unfinished(connection, job_id)
    progress = select(jobs.c.cells, jobs.c.cells_done, jobs.c.trial, jobs.c.judged)
    ending = {"status": status, "reason": reason, "bad_input": bad_input}
    if is_complete(*connection.execute(progress.where(jobs.c.id == job_id)).one()):
        ending = {"status": "done", "reason": None}
    now = datetime.now(UTC)
    update_job(connection, job_id, **ending, **NO_ACTIVITY, finished_at=now, owner=None)
