"""Stores a bisection's answer with its job and on its alert, and marks alerts to be bisected."""

from collections.abc import Sequence

from sqlalchemy import Connection, Engine, select, true, update

from warpwatch.model.api.alert import Bisection
from warpwatch.model.errors import NotFound
from warpwatch.model.json_encoding import as_json, decode
from warpwatch_orchestrator.analysis.trials.bisection_report import stopped
from warpwatch_orchestrator.store.projects.tags import tags_by_commit
from warpwatch_orchestrator.store.sql.tables import alert_events, alerts, jobs

from .bisection_tags import commits_of_bisection, tagged_bisection
from .job_queries import IS_INCLUDED, read_job_record

_EARLIER_BISECTIONS_SEARCHED = 20


def save_answer(connection: Connection, bisection: Bisection, alert_id: int | None) -> None:
    """Stores the answer so far, replacing the earlier one."""
    connection.execute(update(jobs).where(jobs.c.id == bisection.job).values(answer=bisection))
    if alert_id is not None:
        is_this_alert = alerts.c.id == alert_id
        explanation = connection.execute(
            select(alerts.c.explanation).where(is_this_alert)
        ).scalar_one()
        explanation["bisection"] = as_json(bisection)
        connection.execute(update(alerts).where(is_this_alert).values(explanation=explanation))


def read_bisection(database: Engine, job_id: int) -> Bisection:
    """Returns a job's answer. If the job has ended in mid-search, the outcome is `stopped`."""
    with database.connect() as connection:
        job = read_job_record(connection, job_id)
        if job.trial != "bisect":
            raise NotFound(f"job {job_id} is not a bisection.")
        bisection = decode(Bisection, job.answer)
        tags = tags_by_commit(connection, job.project, commits_of_bisection(bisection))
    bisection = tagged_bisection(bisection, tags)
    return stopped(bisection, job.status, job.reason) if job.finished_at else bisection


def set_due(connection: Connection, alert_ids: Sequence[int], *, is_due: bool) -> None:
    """Marks alerts as waiting for an automatic bisection, or clears that mark."""
    connection.execute(update(alerts).where(alerts.c.id.in_(alert_ids)).values(bisect_due=is_due))


def read_due_alerts(connection: Connection, job_id: int | None = None) -> Sequence[int]:
    """Returns the alerts, of one job or of all, that are waiting for an automatic bisection."""
    query = select(alerts.c.id).where(alerts.c.bisect_due == true()).order_by(alerts.c.id)
    return connection.scalars(query.filter_by(job_id=job_id) if job_id else query).all()


def split_by_a_server(connection: Connection, alert_id: int) -> bool:
    """True if the alert was split from another by a bisection that was submitted to a server."""
    query = select(jobs.c.id).join(alert_events, alert_events.c.job_id == jobs.c.id)
    query = query.where(alert_events.c.alert_id == alert_id, jobs.c.trial == "bisect")
    return connection.scalar(query.where(jobs.c.submitted_by.is_not(None)).limit(1)) is not None


def find_interrupted(connection: Connection, job_id: int) -> int | None:
    """Returns the last identical bisection or search, if it was cancelled or has failed."""
    job = read_job_record(connection, job_id)
    query = select(jobs).where(jobs.c.trial == job.trial, jobs.c.id < job_id, IS_INCLUDED)
    query = query.where(jobs.c.project_id == job.project_id).order_by(jobs.c.id.desc())
    compared = ("spec", "question", "commit_id", "benchmarks", "models", "packages")
    for earlier in connection.execute(query.limit(_EARLIER_BISECTIONS_SEARCHED)).all():
        if all(getattr(earlier, name) == getattr(job, name) for name in compared):
            return earlier.id if earlier.status in ("cancelled", "failed") else None
    return None
