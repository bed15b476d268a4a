"""The history chart: series over time, with noise bands, steps, failures and environment changes.

`viewmodels/timeline.py` makes the datasets. This module has one layer for each dataset.
"""

from collections.abc import Mapping
from typing import Any

import altair as alt
from markupsafe import Markup

from warpwatch.model.api.series_history import SeriesHistory
from warpwatch_dashboard import theme
from warpwatch_dashboard.markup import Content, quiet, tag
from warpwatch_dashboard.viewmodels import timeline
from warpwatch_dashboard.viewmodels.labels import metric_name

from . import base
from .base import Drawing, clickable, layer, tooltips

_HEIGHT = 330
_LABEL_HEIGHT = 16
_MAX_LARGE_MARKS = 90
"""Lines with more values than this get small marks."""
_MINUTE, _DAY = 60_000, 86_400_000
_TIME_FORMATS = {15 * _MINUTE: "%H:%M:%S", 8 * _DAY: "%a %H:%M", 240 * _DAY: "%-d %b"}
"""The tick format for a time axis that spans less than this many milliseconds."""
_TOP = alt.value(0)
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
    styles = base.line_styles(list(histories))
    is_sparse = len(data["values"]) < _MAX_LARGE_MARKS * len(series)
    layers = _event_layers(
        x, styles["color"] if len(series) > 1 else alt.value(theme.QUIET)
    ) | _value_layers(x, y, styles, is_sparse)
    description = f"{name} over time, for {len(series)} series"
    return base.stack(layers, data, _HEIGHT, description, list(histories))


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


def _event_layers(x: alt.X, step_colour: Any) -> dict[str, Any]:
    """Returns the vertical rules, with their labels."""
    changed, steps, marked = (layer(name).encode(x) for name in ("environments", "steps", "marked"))
    label: dict[str, Any] = {"y": _TOP, "text": "label:N"}
    # A label is on the side of its rule that has more room. Each series has its own row of labels.
    beside: dict[str, Any] = {
        "align": alt.ExprRef("datum.is_early ? 'left' : 'right'"),
        "dx": alt.ExprRef("datum.is_early ? 8 : -8"),
        "dy": alt.ExprRef(f"{_LABEL_HEIGHT} * (datum.row + 1)"),
        "limit": alt.ExprRef("width / 2"),
        "fontSize": 13,
    }
    return {
        "environments": alt.layer(
            changed.mark_rule(color=theme.DOUBT, strokeDash=[4, 4]),
            changed.mark_text(
                dy=-16, limit=alt.ExprRef("min(170, width / 3)"), color=theme.DOUBT, fontSize=13
            ).encode(**label),
            changed.mark_point(
                shape="triangle-down", filled=True, size=130, color=theme.DOUBT, opacity=1
            ).encode(y=_TOP, tooltip=tooltips("changed")),
        ),
        "steps": alt.layer(
            steps.mark_rule(color=theme.QUIET),
            steps.mark_text(**beside).encode(color=step_colour, tooltip=tooltips("step"), **label),
        ),
        "marked": alt.layer(
            marked.mark_rule(color=theme.WORSE, strokeWidth=2, opacity=0.7),
            marked.mark_text(color=theme.WORSE, fontWeight=600, **beside).encode(**label),
        ),
    }


def _value_layers(x: alt.X, y: alt.Y, styles: dict[str, Any], is_sparse: bool) -> dict[str, Any]:
    """Returns the bands, lines and marks, from back to front."""
    segment = {"color": styles["color"], "detail": "segment:N"}
    band = layer("band").mark_area(opacity=0.15, interpolate="step", clip=True)
    line = layer("values").mark_line(strokeWidth=1.5).encode(x, y, order="order:Q", **segment)
    dots = layer("values").mark_point(filled=True, size=55 if is_sparse else 14, opacity=1)
    # These circles are invisible. They are larger than the marks, and so easier to click.
    areas = layer("points").mark_circle(size=260 if is_sparse else 70, opacity=0, cursor="pointer")
    tooltip = tooltips("series", "value_text", "run", "commit")
    return {
        "band": band.encode(x, y, y2="high:Q", **segment),
        "others": layer("others").mark_point(size=80, strokeWidth=1.5).encode(x, y, **styles),
        "values": alt.layer(line, dots.encode(x, y, **styles)),
        "opened": layer("opened").mark_point(size=400, color=theme.QUIET).encode(x, y),
        "points": clickable(areas.encode(x, y, tooltip=tooltip)),
        "failures": base.failure_crosses(x, tooltips("series", "run", "reason", "commit")),
    }
