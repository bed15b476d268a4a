"""Functions that return a `Result` with measurements or observations added to it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from warpwatch.authoring.case import Case
from warpwatch.checks.tensor_discovery import discover_state
from warpwatch.compat.compile_report import CompileReport
from warpwatch.graphs.sizes import TOO_MANY, CallSize, break_even, sizes_warning, suggest_buckets
from warpwatch.model.cell import COMPILED_MODES, Mode
from warpwatch.model.findings import Sizes
from warpwatch.model.result import BUS_BANDWIDTH, Metric, Result
from warpwatch.observers.convolutions import fallback_warnings
from warpwatch.observers.usage import ResourceUsage
from warpwatch.ranks.agreement import has_other_ranks
from warpwatch.timers.timer import Timing

from .call_streams import CallStream
from .ceilings import number_format_of, shares_of_ceilings

_SAME_CLOCK, _SAME_TIME = 0.05, 0.02
_OTHER_POWER_STATE = "gpu_time and wall_time were measured in different power states of the GPU"


def with_warnings(result: Result, *warnings: str) -> Result:
    return replace(result, warnings=list(dict.fromkeys([*result.warnings, *warnings])))


def with_time(result: Result, name: str, timing: Timing) -> Result:
    """Adds the metric `name` with its samples, and warns if the timing was not steady."""
    result = replace(
        result,
        metrics={name: Metric(timing.median, "s", timing.margin), **result.metrics},
        samples={name: timing.samples, **result.samples},
    )
    if not timing.settled:
        result = with_warnings(result, f"{name} was still drifting when sampling stopped")
    if timing.disturbance and not result.disturbed:  # Both times may be, and one warning is enough.
        result = with_warnings(replace(result, disturbed=True), f"disturbed: {timing.disturbance}")
    return result


def with_clocks(result: Result, at_wall_time: float | None, at_gpu_time: float | None) -> Result:
    """Warns if the two times cannot be compared with each other. The clocks are in hertz."""
    gpu_time, wall_time = (result.metrics.get(name) for name in ("gpu_time", "wall_time"))
    if not (gpu_time and wall_time and at_wall_time and at_gpu_time):
        return result
    clocks_differ = abs(at_gpu_time / at_wall_time - 1) > _SAME_CLOCK
    # Both times of a rank include waiting for the others, which differs between the passes.
    is_longer = gpu_time.value > (1 + _SAME_TIME) * wall_time.value and not has_other_ranks()
    if not (clocks_differ or is_longer):
        return result
    return with_warnings(result, _OTHER_POWER_STATE)


def with_rates(
    result: Result, case: Case, timing: Timing, ceilings: Mapping[str, float] | None = None
) -> Result:
    """Adds the declared rates, and their shares of the GPU's ceilings if those are given."""
    rates = {
        name: Metric(float(work) / timing.median, unit, timing.margin)
        for name, work, unit in (
            ("throughput", case.flops, "FLOP/s"),
            ("bandwidth", case.bytes, "B/s"),
            (BUS_BANDWIDTH, case.bus_bytes, "B/s"),
        )
        if work
    }
    if ceilings:
        tensors = discover_state(case).tensors.values() if case.flops else ()
        rates |= shares_of_ceilings(
            rates, ceilings, number_format_of(tensors, tf32=_uses_tf32(result))
        )
    return with_metrics(result, rates)


def with_usage(result: Result, usage: ResourceUsage) -> Result:
    workspaces = [conv.workspace for conv in usage.convolutions if conv.workspace is not None]
    sizes = {"peak_memory": usage.peak_memory, "workspace": max(workspaces, default=None)}
    metrics = {name: Metric(float(size), "B") for name, size in sizes.items() if size is not None}
    result = replace(result, triton_kernels=usage.triton_kernels, convolutions=usage.convolutions)
    return with_warnings(with_metrics(result, metrics), *fallback_warnings(usage.convolutions))


def with_compiles(result: Result, report: CompileReport, mode: Mode) -> Result:
    if report.compilation is None:
        warning = "torch.compile compiled nothing, so the call ran as eager"
        return with_warnings(result, warning) if mode in COMPILED_MODES else result
    metrics, skips = report.metrics, report.compilation.skipped_cudagraphs
    if mode == "compile-cudagraph" and "graphs_recorded" not in metrics:
        metrics |= {"graphs_recorded": Metric(0, "count"), "graph_memory": Metric(0, "B")}
        skips = skips or ["it recorded none, and gave no reason"]
    compilation = replace(report.compilation, skipped_cudagraphs=skips)
    result = with_metrics(replace(result, compilation=compilation), metrics)
    result = with_warnings(result, *(f"Inductor skipped CUDA graphs: {reason}" for reason in skips))
    if compilation.hit_recompile_limit:
        result = with_warnings(
            result,
            "Dynamo hit its recompile limit, so calls that needed another compile ran as eager",
        )
    return _with_sizes(result, suggest_buckets([CallSize((size,)) for size in report.sizes]))


def with_sizes(result: Result, stream: CallStream) -> Result:
    """Replaces the warning about too many graphs with one computed from the stream.

    The stream knows how often each size occurs, and Inductor's graphs do not.
    """
    if not result.metrics.get("graphs_recorded", Metric(0, "count")).value:
        return result
    others = [warning for warning in result.warnings if not warning.startswith(TOO_MANY)]
    return _with_sizes(
        replace(result, warnings=others), suggest_buckets(stream.sizes, stream.buckets)
    )


def with_break_even(result: Result, stream: CallStream, eager: Timing) -> Result:
    """Adds the number of calls after which the graphs have paid for compiling and capturing."""
    metrics = result.metrics
    if "capture_time" not in metrics:
        return result
    up_front = sum(
        metrics[name].value for name in ("capture_time", "compile_time") if name in metrics
    )
    calls = break_even(up_front, eager.median, metrics["wall_time"].value, len(stream.leaves))
    if calls is None:
        return with_warnings(result, "its graphs save no time: eager mode is as fast")
    return with_metrics(result, {"break_even": Metric(calls, "calls")})


def _uses_tf32(result: Result) -> bool:
    backends: Any = torch.backends
    on_cudnn = any(conv.on_cudnn for conv in result.convolutions)
    flags = backends.cudnn.conv if on_cudnn else backends.cuda.matmul
    return flags.fp32_precision == "tf32" or any(kernel.tf32 for kernel in result.triton_kernels)


def _with_sizes(result: Result, sizes: Sizes | None) -> Result:
    result = replace(result, sizes=sizes)
    return with_warnings(result, sizes_warning(sizes)) if sizes else result


def with_metrics(result: Result, metrics: Mapping[str, Metric]) -> Result:
    return replace(result, metrics={**result.metrics, **metrics})
