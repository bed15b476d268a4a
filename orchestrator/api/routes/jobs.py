"""Routes that submit, list, cancel and re-run jobs."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from warpwatch.model.api.job import JobWithSpec, StoredJob
from warpwatch.model.json_values import Json
from warpwatch.specs.provenance import Purpose
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.api.access import Database, JobSender, Submitter
from warpwatch_orchestrator.api.bodies import body
from warpwatch_orchestrator.api.parameters import JobId, Paged, Project, Text, page_model
from warpwatch_orchestrator.api.responses import json_response
from warpwatch_orchestrator.api.routing import RecordRoute
from warpwatch_orchestrator.app.submit import rerun, submit
from warpwatch_orchestrator.model.job import JobStatus
from warpwatch_orchestrator.spec.submission import Priority, Submission
from warpwatch_orchestrator.store.jobs import endings, job_queries
from warpwatch_orchestrator.store.jobs.job_queries import JobFilter

router = APIRouter(prefix="/jobs", tags=["jobs"], route_class=RecordRoute)

QUEUES_A_JOB: dict[str, Any] = {
    "status_code": 201,
    "response_model": JobWithSpec,
    "responses": {200: {"model": JobWithSpec, "description": "An earlier request queued the job."}},
}
"""The options of every route that returns `queued_response`."""


def queued_response(database: Database, job_id: int, is_new: bool) -> Response:
    """Returns the job with status 201, or with 200 if an earlier request queued it."""
    job = job_queries.read_job_with_spec(database, job_id)
    if is_new:
        logs.info("job queued", job=job_id, project=job.project, by=job.submitted_by)
    return json_response(job, 201 if is_new else 200, {"Location": f"/api/v1/jobs/{job_id}"})


@router.post("", **QUEUES_A_JOB)
def submit_job(
    sender: JobSender,
    submission: Annotated[Submission, body(Submission, spec_depth=0)],
    database: Database,
) -> Response:
    """Queue a job. The body is a spec, with the files that it needs. Needs the role `submit`."""
    return queued_response(database, *submit(database, submission, sender))


@router.get("", response_model=page_model("jobs", StoredJob))
def list_jobs(
    database: Database,
    page: Paged,
    project: Project = None,
    status: Annotated[JobStatus | None, Query(description="Only jobs with this status.")] = None,
    schedule: Annotated[Text | None, Query(description="Only jobs of this schedule.")] = None,
    submitted_by: Annotated[Text | None, Query(description="Only jobs of this token name.")] = None,
    commit: Annotated[Text | None, Query(description="Only this tag or hash prefix.")] = None,
    purpose: Annotated[Purpose | None, Query(description="Only jobs with this purpose.")] = None,
) -> Json:
    """List jobs, newest first."""
    filters = JobFilter(project, status, schedule, submitted_by, commit, purpose)
    jobs, cursor = job_queries.list_jobs(database, filters, page)
    return {"jobs": jobs, "next": cursor}


@router.get("/{id}")
def get_job(id: JobId, database: Database) -> JobWithSpec:
    """Get a job, with its spec and the package versions that it resolved."""
    return job_queries.read_job_with_spec(database, id)


@router.post("/{id}/cancel")
def cancel_job(token: Submitter, id: JobId, database: Database) -> JobWithSpec:
    """Cancel a job. The results that it has stored are kept. Needs the role `submit`."""
    endings.cancel(database, id, token.name)
    return job_queries.read_job_with_spec(database, id)


@router.post("/{id}/rerun", **QUEUES_A_JOB)
def rerun_job(
    sender: JobSender,
    id: JobId,
    database: Database,
    priority: Annotated[Priority | None, Query(description="The old job's by default.")] = None,
) -> Response:
    """Queue a new job with the same spec, and the same files or commit. Needs the role `submit`."""
    return queued_response(database, *rerun(database, id, priority, sender))
