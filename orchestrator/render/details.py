"""The lines that `--details` prints for one result: metrics, kernels, compilation and log."""

from collections.abc import Iterator

from rich.text import Text

from warpwatch.model.api.result import StoredResult
from warpwatch.model.axis_values import show_params, show_value
from warpwatch.model.kernel_traits import MACHINE_CODE_TRAITS
from warpwatch.model.labels import cell_label, show_rank
from warpwatch.model.units import show_quantity

from .terminal import plain


def detail_lines(result: StoredResult) -> Iterator[Text]:
    if not (result.metrics or result.log):
        return
    yield plain(f"  {cell_label(result)}" + (f" (result {result.id})" if result.id else ""), "bold")
    values = [
        f"{name} {show_quantity(metric.value, metric.unit)}"
        + (f" ±{metric.margin:.1%}" if metric.margin and metric.unit == "s" else "")
        for name, metric in result.metrics.items()
    ]
    yield plain(f"    {', '.join(values) or f'{result.status}: {result.reason}'}")
    yield from (plain(f"    {line}", "dim") for line in _lines(result))


def _lines(result: StoredResult) -> Iterator[str]:
    if changed := [
        f"{name} {show_quantity(value, result.metrics[name].unit)}"
        for name, value in (result.job_values or {}).items()
        if value != result.metrics[name].value
    ]:
        yield f"with its re-runs: {', '.join(changed)}"
    yield from map(show_rank, result.ranks)
    for kernel in result.kernels:
        yield f"{show_quantity(kernel.time, 's'):>9}  {kernel.count}× {kernel.name[:140]}"
        if kernel.code:
            traits = (f"{name} {show(kernel)}" for name, show in MACHINE_CODE_TRAITS.items())
            yield f"{'':>9}  {', '.join(traits)}"
    if result.no_machine_code:
        yield f"no machine code: {result.no_machine_code}"
    for tuned in result.triton_configs:
        yield f"{tuned.kernel}: {show_params(tuned.config)}"
    for triton_kernel in result.triton_kernels:
        yield (
            f"{triton_kernel.name}: {triton_kernel.target}, {triton_kernel.registers} registers, "
            f"{show_quantity(triton_kernel.spills, 'B')} spilled, "
            f"{show_quantity(triton_kernel.shared_memory, 'B')} shared"
        )
    for conv in result.convolutions:
        shapes = f"{show_value(conv.input)} * {show_value(conv.weight)}"
        line = f"convolution {conv.direction} {shapes}: {conv.backend}"
        size = conv.workspace
        yield line if size is None else f"{line}, workspace {show_quantity(size, 'B')}"
    if compiled := result.compilation:
        yield "compiled from Inductor's cache" if compiled.cached else "compiled without the cache"
        yield from (f"recompile: {reason}" for reason in compiled.recompiles)
        yield from (f"graph break: {reason}" for reason in compiled.graph_breaks)
    yield from (f"{name}: {text}" for name, text in result.extra_info.items())
    yield from (f"| {line}" for line in (result.log or "").splitlines())
