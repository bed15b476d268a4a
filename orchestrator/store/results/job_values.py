"""Reads a job's cells and their values, without the kernels and environments of full results."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Connection, Text, select, type_coerce

from warpwatch.model.cell_key import CellIdentity
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.model.result_views import BriefResult
from warpwatch_orchestrator.store.alerts.judged_cells import ACCEPTED
from warpwatch_orchestrator.store.projects.cell_filter import CELL_KEY_COLUMNS
from warpwatch_orchestrator.store.sql.bulk import join_by_id, rows_among
from warpwatch_orchestrator.store.sql.pages import equal_where_given
from warpwatch_orchestrator.store.sql.tables import cells, job_cells, points, results, series

from .rerun_values import read_job_values


def read_brief_results(
    connection: Connection, job: JobRecord, benchmark: str | None = None, limit: int | None = None
) -> list[BriefResult]:
    """The job's accepted results, in the order of its cells."""
    query = (
        select(results.c.id, *CELL_KEY_COLUMNS, *results.c["status", "reason", "timer"])
        .add_columns(type_coerce(results.c.findings, Text))
        .select_from(ACCEPTED)
        .where(job_cells.c.job_id == job.id, results.c.job_id == job.id)
        .where(cells.c.project_id == job.project_id)
        .where(*equal_where_given((cells.c.benchmark, benchmark)))
        .order_by(job_cells.c.position)
    )
    rows = connection.execute(query.limit(limit)).all()
    return [
        BriefResult(result, CellIdentity._make(cell), status, reason, timer, findings)
        for result, *cell, status, reason, timer, findings in rows
    ]


def read_metrics(
    connection: Connection, result_ids: Collection[int], metrics: Collection[str]
) -> dict[int, dict[str, float]]:
    """The job's values of `metrics`, by result and then by metric. Some results have no entry."""
    joined, on = join_by_id(connection, series, points.c.series_id)
    query = select(points.c.result_id, joined.c.metric, points.c.value)
    query = query.join_from(points, joined, on).where(joined.c.metric.in_(metrics))
    rerun = read_job_values(connection, result_ids)
    by_result: dict[int, dict[str, float]] = defaultdict(dict)
    for result_id, metric, value in rows_among(connection, query, points.c.result_id, result_ids):
        by_result[result_id][metric] = rerun.get(result_id, {}).get(metric, value)
    return dict(by_result)


def read_launches(connection: Connection, result_ids: Collection[int]) -> dict[int, int]:
    """The number of kernels, copies and memsets in one call, for results that recorded them."""
    rows = rows_among(connection, select(results.c.id, results.c.kernels), results.c.id, result_ids)
    return {row.id: sum(count for _, count, *_ in row.kernels) for row in rows if row.kernels}


def read_warnings(connection: Connection, result_ids: Collection[int]) -> dict[int, list[str]]:
    query = select(results.c.id, results.c.warnings)
    return {row.id: row.warnings for row in rows_among(connection, query, results.c.id, result_ids)}
