"""Reads the joins and the retired series, as the lines of an export."""

import json
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Row, Select, select

from warpwatch.model.cell_key import CellIdentity
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.store.projects.cell_filter import CELL_KEY_COLUMNS
from warpwatch_orchestrator.store.projects.visibility import is_visible
from warpwatch_orchestrator.store.series.retirements import IS_RETIRED
from warpwatch_orchestrator.store.sql.pages import equal_where_given
from warpwatch_orchestrator.store.sql.tables import cells, jobs, projects, series

from .export_rows import ExportScope


def read_series_lines(connection: Connection, scope: ExportScope) -> Iterator[dict[str, Json]]:
    """Yields a `join` line for each step between two names, and then the `retired` lines."""
    new = cells.alias()
    steps = select(*CELL_KEY_COLUMNS, *new.c[CellIdentity._fields], cells.c.joined_at)
    steps = steps.select_from(cells.join(new, new.c.id == cells.c.continued_by))
    steps = steps.where(cells.c.history_in.is_not(None)).order_by(cells.c.joined_at, cells.c.id)
    if scope.benchmark:
        steps = steps.where(
            (cells.c.benchmark == scope.benchmark) | (new.c.benchmark == scope.benchmark)
        )
    for row in connection.execute(_of_project(connection, steps, scope)):
        line = {
            "project": row.project,
            "old": _cell(row, 0),
            "new": _cell(row, len(CELL_KEY_COLUMNS)),
        }
        yield {"join": line | {"at": row.joined_at and row.joined_at.isoformat()}}
    retired = select(*CELL_KEY_COLUMNS, *series.c["metric", "retired_at", "retired_by"])
    retired = retired.select_from(series.join(cells)).order_by(series.c.id)
    retired = retired.where(IS_RETIRED, cells.c.joined_at.is_(None))
    retired = retired.where(*equal_where_given((cells.c.benchmark, scope.benchmark)))
    for row in connection.execute(_of_project(connection, retired, scope)):
        line = {"project": row.project, "cell": _cell(row, 0), "metric": row.metric}
        yield {"retired": line | {"at": row.retired_at.isoformat(), "by": row.retired_by}}


def _of_project(
    connection: Connection, query: Select[*tuple[Any, ...]], scope: ExportScope
) -> Select[*tuple[Any, ...]]:
    query = query.join(projects, projects.c.id == cells.c.project_id)
    query = query.where(is_visible(connection, projects.c.id))
    if scope.job:
        of_job = select(jobs.c.project_id).filter_by(id=scope.job).scalar_subquery()
        query = query.where(projects.c.id == of_job)
    query = query.where(*equal_where_given((projects.c.name, scope.project)))
    return query.add_columns(projects.c.name.label("project"))


def _cell(row: Row[*tuple[Any, ...]], start: int) -> dict[str, Json]:
    """Returns the cell whose key is in the row's columns from `start` on."""
    key = dict(zip(CellIdentity._fields, row[start:], strict=False))
    return key | {"params": json.loads(key["params"])}
