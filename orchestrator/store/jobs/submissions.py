"""Inserts new jobs, and stores what was submitted for each. `app/submit.py` has the rules.

A job has a row in `submissions` only if a server received it. The row holds the request as JSON,
and refers to the uploaded files.
"""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, func, insert, select, update

from warpwatch.model.api.job import ACTIVE, Packages
from warpwatch.model.errors import Conflict
from warpwatch.model.json_values import Json, json_digest
from warpwatch.specs.provenance import Provenance
from warpwatch.specs.uploads import Files
from warpwatch_orchestrator.analysis.trials.bisection_report import queued_bisection
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.spec.submission import Submission
from warpwatch_orchestrator.spec.trials import Trial
from warpwatch_orchestrator.store.projects.shared_rows import find_or_insert, project_id
from warpwatch_orchestrator.store.sql.new_ids import new_ids
from warpwatch_orchestrator.store.sql.tables import commits, jobs, submissions, uploads

from . import bisections
from .rows import provenance_columns


@dataclass(frozen=True)
class StoredSubmission:
    """What was submitted for a job, and what planning has found out so far."""

    submission: Submission
    """Its `files` are empty: `read_upload` returns them."""
    upload_id: int | None
    trial: Trial | None
    sha: str | None
    packages: Packages | None
    plannings: int
    """How many attempts to plan the job have started."""


def insert_job(
    connection: Connection,
    spec: Spec,
    provenance: Provenance,
    trial: Trial | None = None,
    **columns: object,
) -> int:
    """Inserts a queued job that has no cells yet, and returns its id."""
    project = project_id(connection, spec.project)
    if trial:
        columns |= {"trial": trial.kind, "question": trial.question}
        columns |= {"against": trial.against, "alert_id": trial.alert}
    (job_id,) = new_ids(connection, jobs, 1)
    job = insert(jobs).values(
        id=job_id,
        project_id=project,
        status="queued",
        spec=spec.without_secrets(),
        benchmarks={},
        judged=False,
        created_at=datetime.now(UTC),
        **provenance_columns(connection, project, provenance, trial.kind if trial else None),
        **columns,
    )
    connection.execute(job)
    if trial and trial.kind == "bisect":
        bisections.save_answer(connection, queued_bisection(job_id), trial.alert)
    return job_id


def count_active_jobs(connection: Connection) -> int:
    return connection.execute(select(func.count()).where(jobs.c.status.in_(ACTIVE))).scalar_one()


def insert_submission(
    connection: Connection, job_id: int, request: Json, upload_id: int | None
) -> None:
    row = {"job_id": job_id, "request": request, "upload_id": upload_id}
    connection.execute(insert(submissions).values(row))


def update_submission(connection: Connection, job_id: int, **columns: object) -> None:
    connection.execute(update(submissions).filter_by(job_id=job_id).values(**columns))


def read_submission(connection: Connection, job_id: int) -> StoredSubmission:
    """Raises `Conflict` if no submission is stored for the job."""
    query = (
        select(submissions, commits.c.sha, jobs.c.packages)
        .add_columns(jobs.c.trial, jobs.c.question, jobs.c.against, jobs.c.alert_id)
        .select_from(submissions.join(jobs).outerjoin(commits, commits.c.id == jobs.c.commit_id))
        .where(jobs.c.id == job_id)
    )
    if (row := connection.execute(query).first()) is None:
        raise Conflict(
            f"job {job_id}'s files are not here: it was run locally, imported, or has been "
            "pruned. Submit it again."
        )
    submission = Submission.model_validate(row.request)
    trial = Trial(row.trial, row.question, row.against, row.alert_id) if row.trial else None
    return StoredSubmission(submission, row.upload_id, trial, row.sha, row.packages, row.plannings)


def find_by_key(connection: Connection, idempotency_key: str) -> tuple[int, str] | None:
    """Returns the job that was submitted with the key, and the digest of that request's body."""
    query = select(submissions.c.job_id, submissions.c.body_digest)
    row = connection.execute(query.filter_by(idempotency_key=idempotency_key)).first()
    return (row.job_id, row.body_digest) if row else None


def store_upload(connection: Connection, files: Files) -> int | None:
    """Stores the files, unless an earlier job sent the same ones, and returns the upload's id."""
    if not files:
        return None
    row = {"digest": json_digest(files, 64), "files": files}
    return find_or_insert(connection, uploads, ["digest"], [row])[0]


def read_upload(connection: Connection, job_id: int) -> Files:
    query = select(uploads.c.files).join(submissions).where(submissions.c.job_id == job_id)
    return connection.scalar(query) or {}
