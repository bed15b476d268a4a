"""The Matrix page: one benchmark of one job, as a heat map, scaling curves or a roofline."""

from collections.abc import Sequence
from typing import cast

import streamlit as st
from markupsafe import Markup

from warpwatch.model.api.job_values import BenchmarkValues, Rates
from warpwatch.model.axis_values import show_value
from warpwatch.model.cell import PROVIDER
from warpwatch.model.labels import short_device
from warpwatch.model.units import show_change, show_count
from warpwatch_dashboard.charts.base import MAX_LINES, draw
from warpwatch_dashboard.charts.heat_map import Shading, heat_map
from warpwatch_dashboard.charts.roofline import roofline_chart
from warpwatch_dashboard.charts.scaling import scaling_chart
from warpwatch_dashboard.components import pickers
from warpwatch_dashboard.components.grid_menus import select_axis, select_page, select_slice
from warpwatch_dashboard.components.result_panel import opened_result
from warpwatch_dashboard.components.tables import download
from warpwatch_dashboard.markup import Content, heading, link, quiet, show, title
from warpwatch_dashboard.session import url
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels import grid
from warpwatch_dashboard.viewmodels.grid import GridEntry
from warpwatch_dashboard.viewmodels.grid_axes import Axis, find_axes
from warpwatch_dashboard.viewmodels.grid_measure import Kind, Measure, kinds_of, providers_of
from warpwatch_dashboard.viewmodels.labels import factor, metric_options, quantity, shown_of

_VIEWS = {"heat": "Heat map", "scaling": "Scaling", "roofline": "Roofline"}
_MAX_ROWS, _MAX_COLUMNS = 150, 40
_MAX_ROWS_BY_DEFAULT = 24
"""The axes that are neither rows nor columns are added to the rows, if that gives no more."""
_MAX_ROOFLINE_CELLS = 2000


def page() -> None:
    if not pickers.latest_jobs(1):
        pickers.first_steps()
        return
    title("Matrix")
    with pickers.controls():
        job = pickers.select_job()
        values = _select_benchmark(job.id) if job and job.id else None
        view = url.switch("View", "view", _VIEWS, resets=url.ALL_LATER)
    pickers.older_jobs_note()
    if not (job and job.id and values and values.cells):
        show(quiet("There are no results here yet."))
        return
    show_view = {"heat": _show_heat_map, "scaling": _show_scaling, "roofline": _show_roofline}[view]
    show_view(job.id, values)
    if job.trial in ("a", "b"):
        show(quiet("These are the job's first runs. Its comparison measured them again in rounds."))
    opened_result()


def _select_benchmark(job_id: int) -> BenchmarkValues:
    """Shows the benchmark menu, and fetches the values of the selected benchmark."""
    names = list(api().job(job_id).versus)
    resets = [name for name in st.query_params if name not in ("project", "jobs", "job", "view")]
    return api().values(job_id, benchmark=pickers.select_benchmark(names, resets=resets))


def _show_heat_map(job_id: int, values: BenchmarkValues) -> None:
    with pickers.controls():
        measure = _select_measure(values)
        entries = measure.entries()
        axes = find_axes(entries)
        y = select_axis("Rows", "y", axes)
        x = select_axis("Columns", "x", [axis for axis in axes if axis != y])
        others = [axis for axis in axes if axis not in (x, y)]
        selected, y = select_slice(entries, others, y, _MAX_ROWS_BY_DEFAULT)
        rows = select_page("Rows shown", "row", [*y.split(selected).values()], _MAX_ROWS)
        in_rows = [entry for row in rows for entry in row]
        columns = select_page("Columns shown", "column", [*x.split(in_rows)], _MAX_COLUMNS)
    shown = [entry for entry in in_rows if x.step_of(entry) in columns]
    heading(measure.caption, _shared_values(selected))
    references = len(values.cells) - len(entries)
    remark = f"The speed-ups are measured against the other {show_count(references, 'cell')}."
    _show_count(len(shown), len(entries), values, remark if references else None)
    query, tab = url.recorded(), url.get("details")

    def result_link(text: Content, result: int) -> Markup:
        return link(text, "matrix", **query, result=result, details=tab)

    show(heat_map(shown, x, y, _shading(measure), result_link))
    _download(job_id, measure, selected, shown, measure.kind)


def _select_measure(values: BenchmarkValues) -> Measure:
    kind = cast(Kind, url.select("Show", "show", kinds_of(values), resets=("metric",), width=220))
    metrics = metric_options(values.units if kind == "value" else values.compared)
    default = "wall_time" if kind == "graphs" else next(iter(values.compared), None)
    metric = url.select("Metric", "metric", metrics, default, width=150)
    if kind != "provider":
        return Measure(values, kind, metric)
    over = url.select("Over", "over", providers_of(values), show_value(values.versus), width=130)
    return Measure(values, kind, metric, over)


def _shading(measure: Measure) -> Shading:
    if measure.kind == "value":
        return Shading("amount", lambda value: quantity(value, measure.unit))
    if measure.kind == "change":
        return Shading("rise" if measure.is_rate else "change", show_change)
    return Shading("speed-up", factor)


