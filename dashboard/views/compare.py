"""The Compare page: two jobs, commits, variants or device models, from stored results."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import streamlit as st

from warpwatch.client.transport import ClientError
from warpwatch.model.api.comparison import OUTCOMES, Comparison, ComparisonRow, Side
from warpwatch.model.labels import cell_label, short_device
from warpwatch.model.units import show_change, show_count, show_percent
from warpwatch_dashboard.charts.base import draw
from warpwatch_dashboard.charts.ranges import Range, ranges_chart
from warpwatch_dashboard.components import badges, comparison_sides, pickers
from warpwatch_dashboard.components.tables import Column, table
from warpwatch_dashboard.markup import Content, dotted, heading, link, quiet, show, tag, title
from warpwatch_dashboard.session import url
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.labels import first_line, metric_name, quantity
from warpwatch_dashboard.viewmodels.series_query import filters_for
from warpwatch_dashboard.viewmodels.short_names import short_names

_KINDS = {"jobs": "Jobs", "commits": "Commits", "variants": "Variants", "devices": "Device models"}
_SELECT_SIDES = {
    "jobs": comparison_sides.jobs,
    "commits": comparison_sides.commits,
    "variants": comparison_sides.variants,
    "devices": comparison_sides.devices,
}
_CHANGED = ("worse", "better", "unclear")
_OUTCOMES = {"": "All"} | {name: name.capitalize() for name in (*_CHANGED, "same", *OUTCOMES)}
_ACROSS_DEVICES = "Across device models"
_ROWS_IN_CHART = 15
_ROWS_FETCHED = 500
"""More rows than the table shows, so that the chart seldom needs a second request."""


class _RowRatio(NamedTuple):
    ratio: float
    row: ComparisonRow


def page() -> None:
    if not pickers.latest_jobs(1):
        pickers.first_steps()
        return
    title("Compare")
    first_row = pickers.controls()
    with first_row:
        kind = url.switch("What", "kind", _KINDS, resets=url.ALL_LATER)
    with pickers.controls():
        sides = _SELECT_SIDES[kind]()
    if not sides:
        show(quiet(f"This project does not have two {_KINDS[kind].lower()} to compare."))
        return
    with first_row:
        benchmark = pickers.select_benchmark(api().facets(sides.project).benchmarks, with_all=True)
        outcome = url.select("Outcome", "outcome", _OUTCOMES, width=150) or None
        can_differ_in_device = kind in ("jobs", "commits") and bool(sides.b)
        across = url.toggle(_ACROSS_DEVICES, "across") if can_differ_in_device else False
    order = "size" if kind == "devices" else "verdict"
    compare = partial(api().compare, **vars(sides), benchmark=benchmark, across_devices=across)
    _show_comparison(partial(compare, outcome=outcome, order=order), outcome, order)


def _show_comparison(compare: Callable[..., Comparison], outcome: str | None, order: str) -> None:
    """`compare` is `TypedClient.compare`, with the page's sides and filters already applied."""
    try:
        with st.spinner("Comparing"):
            comparison = compare(limit=_ROWS_FETCHED)
    except ClientError as error:
        # The server's messages name command-line flags. On this page, those are controls.
        message = re.sub("^--[a-z-]+: ", "", str(error))
        message = message.replace("add --across-devices", f'switch on "{_ACROSS_DEVICES}"')
        raise ClientError(message, error.status) from error
    show(_verdict(comparison))
    counts = {name: count for name, count in comparison.counts.items() if outcome in (None, name)}
    changed = [row for row in comparison.rows if row.outcome in _CHANGED]
    if order != "size" and len(changed) < sum(counts.get(name, 0) for name in _CHANGED):
        # The fetched rows do not include all the changes, so the largest ones may be missing.
        outcomes = outcome or list(_CHANGED)
        changed = compare(outcome=outcomes, order="size", limit=_ROWS_IN_CHART).rows
    if ranges := _largest_changes(changed):
        heading("Largest changes", "With 95% intervals. To the right of 1×, B's value is larger.")
        draw(ranges_chart(ranges, "B divided by A"), "changes")
    if not comparison.rows:
        show(quiet("No cell has that outcome."))
        return
    heading("Cells", "Largest change first" if order == "size" else "Worst first")
    columns, total = _columns(comparison.b), sum(counts.values())
    table("comparison", columns, comparison.rows, total=total, csv_rows=lambda: compare().rows)


