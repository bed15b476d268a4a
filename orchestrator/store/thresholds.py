"""The thresholds that projects have set for themselves."""

from sqlalchemy import Connection, Engine, delete, insert, select

from warpwatch.errors import BadInput, NotFound, unknown
from warpwatch_orchestrator.detection.watched import RULES, Threshold
from warpwatch_orchestrator.store.database import judging
from warpwatch_orchestrator.store.interning import project_id
from warpwatch_orchestrator.store.paging import equal_where_given
from warpwatch_orchestrator.store.tables import projects, thresholds


def read_thresholds(connection: Connection, project: str | None) -> list[Threshold]:
    identity = (projects.c.name, thresholds.c.benchmark, thresholds.c.metric)
    query = select(*identity, thresholds.c.percent).join(projects).order_by(*identity)
    rows = connection.execute(query.where(*equal_where_given((projects.c.name, project))))
    return [
        Threshold(row.name, row.benchmark or None, row.metric or None, row.percent) for row in rows
    ]


def list_thresholds(database: Engine, project: str | None) -> list[Threshold]:
    with database.connect() as connection:
        return read_thresholds(connection, project)


def set_threshold(
    database: Engine, project: str, benchmark: str | None, metric: str | None, percent: float | None
) -> None:
    """With no `percent`, it is removed."""
    if metric is not None and metric not in RULES:
        raise BadInput(f"metric: {unknown('watched metric', metric, RULES)}")
    with judging(database) as connection:
        key = {
            "project_id": project_id(connection, project),
            "benchmark": benchmark or "",
            "metric": metric or "",
        }
        removed = connection.execute(delete(thresholds).filter_by(**key)).rowcount
        if percent is not None:
            connection.execute(insert(thresholds).values(**key, percent=percent))
        elif not removed:
            raise NotFound("no threshold is set for just that project, benchmark and metric.")