def _show_scaling(job_id: int, values: BenchmarkValues) -> None:
    with pickers.controls():
        default = next(iter(values.compared), None)
        metric = url.select("Metric", "metric", metric_options(values.units), default, width=150)
        measure = Measure(values, "value", metric)
        entries = measure.entries()
        along = _select_along(entries)
        others = find_axes(entries, beside=along)
        providers = next((axis for axis in others if PROVIDER in axis.names), None)
        per_line = select_axis("A line for each", "lines", others, providers)
        others = [axis for axis in others if axis != per_line]
        selected, per_line = select_slice(entries, others, per_line, MAX_LINES)
        groups = select_page("Lines shown", "line", [*per_line.split(selected).items()], MAX_LINES)
    if not (along.names and metric):
        _show_count(0, 0, values, "A curve needs values along an axis, and these cells have none.")
        return
    lines = {per_line.label(step): line for step, line in groups}
    shown = [entry for _, line in groups for entry in line]
    unmarked = sum(entry.value is None and not entry.has_failed for entry in shown)
    heading(f"{measure.caption} along {along.title}", _shared_values(selected))
    remark = f"{unmarked:,} without a value cannot be drawn." if unmarked else None
    _show_count(len(shown) - unmarked, len(entries) - unmarked, values, remark)
    if len(shown) > unmarked:
        draw(scaling_chart(lines, along, metric, measure.unit), "scaling")
    _download(job_id, measure, selected, shown, "scaling")


def _select_along(entries: Sequence[GridEntry]) -> Axis:
    """Shows the menu of the x axis. It also offers each numeric param of an axis on its own."""
    axes, values = find_axes(entries), grid.dimensions(entries)
    numeric = {name for name, texts in values.items() if grid.are_numbers(texts)}
    parts = [Axis((name,)) for axis in axes if axis.names[1:] for name in axis.names]
    options = [*axes, *(part for part in parts if part.names[0] in numeric)]
    default = next((axis for axis in axes if numeric.issuperset(axis.names)), None)
    return select_axis("Along", "x", options, default)


def _show_count(shown: int, reachable: int, values: BenchmarkValues, remark: str | None) -> None:
    """Says how many of the benchmark's cells are shown. The menus lead to `reachable` of them."""
    hidden = f"The menus above lead to {reachable - shown:,} more." if shown < reachable else None
    sentences = [shown_of(shown, len(values.cells), "cell"), hidden, remark]
    show(quiet(" ".join(filter(None, sentences))))


def _download(
    job_id: int,
    measure: Measure,
    selected: Sequence[GridEntry],
    shown: Sequence[GridEntry],
    view: str,
) -> None:
    """Offers the `selected` entries, including those on the other pages of a large grid."""
    remarks = []
    if rerun := sum(entry.cell.was_rerun for entry in shown):
        remarks.append(f"For {show_count(rerun, 'cell')}, the job's value includes re-runs.")
    if len(selected) > len(shown):
        remarks.append(f"The download has the {len(selected):,} cells of all pages.")
    name = f"job {job_id} {measure.values.benchmark} {measure.metric} {view}"
    download("matrix", lambda: measure.csv_rows(job_id, selected), " ".join(remarks), file=name)


def _shared_values(entries: Sequence[GridEntry]) -> str:
    """Describes what all the entries have in common, as in `dtype=float16 on H100`."""
    shared = {name: seen[0] for name, seen in grid.dimensions(entries).items() if len(seen) == 1}
    device = [f"on {short_device(shared.pop('device'))}"] if "device" in shared else []
    present = ((name, value) for name, value in shared.items() if value != grid.ABSENT)
    parts = ["=".join(pair) for pair in present if pair != ("variant", "default")]
    return " ".join(parts + device)


def _show_roofline(job_id: int, values: BenchmarkValues) -> None:
    benchmark, rated = values.benchmark or "", api().roofline(job_id).cells
    if not (rated := [cell for cell in rated if cell.flops > 0 and cell.bandwidth > 0]):
        _show_count(0, 0, values, "A roofline needs benchmarks whose Case gives flops and bytes.")
        return
    devices = {cell.device: short_device(cell.device) for cell in rated}
    default = next((cell.device for cell in rated if cell.benchmark == benchmark), None)
    with pickers.controls():
        device = url.select("Device", "device", devices, default, width=260)
        cells = [cell for cell in rated if cell.device == device]
        own = [cell for cell in cells if cell.benchmark == benchmark]
        shown = select_page("Cells shown", "cell", own, _MAX_ROOFLINE_CELLS)
    others = [cell for cell in cells if cell.benchmark != benchmark]
    heading(f"{benchmark if own else 'The job'} on {devices[device]}")
    reachable = sum(cell.benchmark == benchmark for cell in rated)
    remark = "A roofline has the cells that give flops and bytes, each in its first mode."
    _show_count(len(shown), reachable, values, remark if reachable < len(values.cells) else None)
    draw(roofline_chart([*shown, *others[:_MAX_ROOFLINE_CELLS]], benchmark), "roofline")
    grey = show_count(len(others), "cell")
    if len(others) > _MAX_ROOFLINE_CELLS:
        grey = f"the first {_MAX_ROOFLINE_CELLS:,} of {grey}"
    remarks = [
        "The lines are this GPU's measured copy bandwidth, and its GEMM rate for each dtype."
        if any(cell.flops_ceiling for cell in cells)
        else "Ceilings are measured only on a GPU.",
        f"Grey marks are {grey} of the job's other benchmarks." if others else None,
    ]

    def csv_row(cell: Rates) -> object:
        return {"job": job_id, **vars(cell), "flops_unit": "FLOP/s", "bandwidth_unit": "B/s"}

    text = " ".join(filter(None, remarks))
    download("roofline", lambda: map(csv_row, own + others), text, file=f"job {job_id} roofline")
