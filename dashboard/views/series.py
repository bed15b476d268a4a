"""The Series page: filters that find series, and a chart that overlays their histories."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice

import streamlit as st

from warpwatch.model.api.alert import Difference
from warpwatch.model.api.series import Series
from warpwatch.model.api.series_history import FailedResult, PlacedPoint, SeriesHistory
from warpwatch.model.axis_values import show_value
from warpwatch.model.json_values import Json
from warpwatch.model.labels import cell_label, short_device
from warpwatch.model.units import show_change
from warpwatch_dashboard.charts.base import MAX_LINES, draw
from warpwatch_dashboard.charts.history import history_chart, legend
from warpwatch_dashboard.components import badges, pickers, series_actions
from warpwatch_dashboard.components.evidence import DIFFERENCE_COLUMNS
from warpwatch_dashboard.components.result_panel import opened_result
from warpwatch_dashboard.components.tables import Column, table
from warpwatch_dashboard.markup import heading, link, quiet, show, title
from warpwatch_dashboard.session import url
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels import timeline
from warpwatch_dashboard.viewmodels.labels import metric_name, metric_options, quantity
from warpwatch_dashboard.viewmodels.series_query import has_params, param
from warpwatch_dashboard.viewmodels.short_names import short_names

_MAX_OFFERED = 100
_MAX_DRAWN_BY_DEFAULT = 4
"""If more series than this match the filters, only the first is drawn by default."""
_REQUESTS_AT_ONCE = 4
_SCALES = {"linear": "Linear", "log": "Logarithmic", "relative": "Relative"}
_LENGTHS, _DEFAULT_LENGTH = {"30": "30", "100": "100", "400": "400", "5000": "5,000"}, "100"
_OLDER_LEFT_OUT = 'Older results are left out: see "Latest values".'
_WITH_RETIRED = "Include retired"
_FILTERS = ("mode", "cache", "variant", "device")


@dataclass(frozen=True)
class _ValueRow:
    series: str
    unit: str
    record: PlacedPoint | FailedResult


@dataclass(frozen=True)
class _DatedDifference(Difference):
    at: str
    job: int


_VALUE_COLUMNS: list[Column[_ValueRow]] = [
    Column("When", lambda row: link(badges.when(row.record.at), "result", id=row.record.result)),
    Column("Series", lambda row: row.series, "long"),
    Column("Value", lambda row: quantity(getattr(row.record, "value", None), row.unit), "number"),
    Column(
        "With re-runs", lambda r: quantity(getattr(r.record, "job_value", None), r.unit), "number"
    ),
    Column("Run", lambda row: timeline.kind_of_run(row.record)),
    Column("Job", lambda row: badges.job_link(row.record.job)),
    Column("Commit", lambda row: _commit(row.record), "long"),
]
_ENVIRONMENT_COLUMNS: list[Column[_DatedDifference]] = [
    Column("When", lambda row: link(badges.when(row.at), "jobs", job=row.job)),
    *DIFFERENCE_COLUMNS,
]


def page() -> None:
    if not pickers.all_projects():
        pickers.first_steps()
        return
    title("Series")
    length = next((text for text in _LENGTHS if text == url.get("last")), _DEFAULT_LENGTH)
    linked_ids = url.get_ids("id")[:MAX_LINES]
    fetched = _fetch_histories(linked_ids, int(length))
    linked = [fetched[series_id].series for series_id in linked_ids]
    if any(s.id != series_id for s, series_id in zip(linked, linked_ids, strict=True)):
        _follow_joins(linked)
    matches, is_cut = _filter_series(linked[0] if linked else None)
    if not (offered := {str(series.id): series for series in (*linked, *matches)}):
        show(quiet("No series matches. A cell gets a series once it has produced a value."))
        url.toggle(_WITH_RETIRED, "retired")
        return
    options = dict(zip(offered, _names(list(offered.values())), strict=True))
    default = list(offered) if len(offered) <= _MAX_DRAWN_BY_DEFAULT else list(offered)[:1]
    hint = "Choose series"
    ids = url.multiselect("Overlay", "id", options, default, placeholder=hint, limit=MAX_LINES)
    selected = [offered[series_id] for series_id in ids]
    if is_cut:
        cut = f"The menu offers only the first {len(matches)} series that match."
        show(quiet(cut, " Narrow the filters to reach the others."))
    elif len(selected) < len(offered):
        show(quiet(f"Showing {len(selected)} of the {len(offered)} series in the menu."))
    with pickers.controls():
        # Series with different units can share only a relative axis.
        is_mixed = len({series.unit for series in selected}) > 1
        scale = url.switch("Scale", "scale", {"relative": "Relative"} if is_mixed else _SCALES)
        url.switch("Latest values", "last", _LENGTHS, length)
        url.toggle("Keep these while I filter", "keep")
        url.toggle(_WITH_RETIRED, "retired")
    if selected:
        fetched |= _fetch_histories([s.id for s in selected if s.id not in fetched], int(length))
        histories = [fetched[series.id] for series in selected]
        series_actions.series_notes(histories)
        _show_histories(dict(zip(short_names(selected), histories, strict=True)), scale)


def _fetch_histories(series_ids: Sequence[int], limit: int) -> dict[int, SeriesHistory]:
    """Fetches them together, so that the database, the server and this process work at once."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        histories = threads.map(partial(api().history, limit=limit), series_ids)
        return dict(zip(series_ids, histories, strict=True))


