"""Records that a job has been judged, with its verdict. That happens once, however a job ends."""

from collections.abc import Sequence

from sqlalchemy import Connection, Engine, false, select

from warpwatch.model.api.alert import Verdict
from warpwatch.model.api.job import ACTIVE
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.tables import jobs

from .job_queries import IS_INCLUDED
from .rows import update_job

IS_IMPORTED_HISTORY = (
    jobs.c.imported.is_not(None)
    & (jobs.c.imported != "warpwatch")
    & (jobs.c.purpose == "tracked")
    & IS_INCLUDED
)
"""Selects the tracked jobs imported from other tools. An import judges these all together."""

_UNJUDGED = select(jobs.c.id).where(jobs.c.judged == false())


def is_unjudged(connection: Connection, job_id: int) -> bool:
    return connection.scalar(_UNJUDGED.where(jobs.c.id == job_id)) is not None


def is_over(database: Engine, job_id: int) -> bool:
    """True if the job is neither queued nor running."""
    with database.connect() as connection:
        return connection.scalar(select(jobs.c.status).where(jobs.c.id == job_id)) not in ACTIVE


def set_verdict(connection: Connection, job_id: int, verdict: Verdict | None) -> None:
    """Marks the job as judged. The verdict is None if it had nothing to be compared with."""
    update_job(connection, job_id, judged=True, verdict=verdict)


def reopen(database: Engine, job_ids: Sequence[int]) -> Sequence[int]:
    """Marks imported ad hoc jobs as unjudged, so that they can be judged. Returns `job_ids`."""
    with write_transaction(database) as connection:
        for job_id in job_ids:
            update_job(connection, job_id, judged=False)
    return job_ids


def set_no_verdict(database: Engine, job_id: int) -> None:
    """Gives the job `no verdict`, after an error in judging it. Its results are kept."""
    with write_transaction(database) as connection:
        set_verdict(connection, job_id, "no verdict")


def ended_unjudged(database: Engine) -> list[int]:
    """Returns the jobs that were cancelled, failed or were killed before judging, oldest first."""
    query = _UNJUDGED.where(jobs.c.status.not_in(ACTIVE), ~IS_IMPORTED_HISTORY).order_by(jobs.c.id)
    with database.connect() as connection:
        return list(connection.scalars(query))
