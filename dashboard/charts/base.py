"""What all charts share: datasets, units, axes, line styles, and clicks that open a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt
import streamlit as st
from altair.utils import schemapi

from warpwatch.model.labels import printable
from warpwatch.model.units import scale_for
from warpwatch_dashboard import theme
from warpwatch_dashboard.markup import quiet, show, tag
from warpwatch_dashboard.session import url
from warpwatch_dashboard.viewmodels.timeline import Datasets, Row

# Otherwise Altair validates each part of a chart as it is made. The tests validate whole charts.
schemapi.disable_debug_mode()

MAX_LINES = len(theme.LINES)

EXACT_FORMAT = ",.12~r"
"""For the labels of an axis. Without a precision, Vega would write 256 as 300."""

PlainLayer = dict[str, Any]
"""A layer in Vega-Lite's JSON. For a chart of many layers, Altair takes longer than the data."""

# The SVG path of the mark for a failure.
_CROSS = "M-1,-1L1,1M-1,1L1,-1"


@dataclass(frozen=True)
class Drawing:
    """An Altair chart, with the datasets that its layers refer to by name."""

    chart: alt.LayerChart | alt.FacetChart
    datasets: Datasets
    """Not part of `chart`, because Altair would validate each row, which is ten times slower."""
    description: str
    """For screen readers."""
    lines: Sequence[str] = ()
    """The names that were given to `line_styles`. If there are several, they get a legend."""
    behind: Sequence[PlainLayer] = ()
    """More layers for a layered `chart`, which are drawn before its own."""

    def spec(self) -> dict[str, Any]:
        """Returns the complete Vega-Lite specification."""
        datasets = {name: list(map(_printable, rows)) for name, rows in self.datasets.items()}
        # A description of each mark would be slow to make, and useless with a screen reader.
        config = {"mark": {"aria": False}}
        spec: dict[str, Any] = self.chart.to_dict(validate=False) | {
            "datasets": datasets,
            "config": config,
        }
        return spec | {"layer": [*self.behind, *spec["layer"]]} if self.behind else spec


def _printable(row: Row) -> Row:
    for value in row.values():
        if isinstance(value, str) and not value.isprintable():
            return {name: printable(v) if isinstance(v, str) else v for name, v in row.items()}
    return row


def layer(dataset: str) -> alt.Chart:
    """Returns an empty layer that draws the dataset of this name."""
    return alt.Chart(alt.NamedData(name=dataset))


def plain_layer(dataset: str, mark: str, encoding: dict[str, Any], **style: Any) -> PlainLayer:
    """Returns a layer that draws the dataset of this name. `style` has the mark's properties."""
    return {"data": {"name": dataset}, "mark": {"type": mark, **style}, "encoding": encoding}


def stack(
    layers: dict[str, Any], datasets: Datasets, height: int, description: str, lines: Sequence[str]
) -> Drawing:
    """Combines `layers`, which are keyed by dataset. A layer without any rows is left out."""
    chart = alt.layer(*(part for name, part in layers.items() if datasets[name]), height=height)
    return Drawing(chart, datasets, description, lines)


