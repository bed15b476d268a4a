"""Scaling curves: a metric along one axis, with a line for each step of another."""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise

import altair as alt

from warpwatch.model.labels import cell_label, printable
from warpwatch_dashboard.viewmodels.grid import GridEntry, are_numbers
from warpwatch_dashboard.viewmodels.grid_axes import Axis, Step
from warpwatch_dashboard.viewmodels.labels import metric_name, quantity

from . import base
from .base import Drawing, clickable, layer, unit_for, value_axis

_LOG_SCALE_RATIO = 8
"""An axis is logarithmic if its largest value is at least this many times its smallest."""
_MAX_LABEL_LENGTH = 18
"""A longer label is broken into lines at its commas."""


def scaling_chart(
    lines: Mapping[str, Sequence[GridEntry]], along: Axis, metric: str, unit: str
) -> Drawing:
    """Returns the chart. `lines` has each line's entries."""
    cells = [entry for entries in lines.values() for entry in entries]
    values = [entry.value for entry in cells if entry.value is not None]
    size, unit_name = unit_for(values, unit)
    marked = [entry for entry in cells if entry.value is not None or entry.has_failed]
    places, x = _x_axis(printable(along.title), list(along.split(marked)))
    rows = [
        {
            "x": places[step],
            "y": None if entry.value is None else entry.value / size,
            "line": name,
            "cell": cell_label(entry.cell),
            "value_text": entry.why_missing or quantity(entry.value, unit),
            "result": entry.cell.result,
            "has_failed": entry.has_failed,
        }
        for name, entries in lines.items()
        for entry in entries
        if (step := along.step_of(entry)) in places
    ]
    title = base.axis_title(metric_name(metric), unit_name)
    is_log = unit == "s" and _is_wide(values)
    y = value_axis(title, [value / size for value in values], is_log=is_log, from_zero=True)
    styles = base.line_styles(list(lines))
    tooltip = base.tooltips("cell", "value_text")
    marks = layer("cells").mark_point(filled=True, size=90, opacity=1, cursor="pointer")
    layers = [
        layer("cells").mark_line(strokeWidth=2).encode(x, y, color=styles["color"]),
        clickable(marks.encode(x, y, tooltip=tooltip, **styles)),
    ]
    if failures := [row for row in rows if row["has_failed"]]:
        layers.append(base.failure_crosses(x, tooltip))
    data = {"cells": rows, "failures": failures}
    description = f"{metric_name(metric)} along one axis"
    return Drawing(alt.layer(*layers, height=420), data, description, list(lines))


def _x_axis(title: str, steps: list[Step]) -> tuple[dict[Step, float], alt.X]:
    """Returns each step's place on the axis, and the axis. A label is the step's exact text."""
    texts = [printable(", ".join(step)) for step in steps]
    is_numeric = are_numbers(texts) and len(set(map(float, texts))) == len(texts)
    numbers = list(map(float, texts if is_numeric else range(len(steps))))
    labels = [text.split(",") if len(text) > _MAX_LABEL_LENGTH else text for text in texts]
    gaps = [after - before for before, after in pairwise(numbers)]
    is_log = _is_wide(numbers) and max(gaps) > 2 * min(gaps)  # Even steps stay linear.
    # Vega's number formats would round a label to the precision of the axis as a whole.
    label = f"{json.dumps(labels)}[indexof({json.dumps(numbers)}, datum.value)]"
    x = alt.X("x:Q").axis(
        title=title,
        values=numbers,
        labelExpr=label,
        labelOverlap="greedy",
        labelSeparation=8,
        labelLimit=130,
        labelFlush=False,
        titleLimit=alt.ExprRef("width"),
    )
    x = x.scale(type="log" if is_log else "linear", zero=False, nice=False, padding=30)
    return dict(zip(steps, numbers, strict=True)), x


def _is_wide(values: Sequence[float]) -> bool:
    return bool(values) and min(values) > 0 and max(values) >= _LOG_SCALE_RATIO * min(values)
