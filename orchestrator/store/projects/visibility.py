"""Which projects a request may see.

The API gives each route an engine that carries the projects of the request's token. A query that
can return rows of several projects adds the clause `is_visible`. Any other engine sees them all.
"""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, Engine, select, true

from warpwatch.model.errors import NotFound
from warpwatch_orchestrator.store.sql.tables import projects

_OPTION = "visible_projects"


def limited_to(database: Engine, names: Sequence[str] | None) -> Engine:
    """Returns an engine that sees only these projects. With None, it sees all."""
    return database if names is None else database.execution_options(**{_OPTION: tuple(names)})


def visible_projects(source: Connection | Engine) -> tuple[str, ...] | None:
    """The names of the projects that may be seen. None means all, including future ones."""
    names: tuple[str, ...] | None = source.get_execution_options().get(_OPTION)
    return names


def is_limited(source: Connection | Engine) -> bool:
    return visible_projects(source) is not None


def is_visible(source: Connection | Engine, project_id: ColumnElement[int]) -> ColumnElement[bool]:
    """A clause that keeps the rows whose `project_id` is that of a visible project."""
    if (names := visible_projects(source)) is None:
        return true()
    visible = projects.alias()
    return project_id.in_(select(visible.c.id).where(visible.c.name.in_(names)))


def require_visible(source: Connection | Engine, project: str) -> None:
    """Raises `NotFound` for a project that may not be seen, whether or not it exists."""
    if (names := visible_projects(source)) is None or project in names:
        return
    advice = f"Name one of its projects: {', '.join(names)}." if names else "It has none left."
    raise NotFound(f'this token has no project "{project}". {advice}')
