"""The Compare page: two jobs, commits, variants or device models, from stored results."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import streamlit as st

from warpwatch.client.transport import ClientError
from warpwatch.model.api.comparison import CHANGED, OUTCOMES, Comparison, ComparisonRow, Side
from warpwatch.model.labels import cell_label, short_device
from warpwatch.model.units import show_change, show_count, show_percent
from warpwatch_dashboard.charts.ranges import Range, draw_ranges
from warpwatch_dashboard.components import badges, comparison_sides, pickers
from warpwatch_dashboard.components.tables import Column, table
from warpwatch_dashboard.markup import Content, dotted, heading, link, quiet, show, tag, title
from warpwatch_dashboard.session import url
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.labels import first_line, metric_name, quantity, shown_of

_KINDS = {"jobs": "Jobs", "commits": "Commits", "variants": "Variants", "devices": "Device models"}
_SELECT_SIDES = {
    "jobs": comparison_sides.jobs,
    "commits": comparison_sides.commits,
    "variants": comparison_sides.variants,
    "devices": comparison_sides.devices,
}
_OUTCOMES = list(dict.fromkeys([*CHANGED, "same", *OUTCOMES]))
_ACROSS_DEVICES = "Across device models"
_ROWS_IN_CHART = 15
_ROWS_FETCHED = 500
"""More rows than the table shows, so that the menu has the benchmarks that only A has."""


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
    pickers.older_jobs_note()
    if not sides:
        owner = "job" if kind == "variants" else "project"
        show(quiet(f"This {owner} does not have two {_KINDS[kind].lower()} to compare."))
        return
    with first_row:
        # The filters offer what the comparison has, so they are filled in after it is fetched.
        filters = st.container(horizontal=True, width="content")
        can_differ_in_device = kind in ("jobs", "commits") and bool(sides.b)
        across = url.toggle(_ACROSS_DEVICES, "across") if can_differ_in_device else False
    order = "size" if kind == "devices" else "verdict"
    outcome = next((name for name in OUTCOMES if name == url.get("outcome")), None)
    compare = partial(
        api().compare, **vars(sides), across_devices=across, outcome=outcome, order=order
    )
    comparison, benchmark = _fetch(compare, url.get("benchmark"))
    with filters:
        pickers.select_benchmark(_benchmarks(comparison, benchmark), with_all=True)
        # A link's outcome stays in the menu, even if no row has it.
        names = [name for name in _OUTCOMES if comparison.counts[name] or name == outcome]
        options = {"": "All"} | {name: name.capitalize() for name in names}
        url.select("Outcome", "outcome", options, width=150)
    _show_comparison(comparison, partial(compare, benchmark=benchmark), outcome, order)


def _fetch(
    compare: Callable[..., Comparison], benchmark: str | None
) -> tuple[Comparison, str | None]:
    """Returns the comparison and its benchmark, which is None if neither side has `benchmark`."""
    try:
        with st.spinner("Comparing"):
            comparison = compare(benchmark=benchmark, limit=_ROWS_FETCHED, largest=_ROWS_IN_CHART)
        if benchmark is None or any(comparison.counts.values()):
            return comparison, benchmark
    except ClientError as error:
        if benchmark is None or error.status not in (400, 404, 422):
            # The server's messages name command-line flags. On this page, those are controls.
            message = re.sub("^--[a-z-]+: ", "", str(error))
            message = message.replace("add --across-devices", f'switch on "{_ACROSS_DEVICES}"')
            raise ClientError(message, error.status) from error
    return _fetch(compare, None)


def _benchmarks(comparison: Comparison, selected: str | None) -> list[str]:
    """Returns the benchmarks that A or B has."""
    names = {*filter(None, [selected]), *(row.benchmark for row in comparison.rows)}
    for side in (comparison.a, comparison.b):
        if side.job:
            device = side.devices[0] if side.kind == "device" else None
            names.update(api().facets(job=side.job, variant=side.variant, device=device).benchmarks)
    return sorted(names)


def _show_comparison(
    comparison: Comparison, compare: Callable[..., Comparison], outcome: str | None, order: str
) -> None:
    """`compare` is `TypedClient.compare`, with the page's sides and filters already applied."""
    show(_verdict(comparison))
    counts = {name: count for name, count in comparison.counts.items() if outcome in (None, name)}
    changed = [row for row in comparison.rows if row.outcome in CHANGED]
    total_changed = sum(counts.get(name, 0) for name in CHANGED)
    has_many_devices = len(comparison.b.devices) > 1
    if ranges := _largest_changes(changed, has_many_devices):
        count = shown_of(len(ranges), total_changed, "change")
        remark = f"{count} With 95% intervals. To the right of 1×, B's value is larger."
        heading("Largest changes", remark)
        draw_ranges(ranges, "B divided by A")
    if not comparison.rows:
        show(quiet("No cell has that outcome."))
        return
    heading("Cells", "Largest change first" if order == "size" else "Worst first")
    columns, total = _columns(has_many_devices), sum(counts.values())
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
        badges.commit(side.commit, side.tags, None, side.branch, side.dirty),
        *map(short_device, side.devices),
    )


def _largest_changes(rows: list[ComparisonRow], has_many_devices: bool) -> list[Range]:
    """Returns the chart's rows: the largest changes in either direction, highest ratio first."""
    ratios = [_RowRatio(row.after / row.before, row) for row in rows if row.before and row.after]
    ratios = [pair for pair in ratios if pair.ratio > 0]
    ratios.sort(key=lambda pair: -max(pair.ratio, 1 / pair.ratio))
    largest = sorted(ratios[:_ROWS_IN_CHART], key=lambda pair: -pair.ratio)
    ranges = []
    for ratio, row in largest:
        low = high = ratio
        if row.interval:  # The axis is logarithmic, so both ends must be positive.
            low, high = max(1 + row.interval.low, 1e-3), max(1 + row.interval.high, 1e-3)
        device = short_device(row.device) if has_many_devices else None
        name = dotted(_cell_link(row), device, metric_name(row.metric or ""))
        tone = badges.tone_of(row.outcome)
        ranges.append(Range(name, ratio, low, high, show_change(ratio - 1), tone, _interval(row)))
    return ranges


def _cell_link(row: ComparisonRow) -> Content:
    """Links to the history of the row's values, or else to the result that says why it has none."""
    if row.outcome == "failed before":
        return badges.cell_link(row, row.before_result)
    if row.outcome == "failed" or (row.result and not row.series):
        return badges.cell_link(row, row.result)
    if series := list(dict.fromkeys(filter(None, [row.series, row.before_series]))):
        return link(cell_label(row), "series", id=series)
    return badges.cell_link(row, row.before_result)


def _columns(has_many_devices: bool) -> list[Column[ComparisonRow]]:
    return [
        Column("Cell", _cell_link, "long"),
        Column("Device", lambda row: short_device(row.device) if has_many_devices else None),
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
