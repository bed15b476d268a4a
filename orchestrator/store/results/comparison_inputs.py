"""Reads what a comparison needs: the jobs that a name can refer to, and a job's cells."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, case, func, select

from warpwatch.model.api.series import Mark
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.analysis.comparison.measured_cells import MeasuredCell
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.store.alerts.judged_cells import HISTORY_CELL
from warpwatch_orchestrator.store.jobs.job_queries import IS_INCLUDED
from warpwatch_orchestrator.store.projects.cell_filter import CELL_KEY_COLUMNS
from warpwatch_orchestrator.store.projects.visibility import is_visible
from warpwatch_orchestrator.store.series.baselines import values_query
from warpwatch_orchestrator.store.sql.bulk import rows_among
from warpwatch_orchestrator.store.sql.pages import equal_where_given
from warpwatch_orchestrator.store.sql.tables import (
    cells,
    commits,
    job_cells,
    jobs,
    points,
    projects,
    results,
)

# A shorter prefix would match a commit by chance. git requires the same length.
_MIN_PREFIX_LENGTH = 4
_JOBS_SEARCHED = 2000
# The job of a comparison or bisection may have measured only a few cells, or one variant.
_WHOLE_RUNS = (jobs.c.status == "done", jobs.c.trial.is_(None), IS_INCLUDED)
_JOBS = jobs.join(projects).outerjoin(commits, commits.c.id == jobs.c.commit_id)

WatchedValue = tuple[int, int, str, str, str, float, str | None, Mark | None, float | None]
"""A value's result, series, metric, unit, method, value, direction, mark and margin."""


class Surroundings(NamedTuple):
    """What a result recorded about the machine that measured it."""

    environment: int
    calibration: dict[str, float]


@dataclass(frozen=True)
class NamedJob:
    """The latest finished job of a branch, or of a commit, in one project."""

    kind: str
    """`branch` or `commit`."""
    name: str
    project: str
    job: int


@dataclass(frozen=True)
class JobPart:
    """One side of a comparison: a whole job, or its cells of one variant or one device model."""

    job: JobRecord
    variant: str | None = None
    device: str | None = None


def jobs_named(connection: Connection, name: str, project: str | None) -> list[NamedJob]:
    """The latest job of each branch called `name`, and of each commit that starts with it.

    A commit that only a backfill has measured gets that backfill's job with the most cells.
    """
    sha = commits.c.sha
    # Compare a substring, because LIKE ignores case in SQLite.
    prefix = func.substr(sha, 1, len(name)) if len(name) >= _MIN_PREFIX_LENGTH else sha
    backfilled = (
        select(sha, projects.c.name, jobs.c.id)
        .select_from(_JOBS)
        .where(prefix == name, jobs.c.status == "done", jobs.c.trial == "backfill", IS_INCLUDED)
        .where(*_in_project(connection, project))
        .order_by(jobs.c.cells, jobs.c.id)
    )
    # For each key, a later entry replaces an earlier one.
    chosen = {("commit", row.sha, row.name): row.id for row in connection.execute(backfilled)}
    for kind, column, compared in (
        ("branch", jobs.c.branch, jobs.c.branch),
        ("commit", sha, prefix),
    ):
        query = (
            select(column, projects.c.name, func.max(jobs.c.id))
            .select_from(_JOBS)
            .where(compared == name, *_whole_runs_in(connection, project))
            .group_by(column, projects.c.name)
        )
        chosen |= {(kind, row[0], row[1]): row[2] for row in connection.execute(query)}
    return sorted((NamedJob(*key, job) for key, job in chosen.items()), key=lambda named: named.job)


def branch_names(connection: Connection, project: str | None) -> list[str]:
    """The branches that have a finished job."""
    query = (
        select(jobs.c.branch)
        .distinct()
        .select_from(_JOBS)
        .where(*_whole_runs_in(connection, project))
    )
    return sorted(filter(None, connection.scalars(query)))


def names_in_job(
    connection: Connection, job_id: int, of: Literal["variant", "device"]
) -> list[str]:
    """The job's variants, or its device models."""
    query = select(cells.c[of]).distinct().select_from(job_cells.join(cells))
    return sorted(connection.scalars(query.where(job_cells.c.job_id == job_id)))


