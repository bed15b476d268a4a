"""Reads full results, as the records that the commands print and the API returns."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Connection, Engine, Row, select

from warpwatch.model.api.result import ResultPage, StoredResult
from warpwatch.model.errors import BadInput, NotFound, error_prefix
from warpwatch.model.findings import Findings
from warpwatch.model.json_encoding import decode
from warpwatch.model.result import Metric, TritonConfig
from warpwatch_orchestrator.model.job import JobReport, params_in_order
from warpwatch_orchestrator.store.alerts.alert_queries import alerts_ended_by, alerts_of_job
from warpwatch_orchestrator.store.jobs.job_queries import (
    latest_job,
    read_job_record,
    read_stored_job,
)
from warpwatch_orchestrator.store.kernels import kernel_column
from warpwatch_orchestrator.store.projects.cell_filter import CELL_KEY_COLUMNS, CellFilter
from warpwatch_orchestrator.store.projects.environments import environments_by_id
from warpwatch_orchestrator.store.series.excluded import without_excluded_results
from warpwatch_orchestrator.store.sql.bulk import rows_among
from warpwatch_orchestrator.store.sql.pages import PageRequest, equal_where_given, page_of
from warpwatch_orchestrator.store.sql.row_mapping import from_row
from warpwatch_orchestrator.store.sql.tables import (
    attachments,
    cells,
    environments,
    job_cells,
    jobs,
    points,
    results,
    series,
)

from .rerun_values import read_job_values

_METRIC_ORDER = {"gpu_time": 0, "wall_time": 1, "real_time": 2, "time": 2, "latency": 2}
_RESULTS = select(
    results, *CELL_KEY_COLUMNS, environments.c.digest.label("environment")
).select_from(results.join(environments).join(cells))
_WITH_ATTACHMENTS = _RESULTS.add_columns(*attachments.c["samples", "log"]).outerjoin(attachments)


@dataclass(frozen=True)
class ResultFilter:
    """Which results to list."""

    cells: CellFilter = field(default_factory=CellFilter)
    status: str | None = None
    with_attachments: bool = False
    """Also read each result's samples and log."""
    reruns: bool = False
    """List a job's confirmation re-runs instead of its cells' own results."""


def metric_order(metric: str) -> tuple[int, str]:
    """A sort key that puts times first, and the other metrics in alphabetical order."""
    return _METRIC_ORDER.get(metric, len(_METRIC_ORDER)), metric


def read_job_report(
    database: Engine, job_id: int | None, *, with_attachments: bool = False
) -> JobReport:
    """A job with all its results and alerts. The default is the latest job."""
    with database.connect() as connection:
        if (latest := latest_job(connection)) is None:
            raise BadInput("no job is stored yet. Run one: warpwatch run builtin:smoke")
        job_id = latest if job_id is None else job_id
        with error_prefix("--job: "):
            job = read_stored_job(connection, job_id)
            versus = read_job_record(connection, job_id).versus
        wanted = ResultFilter(with_attachments=with_attachments)
        own = _page(connection, job_id, wanted, PageRequest())
        reruns = _page(connection, job_id, replace(wanted, reruns=True), PageRequest())
        alerts = alerts_of_job(connection, job_id), alerts_ended_by(connection, job_id)
    used = own.environments | reruns.environments
    return JobReport(job, own.results, used, versus, reruns.results, *alerts)


def list_results(
    database: Engine, job_id: int | None, wanted: ResultFilter, window: PageRequest
) -> ResultPage:
    """One job's results in the order of its cells. Without a job: all results, newest first."""
    with database.connect() as connection:
        if job_id is not None:
            read_job_record(connection, job_id)  # Raises NotFound.
        return _page(connection, job_id, wanted, window)


def read_result(database: Engine, result_id: int) -> StoredResult:
    """One result with its samples and log, which are empty if they have been pruned."""
    with database.connect() as connection:
        rows = connection.execute(_WITH_ATTACHMENTS.where(results.c.id == result_id)).all()
        if not rows:
            raise NotFound(f"there is no result {result_id}.")
        return _as_page(connection, rows, with_attachments=True).results[0]


def results_by_id(connection: Connection, ids: Collection[int]) -> ResultPage:
    return _as_page(connection, list(rows_among(connection, _RESULTS, results.c.id, ids)))


def _page(
    connection: Connection, job_id: int | None, wanted: ResultFilter, window: PageRequest
) -> ResultPage:
    query = (_WITH_ATTACHMENTS if wanted.with_attachments else _RESULTS).where(
        *wanted.cells.clauses(connection), *equal_where_given((results.c.status, wanted.status))
    )
    if job_id is None:
        query = query.where(*without_excluded_results(connection))
        rows, cursor = page_of(connection, query, results.c.id, window, newest_first=True)
    elif wanted.reruns:
        query = query.where(results.c.job_id == job_id, results.c.purpose == "confirmation")
        rows, cursor = page_of(connection, query, results.c.id, window)
    else:
        query = query.join(job_cells, job_cells.c.result_id == results.c.id)
        query = query.where(job_cells.c.job_id == job_id)
        rows, cursor = page_of(connection, query, job_cells.c.position, window)
    return _as_page(connection, rows, cursor, with_attachments=wanted.with_attachments)


def _as_page(
    connection: Connection,
    rows: Sequence[Row[Any]],
    cursor: int | None = None,
    *,
    with_attachments: bool = False,
) -> ResultPage:
    """Completes rows of `_RESULTS` with their metrics, kernel names and environments."""
    of_jobs = select(jobs.c.id, jobs.c.benchmarks).where(jobs.c.id.in_({r.job_id for r in rows}))
    benchmarks = {job.id: job.benchmarks for job in connection.execute(of_jobs)}
    metrics = _metrics(connection, [row.id for row in rows])
    job_values = read_job_values(connection, [row.id for row in rows])
    kernels = kernel_column.from_columns(connection, [row.kernels for row in rows])
    records = [
        from_row(
            StoredResult,
            row,
            params=params_in_order(row.params, benchmarks[row.job_id][row.benchmark]["axes"]),
            metrics=metrics[row.id],
            kernels=its_kernels,
            triton_configs=[TritonConfig(**config) for config in row.triton_configs],
            samples=(row.samples or {}) if with_attachments else None,
            log=(row.log or "") if with_attachments else None,
            job=row.job_id,
            job_values=job_values.get(row.id),
            **vars(decode(Findings, row.findings)),
        )
        for row, its_kernels in zip(rows, kernels, strict=True)
    ]
    used = environments_by_id(connection, {row.environment_id for row in rows})
    return ResultPage(records, {e.id: e.facts for _, e in sorted(used.items())}, cursor)


def _metrics(connection: Connection, result_ids: list[int]) -> dict[int, dict[str, Metric]]:
    columns = (points.c.value, series.c.unit, points.c.margin, series.c.better)
    query = select(points.c.result_id, series.c.metric, *columns).join(series)
    rows = rows_among(connection, query, points.c.result_id, result_ids)
    by_result: dict[int, dict[str, Metric]] = defaultdict(dict)
    for result_id, metric, *fields in sorted(rows, key=lambda row: metric_order(row.metric)):
        by_result[result_id][metric] = Metric(*fields)
    return by_result
