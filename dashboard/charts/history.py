"""The history chart: series over time, with noise bands, steps, failures and environment changes.

`viewmodels/timeline.py` makes the datasets. This module has one layer for each dataset.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import altair as alt
from markupsafe import Markup

from warpwatch.model.api.series_history import SeriesHistory
from warpwatch_dashboard import theme
from warpwatch_dashboard.markup import Content, quiet, tag
from warpwatch_dashboard.viewmodels import timeline
from warpwatch_dashboard.viewmodels.labels import metric_name

from . import base
from .base import Drawing, PlainLayer, clickable, layer, plain_layer, tooltips

_HEIGHT = 330
_LABEL_HEIGHT = 16
_MAX_LARGE_MARKS = 90
"""Lines with more values than this get small marks."""
_MINUTE, _DAY = 60_000, 86_400_000
_TIME_FORMATS = {15 * _MINUTE: "%H:%M:%S", 8 * _DAY: "%a %H:%M", 240 * _DAY: "%-d %b"}
"""The tick format for a time axis that spans less than this many milliseconds."""
_TOP = {"value": 0}
_LEGEND = {
    "values": ("busy", "●", "tracked run"),
    "others": ("busy", "○", "re-run, or not in the baseline"),
    "band": ("band", "", "noise band"),
    "steps": ("quiet", "│", "change point"),
    "environments": ("doubt", "▼", "environment changed"),
    "failures": ("worse", "✕", "failed"),
}
"""For each dataset, the colour, sign and meaning of its marks."""


def history_chart(
    histories: Mapping[str, SeriesHistory],
    scale: str = "linear",
    *,
    marked: tuple[int | None, str] | None = None,
    opened: int | None = None,
) -> Drawing:
    """Returns the chart, with a line for each named history. `scale` is linear, log or relative.

    `marked` is a result and a label, drawn as a red rule. The result `opened` gets a ring.
    """
    series = [history.series for history in histories.values()]
    is_relative = scale == "relative"
    values = [point.value for history in histories.values() for point in history.points]
    size, unit = base.unit_for(values, series[0].unit)

    def divisor(history: SeriesHistory) -> float:
        return timeline.starting_level(history) / 100 if is_relative else size

    data = timeline.datasets(histories, divisor, marked, opened)
    name = " and ".join(dict.fromkeys(metric_name(each.metric) for each in series))
    title = base.axis_title(name, "% of its start" if is_relative else unit)
    x = _time_axis(timeline.time_span(data))
    y = base.value_axis(title, timeline.value_range(data), is_log=scale == "log")
    styles = {name: each.to_dict() for name, each in base.line_styles(list(histories)).items()}
    is_sparse = len(data["values"]) < _MAX_LARGE_MARKS * len(series)
    place = {"x": x.to_dict(), "y": y.to_dict()}
    step_colour = styles["color"] if len(series) > 1 else {"value": theme.QUIET}
    layers = _event_layers(place["x"], step_colour) + _value_layers(place, styles, is_sparse)
    description = f"{name} over time, for {len(series)} series"
    clickable_layers = _clickable_layers(x, y, is_sparse)
    drawing = base.stack(clickable_layers, data, _HEIGHT, description, list(histories))
    return replace(drawing, behind=[each for each in layers if data[each["data"]["name"]]])


def legend(drawing: Drawing, *more: Content) -> Markup:
    """Returns a line that explains the kinds of marks in this chart, followed by `more`."""
    marks = (
        tag("span", tag(f"span.toned.{tone}", sign), " ", quiet(meaning))
        for dataset, (tone, sign, meaning) in _LEGEND.items()
        if drawing.datasets[dataset]
    )
    return tag("div.key", marks, quiet("Click a mark for its details."), more)


def _time_axis(span: float) -> alt.X:
    ticks = next((text for limit, text in _TIME_FORMATS.items() if span < limit), "%-d %b %Y")
    axis = alt.Axis(
        title=None,
        grid=False,
        tickCount=7,
        format=ticks,
        labelBound=True,
        labelOverlap="greedy",
        labelSeparation=8,
    )
    return alt.X("at:T", axis=axis).scale(padding=40)


def _event_layers(x: Any, step_colour: Any) -> list[PlainLayer]:
    """Returns the vertical rules, with their labels."""
    rule, at_top = {"x": x}, {"x": x, "y": _TOP}
    label = at_top | {"text": {"field": "label", "type": "nominal"}}
    # A label is on the side of its rule that has more room. Each series has its own row of labels.
    beside = {
        "align": {"expr": "datum.is_early ? 'left' : 'right'"},
        "dx": {"expr": "datum.is_early ? 8 : -8"},
        "dy": {"expr": f"{_LABEL_HEIGHT} * (datum.row + 1)"},
        "limit": {"expr": "width / 2"},
        "fontSize": 13,
    }
    above = {"dy": -16, "limit": {"expr": "min(170, width / 3)"}, "fontSize": 13}
    triangle = {"shape": "triangle-down", "filled": True, "size": 130, "opacity": 1}
    changed, step = ({"tooltip": [tooltips(name)[0].to_dict()]} for name in ("changed", "step"))
    return [
        plain_layer("environments", "rule", rule, color=theme.DOUBT, strokeDash=[4, 4]),
        plain_layer("environments", "text", label, color=theme.DOUBT, **above),
        plain_layer("environments", "point", at_top | changed, color=theme.DOUBT, **triangle),
        plain_layer("steps", "rule", rule, color=theme.QUIET),
        plain_layer("steps", "text", label | step | {"color": step_colour}, **beside),
        plain_layer("marked", "rule", rule, color=theme.WORSE, strokeWidth=2, opacity=0.7),
        plain_layer("marked", "text", label, color=theme.WORSE, fontWeight=600, **beside),
    ]


def _value_layers(
    place: dict[str, Any], styles: dict[str, Any], is_sparse: bool
) -> list[PlainLayer]:
    """Returns the bands, lines and marks, from back to front. `place` encodes `x` and `y`."""
    segment = place | {"color": styles["color"], "detail": {"field": "segment", "type": "nominal"}}
    band = segment | {"y2": {"field": "high"}}
    line = segment | {"order": {"field": "order", "type": "quantitative"}}
    marks, size = place | styles, 55 if is_sparse else 14
    return [
        plain_layer("band", "area", band, opacity=0.15, interpolate="step", clip=True),
        plain_layer("others", "point", marks, size=80, strokeWidth=1.5),
        plain_layer("values", "line", line, strokeWidth=1.5),
        plain_layer("values", "point", marks, filled=True, size=size, opacity=1),
        plain_layer("opened", "point", place, size=400, color=theme.QUIET),
    ]


def _clickable_layers(x: alt.X, y: alt.Y, is_sparse: bool) -> dict[str, alt.Chart]:
    # These circles are invisible. They are larger than the marks, and so easier to click.
    areas = layer("points").mark_circle(size=260 if is_sparse else 70, opacity=0, cursor="pointer")
    tooltip = tooltips("series", "value_text", "run", "commit")
    return {
        "points": clickable(areas.encode(x, y, tooltip=tooltip)),
        "failures": base.failure_crosses(x, tooltips("series", "run", "reason", "commit")),
    }
