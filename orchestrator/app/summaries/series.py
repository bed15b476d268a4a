"""Reads series together with what is computed from their values: baselines, steps and charts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection, Engine

from warpwatch.model.api.series import Series, SeriesStatus, Sparkline, Step, Steps
from warpwatch.model.api.series_history import SeriesHistory
from warpwatch.model.errors import NotFound
from warpwatch_orchestrator.analysis.detection.baseline import Baseline
from warpwatch_orchestrator.analysis.summaries import series_history
from warpwatch_orchestrator.app.alerts.baselines import read_baselines
from warpwatch_orchestrator.model.history import History, Place, Value
from warpwatch_orchestrator.model.metric_rules import is_watched, rule_for
from warpwatch_orchestrator.model.result_views import TimelineEntry
from warpwatch_orchestrator.store.jobs import backfills
from warpwatch_orchestrator.store.projects.cell_filter import CellFilter
from warpwatch_orchestrator.store.projects.thresholds import read_thresholds
from warpwatch_orchestrator.store.results.rerun_values import read_job_values
from warpwatch_orchestrator.store.series import series_queries
from warpwatch_orchestrator.store.series.baselines import read_histories
from warpwatch_orchestrator.store.series.marks import read_pins
from warpwatch_orchestrator.store.series.record_tags import with_tags
from warpwatch_orchestrator.store.series.timeline import environments_of, latest_entries
from warpwatch_orchestrator.store.sql.pages import PageRequest

MAX_VALUES = 5000
"""Steps are searched for among this many of a series' latest values."""


def list_series(
    database: Engine,
    wanted: CellFilter,
    metric: str | None,
    window: PageRequest,
    status: SeriesStatus = "active",
) -> tuple[list[Series], int | None]:
    """One page of series, and the cursor of the next page."""
    with database.connect() as connection:
        page, cursor = series_queries.page_of_series(connection, wanted, metric, window, status)
        return _with_baselines(connection, page), cursor


def read_series(database: Engine, series_id: int) -> Series:
    with database.connect() as connection:
        return _with_baselines(connection, [series_queries.find_series(connection, series_id)])[0]


def read_series_with_steps(database: Engine, series_id: int) -> Steps:
    series = read_series(database, series_id)
    with database.connect() as connection:
        names = series_queries.previous_names(connection, series.id)
        return Steps(series, _steps(connection, series), names)


def read_sparklines(database: Engine, series_ids: Sequence[int], limit: int) -> list[Sparkline]:
    with database.connect() as connection:
        methods = series_queries.latest_methods(connection, series_ids)
        if absent := set(series_ids) - methods.keys():
            raise NotFound(f"there is no series {min(absent)}.")
        # A series without values may have been joined to another.
        holders = {
            i: series_queries.resolve_id(connection, i) for i in methods if methods[i] is None
        }
        methods |= series_queries.latest_methods(connection, holders.values())
        keys = [(i, methods[i] or "") for i in (holders.get(i, i) for i in series_ids)]
        histories = read_histories(connection, keys, None, limit)
    lines = (list(histories[key].values) for key in keys)
    return list(map(Sparkline, series_ids, lines))


def read_history(database: Engine, series_id: int, limit: int) -> SeriesHistory:
    """The series' latest `limit` results, values and failures alike, ready for a chart."""
    series = read_series(database, series_id)
    with database.connect() as connection:
        # The extra entry shows whether there are more, and whether the first has a new environment.
        entries = latest_entries(connection, series.id, limit + 1)
        values = [entry for entry in entries[-limit:] if entry.value is not None]
        baselines = _past_baselines(connection, series, values, has_more=len(entries) > limit)
        steps = _steps(connection, series)
        environments = environments_of(connection, entries)
        with_reruns = {entry.job for entry in values if entry.purpose == "confirmation"}
        rerun = read_job_values(connection, [e.result for e in values if e.job in with_reruns])
        history = series_history.assemble(series, entries, limit, baselines, steps, environments)
        tagged = with_tags(connection, series.project, history.points)
        failures = with_tags(connection, series.project, history.failures)
        names = series_queries.previous_names(connection, series.id)
    points = [
        replace(point, job_value=rerun[point.result][series.metric])
        if point.result in rerun
        else point
        for point in tagged
    ]
    return replace(history, points=points, failures=failures, previous_names=names)


def _with_baselines(connection: Connection, all_series: Sequence[Series]) -> list[Series]:
    """Fills in the fields of `Level` for each watched series that has a baseline."""
    by_id = {series.id: series for series in all_series}
    watched = [series.id for series in all_series if is_watched(series.metric, series.better)]
    by_project = defaultdict(list)
    for series_id, method in series_queries.latest_methods(connection, watched).items():
        if method is not None:
            s = by_id[series_id]
            # A placeholder that only names the series: its result and its value are not used.
            value = Value(0, s.id, s.benchmark, s.metric, s.unit, method, 0, s.better)
            by_project[s.project].append(value)
    pins = read_pins(connection, watched)
    for project, values in by_project.items():
        baselines = read_baselines(connection, values, read_thresholds(connection, project), None)
        for value, baseline in zip(values, baselines, strict=True):
            if baseline:
                pin = pins.get((value.series, value.method))
                by_id[value.series] = replace(
                    by_id[value.series],
                    baseline=baseline.level,
                    noise=baseline.noise,
                    detectable=baseline.detectable,
                    pinned=pin.value if pin else None,
                )
    return list(by_id.values())


def _steps(connection: Connection, series: Series) -> list[Step]:
    values = series_queries.tracked_values(connection, series.id, MAX_VALUES)
    confirmed = backfills.read_step_results(connection, series)
    levels = series_history.find_steps(values, series.metric, confirmed)
    steps = series_queries.describe_steps(connection, series.id, levels)
    return with_tags(connection, series.project, steps)


def _past_baselines(
    connection: Connection, series: Series, values: Sequence[TimelineEntry], *, has_more: bool
) -> Sequence[Baseline | None]:
    """For each value, the baseline that its job saw. `has_more` means that older values exist."""
    if not is_watched(series.metric, series.better) or not values:
        return [None] * len(values)
    earlier = {entry.method: History([]) for entry in values}
    if has_more:
        start = Place(values[0].ordered_at, values[0].depth, values[0].measured_at)
        histories = read_histories(connection, [(series.id, method) for method in earlier], start)
        earlier = {method: history for (_, method), history in histories.items()}
    thresholds = read_thresholds(connection, series.project)
    rule = rule_for(series.metric, series.benchmark, thresholds, series.better)
    return series_history.baselines_along(values, earlier, rule)
