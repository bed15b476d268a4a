"""A heat map. It is an HTML table, so that each value can be read, copied and clicked."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup

from warpwatch_dashboard.markup import Content, quiet, tag
from warpwatch_dashboard.viewmodels.grid import GridEntry
from warpwatch_dashboard.viewmodels.grid_axes import Axis

_MAX_OPACITY = 55
"""In percent. Text is still readable on this much colour, in the light and in the dark theme."""
_MIN_FULL_SCALE, _MAX_FULL_SCALE = 0.25, math.log(3)
"""The limits of the log ratio that gets the full colour.

Without the minimum, pure noise would be coloured as strongly as a regression. Without the maximum,
one outlier would make all the other cells pale.
"""


@dataclass(frozen=True)
class Shading:
    """How a heat map colours its values, and writes them as text."""

    kind: Literal["amount", "change", "rise", "speed-up"]
    """For a `change`, an increase is worse. For a `rise`, an increase is better."""
    write: Callable[[float], str]

    def depths(self, values: Sequence[float]) -> Callable[[float], float]:
        """Returns a function from a value to its depth of colour, scaled to fit `values`.

        The depth is from 0 to 1 for an amount. Otherwise it is from -1 (worst) to 1 (best).
        """
        if self.kind == "amount":
            scale = math.log if min(values) > 0 else float
            low, high = scale(min(values)), scale(max(values))
            return lambda value: 0.1 + 0.9 * (scale(value) - low) / ((high - low) or 1)
        gain = _GAINS[self.kind]
        largest = max(abs(gain(value)) for value in values)
        full_scale = min(max(largest, _MIN_FULL_SCALE), _MAX_FULL_SCALE)
        return lambda value: max(-1, min(gain(value) / full_scale, 1))

    def colour(self, depth: float) -> str:
        tone = "busy" if self.kind == "amount" else "better" if depth > 0 else "worse"
        return f"color-mix(in srgb, var(--{tone}) {abs(depth) * _MAX_OPACITY:.0f}%, transparent)"


def _log_ratio(share: float) -> float:
    """Returns the logarithm of after / before. It is finite even if the value fell to zero."""
    return math.log(max(1 + share, 1e-3))


_GAINS: dict[str, Callable[[float], float]] = {
    "speed-up": math.log,
    "rise": _log_ratio,
    "change": lambda share: -_log_ratio(share),
}
"""Each converts a value to a logarithmic scale, on which positive is better."""


def heat_map(
    entries: Sequence[GridEntry],
    x: Axis,
    y: Axis,
    shading: Shading,
    link: Callable[[Content, int], Markup],
) -> Markup:
    """Returns the table, with a legend. `link(text, result)` makes the link in each cell.

    `x` and `y` are the axes of the columns and rows. Each dimension gets its own headings.
    """
    columns, rows = list(x.split(entries)), list(y.split(entries))
    by_position = {(x.step_of(entry), y.step_of(entry)): entry for entry in entries}
    values = [entry.value for entry in entries if entry.value is not None]
    depth = shading.depths(values or [1.0])

    def cell(entry: GridEntry | None) -> Markup:
        if entry is None:
            return tag("td", quiet("not run"))
        if entry.has_failed:
            status = tag("span.toned.worse", f"✕ {entry.why_missing}")
            return tag("td.failed", link(status, entry.cell.result))
        if entry.value is None:
            return tag("td", link(quiet(entry.why_missing), entry.cell.result))
        shade = f"box-shadow: inset 0 0 0 100vw {shading.colour(depth(entry.value))}"
        return tag("td", link(shading.write(entry.value), entry.cell.result), style=shade)

    width = max(len(y.names), 1)
    corner = [tag("th.corner", quiet(name, " ↓" if name else None)) for name in y.names or [""]]
    x_title = tag("th.axis", quiet(x.title, " →" if x.names else None), colspan=len(columns))
    head = [tag("tr", tag("th", colspan=width), x_title)]
    # One line of headings for each of the columns' dimensions. The last line names the rows' too.
    lines = list(zip(*(column or ("",) for column in columns), strict=True))
    for line in lines:
        start = corner if line is lines[-1] else [tag("th", colspan=width)]
        head.append(tag("tr", start, (tag("th", text, scope="col") for text in line)))
    body = (
        tag(
            "tr",
            (tag("th", text, scope="row") for text in row or ("",)),
            (cell(by_position.get((column, row))) for column in columns),
        )
        for row in rows
    )
    table = tag("table.heat", tag("thead", head), tag("tbody", body), aria_label="heat map")
    return tag("div", tag("div.across", table), _legend(values, shading, depth) if values else None)


def _legend(values: list[float], shading: Shading, depth: Callable[[float], float]) -> Markup:
    low, high = depth(min(values)), depth(max(values))
    stops = [shading.colour(low + (high - low) * step / 8) for step in range(9)]
    ramp = tag("span.ramp", style=f"background: linear-gradient(90deg, {', '.join(stops)})")
    scale = quiet(shading.write(min(values)), ramp, shading.write(max(values)))
    return tag("p.key", scale if low != high else None, quiet("Click a cell for its details."))
