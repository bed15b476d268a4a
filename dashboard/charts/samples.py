"""A chart of one result's samples of one metric, in the order in which they were taken."""

from collections.abc import Sequence
from statistics import median

import altair as alt

from warpwatch_dashboard import theme
from warpwatch_dashboard.viewmodels.labels import metric_name, quantity

from .base import Drawing, axis_title, layer, tooltips, unit_for, value_axis


def samples_chart(metric: str, samples: Sequence[float], unit: str) -> Drawing:
    size, unit_name = unit_for(samples, unit)
    rows = [
        {"x": number, "y": value / size, "value_text": quantity(value, unit)}
        for number, value in enumerate(samples, 1)
    ]
    middle = median(samples)
    x = alt.X("x:Q").scale(zero=False, nice=False, padding=12)
    x = x.axis(title=f"{len(rows)} samples; the line is their median", tickMinStep=1, grid=False)
    title = axis_title(metric_name(metric), unit_name)
    y = value_axis(title, [value / size for value in samples], is_log=False)
    dots = layer("samples").mark_circle(color=theme.LINES[0])
    rule = layer("median").mark_rule(color=theme.QUIET).encode(y)
    chart = alt.layer(rule, dots.encode(x, y, tooltip=tooltips("value_text")), height=240)
    description = f"{len(rows)} samples of {metric}, with a median of {quantity(middle, unit)}"
    return Drawing(chart, {"samples": rows, "median": [{"y": middle / size}]}, description)
