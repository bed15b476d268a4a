"""Reads one job, a page of jobs or the counts of jobs. Their results are in `store/results/`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, Row, func, select

from warpwatch.model.api.job import JobWithSpec, StoredJob
from warpwatch.model.errors import NotFound
from warpwatch.specs.entries import target_of
from warpwatch_orchestrator.model.job import LEFT_OUT, JobRecord, JobStatus
from warpwatch_orchestrator.store.projects.tags import is_commit_named, tags_in_projects
from warpwatch_orchestrator.store.projects.visibility import is_visible
from warpwatch_orchestrator.store.sql.columns import LARGEST_ID
from warpwatch_orchestrator.store.sql.pages import PageRequest, equal_where_given, page_of
from warpwatch_orchestrator.store.sql.row_mapping import from_row
from warpwatch_orchestrator.store.sql.tables import commits, jobs, projects

J = TypeVar("J", bound=StoredJob)

IS_INCLUDED = func.coalesce(jobs.c.exclusion, "").not_in(LEFT_OUT)
"""Selects the jobs that are not excluded."""

_LARGE_COLUMNS = ("benchmarks", "packages", "question", "answer")
_COMMIT_COLUMNS = ("subject", "committed_at", "ordered_at", "depth", "ancestors")
_BASES = commits.alias("merge_bases")
_JOINED = (
    jobs.join(projects)
    .outerjoin(commits, commits.c.id == jobs.c.commit_id)
    .outerjoin(_BASES, _BASES.c.id == jobs.c.base_commit_id)
)
_NAMES = (projects.c.name.label("project"), commits.c.sha, _BASES.c.sha.label("merge_base"))
_WHOLE_JOBS = select(
    jobs,
    *_NAMES,
    *commits.c[_COMMIT_COLUMNS],
    *(_BASES.c[name].label(f"base_{name}") for name in _COMMIT_COLUMNS),
).select_from(_JOINED)
_LISTED_JOBS = select(
    *(column for column in jobs.c if column.name not in _LARGE_COLUMNS), *_NAMES, commits.c.subject
).select_from(_JOINED)


@dataclass(frozen=True)
class JobFilter:
    """Which jobs to list. A field that is None matches every job."""

    project: str | None = None
    status: str | None = None
    schedule: str | None = None
    submitted_by: str | None = None
    commit: str | None = None
    """A prefix of the commit's hash, or a tag."""
    purpose: str | None = None


@dataclass(frozen=True)
class JobCounts:
    """The number of jobs that have one status, and the totals of their cells."""

    status: JobStatus
    jobs: int
    cells: int
    cells_done: int
    cells_failed: int


def read_job_record(connection: Connection, job_id: int) -> JobRecord:
    """Returns the job, or raises `NotFound`."""
    return from_row(JobRecord, _find(connection, job_id))


def read_stored_job(connection: Connection, job_id: int) -> StoredJob:
    """Returns the job as the API lists it, or raises `NotFound`."""
    return _api_records(connection, StoredJob, [_find(connection, job_id)])[0]


def read_job_with_spec(database: Engine, job_id: int) -> JobWithSpec:
    with database.connect() as connection:
        row = _find(connection, job_id)
        extra = {"versus": from_row(JobRecord, row).versus, "packages": row.packages or {}}
        return _api_records(connection, JobWithSpec, [row], **extra)[0]


def latest_job(
    connection: Connection, project: str | None = None, *, with_excluded: bool = True
) -> int | None:
    """The id of the newest job, in `project` if one is given."""
    query = select(jobs.c.id).where(is_visible(connection, jobs.c.project_id))
    query = query.order_by(jobs.c.id.desc()).limit(1)
    if not with_excluded:
        query = query.where(IS_INCLUDED)
    if project is not None:
        query = query.select_from(jobs.join(projects)).where(projects.c.name == project)
    latest: int | None = connection.scalar(query)
    return latest


def list_jobs(
    database: Engine, wanted: JobFilter, window: PageRequest
) -> tuple[list[StoredJob], int | None]:
    """One page of jobs, newest first, and the cursor of the next page."""
    query = _LISTED_JOBS.where(
        is_visible(database, jobs.c.project_id),
        *equal_where_given(
            (projects.c.name, wanted.project),
            (jobs.c.status, wanted.status),
            (jobs.c.schedule, wanted.schedule),
            (jobs.c.submitted_by, wanted.submitted_by),
            (jobs.c.purpose, wanted.purpose),
        ),
    )
    with database.connect() as connection:
        if wanted.commit:
            query = query.where(is_commit_named(connection, wanted.commit, wanted.project))
        rows, cursor = page_of(connection, query, jobs.c.id, window, newest_first=True)
        return _api_records(connection, StoredJob, rows), cursor


def count_jobs(database: Engine) -> list[JobCounts]:
    sums = (func.sum(jobs.c[name]).label(name) for name in ("cells", "cells_done", "cells_failed"))
    query = select(jobs.c.status, func.count().label("jobs"), *sums).group_by(jobs.c.status)
    query = query.where(is_visible(database, jobs.c.project_id))
    with database.connect() as connection:
        return [from_row(JobCounts, row) for row in connection.execute(query)]


def _find(connection: Connection, job_id: int) -> Row[Any]:
    query = _WHOLE_JOBS.where(jobs.c.id == job_id, is_visible(connection, jobs.c.project_id))
    if 0 < job_id <= LARGEST_ID and (row := connection.execute(query).first()):
        return row
    latest = latest_job(connection)
    raise NotFound(f"there is no job {job_id}." + (f" The latest is {latest}." if latest else ""))


def _api_records(
    connection: Connection, kind: type[J], rows: Sequence[Row[Any]], **extra: object
) -> list[J]:
    tags = tags_in_projects(connection, ((row.project, row.sha) for row in rows))
    return [_api_record(kind, row, tags=tags[row.project][row.sha], **extra) for row in rows]


def _api_record(kind: type[J], row: Row[Any], **extra: object) -> J:
    subject = row.subject or None
    extra["excluded"] = row.exclusion in LEFT_OUT
    targets = [*map(target_of, row.spec.get("benchmarks") or ()), *(row.spec.get("commands") or ())]
    return from_row(
        kind, row, targets=targets, commit=row.sha, subject=subject, alert=row.alert_id, **extra
    )
