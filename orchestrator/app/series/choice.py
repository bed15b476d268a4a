"""Finds the series that a request names by ids or by filters."""

from collections.abc import Sequence

from sqlalchemy import Connection

from warpwatch.model.errors import BadInput, NotFound, describe_unknown
from warpwatch_orchestrator.spec.series_requests import SeriesChoice
from warpwatch_orchestrator.store.projects.cell_filter import CellFilter
from warpwatch_orchestrator.store.series import series_queries
from warpwatch_orchestrator.store.series.series_queries import SeriesRow


def chosen_series(connection: Connection, choice: SeriesChoice) -> list[SeriesRow]:
    """Returns at least one series. All are of one project."""
    if choice.series:
        if choice.has_cell_filters or choice.metric:
            raise BadInput("give the ids of series, or filters, but not both.")
        return series_by_id(connection, choice.series, choice.project)
    if not choice.project:
        if choice.has_cell_filters or choice.metric:
            raise BadInput("project: filters need a project.")
        raise BadInput("name the series, by their ids or by filters such as a benchmark.")
    cells = (choice.mode, choice.cache, choice.variant, choice.device, choice.param)
    wanted = CellFilter(choice.project, choice.benchmark, *cells)
    if not (found := series_queries.rows_matching(connection, wanted, choice.metric)):
        require_benchmark(connection, choice.project, choice.benchmark)
        raise NotFound(f'no series of the project "{choice.project}" matches.')
    return found


def series_by_id(
    connection: Connection, series_ids: Sequence[int], project: str | None
) -> list[SeriesRow]:
    """Returns the series in the order given. They must be of one project: `project`, if given."""
    rows = series_queries.rows_by_id(connection, series_ids)
    for series_id in series_ids:
        if series_id not in rows or project not in (None, rows[series_id].project):
            where = f' in the project "{project}"' if project else ""
            raise NotFound(f"there is no series {series_id}{where}.")
        if rows[series_id].project != rows[series_ids[0]].project:
            raise BadInput(f"series {series_ids[0]} and {series_id} are of different projects.")
    return [rows[series_id] for series_id in dict.fromkeys(series_ids)]


def require_benchmark(connection: Connection, project: str, benchmark: str | None) -> None:
    """Raises `NotFound`, with a suggestion, if the project never had that benchmark."""
    names = series_queries.benchmark_names(connection, project)
    if benchmark and benchmark not in names:
        raise NotFound(describe_unknown("benchmark", benchmark, names))
