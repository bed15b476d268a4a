"""The Matrix page: one benchmark of one job, as a heat map, scaling curves or a roofline."""

from dataclasses import replace

import streamlit as st
from markupsafe import Markup

from warpwatch.model.api.job_values import BenchmarkValues
from warpwatch.model.axis_values import show_value
from warpwatch.model.cell import PROVIDER
from warpwatch.model.labels import short_device
from warpwatch.model.units import show_change
from warpwatch_dashboard.charts.base import MAX_LINES, draw
from warpwatch_dashboard.charts.heat_map import Shading, heat_map
from warpwatch_dashboard.charts.roofline import roofline_chart
from warpwatch_dashboard.charts.scaling import scaling_chart
from warpwatch_dashboard.components import pickers
from warpwatch_dashboard.components.result_panel import opened_result
from warpwatch_dashboard.components.tables import download
from warpwatch_dashboard.markup import Content, heading, link, notice, quiet, show, title
from warpwatch_dashboard.session import url
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels import grid
from warpwatch_dashboard.viewmodels.grid import GridEntry
from warpwatch_dashboard.viewmodels.labels import factor, metric_name, metric_options, quantity

_VIEWS = {"heat": "Heat map", "scaling": "Scaling", "roofline": "Roofline"}
_LEFT_OUT_OF_CAPTION = (("variant", "default"), ("mode", "unknown"), ("cache", "unknown"))
_CSV_FIELDS = ("params", "mode", "cache", "variant", "device", "status", "values", "changes")


def page() -> None:
    if not pickers.latest_jobs(1):
        pickers.first_steps()
        return
    title("Matrix")
    with pickers.controls():
        job = pickers.select_job()
        values = _select_benchmark(job.id) if job and job.id else None
        view = url.switch("View", "view", _VIEWS, resets=url.ALL_LATER)
    if not (job and job.id and values and values.cells):
        show(quiet("There are no results here yet."))
        return
    if values.more:
        show(notice("doubt", f"Only this benchmark's first {len(values.cells):,} cells are shown."))
    if view == "roofline":
        _show_roofline(job.id, values.benchmark or "")
    else:
        show_view = _show_heat_map if view == "heat" else _show_scaling
        show_view(values)
        download("matrix", lambda: values.cells, fields=_CSV_FIELDS)
    opened_result()


def _select_benchmark(job_id: int) -> BenchmarkValues:
    """Shows the benchmark menu, and fetches the values of the selected benchmark."""
    names = list(api().job(job_id).versus)
    resets = [name for name in st.query_params if name not in ("project", "job", "view")]
    return api().values(job_id, benchmark=pickers.select_benchmark(names, resets=resets))


def _show_heat_map(values: BenchmarkValues) -> None:
    with pickers.controls():
        entries, shading, caption = _select_measure(values)
        names = grid.varying(entries)
        y = url.select("Rows", "y", names, width=130)
        x = url.select("Columns", "x", [name for name in names if name != y], width=130)
        entries = _select_slice(entries, [name for name in names if name not in (x, y)])
    heading(caption, _shared_values(entries))
    query, tab = url.recorded(), url.get("details")

    def result_link(text: Content, result: int) -> Markup:
        return link(text, "matrix", **query, result=result, details=tab)

    show(heat_map(entries, x, y, shading, result_link))


def _select_measure(values: BenchmarkValues) -> tuple[list[GridEntry], Shading, str]:
    """Shows the menus for what the heat map shows. Returns its entries, shading and caption."""
    cells, units, compared = values.cells, values.units, list(values.compared)
    providers = grid.dimensions(grid.entries(cells, "")).get(PROVIDER, [])
    measures = {"value": "Value"}
    if compared:
        measures["change"] = "Change from the baseline"
        if grid.graph_speed_ups(grid.entries(cells, compared[0])):
            measures["graphs"] = "Speed-up of graphs"
        if len(providers) > 1:
            measures["provider"] = "Speed-up over a provider"
    measure = url.select("Show", "show", measures, resets=("metric",), width=220)
    metrics = metric_options(units if measure == "value" else compared)
    default = "wall_time" if measure == "graphs" else next(iter(compared), None)
    metric = url.select("Metric", "metric", metrics, default, width=150)
    name = metric_name(metric)
    entries = grid.entries(cells, metric, changes=measure == "change")
    is_rate = values.compared.get(metric) == "higher"
    if measure == "value":
        shading = Shading("amount", lambda value: quantity(value, units[metric]))
        return entries, shading, name or "Statuses"
    if measure == "change":
        shading = Shading("rise" if is_rate else "change", show_change)
        return entries, shading, f"{name}: change from the baseline"
    if is_rate:  # Speed-ups are computed from times, and a rate is the inverse of a time.
        entries = [replace(entry, value=entry.value and 1 / entry.value) for entry in entries]
    shading = Shading("speed-up", factor)
    if measure == "graphs":
        return grid.graph_speed_ups(entries), shading, f"{name}: speed-up from CUDA graphs"
    over = url.select("Over", "over", providers, show_value(values.versus), width=130)
    ratios = grid.speed_ups(entries, PROVIDER, {p: over for p in providers if p != over})
    return ratios, shading, f"{name}: speed-up over {over}"