def unit_for(values: Sequence[float], unit: str) -> tuple[float, str]:
    """Returns a divisor that suits `values`, and the resulting unit, such as `(1e-6, "µs")`."""
    if unit == "ratio":
        return 0.01, "%"
    return scale_for(sorted(values)[len(values) // 2] if values else 0, unit)


def log_ticks(values: Sequence[float]) -> Any:
    """Returns round ticks for a logarithmic axis. For a narrow range, Vega chooses them."""
    ratio = max(values) / min(values)
    steps = (1,) if ratio > 3000 else (1, 2, 5)
    ticks = [float(f"{step}e{power}") for power in range(-6, 10) for step in steps]
    return ticks if ratio >= 4 else alt.Undefined


def value_axis(
    title: str, values: Sequence[float], *, is_log: bool, from_zero: bool = False
) -> alt.Y:
    """Returns the axis for the field `y`. `is_log` applies only if all `values` are positive."""
    scale: dict[str, Any] = {"nice": False, "padding": 30}
    if values:
        low, high = min(values), max(values)
        if low == high:  # An axis needs a range, even if all the values are equal or zero.
            low, high = low - abs(low) / 20, high + abs(high) / 20 or 1
        scale["domain"] = [low, high]
    if is_log and values and min(values) > 0:
        axis = alt.Axis(title=title, values=log_ticks(values), format=EXACT_FORMAT)
        return alt.Y("y:Q", axis=axis).scale(type="log", **scale)
    # The padding can reach below zero. That part has no labels, unless a value is negative.
    label = "datum.label" if min(values, default=0) < 0 else "datum.value < 0 ? '' : datum.label"
    y = alt.Y("y:Q").axis(title=title, tickCount=6, labelExpr=label)
    return y if from_zero else y.scale(zero=False, **scale)


def tooltips(*fields: str) -> list[alt.Tooltip]:
    """Returns a tooltip line for each text field, titled with its name without `_text`."""
    return [alt.Tooltip(f"{field}:N", title=field.removesuffix("_text")) for field in fields]


def axis_title(name: str, unit: str) -> str:
    return printable(f"{name} ({unit})" if unit else name)


def line_styles(names: Sequence[str]) -> dict[str, Any]:
    """Returns encodings that give a colour and a shape to each value of the field `line`."""
    domain = [printable(name) for name in names]
    return {
        "color": alt.Color("line:N").scale(domain=domain, range=theme.LINES).legend(None),
        "shape": alt.Shape("line:N").scale(domain=domain, range=theme.SHAPES).legend(None),
    }


def failure_crosses(x: alt.X, tooltip: list[alt.Tooltip]) -> alt.Chart:
    """Returns a layer that draws the dataset `failures` as crosses along the bottom edge."""
    marks = layer("failures").mark_point(
        shape=_CROSS, size=110, strokeWidth=2.2, color=theme.WORSE, opacity=1, cursor="pointer"
    )
    y = alt.value({"expr": "height - 10"})
    return clickable(marks.encode(x, y=y, tooltip=tooltip), "_failure")


def clickable(marks: alt.Chart, name: str = "") -> alt.Chart:
    """Makes a click on a mark open its `result`. Each clickable layer needs its own `name`."""
    click = alt.selection_point(f"clicked{name}", fields=["result"], toggle=False, clear=False)
    with_click: alt.Chart = marks.add_params(click)
    return with_click


def draw(drawing: Drawing, key: str) -> None:
    """Adds a chart to the page. A click on a result's mark puts that result in the URL."""
    _draw_chart(drawing, key)
    if len(drawing.lines) > 1:
        # Vega's own legend cannot wrap, so on a phone it would leave no room for the chart.
        styled = zip(drawing.lines, theme.LINES, theme.SHAPE_SIGNS, strict=False)
        entries = (
            tag("span", tag("span", sign, style=f"color: {colour}"), " ", quiet(name))
            for name, colour, sign in styled
        )
        show(tag("div.key", entries, role="group", aria_label="lines"))


def _draw_chart(drawing: Drawing, key: str) -> None:
    spec = drawing.spec()
    if "params" not in spec:  # No layer is clickable.
        st.vega_lite_chart(spec=spec, width="stretch", alt=drawing.description)
        return

    # A new key resets the chart's selection, so that the same mark can be clicked again.
    key = f"{key} at {url.open_result()}"

    def open_result() -> None:
        for picked in filter(None, st.session_state[key]["selection"].values()):
            if result := picked[0].get("result"):
                url.update("result", int(result))

    st.vega_lite_chart(
        spec=spec, width="stretch", alt=drawing.description, key=key, on_select=open_result
    )