def _follow_joins(linked: list[Series]) -> None:
    """Replaces a link to a series that was joined with one to the series that has its values."""
    kept = {name: st.query_params.get_all(name) for name in ("last", "scale", "result", "edit")}
    query = kept | {"id": [str(series.id) for series in linked]}
    st.query_params.from_dict({name: values for name, values in query.items() if values})


def _names(all_series: list[Series]) -> list[str]:
    named = zip(short_names(all_series), all_series, strict=True)
    return [f"{name} (retired)" if series.retired_at else name for name, series in named]


def _filter_series(linked: Series | None) -> tuple[list[Series], bool]:
    """Shows the filters, and returns what `_fetch_series` does. `linked` supplies the defaults."""
    resets = () if url.get("keep") == "1" else ("id",)
    resets_all = (*resets, "param", *_FILTERS)
    # A link to a retired series must find its benchmark and params in the menus.
    status = "all" if url.get("retired") == "1" or (linked and linked.retired_at) else "active"
    with pickers.controls():
        project = pickers.select_project(linked.project if linked else None, resets=resets_all)
        names = api().facets(project, status=status).benchmarks
        default = linked.benchmark if linked else None
        benchmark = pickers.select_benchmark(names, default, resets=resets_all)
        if not benchmark:
            return [], False
        facets = api().facets(project, benchmark, status=status)
        metrics, default = metric_options(facets.metrics), linked.metric if linked else None
        metric = url.select("Metric", "metric", metrics, default, resets=resets, width=150)
        filters = {"project": project, "benchmark": benchmark, "metric": metric, "status": status}
        choices = (facets.modes, facets.caches, facets.variants, facets.devices)
        for name, values in zip(_FILTERS, choices, strict=True):
            if len(values) > 1:
                options = {"": "Any"} | {value: value.removeprefix("NVIDIA ") for value in values}
                value = url.select(name.capitalize(), name, options, resets=resets, width=150)
                filters[name] = value or None
        params = {param(axis, v): (axis, v) for axis, seen in facets.axes.items() for v in seen}
        options = {text: f"{axis}={show_value(v)}" for text, (axis, v) in params.items()}
        with st.container(width="stretch", key="params"):
            selected = url.multiselect("Params", "param", options, placeholder="Any", resets=resets)
    return _fetch_series(filters, params, selected)


