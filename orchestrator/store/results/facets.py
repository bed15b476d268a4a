"""Reads the facets: the projects, benchmarks, axis values and so on that a user can filter by."""

import json
from collections import defaultdict
from typing import Any

from sqlalchemy import ColumnElement, Connection, Engine, func, select

from warpwatch.model.api.series import Facets, SeriesStatus
from warpwatch.model.cell import CACHES, MODES
from warpwatch.model.json_values import Json, canonical_json, distinct_values
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.projects.cell_filter import CellFilter
from warpwatch_orchestrator.store.projects.shared_rows import project_names
from warpwatch_orchestrator.store.projects.visibility import is_limited
from warpwatch_orchestrator.store.series.excluded import (
    without_excluded_cells,
    without_excluded_series,
)
from warpwatch_orchestrator.store.series.retirements import IS_RETIRED, UNLISTED_CELLS
from warpwatch_orchestrator.store.sql.pages import equal_where_given
from warpwatch_orchestrator.store.sql.tables import cells, job_cells, jobs, results, series

from .comparison_inputs import latest_jobs_by_model
from .result_queries import metric_order

# Leaves out the old names of renamed cells. They have no series, so they would match nothing.
_HOLDS_ITS_HISTORY = cells.c.history_in.is_(None)


def read_facets(
    database: Engine,
    project: str | None,
    benchmark: str | None,
    *,
    job: int | None = None,
    variant: str | None = None,
    device: str | None = None,
    status: SeriesStatus = "active",
) -> Facets:
    """With `job`, `variant` or `device`, only the cells that have it count.

    `status` is ignored with `job`, because a job keeps its cells when their series are retired.
    """
    columns = (cells.c.benchmark, cells.c.mode, cells.c.cache, cells.c.variant, cells.c.device)
    with database.connect() as connection:
        of_project = CellFilter(project).clauses(connection)
        of_project += equal_where_given((cells.c.variant, variant), (cells.c.device, device))
        metrics = select(series.c.metric).distinct()
        if job is None:
            of_project.append(
                cells.c.joined_at.is_not(None) if status == "joined" else _HOLDS_ITS_HISTORY
            )
            if status == "active":
                of_project.append(cells.c.id.not_in(UNLISTED_CELLS))
                metrics = metrics.where(~IS_RETIRED)
            elif status == "retired":
                retired = select(series.c.cell_id).where(IS_RETIRED).correlate(None)
                of_project.append(cells.c.id.in_(retired))
                metrics = metrics.where(IS_RETIRED)
            of_project += without_excluded_cells(connection)
            metrics = metrics.where(*without_excluded_series(connection))
        else:
            read_job_record(connection, job)  # Raises NotFound.
            of_project.append(cells.c.id.in_(select(job_cells.c.cell_id).filter_by(job_id=job)))
        chosen = [*of_project, *CellFilter(benchmark=benchmark).clauses(connection)]
        kinds = connection.execute(select(*columns).distinct().where(*of_project)).all()
        filters = (project, benchmark, job, variant, device)
        if is_limited(connection) or any(given is not None for given in filters):
            metrics = metrics.join(cells).where(*chosen)
        matching = [kind for kind in kinds if benchmark in (None, kind.benchmark)]
        devices = sorted({kind.device for kind in matching})
        finished = latest_jobs_by_model(connection, project) if project is not None else {}
        return Facets(
            project_names(connection),
            sorted({kind.benchmark for kind in kinds}),
            {} if benchmark is None else _axes(connection, chosen),
            [mode for mode in MODES if any(kind.mode == mode for kind in matching)],
            [cache for cache in CACHES if any(kind.cache == cache for kind in matching)],
            sorted({kind.variant for kind in matching}, key=lambda name: (name != "default", name)),
            devices,
            sorted(connection.scalars(metrics), key=metric_order),
            [model for model in devices if model in finished],
        )


def _axes(connection: Connection, chosen: list[ColumnElement[bool]]) -> dict[str, list[Json]]:
    """Each axis' values. Axes are in the order of the latest run, followed by removed ones."""
    values = defaultdict(list)
    for params in connection.scalars(select(cells.c.params).distinct().where(*chosen)):
        for name, value in json.loads(params).items():
            values[name].append(value)
    names = [*_declared_axes(connection, chosen), *sorted(values)]
    return {
        name: sorted(distinct_values(values[name]), key=_sort_key)
        for name in names
        if name in values
    }


def _declared_axes(connection: Connection, chosen: list[ColumnElement[bool]]) -> list[str]:
    """The names of the axes in the latest run of the benchmark's newest cell."""
    newest = select(cells.c.id, cells.c.benchmark).where(*chosen).order_by(cells.c.id.desc())
    if not (cell := connection.execute(newest.limit(1)).first()):
        return []
    latest = select(func.max(results.c.id)).where(results.c.cell_id == cell.id)
    query = select(jobs.c.benchmarks).join(results).where(results.c.id == connection.scalar(latest))
    benchmarks = connection.scalar(query)
    return list(benchmarks[cell.benchmark]["axes"]) if benchmarks else []


def _sort_key(value: Json) -> tuple[int, Any]:
    """Sorts numbers by size, also inside a shape. Values of different types are never compared."""
    if value is None:
        return 0, 0
    if isinstance(value, int | float):
        return 1, value
    if isinstance(value, list):
        return 2, list(map(_sort_key, value))
    return 3, value if isinstance(value, str) else canonical_json(value)
