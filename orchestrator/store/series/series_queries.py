"""Reads series and their values. `app/summaries/series.py` adds their baselines and steps."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Engine, Row, case, func, select, tuple_

from warpwatch.model.api.series import Point, PreviousCell, Series, SeriesStatus, Step
from warpwatch.model.errors import BadInput, NotFound
from warpwatch_orchestrator.model.metric_rules import is_watched
from warpwatch_orchestrator.store.projects.cell_filter import CELL_KEY_COLUMNS, CellFilter
from warpwatch_orchestrator.store.projects.visibility import is_visible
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
from .record_tags import with_tags
from .retirements import IS_RETIRED

_FEW_CELLS = 2000
# A joined cell keeps its series, without values, so that their ids still work.
_IS_JOINED = cells.c.joined_at.is_not(None)
_ROWS = (
    select(series.c.id, series.c.cell_id, cells.c.project_id, projects.c.name, cells.c.benchmark)
    .add_columns(series.c.metric, series.c.unit, series.c.better, IS_RETIRED, _IS_JOINED)
    .add_columns(case((_IS_JOINED, cells.c.history_in), else_=cells.c.id))
    .select_from(series.join(cells).join(projects))
    .order_by(series.c.id)
)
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


class SeriesRow(NamedTuple):
    """What is needed to retire or join a series."""

    id: int
    cell: int
    project_id: int
    project: str
    benchmark: str
    metric: str
    unit: str
    better: str | None
    is_retired: bool
    is_joined: bool
    """True if its values were joined to another series."""
    history_cell: int
    """The cell whose series have its values."""

    @property
    def is_watched(self) -> bool:
        return is_watched(self.metric, self.better)


def resolve_id(connection: Connection, series_id: int) -> int:
    """Returns the id of the series that this one was joined to, or else `series_id`."""
    holder = series.alias()
    same_metric = (holder.c.cell_id == cells.c.history_in) & (holder.c.metric == series.c.metric)
    query = select(holder.c.id).select_from(series.join(cells).join(holder, same_metric))
    return connection.scalar(query.where(series.c.id == series_id, _IS_JOINED)) or series_id


def find_series(connection: Connection, series_id: int) -> Series:
    """Returns the series, or the one it was joined to, without its baseline. Raises `NotFound`."""
    if found := series_by_id(connection, [resolve_id(connection, series_id)]):
        return found[0]
    raise NotFound(f"there is no series {series_id}.")


def series_by_id(connection: Connection, series_ids: Sequence[int]) -> list[Series]:
    rows = rows_among(connection, _SERIES.order_by(series.c.id), series.c.id, series_ids)
    return [from_row(Series, row) for row in rows]


def rows_by_id(connection: Connection, series_ids: Collection[int]) -> dict[int, SeriesRow]:
    visible = _ROWS.where(is_visible(connection, cells.c.project_id))
    rows = rows_among(connection, visible, series.c.id, series_ids)
    return {row.id: SeriesRow(*row) for row in rows}


def rows_of_cells(connection: Connection, cell_ids: Collection[int]) -> list[SeriesRow]:
    rows = rows_among(connection, _ROWS, series.c.cell_id, cell_ids)
    return sorted(SeriesRow(*row) for row in rows)


def rows_matching(
    connection: Connection, wanted: CellFilter, metric: str | None
) -> list[SeriesRow]:
    """Returns the series that `page_of_series` lists with the status `all`."""
    query = _ROWS.where(*_matching(connection, wanted, metric), ~_IS_JOINED)
    return [SeriesRow(*row) for row in connection.execute(query)]


def benchmark_names(connection: Connection, project: str) -> list[str]:
    query = select(cells.c.benchmark).distinct().where(*CellFilter(project).clauses(connection))
    return sorted(connection.scalars(query))


def previous_names(connection: Connection, series_id: int) -> list[PreviousCell]:
    """Returns the other cells whose values go to this series, oldest first."""
    own = series.alias()
    had = select(own.c.id).where(own.c.cell_id == cells.c.id, own.c.metric == series.c.metric)
    other = select(func.min(own.c.id)).where(own.c.cell_id == cells.c.id)
    old_id = func.coalesce(*(q.correlate(cells, series).scalar_subquery() for q in (had, other)))
    query = select(*CELL_KEY_COLUMNS, cells.c.joined_at, case((_IS_JOINED, old_id)).label("series"))
    query = query.join_from(series, cells, cells.c.history_in == series.c.cell_id)
    rows: Iterable[Row[Any]] = connection.execute(
        query.where(series.c.id == series_id).order_by(cells.c.id)
    )
    return [from_row(PreviousCell, row) for row in rows]


def page_of_series(
    connection: Connection,
    wanted: CellFilter,
    metric: str | None,
    window: PageRequest,
    status: SeriesStatus,
) -> tuple[list[Series], int | None]:
    """One page of series, without their baselines, and the cursor of the next page."""
    query = _SERIES.where(*_matching(connection, wanted, metric))
    query = query.where(_IS_JOINED if status == "joined" else ~_IS_JOINED)
    if status in ("active", "retired"):
        query = query.where(IS_RETIRED if status == "retired" else ~IS_RETIRED)
    rows, cursor = page_of(connection, query, series.c.id, window)
    return [from_row(Series, row) for row in rows], cursor


def _matching(
    connection: Connection, wanted: CellFilter, metric: str | None
) -> list[ColumnElement[bool]]:
    chosen = wanted.clauses(connection)
    # Find the matching cells first. PostgreSQL cannot estimate how many there are, and in a single
    # query it would scan every series.
    if wanted.params:
        few = connection.scalars(select(cells.c.id).where(*chosen).limit(_FEW_CELLS)).all()
        if len(few) < _FEW_CELLS:
            chosen = [among(connection, series.c.cell_id, few)]
    chosen += without_excluded_series(connection)
    return [*chosen, *equal_where_given((series.c.metric, metric))]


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
    order = (*HISTORY_ORDER, points.c.result_id)
    with database.connect() as connection:
        found = find_series(connection, series_id)
        project, of_series = found.project, points.c.series_id == found.id
        query = _POINTS.where(
            of_series, IS_NOT_EXCLUDED, *equal_where_given((points.c.purpose, purpose))
        )
        if window.cursor is not None:
            last = select(*order).where(of_series, points.c.result_id == window.cursor)
            if not (place := connection.execute(last).first()):
                raise BadInput("cursor: it is not from this series.")
            query = query.where(tuple_(*order) < tuple(place))
        query = query.order_by(*LATEST_FIRST).limit(window.limit and window.limit + 1)
        rows = connection.execute(query).all()
        page = with_tags(connection, project, [from_row(Point, r) for r in rows[: window.limit]])
    return page, page[-1].result if len(rows) > len(page) else None
