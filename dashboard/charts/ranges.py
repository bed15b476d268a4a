"""A chart of ratios: one row for each, with a dot for its value and a bar for its range.

It is HTML, so that a long name wraps and can be a link. On a phone, each bar is under its name.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files

import streamlit as st
from markupsafe import Markup

from warpwatch_dashboard.markup import Content, quiet, show, tag

_STYLE = files(__package__).joinpath("ranges.css").read_text()
_MIN_SPAN = math.log(1.02)
_MIN_TICK_GAP = 0.17
"""As a share of the axis. It leaves room for the labels on a phone."""
_ROUND_FACTORS = (1000, 100, 10, 2, 5, 20, 50, 3, 1.5, 1.2, 1.1, 1.05, 1.02, 1.01)
"""The ticks above 1×, in the order in which they are placed if there is room."""
_ROUND_FRACTIONS = (0.001, 0.01, 0.1, 0.5, 0.2, 0.05, 0.02, 0.3, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)


@dataclass(frozen=True)
class Range:
    """One row of the chart. `value`, `low` and `high` are positive ratios, and 1 is no change."""

    name: Content
    value: float
    low: float
    high: float
    text: str
    """Written beside the bar."""
    tone: str
    details: str | None
    """The text of the tooltip."""


def draw_ranges(ranges: Sequence[Range], title: str) -> None:
    """Adds the chart. Its axis is logarithmic, so 0.5× and 2× are equally far from 1×."""
    logs = [0, *(math.log(end) for row in ranges for end in (row.low, row.value, row.high))]
    span = max(max(logs) - min(logs), _MIN_SPAN)

    def place(ratio: float) -> float:
        return (math.log(ratio) - min(logs)) / span

    ticks = _ticks(place)
    labels = (_at("span.tick", place(tick), f"{tick:g}×") for tick in ticks)
    axis = tag("div.range.scale", quiet(title), tag("div.track", labels))
    rules = [_at("span.rule.level" if tick == 1 else "span.rule", place(tick)) for tick in ticks]
    rows = (_row(row, place, rules) for row in ranges)
    st.html(f"<style>{_STYLE}</style>")
    show(tag("div.ranges", axis, tag("div", rows, role="list", aria_label=title), tabindex=0))


def _ticks(place: Callable[[float], float]) -> list[float]:
    ticks = [1.0]
    for tick in (*_ROUND_FACTORS, *_ROUND_FRACTIONS):
        has_room = all(abs(place(tick) - place(other)) >= _MIN_TICK_GAP for other in ticks)
        if has_room and 0 <= place(tick) <= 1:
            ticks.append(tick)
    return sorted(ticks)


def _row(row: Range, place: Callable[[float], float], rules: Content) -> Markup:
    low, high = place(row.low), place(row.high)
    bar = tag("span.interval", style=f"left: {low:.2%}; width: {high - low:.2%}")
    track = tag("div.track", rules, bar, _at("span.dot", place(row.value)), title=row.details)
    cells = (tag("div.label", row.name), track, tag("div.toned", row.text))
    return tag(f"div.range.{row.tone}", cells, role="listitem")


def _at(selector: str, share: float, text: str | None = None) -> Markup:
    return tag(selector, text, style=f"left: {share:.2%}")
