"""The conditions that keep out of lists what only excluded jobs have: results, series and cells.

Each function returns no condition if no job is excluded, so that such a store pays nothing.
"""

from sqlalchemy import ColumnElement, Connection, exists, select

from warpwatch.model.api.job import EXCLUDED
from warpwatch_orchestrator.model.job import LEFT_OUT
from warpwatch_orchestrator.store.sql.tables import cells, jobs, points, results, series

_EXCLUDED_JOBS = select(jobs.c.id).where(jobs.c.exclusion.in_(LEFT_OUT)).correlate(None)


def without_excluded_results(connection: Connection) -> list[ColumnElement[bool]]:
    return _if_needed(connection, results.c.job_id.not_in(_EXCLUDED_JOBS))


def without_excluded_series(connection: Connection) -> list[ColumnElement[bool]]:
    values = exists().where(points.c.series_id == series.c.id).correlate(series)
    # Two ranges of the index. With `!=`, all of a series' excluded values would be read first.
    earlier, later = points.c.purpose < EXCLUDED, points.c.purpose > EXCLUDED
    return _if_needed(connection, values.where(later) | values.where(earlier) | ~values)


def without_excluded_cells(connection: Connection) -> list[ColumnElement[bool]]:
    own = exists().where(results.c.cell_id == cells.c.id).correlate(cells)
    renamed = cells.alias()
    has_earlier_name = exists().where(renamed.c.history_in == cells.c.id).correlate(cells)
    has_other_job = own.where(results.c.job_id.not_in(_EXCLUDED_JOBS))
    return _if_needed(connection, has_other_job | ~own | has_earlier_name)


def _if_needed(connection: Connection, condition: ColumnElement[bool]) -> list[ColumnElement[bool]]:
    return [condition] if connection.scalar(_EXCLUDED_JOBS.limit(1)) else []
