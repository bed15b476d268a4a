"""Reads series and their values. `app/summaries/series.py` adds their baselines and steps."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, Engine, select, tuple_

from warpwatch.model.api.series import Point, Series, Step
from warpwatch.model.errors import BadInput, NotFound
from warpwatch_orchestrator.store.projects.cell_filter import CELL_KEY_COLUMNS, CellFilter
from warpwatch_orchestrator.store.sql.bulk import among, rows_among
from warpwatch_orchestrator.store.sql.pages import PageRequest, equal_where_given, page_of
from warpwatch_orchestrator.store.sql.row_mapping import from_row
from warpwatch_orchestrator.store.sql.tables import (
    cells,
    commits,
    environments,
    jobs,
    points,
    projects,
    results,
    series,
)

from .baselines import HISTORY_ORDER, IS_NOT_EXCLUDED, LATEST_FIRST
from .excluded import without_excluded_series

_FEW_CELLS = 2000
_SERIES = select(series, projects.c.name.label("project"), *CELL_KEY_COLUMNS).select_from(
    series.join(cells).join(projects)
)
_POINTS = (
    select(points, points.c.result_id.label("result"), results.c.job_id.label("job"))
    .add_columns(results.c.timer, environments.c.digest.label("environment"))
    .add_columns(commits.c.sha.label("commit"), commits.c.committed_at)
    .select_from(points.join(results).join(environments).join(jobs))
    .outerjoin(commits, commits.c.id == jobs.c.commit_id)
)


def find_series(connection: Connection, series_id: int) -> Series:
    """Returns the series without its baseline, or raises `NotFound`."""
    if row := connection.execute(_SERIES.where(series.c.id == series_id)).first():
        return from_row(Series, row)
    raise NotFound(f"there is no series {series_id}.")


def page_of_series(
    connection: Connection, wanted: CellFilter, metric: str | None, window: PageRequest
) -> tuple[list[Series], int | None]:
    """One page of series, without their baselines, and the cursor of the next page."""
    chosen = wanted.clauses(connection)
    # Find the matching cells first. PostgreSQL cannot estimate how many there are, and in a single
    # query it would scan every series.
    if wanted.params:
        few = connection.scalars(select(cells.c.id).where(*chosen).limit(_FEW_CELLS)).all()
        if len(few) < _FEW_CELLS:
            chosen = [among(connection, series.c.cell_id, few)]
    chosen += without_excluded_series(connection)
    query = _SERIES.where(*chosen, *equal_where_given((series.c.metric, metric)))
    rows, cursor = page_of(connection, query, series.c.id, window)
    return [from_row(Series, row) for row in rows], cursor


def latest_methods(connection: Connection, series_ids: Collection[int]) -> dict[int, str | None]:
    """For each series that exists, the method of its latest tracked value: None if it has none."""
    latest = select(points.c.method).filter_by(series_id=series.c.id, purpose="tracked")
    query = select(series.c.id, latest.order_by(*LATEST_FIRST).limit(1).scalar_subquery())
    return {row[0]: row[1] for row in rows_among(connection, query, series.c.id, series_ids)}


def tracked_values(connection: Connection, series_id: int, limit: int) -> dict[int, float]:
    """The latest tracked values by result, oldest first.

    Only values with the same method as the latest one count, and none that a slow machine caused.
    """
    method = latest_methods(connection, [series_id])[series_id]
    query = (
        select(points.c.result_id, points.c.value)
        .filter_by(series_id=series_id, purpose="tracked", method=method)
        .where(points.c.mark.is_distinct_from("machine"))
    )
    rows = connection.execute(query.order_by(*LATEST_FIRST).limit(limit)).all()
    return {row.result_id: row.value for row in reversed(rows)}


def describe_steps(
    connection: Connection, series_id: int, levels: Mapping[int, tuple[float, float]]
) -> list[Step]:
    """Adds its job, commit and time to each step. `levels` is (before, after), by first result."""
    query = _POINTS.where(points.c.series_id == series_id)
    rows = {row.result: row for row in rows_among(connection, query, points.c.result_id, levels)}
    return [
        from_row(Step, rows[result], before=old, after=new, change=new / old - 1 if old else None)
        for result, (old, new) in levels.items()
    ]


def list_points(
    database: Engine, series_id: int, purpose: str | None, window: PageRequest
) -> tuple[list[Point], int | None]:
    """One page of values, latest first by commit and then by time. The cursor is a result's id."""
    order, of_series = (*HISTORY_ORDER, points.c.result_id), points.c.series_id == series_id
    query = _POINTS.where(of_series, *equal_where_given((points.c.purpose, purpose)))
    query = query.where(IS_NOT_EXCLUDED)
    with database.connect() as connection:
        find_series(connection, series_id)  # Raises NotFound.
        if window.cursor is not None:
            last = select(*order).where(of_series, points.c.result_id == window.cursor)
            if not (place := connection.execute(last).first()):
                raise BadInput("cursor: it is not from this series.")
            query = query.where(tuple_(*order) < tuple(place))
        query = query.order_by(*LATEST_FIRST).limit(window.limit and window.limit + 1)
        rows = connection.execute(query).all()
    page = [from_row(Point, row) for row in rows[: window.limit]]
    return page, page[-1].result if len(rows) > len(page) else None
