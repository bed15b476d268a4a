"""The details of one result: its values, commit, samples, kernels, log and environment."""

from collections.abc import Iterator

import streamlit as st

from warpwatch.model.api.job import StoredJob
from warpwatch.model.api.result import StoredResult
from warpwatch.model.json_values import Json
from warpwatch.model.kernel_traits import MACHINE_CODE_TRAITS
from warpwatch.model.labels import cell_label, short_device, show_rank
from warpwatch.model.result import Kernel, Metric
from warpwatch_dashboard.charts.base import draw
from warpwatch_dashboard.charts.samples import samples_chart
from warpwatch_dashboard.markup import Content, dotted, link, notice, quiet, show, tag
from warpwatch_dashboard.session import url
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.labels import metric_name, quantity, setting

from . import badges
from .tables import Column, table

_KERNEL_COLUMNS: list[Column[Kernel]] = [
    Column("Kernel", lambda kernel: tag("code", kernel.name), "long"),
    Column("Launches", lambda kernel: kernel.count, "number"),
    Column("Time per call", lambda kernel: quantity(kernel.time, "s"), "number"),
    *(Column(name.capitalize(), show, "number") for name, show in MACHINE_CODE_TRAITS.items()),
]
_ENVIRONMENT_COLUMNS: list[Column[dict[str, Json]]] = [
    Column("Name", lambda row: row["name"]),
    Column("Value", lambda row: setting(row["value"]), "long"),
]


def fetch_result(result_id: int) -> tuple[StoredResult, StoredJob]:
    """Returns a result and its job."""
    result = api().result(result_id)
    assert result.job is not None  # Only a result of `run --no-store` has no job.
    return result, api().job(result.job)


def opened_result() -> None:
    """Shows the result that the URL's `result` names, if any, in a box with a Close button."""
    if result_id := url.use_id("result"):
        result, job = fetch_result(result_id)
        with st.container(border=True, key="result"):
            with st.container(horizontal=True, vertical_alignment="center"):
                show(tag("span.name", link(cell_label(result), "result", id=result_id)))
                st.button("Close", type="tertiary", on_click=url.update, args=("result",))
            result_panel(result, job)


def result_panel(result: StoredResult, job: StoredJob) -> None:
    purpose = "re-run" if result.purpose == "confirmation" else result.purpose
    when, device = badges.when(result.measured_at), short_device(result.device)
    origin = [
        f"result {result.id}",
        badges.job_link(job.id),
        purpose,
        when,
        device,
        badges.job_commit(job),
    ]
    show(dotted(badges.result_status(result.status, result.xfail), *origin))
    if notices := list(_notices(result)):
        show(notices)
    if result.metrics:
        job_values = result.job_values or {}
        tiles = (_tile(name, m, job_values.get(name)) for name, m in result.metrics.items())
        show(tag("div.tiles", tiles))
    for values in result.ranks:
        show(quiet(show_rank(values)))
    tabs = {
        "samples": _show_samples,
        "kernels": _show_kernels,
        "log": _show_log,
        "environment": _show_environment,
    }
    options = {name: name.capitalize() for name in tabs}
    tab = url.switch("Details", "details", options, "samples" if result.metrics else "log")
    tabs[tab](result)


def _notices(result: StoredResult) -> Iterator[Content]:
    if result.reason:
        is_failure = badges.tone_of(result.status) == "worse" and not result.xfail
        yield notice("worse" if is_failure else "quiet", tag("div.lines", result.reason))
    if result.xfail:
        yield notice("quiet", "Declared as a known failure: ", result.xfail)
    for warning in result.warnings:
        yield notice("doubt", "Warning: ", warning)


def _tile(name: str, metric: Metric, job_value: float | None) -> Content:
    """Leads with the job's value, as the other pages do, if re-runs made it differ."""
    margin = quiet(f" ±{metric.margin:.1%}") if metric.margin and metric.unit == "s" else None
    own = quantity(metric.value, metric.unit)
    figure = [tag("span.figure", own), margin]
    if job_value not in (None, metric.value):
        first_run = tag("div.small.faint", "with re-runs; this run: ", own, margin)
        figure = [tag("span.figure", quantity(job_value, metric.unit)), first_run]
    return tag("div.tile", tag("div.faint", metric_name(name)), figure)


def _show_samples(result: StoredResult) -> None:
    samples = {name: values for name, values in (result.samples or {}).items() if values}
    if not samples:
        show(quiet("This result has no stored samples."))
        return
    for index, (name, values) in enumerate(sorted(samples.items())):
        if index % 2 == 0:
            columns = st.columns(2)
        # Samples without a metric can only be warpwatch's own, which are times.
        unit = result.metrics[name].unit if name in result.metrics else "s"
        with columns[index % 2]:
            draw(samples_chart(name, values, unit), f"samples of {name}")


def _show_kernels(result: StoredResult) -> None:
    table("kernels", _KERNEL_COLUMNS, result.kernels)
    if not result.kernels:
        show(quiet("No kernels were recorded. Only the CUPTI timer records them, on a GPU."))
    elif result.no_machine_code:
        show(quiet(f"Some machine code was not recorded: {result.no_machine_code}."))
    for tuned in result.triton_configs:
        config = " ".join(f"{name}={setting(value)}" for name, value in tuned.config.items())
        show(tag("code", tuned.kernel), " was autotuned to ", tag("code", config))
    for kernel in result.triton_kernels:
        spills = f"{kernel.spills} B of spills" if kernel.spills else "no spills"
        shared = f"{quantity(kernel.shared_memory, 'B')} of shared memory"
        registers = f"{kernel.registers} registers"
        show(dotted(tag("code", kernel.name), kernel.target, registers, spills, shared))


def _show_log(result: StoredResult) -> None:
    for name, text in result.extra_info.items():
        show(tag("code", name), f" {text}")
    log = (result.log or "").replace("\r\n", "\n")
    show(tag("pre", log) if log else quiet("The cell printed nothing, or its log has been pruned."))


def _show_environment(result: StoredResult) -> None:
    flat: dict[str, Json] = {}
    for name, value in api().environment(result.environment).facts.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": item for key, item in value.items()}
        else:
            flat[name] = value
    rows = [{"name": name, "value": value} for name, value in flat.items() if value is not None]
    table("environment", _ENVIRONMENT_COLUMNS, rows)
