"""Puts jobs, comparisons and bisections in a server's queue.

A queued job has no cells yet: the dispatcher plans it later. Every function that takes a
`connection` must be called inside `submit_transaction`, of which only one runs at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection, Engine

from warpwatch.model.errors import Conflict, QueueFull
from warpwatch.model.json_values import Json, json_digest
from warpwatch.repository.codebase import of_source
from warpwatch_orchestrator.app.projects.project_choice import assign_project, find_project
from warpwatch_orchestrator.spec.submission import Priority, Submission
from warpwatch_orchestrator.spec.trials import BisectionRequest, ComparisonRequest, Trial, jobs_of
from warpwatch_orchestrator.store.jobs import submissions
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.jobs.rows import update_job
from warpwatch_orchestrator.store.projects.shared_rows import project_id
from warpwatch_orchestrator.store.projects.tags import record_tags
from warpwatch_orchestrator.store.projects.visibility import is_limited, require_visible
from warpwatch_orchestrator.store.sql.database import submit_transaction

_COLUMNS_COPIED_BY_RERUN = (
    "purpose",
    "untracked_because",
    "commit_id",
    "base_commit_id",
    "branch",
    "dirty",
    "packages",
)


@dataclass(frozen=True)
class Sender:
    """Who submits a job, and under which limit."""

    name: str
    max_jobs: int
    """The job is refused if this many jobs are already queued or running."""
    idempotency_key: str | None = None


def submit(
    database: Engine, request: Submission | ComparisonRequest | BisectionRequest, sender: Sender
) -> tuple[int, bool]:
    """Checks the request and queues its jobs. Returns a job's id, and whether the job is new.

    For a comparison, the id is that of B's job.
    """
    request.check()
    if isinstance(request, BisectionRequest):
        request.spec.check(with_fill_ins=True)

    def queue_all(connection: Connection) -> int:
        job_id = None
        for submission, trial in jobs_of(request):
            linked_trial = trial.after(job_id) if trial else None
            job_id = queue_submission(connection, submission, sender, linked_trial)
        assert job_id is not None
        return job_id

    return queue_once(database, sender, request.model_dump(mode="json"), queue_all)


def rerun(
    database: Engine, job_id: int, priority: Priority | None, sender: Sender
) -> tuple[int, bool]:
    """Queues a job again, on the same commit and packages even if its ref has moved."""

    def queue_copy(connection: Connection) -> int:
        earlier = read_job_record(connection, job_id)
        if earlier.trial:
            raise Conflict(
                f"job {job_id} is a part of a comparison, bisection or backfill. Submit that again "
                "instead."
            )
        stored = submissions.read_submission(connection, job_id)
        request = stored.submission.without_files() | {"priority": priority or earlier.priority}
        if earlier.commit_id:  # The commit's row belongs to that project.
            request["project"] = earlier.project
        new_id = queue_job(connection, request, stored.upload_id, sender, rerun_of=job_id)
        copied = {name: getattr(earlier, name) for name in _COLUMNS_COPIED_BY_RERUN}
        update_job(connection, new_id, **copied)
        return new_id

    return queue_once(database, sender, ["rerun", job_id, priority], queue_copy)


def queue_once(
    database: Engine, sender: Sender, body: Json, queue: Callable[[Connection], int]
) -> tuple[int, bool]:
    """Calls `queue`, unless the sender's idempotency key has been used before.

    Returns the job's id, and whether the job is new. `body` identifies the request: using a key
    again for a different request is an error.
    """
    key = sender.idempotency_key and json_digest([sender.name, sender.idempotency_key], 64)
    body_digest = json_digest(body, 64)
    with submit_transaction(database) as connection:
        if key and (earlier := submissions.find_by_key(connection, key)):
            job_id, earlier_digest = earlier
            if earlier_digest != body_digest:
                raise Conflict(
                    f"that Idempotency-Key was used for job {job_id}, with a different request. "
                    "Use a new key."
                )
            return job_id, False
        job_id = queue(connection)
        submissions.update_submission(
            connection, job_id, idempotency_key=key, body_digest=body_digest
        )
        return job_id, True


def queue_submission(
    connection: Connection, submission: Submission, sender: Sender, trial: Trial | None = None
) -> int:
    """Stores a submission's files, queues its job, and returns the job's id."""
    return queue_job(connection, *store_files_and_project(connection, submission), sender, trial)


def store_files_and_project(
    connection: Connection, submission: Submission
) -> tuple[Json, int | None]:
    """Returns the rest of the submission as JSON, and the id of its stored files.

    A submission that names no project gets the project of its codebase.
    """
    request = submission.without_files()
    if submission.codebase and not submission.names_a_project:
        request["project"] = assign_project(connection, submission.codebase.to_codebase())
    request = _in_a_visible_project(connection, request)
    if submission.git_tags:
        project = _project_of(connection, Submission.model_validate(request))
        record_tags(connection, project_id(connection, project), submission.git_tags)
    return request, submissions.store_upload(connection, submission.upload())


def queue_job(
    connection: Connection,
    request: Json,
    upload_id: int | None,
    sender: Sender,
    trial: Trial | None = None,
    **columns: object,
) -> int:
    """Queues a job for what `store_files_and_project` returned, unless the queue is full."""
    if (active := submissions.count_active_jobs(connection)) >= sender.max_jobs:
        raise QueueFull(
            f"{active:,} jobs are queued or running, which is the limit. Try later, or cancel some."
        )
    request = _in_a_visible_project(connection, request)
    submission = Submission.model_validate(request)
    repository = submission.checkout.repository if submission.checkout else None
    spec = submission.spec
    if not spec.names_a_project and (spec.source or repository):
        spec = spec.model_copy(update={"project": _project_of(connection, submission)})
    job_id = submissions.insert_job(
        connection,
        spec,
        submission.provenance,
        trial,
        repository=repository.model_dump() if repository else None,
        priority=submission.priority or "normal",
        submitted_by=sender.name,
        **columns,
    )
    submissions.insert_submission(connection, job_id, request, upload_id)
    return job_id


def _in_a_visible_project(connection: Connection, request: Json) -> Json:
    """Makes a limited token's request name its project, or the dispatcher could choose another."""
    if not is_limited(connection):
        return request
    project = _project_of(connection, Submission.model_validate(request))
    require_visible(connection, project)
    return request | {"project": project}


def _project_of(connection: Connection, submission: Submission) -> str:
    if submission.names_a_project:
        return submission.project
    # Only the URL is known so far. `pin_source` makes the final choice for a git source.
    origin = submission.source or (submission.checkout and submission.checkout.repository)
    return find_project(connection, of_source(origin.git) if origin else None)
