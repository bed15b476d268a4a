"""A stored job, as the records that commands print."""

from collections import defaultdict
from dataclasses import dataclass, field

from sqlalchemy import Connection, Engine, func, select

from warpwatch.errors import BadInput
from warpwatch.records import Findings, Json, Kernel, Metric, TritonConfig
from warpwatch.wire import decode
from warpwatch_orchestrator.store.chunking import chunks
from warpwatch_orchestrator.store.columns import params_in_order
from warpwatch_orchestrator.store.tables import (
    attachments,
    cells,
    commits,
    environments,
    job_cells,
    jobs,
    kernel_names,
    points,
    projects,
    results,
    series,
)

_METRIC_ORDER = {"gpu_time": 0, "wall_time": 1}
_LARGEST_ID = 2**63 - 1


@dataclass(frozen=True)
class StoredJob:
    id: int | None
    """None if it was run with `--no-store`."""
    status: str
    reason: str | None
    project: str
    purpose: str
    untracked_because: str | None
    commit: str | None
    branch: str | None
    dirty: bool | None
    cells: int
    created_at: str
    finished_at: str | None


@dataclass(frozen=True)
class StoredResult(Findings):
    benchmark: str
    params: dict[str, Json]
    mode: str
    cache: str
    variant: str
    device: str
    status: str
    reason: str | None
    warnings: list[str]
    timer: str | None
    checked: bool
    disturbed: bool
    purpose: str
    environment: str
    measured_at: str
    metrics: dict[str, Metric]
    kernels: list[Kernel]
    triton_configs: list[TritonConfig]
    samples: dict[str, list[float]] | None = None
    log: str | None = None


@dataclass(frozen=True)
class JobReport:
    job: StoredJob
    results: list[StoredResult]
    environments: dict[str, Json]
    versus: dict[str, Json] = field(default_factory=dict)
    """Each benchmark's baseline provider."""


def read_job(database: Engine, job_id: int | None, *, with_attachments: bool = False) -> JobReport:
    """The latest job, if none is named."""
    with database.connect() as connection:
        latest = connection.scalar(select(func.max(jobs.c.id)))
        if latest is None:
            raise BadInput("no job is stored yet. Run one: warpwatch run builtin:smoke")
        wanted = latest if job_id is None else job_id
        query = select(jobs, projects.c.name, commits.c.sha).select_from(jobs.join(projects))
        query = query.outerjoin(commits, commits.c.id == jobs.c.commit_id).where(
            jobs.c.id == wanted
        )
        row = connection.execute(query).first() if 0 < wanted <= _LARGEST_ID else None
        if row is None:
            raise BadInput(f"--job: there is no job {wanted}. The latest is {latest}.")
        job = StoredJob(
            row.id,
            row.status,
            row.reason,
            row.name,
            row.purpose,
            row.untracked_because,
            row.sha,
            row.branch,
            row.dirty,
            connection.execute(
                select(func.count()).where(job_cells.c.job_id == wanted)
            ).scalar_one(),
            row.created_at.isoformat(),
            row.finished_at and row.finished_at.isoformat(),
        )
        found = _results(connection, wanted, row.benchmarks, with_attachments)
        used = select(results.c.environment_id).where(results.c.job_id == wanted)
        facts = connection.execute(
            select(environments).where(environments.c.id.in_(used)).order_by(environments.c.id)
        )
        versus = {name: benchmark["versus"] for name, benchmark in row.benchmarks.items()}
        return JobReport(job, found, {known.digest: known.facts for known in facts}, versus)


def _results(
    connection: Connection, job_id: int, benchmarks: Json, with_attachments: bool
) -> list[StoredResult]:
    identity = (
        cells.c[name] for name in ("benchmark", "params", "mode", "cache", "variant", "device")
    )
    query = (
        select(results, *identity, environments.c.digest)
        .select_from(
            job_cells.join(results).join(environments).join(cells, cells.c.id == results.c.cell_id)
        )
        .where(job_cells.c.job_id == job_id)
        .order_by(job_cells.c.position)
    )
    if with_attachments:
        query = query.add_columns(attachments.c.samples, attachments.c.log).outerjoin(attachments)
    rows = connection.execute(query).all()
    metrics = _metrics(connection, job_id)
    names = _kernel_names(connection, list({kernel[0] for row in rows for kernel in row.kernels}))
    return [
        StoredResult(
            row.benchmark,
            params_in_order(row.params, benchmarks[row.benchmark]["axes"]),
            row.mode,
            row.cache,
            row.variant,
            row.device,
            row.status,
            row.reason,
            row.warnings,
            row.timer,
            row.checked,
            row.disturbed,
            row.purpose,
            row.digest,
            row.measured_at.isoformat(),
            metrics[row.id],
            [Kernel(names[name_id], count, time) for name_id, count, time in row.kernels],
            [TritonConfig(**config) for config in row.triton_configs],
            *((row.samples or {}, row.log or "") if with_attachments else ()),
            **vars(decode(Findings, row.findings)),
        )
        for row in rows
    ]


def _metrics(connection: Connection, job_id: int) -> dict[int, dict[str, Metric]]:
    query = select(
        points.c.result_id, series.c.metric, series.c.unit, points.c.value, points.c.margin
    )
    query = query.select_from(results.join(points).join(series)).where(results.c.job_id == job_id)
    found: dict[int, dict[str, Metric]] = defaultdict(dict)
    for row in sorted(
        connection.execute(query), key=lambda r: (_METRIC_ORDER.get(r.metric, 2), r.metric)
    ):
        found[row.result_id][row.metric] = Metric(row.value, row.unit, row.margin)
    return found


def _kernel_names(connection: Connection, ids: list[int]) -> dict[int, str]:
    queries = (select(kernel_names).where(kernel_names.c.id.in_(chunk)) for chunk in chunks(ids))
    return {row.id: row.name for query in queries for row in connection.execute(query)}
