"""Reads the cells that a project already has, so that imported rows can be matched to them."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from sqlalchemy import Engine, bindparam, func, select

from warpwatch.model.api.job import EXCLUDED
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.store.sql.tables import (
    cells,
    environments,
    jobs,
    points,
    projects,
    results,
    series,
)

_OF_THE_PROJECT = cells.c.project_id == (
    select(projects.c.id).where(projects.c.name == bindparam("project")).scalar_subquery()
)
_LATEST_RESULT = (
    select(results.c.id)
    .where(results.c.cell_id == cells.c.id, results.c.purpose.not_in(["confirmation", EXCLUDED]))
    .order_by(results.c.id.desc())
    .limit(1)
    .correlate(cells)
    .scalar_subquery()
)
_ALL = (
    select(cells.c.benchmark, cells.c.id, cells.c.params, cells.c.device)
    .add_columns(results.c.id, results.c.environment_id)
    .join(results, results.c.id == _LATEST_RESULT)
    .where(_OF_THE_PROJECT)
)
_OF_A_BENCHMARK = _ALL.where(cells.c.benchmark == bindparam("benchmark"))
# A query costs as much as reading about this many cells.
_CELLS_PER_QUERY = 200


@dataclass(frozen=True, slots=True)
class KnownCell:
    """A stored cell, with the ids of its latest result and of that result's environment."""

    id: int
    params: dict[str, Json]
    device: str
    latest_result: int
    latest_environment: int


class KnownCells:
    """One project's stored cells. Each query runs when its answer is first needed."""

    def __init__(self, database: Engine, project: str) -> None:
        self._database, self._project = database, {"project": project}
        self._queries = 0
        self.environment = lru_cache(maxsize=1024)(self._environment)

    @classmethod
    def of_job(cls, database: Engine, job_id: int) -> "KnownCells":
        query = select(projects.c.name).join(jobs).where(jobs.c.id == job_id)
        with database.connect() as connection:
            return cls(database, connection.execute(query).scalar_one())

    @cached_property
    def benchmarks(self) -> dict[str, int]:
        """The project's benchmarks, each with its count of cells."""
        query = select(cells.c.benchmark, func.count()).group_by(cells.c.benchmark)
        with self._database.connect() as connection:
            rows = connection.execute(query.where(_OF_THE_PROJECT), self._project)
            return dict(rows.all())

    @cached_property
    def devices(self) -> set[str]:
        with self._database.connect() as connection:
            query = select(cells.c.device).distinct().where(_OF_THE_PROJECT)
            return set(connection.scalars(query, self._project))

    def of_benchmark(self, benchmark: str) -> list[KnownCell]:
        """The benchmark's cells that have a result, with the most recently stored last."""
        if benchmark not in self.benchmarks:
            return []
        self._queries += 1
        if self._queries * _CELLS_PER_QUERY > self._cell_count:
            rows = self._all_rows.get(benchmark, [])
        else:
            with self._database.connect() as connection:
                parameters = self._project | {"benchmark": benchmark}
                rows = list(connection.execute(_OF_A_BENCHMARK, parameters))
        stored = [
            KnownCell(cell_id, json.loads(params), device, result_id, environment_id)
            for _, cell_id, params, device, result_id, environment_id in rows
        ]
        return sorted(stored, key=lambda cell: cell.latest_result)

    def result_count(self, cell: KnownCell) -> int:
        query = select(func.count()).where(results.c.cell_id == cell.id)
        with self._database.connect() as connection:
            return connection.scalar(query) or 0

    def latest_value(self, cell: KnownCell, metric: str) -> float | None:
        """That metric's value in the cell's latest result, or None if the result lacks it."""
        query = select(points.c.value).join(series).where(series.c.metric == metric)
        with self._database.connect() as connection:
            value = connection.scalar(query.where(points.c.result_id == cell.latest_result))
        return None if value is None else float(value)

    @cached_property
    def _cell_count(self) -> int:
        return sum(self.benchmarks.values())

    @cached_property
    def _all_rows(self) -> dict[str, list[Sequence[Any]]]:
        """The whole project's cells. Used once that is cheaper than a query for each benchmark."""
        by_benchmark: dict[str, list[Sequence[Any]]] = defaultdict(list)
        with self._database.connect() as connection:
            for row in connection.execute(_ALL, self._project):
                by_benchmark[row.benchmark].append(row)
        return by_benchmark

    def _environment(self, environment_id: int) -> dict[str, Json]:
        query = select(environments.c.facts).where(environments.c.id == environment_id)
        with self._database.connect() as connection:
            return dict(connection.execute(query).scalar_one())
