"""Reads and writes the alert thresholds that projects have set."""

from collections.abc import Sequence

from sqlalchemy import Connection, Engine, delete, select

from warpwatch.model.api.threshold import Threshold
from warpwatch_orchestrator.store.sql.bulk import insert_all
from warpwatch_orchestrator.store.sql.pages import equal_where_given
from warpwatch_orchestrator.store.sql.tables import cells, projects, series, thresholds

from .shared_rows import project_id
from .visibility import is_visible


def read_thresholds(connection: Connection, project: str | None) -> list[Threshold]:
    """Returns a project's thresholds, or those of all projects."""
    identity = (projects.c.name, thresholds.c.benchmark, thresholds.c.metric)
    query = select(*identity, thresholds.c.percent).join(projects).order_by(*identity)
    query = query.where(is_visible(connection, thresholds.c.project_id))
    rows = connection.execute(query.where(*equal_where_given((projects.c.name, project))))
    return [Threshold(r.name, r.benchmark or None, r.metric or None, r.percent) for r in rows]


def list_thresholds(database: Engine, project: str | None) -> list[Threshold]:
    with database.connect() as connection:
        return read_thresholds(connection, project)


def add_threshold(
    connection: Connection, project: str, benchmark: str | None, metric: str | None, percent: float
) -> None:
    """Stores a threshold, unless one exists for the same project, benchmark and metric."""
    row = _key(connection, project, benchmark, metric) | {"percent": percent}
    insert_all(connection, thresholds, [row], skip_existing=True)


def remove_threshold(
    connection: Connection, project: str, benchmark: str | None, metric: str | None
) -> float | None:
    """Returns the percent of the threshold that was removed, or None if there was none."""
    key = _key(connection, project, benchmark, metric)
    deletion = delete(thresholds).filter_by(**key).returning(thresholds.c.percent)
    percent: float | None = connection.scalar(deletion)
    return percent


def imported_metrics(connection: Connection) -> Sequence[str]:
    """Returns the names of the imported metrics that have a direction, and so are watched."""
    query = select(series.c.metric).distinct().where(series.c.better.is_not(None))
    return connection.scalars(
        query.join(cells).where(is_visible(connection, cells.c.project_id))
    ).all()


def _key(
    connection: Connection, project: str, benchmark: str | None, metric: str | None
) -> dict[str, object]:
    """Returns a threshold's primary key, in which "" stands for any benchmark or any metric."""
    named = {"benchmark": benchmark or "", "metric": metric or ""}
    return {"project_id": project_id(connection, project), **named}
