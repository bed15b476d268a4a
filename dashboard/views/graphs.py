"""The CUDA graphs page: where graphs help, what cannot be captured, and what has too many sizes."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from warpwatch.model.api import graph_summary
from warpwatch.model.api.job_values import IdentifiedResult
from warpwatch.model.labels import short_device
from warpwatch.model.units import show_count
from warpwatch_dashboard.charts.ranges import Range, draw_ranges
from warpwatch_dashboard.components import badges, pickers
from warpwatch_dashboard.components.tables import MAX_ROWS, Column, download, table
from warpwatch_dashboard.markup import Content, dotted, heading, quiet, show, tag, title
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.labels import factor, first_line, quantity, shown_of

T = TypeVar("T", bound=IdentifiedResult)

_COLOURED_RATIO = 1.05
"""A speed-up or a slowdown that is smaller than this is drawn in grey."""
_ROWS_IN_CHART = 200
_CELL = Column[IdentifiedResult]("Cell", lambda row: badges.cell_link(row, row.result), "long")
_GAIN_COLUMNS: list[Column[graph_summary.GraphGain]] = [
    _CELL,
    Column("Without graphs", lambda row: quantity(row.before, "s"), "number"),
    Column("With graphs", lambda row: quantity(row.after, "s"), "number"),
    Column("Speed-up", lambda row: tag("b", factor(row.speed_up)), "number"),
    Column("Kernels", lambda row: row.launches, "number"),
    Column("Breaks even after", lambda row: quantity(row.break_even, "calls"), "number"),
    Column("Graph memory", lambda row: quantity(row.graph_memory, "B"), "number"),
]
_FAILURE_COLUMNS: list[Column[graph_summary.FailedCapture]] = [
    _CELL,
    Column("Status", lambda row: badges.result_status(row.status, row.xfail)),
    Column("Why", lambda row: _why_capture_failed(row), "long"),
]
_SIZE_COLUMNS: list[Column[graph_summary.TooManySizes]] = [
    _CELL,
    Column("Distinct sizes", lambda row: row.distinct, "number"),
    Column("Suggested buckets", lambda row: ", ".join(map(str, row.buckets)), "long"),
    Column("Padding added", lambda row: f"{row.padding:.0%}", "number"),
]
_SKIP_COLUMNS: list[Column[graph_summary.GraphSkip]] = [
    _CELL,
    Column("Why", lambda row: [tag("div", reason) for reason in row.reasons], "long"),
]


def page() -> None:
    if not pickers.latest_jobs(1):
        pickers.first_steps()
        return
    title("CUDA graphs")
    with pickers.controls():
        job = pickers.select_job()
    pickers.older_jobs_note()
    if not (job and (job_id := job.id)):
        show(quiet("There are no results here yet."))
        return
    client = api()
    graphs = client.graphs(job_id, MAX_ROWS, order="worst")
    show(tag("p.lead", _summary(graphs)))
    if graphs.benchmarks:
        heading("Where graphs help", "Worst first. A bar covers the range of a benchmark's cells.")
        shown = graphs.benchmarks[:_ROWS_IN_CHART]
        draw_ranges(list(map(_range, shown)), "Speed-up of wall time")
        count = shown_of(len(shown), len(graphs.benchmarks), "benchmark")
        is_cut = len(shown) < len(graphs.benchmarks)
        remark = f"{count} The download has them all." if is_cut else count
        download("benchmarks", lambda: graphs.benchmarks, remark)

    def cell_table(
        name: str,
        columns: Sequence[Column[T]],
        rows: Callable[[graph_summary.Graphs], Sequence[T]],
        total: int,
        caption: str,
        remark: str | None = None,
    ) -> None:
        def all_rows() -> Sequence[T]:
            return rows(client.graphs(job_id, order="worst"))

        table(
            name,
            _with_device(columns, rows(graphs)),
            rows(graphs),
            caption,
            remark,
            total=total,
            csv_rows=all_rows,
        )

    caption = "What cannot be captured"
    cell_table(
        "capture-failures", _FAILURE_COLUMNS, lambda g: g.failures, graphs.total_failures, caption
    )
    advice = "Each size records its own graph. Padding the sizes to buckets needs fewer graphs."
    cell_table(
        "distinct-sizes",
        _SIZE_COLUMNS,
        lambda g: g.sizes,
        graphs.total_sizes,
        "Too many sizes",
        advice,
    )
    caption = "Compiled, but without CUDA graphs"
    cell_table("skipped-graphs", _SKIP_COLUMNS, lambda g: g.skipped, graphs.total_skipped, caption)
    cell_table(
        "speed-ups",
        _GAIN_COLUMNS,
        lambda g: g.best,
        graphs.pairs,
        "Cells",
        "Wall time, worst first",
    )


def _with_device(columns: Sequence[Column[T]], rows: Sequence[T]) -> Sequence[Column[T]]:
    """Adds a column for the device model after the cell's, if the rows have several models."""
    if len({row.device for row in rows}) < 2:
        return columns
    return [columns[0], Column("Device", lambda row: short_device(row.device)), *columns[1:]]


def _summary(graphs: graph_summary.Graphs) -> str:
    count = graphs.total_failures
    failures = f" {show_count(count, 'cell')} cannot be captured." if count else ""
    if not graphs.pairs:
        advice = " That needs a GPU, and the modes eager and cudagraph."
        return f"No cell of this job was timed both with and without graphs.{failures or advice}"
    top, worst = max(graphs.benchmarks, key=lambda row: row.most), graphs.best[0]
    best = f", by up to {factor(top.most)} in {top.benchmark}" if graphs.helped else ""
    slower = f", and slow down {graphs.hurt:,}, to {factor(worst.speed_up)} in {worst.benchmark}"
    pairs = show_count(graphs.pairs, "cell")
    sentence = f"Graphs speed up {graphs.helped:,} of {pairs}{best}{slower if graphs.hurt else ''}."
    return sentence + failures


def _range(speed_ups: graph_summary.SpeedUps) -> Range:
    median, low, high = speed_ups.median, speed_ups.least, speed_ups.most
    is_faster, is_slower = median >= _COLOURED_RATIO, median <= 1 / _COLOURED_RATIO
    tone = "better" if is_faster else "worse" if is_slower else "quiet"
    tooltip = f"{show_count(speed_ups.pairs, 'cell')}, from {factor(low)} to {factor(high)}"
    return Range(speed_ups.benchmark, median, low, high, f"median {factor(median)}", tone, tooltip)


def _why_capture_failed(row: graph_summary.FailedCapture) -> Content:
    """The reason may already contain the remedy and the line of code. Each is shown only once."""
    reason = first_line((row.reason or "").replace(row.remedy or "", ""), max_length=300)
    place = tag("code", row.place) if row.place and row.place not in reason else None
    return [
        tag("div", dotted(reason, place)),
        tag("div", quiet("Remedy: "), row.remedy) if row.remedy else None,
        tag("div", quiet("Declared as a known failure: "), row.xfail) if row.xfail else None,
    ]