def _show_scaling(values: BenchmarkValues) -> None:
    with pickers.controls():
        default = next(iter(values.compared), None)
        metric = url.select("Metric", "metric", metric_options(values.units), default, width=150)
        entries = grid.entries(values.cells, metric)
        dimensions, names = grid.dimensions(entries), grid.varying(entries)
        numeric = next((name for name in names if grid.are_numbers(dimensions[name])), None)
        axis = url.select("Along", "x", names, numeric, width=130)
        others = [name for name in names if name != axis]
        line_dimension = url.select("A line for each", "lines", others, PROVIDER, width=130)
        entries = _select_slice(entries, [name for name in others if name != line_dimension])
    if not (axis and metric):
        show(quiet("A curve needs values along an axis, and this benchmark has none."))
        return
    groups = grid.dimensions(entries).get(line_dimension, [])
    lines = {
        f"{line_dimension}={value}": grid.where(entries, line_dimension, value)
        for value in groups[:MAX_LINES]
    }
    heading(f"{metric_name(metric)} along {axis}", _shared_values(entries))
    draw(scaling_chart(lines or {"": entries}, axis, metric, values.units[metric]), "scaling")
    if len(groups) > MAX_LINES:
        show(quiet(f"Showing {MAX_LINES} of {len(groups)} lines. The heat map has them all."))


def _select_slice(entries: list[GridEntry], dimensions: list[str]) -> list[GridEntry]:
    """Shows a menu for each of `dimensions`, and returns the entries with the selected values."""
    for name in dimensions:
        options = grid.dimensions(entries)[name]
        measured = next((e.position[name] for e in entries if e.value is not None), None)
        characters = max(6, *map(len, options))
        width = min(260, 70 + 8 * characters)  # In pixels: the box's padding, and 8 a character.
        value = url.select(name, f"at.{name}", options, measured, width=width)
        entries = grid.where(entries, name, value)
    return entries


def _shared_values(entries: list[GridEntry]) -> str:
    """Describes what all the entries have in common, as in `dtype=float16 on H100`."""
    shared = {name: seen[0] for name, seen in grid.dimensions(entries).items() if len(seen) == 1}
    device = [f"on {short_device(shared.pop('device'))}"] if "device" in shared else []
    parts = [f"{k}={v}" for k, v in shared.items() if (k, v) not in _LEFT_OUT_OF_CAPTION]
    return " ".join(parts + device)


def _show_roofline(job_id: int, benchmark: str) -> None:
    roofline = api().roofline(job_id)
    if not (cells := [cell for cell in roofline.cells if cell.flops > 0 and cell.bandwidth > 0]):
        show(quiet("A roofline needs benchmarks whose Case gives both flops and bytes."))
        return
    devices = {cell.device: short_device(cell.device) for cell in cells}
    device = url.select("Device", "device", devices, width=260)
    cells = [cell for cell in cells if cell.device == device]
    benchmarks = {cell.benchmark for cell in cells}
    heading(f"{benchmark if benchmark in benchmarks else 'The job'} on {devices[device]}")
    draw(roofline_chart(cells, benchmark), "roofline")
    remarks = [
        None if benchmark in benchmarks else f"{benchmark} does not give both flops and bytes.",
        "The lines are this GPU's measured copy bandwidth, and its GEMM rate for each dtype."
        if any(cell.flops_ceiling for cell in cells)
        else "Ceilings are measured only on a GPU.",
        "Grey marks are the job's other benchmarks." if benchmarks != {benchmark} else None,
        f"Only the first {len(roofline.cells):,} cells are drawn." if roofline.more else None,
    ]
    download("roofline", lambda: cells, " ".join(filter(None, remarks)))
