"""The roofline chart: each cell's FLOP/s against its FLOP per byte, under the GPU's peak rates."""

import math
from collections.abc import Sequence
from statistics import median

import altair as alt

from warpwatch.model.api.job_values import Rates
from warpwatch.model.axis_values import show_value
from warpwatch.model.cell import PROVIDER
from warpwatch.model.labels import cell_label
from warpwatch_dashboard import theme
from warpwatch_dashboard.viewmodels.labels import quantity
from warpwatch_dashboard.viewmodels.timeline import Datasets, Row

from . import base
from .base import Drawing, clickable, layer

_SAME_CEILING_RATIO = 1.25
"""Ceilings within this ratio of each other are drawn as one.

They differ slightly between workers, and between dtypes that run on the same hardware units.
"""
_MAX_DTYPES_IN_LABEL = 3


def roofline_chart(cells: Sequence[Rates], benchmark: str) -> Drawing:
    """Returns the chart for cells of one device model. Only `benchmark`'s cells are coloured."""
    size, unit = base.unit_for([cell.flops for cell in cells], "FLOP/s")
    data: Datasets = {"chosen": [], "rest": [], **_roofs(cells, size)}
    for cell in cells:
        row = {
            "x": cell.flops / cell.bandwidth,
            "y": cell.flops / size,
            "line": show_value(cell.params.get(PROVIDER, benchmark)),
            "cell": cell_label(cell),
            "rates": f"{quantity(cell.flops, 'FLOP/s')}, {quantity(cell.bandwidth, 'B/s')}",
            "result": cell.result,
        }
        data["chosen" if cell.benchmark == benchmark else "rest"].append(row)
    drawn = data["chosen"] + data["rest"] + data["roofs"]
    ticks = base.log_ticks([row["x"] for row in drawn])
    x = alt.X("x:Q").scale(type="log", nice=False, padding=10)
    x = x.axis(title="FLOP per byte", values=ticks, format=base.EXACT_FORMAT, labelOverlap="greedy")
    y = base.value_axis(unit, [row["y"] for row in drawn], is_log=True)
    names = list(dict.fromkeys(row["line"] for row in data["chosen"]))
    names = names if len(names) <= base.MAX_LINES else []
    styles = base.line_styles(names) if names else {}
    tooltip = base.tooltips("cell", "rates")
    rest = layer("rest").mark_circle(size=45, color=theme.QUIET, opacity=0.45, cursor="pointer")
    chosen = layer("chosen").mark_point(filled=True, size=110, opacity=0.95, cursor="pointer")
    offset = alt.ExprRef("datum.is_under ? 10 : -9")
    labels = layer("labels").mark_text(color=theme.QUIET, fontSize=13, dy=offset, align="right")
    layers = {
        "roofs": layer("roofs").mark_line(color=theme.QUIET).encode(x, y, detail="roof:N"),
        "labels": labels.encode(x, y, text="label:N"),
        "rest": clickable(rest.encode(x, y, tooltip=tooltip), "_other"),
        "chosen": clickable(chosen.encode(x, y, tooltip=tooltip, **styles)),
    }
    return base.stack(layers, data, 500, f"A roofline of {len(cells)} cells", names)


def _roofs(cells: Sequence[Rates], size: float) -> Datasets:
    """Returns the lines and their labels. Each line rises with the bandwidth up to its ceiling."""
    bandwidths = [cell.bandwidth_ceiling for cell in cells if cell.bandwidth_ceiling]
    ceilings = _ceilings(cells)
    if not (bandwidths and ceilings):
        return {"roofs": [], "labels": []}
    slope, peaks = median(bandwidths), list(ceilings)
    intensities = [cell.flops / cell.bandwidth for cell in cells]
    # A line bends at x = peak / slope. The factors leave room for the slope and for the labels.
    left = min(*intensities, peaks[0] / slope / 4) / 1.6
    right = max(*intensities, peaks[-1] / slope) * 3
    roofs = [
        {"x": x, "y": min(x * slope, peak) / size, "roof": number}
        for number, peak in enumerate(peaks)
        for x in (left, peak / slope, right)
    ]
    # A label goes under its line if the next line is close above it.
    labels: list[Row] = [
        {"x": right, "y": peak / size, "label": ceilings[peak], "is_under": above < peak * 2}
        for peak, above in zip(peaks, [*peaks[1:], math.inf], strict=True)
    ]
    middle, text = (left * peaks[-1] / slope) ** 0.5, quantity(slope, "B/s")
    labels.append({"x": middle, "y": middle * slope / size, "label": text, "is_under": False})
    return {"roofs": roofs, "labels": labels}


def _ceilings(cells: Sequence[Rates]) -> dict[float, str]:
    """Groups the cells' FLOP/s ceilings. Returns each group's median and label, lowest first."""
    groups: list[list[tuple[float, Rates]]] = []
    pairs = [(cell.flops_ceiling, cell) for cell in cells if cell.flops_ceiling]
    lowest_in_group = 0.0
    for ceiling, cell in sorted(pairs, key=lambda pair: pair[0]):
        if not groups or ceiling > lowest_in_group * _SAME_CEILING_RATIO:
            groups.append([])
            lowest_in_group = ceiling
        groups[-1].append((ceiling, cell))
    labels = {}
    for group in groups:
        peak = median(ceiling for ceiling, _ in group)
        dtypes = sorted(
            {show_value(cell.params["dtype"]) for _, cell in group if "dtype" in cell.params}
        )
        prefix = f"{', '.join(dtypes)}: " if 0 < len(dtypes) <= _MAX_DTYPES_IN_LABEL else ""
        labels[peak] = prefix + quantity(peak, "FLOP/s")
    return labels