def latest_jobs_by_model(connection: Connection, project: str) -> dict[str, int]:
    """Each device model's latest finished job. A tracked job is preferred to any other."""
    query = select(jobs.c.id, jobs.c.purpose, jobs.c.models).select_from(jobs.join(projects))
    query = query.where(*_whole_runs_in(connection, project)).order_by(jobs.c.id.desc())
    rows = connection.execute(query.limit(_JOBS_SEARCHED))
    ranked = sorted(rows, key=lambda row: (row.purpose == "tracked", row.id))
    return {model: row.id for row in ranked for model in row.models or ()}


def previous_job_of_spec(connection: Connection, job: JobRecord) -> int | None:
    """The latest finished tracked job before `job` with the same spec, apart from the git ref."""
    query = (
        select(jobs.c.id, jobs.c.spec)
        .filter_by(project_id=job.project_id, purpose="tracked", status="done", trial=None)
        .where(jobs.c.id < job.id, IS_INCLUDED)
        .order_by(jobs.c.id.desc())
    )
    spec = _without_ref(job.spec)
    earlier = connection.execute(query.limit(_JOBS_SEARCHED)).all()
    return next((row.id for row in earlier if _without_ref(row.spec) == spec), None)


def read_cells(connection: Connection, part: JobPart, benchmark: str | None) -> list[MeasuredCell]:
    """The part's cells in the job's order, including those that did not run. No values are read."""
    job = part.job
    if not job.benchmarks:  # A job that is still being planned has cells, but not yet their axes.
        return []
    query = (
        select(
            *CELL_KEY_COLUMNS, HISTORY_CELL.label("history"), job_cells.c.position, results.c.reason
        )
        .add_columns(job_cells.c.result_id.label("result"))
        .add_columns(func.coalesce(results.c.status, "not run").label("status"))
        .add_columns(case((results.c.status != "ok", results.c.findings)).label("findings"))
        .select_from(job_cells.join(cells))
        .outerjoin(results, results.c.id == job_cells.c.result_id)
        .where(job_cells.c.job_id == job.id, cells.c.project_id == job.project_id)
        .where(*equal_where_given((cells.c.variant, part.variant), (cells.c.device, part.device)))
        .order_by(job_cells.c.position)
    )
    if benchmark in job.benchmarks:
        query = query.where(cells.c.benchmark == benchmark)
    elif benchmark is not None:  # The benchmark may have had another name when this job ran.
        named = select(HISTORY_CELL).filter_by(project_id=job.project_id, benchmark=benchmark)
        query = query.where(HISTORY_CELL.in_(named.correlate(None)))
    params_of = cache(job.params_of)  # Cells of several modes and devices have the same params.
    found = []
    for row in connection.execute(query).all():  # `from_row` would take three times as long.
        name, params, mode, cache_state, variant, device = row[:6]
        history, position, reason, result, status, findings = row[6:]
        key = name, params_of(name, params), mode, cache_state, variant, device
        xfail = findings.get("xfail") if findings else None
        found.append(
            MeasuredCell(*key, history, status, reason, xfail, {}, params, position, result)
        )
    return found


def read_watched_values(connection: Connection, result_ids: Collection[int]) -> list[WatchedValue]:
    """Those results' values of the metrics that can raise alerts."""
    query = values_query(connection).add_columns(points.c.mark, points.c.margin)
    return list(map(tuple, rows_among(connection, query, points.c.result_id, result_ids)))


def read_surroundings(
    connection: Connection, result_ids: Collection[int]
) -> dict[int, Surroundings]:
    """By result."""
    query = select(results.c.id, results.c.environment_id, results.c.findings)
    rows = rows_among(connection, query, results.c.id, result_ids)
    return {
        result: Surroundings(environment, findings.get("calibration", {}))
        for result, environment, findings in rows
    }


def _whole_runs_in(connection: Connection, project: str | None) -> list[ColumnElement[bool]]:
    return [*_WHOLE_RUNS, *_in_project(connection, project)]


def _in_project(connection: Connection, project: str | None) -> list[ColumnElement[bool]]:
    return [
        is_visible(connection, jobs.c.project_id),
        *equal_where_given((projects.c.name, project)),
    ]


def _without_ref(spec: Json) -> Json:
    """With a git source, a pull request's spec differs from the tracked one only in its ref."""
    return spec | {"source": (spec.get("source") or {}) | {"ref": None}}