def _fetch_series(
    filters: dict[str, str | None], params: dict[str, tuple[str, Json]], selected: list[str]
) -> tuple[list[Series], bool]:
    """Returns the first series that match, and whether there are more.

    `params` has the axis and value of each option of Params.
    """
    # The server filters by one value for each axis. Axes with several are filtered here.
    pairs = [params[text] for text in selected]
    values_per_axis = Counter(axis for axis, _ in pairs)
    single = {axis: value for axis, value in pairs if values_per_axis[axis] == 1}
    page_size = _MAX_OFFERED + 1 if len(single) == len(selected) else 1000
    fetched = api().series(**filters, params=single, limit=page_size)
    device = filters.get("device")  # The server also matches a part of a device's name.
    matches = (s for s in fetched if has_params(s, selected) and device in (None, s.device))
    order = {text: index for index, text in enumerate(params)}
    first = sorted(
        islice(matches, _MAX_OFFERED),
        key=lambda series: [order.get(param(*pair), 0) for pair in series.params.items()],
    )
    return first, next(matches, None) is not None


def _show_histories(histories: dict[str, SeriesHistory], scale: str) -> None:
    if not any(history.points or history.failures for history in histories.values()):
        show(quiet("These series have no values."))
        return
    drawing = history_chart(histories, scale, opened=url.open_result())
    draw(drawing, "history")
    show(legend(drawing, quiet(_OLDER_LEFT_OUT) if _has_older(histories) else None))
    opened_result()
    _series_table(list(histories.values()))
    series_actions.series_controls(list(histories.values()))
    differences = [
        _DatedDifference(**vars(difference), at=change.at, job=change.job)
        for change in reversed(timeline.environment_changes(histories))
        for difference in change.differences
    ]
    # In the download, `at` and `job` are the first columns.
    rows = [{"at": row.at, "job": row.job} | vars(row) for row in differences]
    name, caption = "environment-changes", "Changes of environment"
    table(name, _ENVIRONMENT_COLUMNS, differences, caption, csv_rows=lambda: rows)
    _values_table(histories)


def _has_older(histories: dict[str, SeriesHistory]) -> bool:
    return any(history.more for history in histories.values())


def _series_table(histories: list[SeriesHistory]) -> None:
    """Shows each series' latest tracked value, baseline and noise."""
    latest = {  # Points are oldest first, so each series keeps its last value.
        history.series.id: point.value if point.job_value is None else point.job_value
        for history in histories
        for point in history.points
        if point.purpose == "tracked"
    }
    columns: list[Column[Series]] = [
        Column("Series", lambda series: link(cell_label(series), "series", id=series.id), "long"),
        Column("Device", lambda series: short_device(series.device)),
        Column("Metric", lambda series: metric_name(series.metric)),
        Column("Latest", lambda series: quantity(latest.get(series.id), series.unit), "number"),
        Column("Baseline", lambda series: quantity(series.baseline, series.unit), "number"),
        Column("Noise", lambda s: None if s.noise is None else f"{s.noise:.1%}", "number"),
        Column("Alerts at", lambda s: show_change(s.detectable) if s.detectable else "", "number"),
    ]
    rows = [history.series for history in histories]
    with_latest = [vars(series) | {"latest": latest.get(series.id)} for series in rows]
    table("series", columns, rows, csv_rows=lambda: with_latest)


def _values_table(histories: dict[str, SeriesHistory]) -> None:
    rows = []
    for name, history in histories.items():
        records: list[PlacedPoint | FailedResult] = [*history.points, *history.failures]
        rows += [_ValueRow(name, history.series.unit, record) for record in records]
    rows.sort(key=lambda row: (row.record.at, row.record.result), reverse=True)

    def csv_row(row: _ValueRow) -> object:
        run = timeline.kind_of_run(row.record)
        return {"series": row.series, "unit": row.unit, **vars(row.record), "run": run}

    heading(
        "Values", ["Latest first. ", _OLDER_LEFT_OUT] if _has_older(histories) else "Latest first"
    )
    table("values", _VALUE_COLUMNS, rows, csv_rows=lambda: map(csv_row, rows))


def _commit(record: PlacedPoint | FailedResult) -> str | None:
    subject = record.subject if isinstance(record, PlacedPoint) else None
    return badges.commit(record.commit, record.tags, subject)
