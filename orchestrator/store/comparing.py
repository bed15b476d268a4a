"""Reading what a comparison needs: the jobs that a name may stand for, and their values."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select

from warpwatch.records import Json
from warpwatch_orchestrator.detection.baseline import Baseline
from warpwatch_orchestrator.detection.watched import Threshold
from warpwatch_orchestrator.gate.measured import Measured, Reading
from warpwatch_orchestrator.store.baselines import Value, read_baselines_of_job, read_values
from warpwatch_orchestrator.store.cell_filter import IDENTITY
from warpwatch_orchestrator.store.columns import params_in_order
from warpwatch_orchestrator.store.paging import equal_where_given
from warpwatch_orchestrator.store.tables import cells, commits, job_cells, jobs, projects, results

# A shorter prefix would fit by chance. git asks for as many.
_SHORTEST_PREFIX = 4
_JOBS_SEARCHED = 2000
_JOBS = jobs.join(projects).outerjoin(commits, commits.c.id == jobs.c.commit_id)


@dataclass(frozen=True)
class Named:
    """The latest finished job of a branch, or of a commit, in one project."""

    kind: str
    name: str
    project: str
    job: int


def project_names(connection: Connection) -> list[str]:
    return sorted(connection.scalars(select(projects.c.name)))


def latest_job_of(connection: Connection, project: str | None) -> int | None:
    query = select(func.max(jobs.c.id)).select_from(_JOBS).where(*_in_project(project))
    latest: int | None = connection.scalar(query)
    return latest


def jobs_named(connection: Connection, name: str, project: str | None) -> list[Named]:
    sha = commits.c.sha
    is_prefix = len(name) >= _SHORTEST_PREFIX
    # SQLite's LIKE would ignore case.
    fits = (func.substr(sha, 1, len(name)) if is_prefix else sha) == name
    found = []
    for kind, column, clause in (
        ("branch", jobs.c.branch, jobs.c.branch == name),
        ("commit", sha, fits),
    ):
        query = (
            select(column, projects.c.name, func.max(jobs.c.id))
            .select_from(_JOBS)
            .where(clause, jobs.c.status == "done", *_in_project(project))
            .group_by(column, projects.c.name)
        )
        found += [Named(kind, *row) for row in connection.execute(query)]
    return sorted(found, key=lambda named: named.job)


def branch_names(connection: Connection, project: str | None) -> list[str]:
    """Those that have a finished job."""
    query = select(jobs.c.branch).distinct().select_from(_JOBS).where(jobs.c.status == "done")
    return sorted(filter(None, connection.scalars(query.where(*_in_project(project)))))


def variant_names(connection: Connection, job_id: int) -> list[str]:
    query = select(cells.c.variant).distinct().select_from(job_cells.join(cells))
    return sorted(connection.scalars(query.where(job_cells.c.job_id == job_id)))


def forerunner_of(connection: Connection, job: Row[Any]) -> int | None:
    """The latest earlier tracked job of the same spec that was finished."""
    query = (
        select(jobs.c.id, jobs.c.spec)
        .where(jobs.c.project_id == job.project_id, jobs.c.id < job.id)
        .where(jobs.c.purpose == "tracked", jobs.c.status == "done")
        .order_by(jobs.c.id.desc())
        .limit(_JOBS_SEARCHED)
    )
    spec, earlier = _without_ref(job.spec), connection.execute(query).all()
    return next((row.id for row in earlier if _without_ref(row.spec) == spec), None)


def read_measured(
    connection: Connection,
    job: Row[Any],
    *,
    variant: str | None = None,
    past_of: Row[Any] | None = None,
    thresholds: Sequence[Threshold] = (),
) -> list[Measured]:
    """With `past_of`, each reading has its series' baseline as that job would see it."""
    query = (
        select(cells.c.id, cells.c.history_in, *(cells.c[name] for name in IDENTITY))
        .add_columns(job_cells.c.result_id, results.c.status, results.c.reason, results.c.findings)
        .select_from(job_cells.join(cells))
        .outerjoin(results, results.c.id == job_cells.c.result_id)
        .where(job_cells.c.job_id == job.id, *equal_where_given((cells.c.variant, variant)))
        .order_by(job_cells.c.position)
    )
    # A job that is still being planned has cells, but not yet its benchmarks' axes.
    rows = connection.execute(query).all() if job.benchmarks else []
    values = read_values(connection, [row.result_id for row in rows if row.result_id])
    baselines: Iterable[Baseline | None] = [None] * len(values)
    if past_of is not None:
        baselines = read_baselines_of_job(connection, past_of, values, thresholds)
    readings = _readings(values, baselines, _rerun_values(connection, job.id))
    return [
        Measured(
            row.benchmark,
            params_in_order(row.params, job.benchmarks[row.benchmark]["axes"]),
            row.mode,
            row.cache,
            row.variant,
            row.device,
            row.history_in or row.id,
            row.status or "not run",
            row.reason,
            (row.findings or {}).get("xfail"),
            readings.get(row.result_id, {}),
        )
        for row in rows
    ]


def _rerun_values(connection: Connection, job_id: int) -> list[Value]:
    reruns = select(results.c.id).filter_by(job_id=job_id, purpose="confirmation")
    return read_values(connection, connection.scalars(reruns).all())


def _readings(
    values: Sequence[Value], baselines: Iterable[Baseline | None], reruns: Sequence[Value]
) -> dict[int, dict[str, Reading]]:
    """By result, and then by metric."""
    again = defaultdict(list)
    for rerun in reruns:
        again[rerun.series, rerun.method].append(rerun.value)
    found: dict[int, dict[str, Reading]] = defaultdict(dict)
    for own, baseline in zip(values, baselines, strict=True):
        taken = (own.value, *again.get((own.series, own.method), ()))
        found[own.result][own.metric] = Reading(own.series, own.unit, own.method, taken, baseline)
    return found


def _in_project(project: str | None) -> list[ColumnElement[bool]]:
    return equal_where_given((projects.c.name, project))


def _without_ref(spec: Json) -> Json:
    """A pull request's job on a git source differs from the tracked one's in this alone."""
    return spec | {"source": (spec.get("source") or {}) | {"ref": None}}
