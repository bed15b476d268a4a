"""Checks that the id of a job, alert, series or result belongs to a visible project."""

from typing import Literal

from sqlalchemy import Engine, select

from warpwatch.model.errors import NotFound
from warpwatch_orchestrator.store.sql.tables import alerts, cells, jobs, results, series

from .visibility import is_visible

RecordKind = Literal["job", "alert", "series", "result"]

# For each kind: its id, the id of its project, and the tables that have both.
_COLUMNS = {
    "job": (jobs.c.id, jobs.c.project_id, jobs),
    "alert": (alerts.c.id, alerts.c.project_id, alerts),
    "series": (series.c.id, cells.c.project_id, series.join(cells)),
    "result": (results.c.id, jobs.c.project_id, results.join(jobs)),
}


def require_visible_id(database: Engine, kind: RecordKind, record_id: int) -> None:
    """Raises the same `NotFound` for another project's id as for one that does not exist."""
    key, project_id, tables = _COLUMNS[kind]
    query = select(key).select_from(tables).where(key == record_id)
    with database.connect() as connection:
        if connection.scalar(query.where(is_visible(connection, project_id))) is None:
            raise NotFound(f"there is no {kind} {record_id}.")