def _verdict(comparison: Comparison) -> Content:
    tone = badges.tone_of(comparison.verdict)
    sentence = f"{badges.SIGNS[tone]} {comparison.verdict.capitalize()}: {comparison.reason}"
    if comparison.b.kind == "device":  # A slower device model is not a regression.
        tone, sentence = "busy", f"B against A: {comparison.reason}"
    counts = [
        badges.state(name, f"{number:,} {name}")
        for name, number in comparison.counts.items()
        if number
    ]
    means = [
        f"{metric_name(mean.metric)} {show_change(mean.change)} "
        f"over {show_count(mean.rows, 'cell')}"
        for mean in comparison.means
    ]
    return tag(
        f"div.verdict.{tone}",
        tag("div.lead", tag("b", sentence)),
        tag("p", quiet("A: "), _side(comparison.a)),
        tag("p", quiet("B: "), _side(comparison.b)),
        tag("p", quiet("Geometric mean: "), dotted(*means)) if means else None,
        tag("p", ([count, " "] for count in counts)),
    )


def _side(side: Side) -> Content:
    return dotted(
        "the tracked baseline" if side.kind == "baseline" else badges.job_link(side.job),
        side.variant and f"variant {side.variant}",
        badges.commit(side.commit, None, side.branch, side.dirty),
        *map(short_device, side.devices),
    )


def _largest_changes(rows: list[ComparisonRow]) -> list[Range]:
    """Returns the chart's rows: the largest changes in either direction, highest ratio first."""
    ratios = [_RowRatio(row.after / row.before, row) for row in rows if row.before and row.after]
    ratios.sort(key=lambda pair: -max(pair.ratio, 1 / pair.ratio))
    largest = sorted(ratios[:_ROWS_IN_CHART], key=lambda pair: -pair.ratio)
    names = short_names([pair.row for pair in largest], always=("metric", "benchmark"))
    ranges = []
    for name, (ratio, row) in zip(names, largest, strict=True):
        low = high = ratio
        if row.interval:  # The axis is logarithmic, so both ends must be positive.
            low, high = max(1 + row.interval.low, 1e-3), max(1 + row.interval.high, 1e-3)
        tone = badges.tone_of(row.outcome)
        ranges.append(Range(name, ratio, low, high, show_change(ratio - 1), tone, cell_label(row)))
    return ranges


def _columns(b: Side) -> list[Column[ComparisonRow]]:
    def history_link(row: ComparisonRow) -> Content:
        return link(
            cell_label(row), "series", **filters_for(row), project=b.project, metric=row.metric
        )

    return [
        Column("Cell", history_link, "long"),
        Column("Device", lambda row: short_device(row.device) if len(b.devices) > 1 else None),
        Column("Metric", lambda row: metric_name(row.metric or "")),
        Column("Outcome", lambda row: badges.state(row.outcome)),
        Column("A", lambda row: quantity(row.before, row.unit), "number"),
        Column("B", lambda row: quantity(row.after, row.unit), "number"),
        Column("Change", lambda r: None if r.change is None else show_change(r.change), "number"),
        Column("95% interval", _interval, "number"),
        Column("Rounds", lambda row: row.rounds, "number"),
        Column("Note", lambda row: first_line(row.note), "long"),
    ]


def _interval(row: ComparisonRow) -> str | None:
    """Uses factors where the Change column does, and otherwise percentages."""
    interval = row.interval
    if not interval or interval.low == interval.high:
        return None
    if (row.change or 0) >= 1:
        return f"{1 + interval.low:.1f}× to {1 + interval.high:.1f}×"
    return f"{show_percent(interval.low)} to {show_percent(interval.high)}"
