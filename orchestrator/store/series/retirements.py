"""Reads and writes which series are retired.

Failures and silence are about whole cells. A cell counts as retired when its main series are: its
times, or its imported metrics that can raise alerts.
"""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, Select, exists, select, update

from warpwatch.model.batch import DURATION
from warpwatch_orchestrator.model.history import Place
from warpwatch_orchestrator.model.metric_rules import TIMES
from warpwatch_orchestrator.store.sql.bulk import among, chunks, rows_among
from warpwatch_orchestrator.store.sql.tables import cells, points, results, series

from .baselines import HISTORY_ORDER, IS_TRACKED, LATEST_FIRST

IS_RETIRED = series.c.retired_at.is_not(None)


class LatestValue(NamedTuple):
    """A series' latest tracked value, in the order of history."""

    job: int
    place: Place


def _is_main(table: FromClause) -> ColumnElement[bool]:
    return table.c.metric.in_([*TIMES, DURATION]) | table.c.better.is_not(None)


def _cells_without_listed_series(*, main_only: bool) -> Select[Any]:
    retired, other = series.alias(), series.alias()
    listed = exists().where(other.c.cell_id == retired.c.cell_id, other.c.retired_at.is_(None))
    query = select(retired.c.cell_id).where(retired.c.retired_at.is_not(None))
    if main_only:
        return query.where(_is_main(retired), ~listed.where(_is_main(other)))
    return query.where(~listed)


RETIRED_CELLS = _cells_without_listed_series(main_only=True)
"""Selects the ids of the cells that count as retired."""
UNLISTED_CELLS = _cells_without_listed_series(main_only=False)
"""Selects the ids of the cells that have series, all of which are retired."""


def set_retired(
    connection: Connection, series_ids: Collection[int], by: str | None, at: datetime | None
) -> None:
    """Retires the series. If `by` and `at` are None, restores them."""
    for ids in chunks(series_ids):
        chosen = update(series).where(among(connection, series.c.id, ids))
        connection.execute(chosen.values(retired_at=at, retired_by=by))


def retired_series(connection: Connection, project_id: int) -> dict[int, int]:
    """Returns the project's retired series, each with its cell."""
    query = select(series.c.id, series.c.cell_id, cells.c.project_id).join(cells).where(IS_RETIRED)
    # Filtered here, so that the database starts from its small index of retired series.
    rows = connection.execute(query)
    return {row.id: row.cell_id for row in rows if row.project_id == project_id}


def retired_cells(connection: Connection, cell_ids: Collection[int]) -> set[int]:
    """Returns those of the cells that count as retired."""
    column = RETIRED_CELLS.selected_columns.cell_id
    return {row.cell_id for row in rows_among(connection, RETIRED_CELLS, column, cell_ids)}


def is_project_retired(connection: Connection, project_id: int) -> bool:
    """True if the project has retired series, and none of its main series is left."""
    holders = exists().where(series.c.cell_id == cells.c.id, cells.c.project_id == project_id)
    holders = holders.where(cells.c.history_in.is_(None))
    has_listed = holders.where(~IS_RETIRED, _is_main(series))
    return bool(connection.scalar(select(~has_listed & holders.where(IS_RETIRED))))


def latest_values(connection: Connection, series_ids: Collection[int]) -> dict[int, LatestValue]:
    """Has an entry for each of the series that has a tracked value."""
    latest = select(points.c.result_id).where(points.c.series_id == series.c.id, IS_TRACKED)
    latest_id = latest.order_by(*LATEST_FIRST).limit(1).correlate(series).scalar_subquery()
    last = points.alias()
    is_last = (last.c.series_id == series.c.id) & (last.c.result_id == latest_id)
    query = select(series.c.id, results.c.job_id, *(last.c[c.name] for c in HISTORY_ORDER))
    query = query.select_from(series.join(last, is_last).join(results))
    rows = rows_among(connection, query, series.c.id, series_ids)
    return {series_id: LatestValue(job, Place(*place)) for series_id, job, *place in rows}
