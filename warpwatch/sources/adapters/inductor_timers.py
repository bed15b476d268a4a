"""The adapter for Inductor's `benchmarker` and `do_bench_using_profiling`."""

from functools import partial
from types import ModuleType
from typing import Any

from warpwatch.sources.identity.call_identity import CallDescription

from .interception import replace_timer
from .timed_call import TimedCall, case_of, in_milliseconds

LABEL = "Inductor's benchmarker or do_bench_using_profiling"
MODULES = ("torch._inductor.utils", "torch._inductor.runtime.benchmarking")

_METHODS = ("benchmark", "benchmark_cpu", "benchmark_gpu", "benchmark_gpu_with_cuda_graph")


def adapt(module: ModuleType) -> None:
    replace_timer(module, "do_bench_using_profiling", partial(_translate, return_mode="mean"))
    base = vars(module).get("Benchmarker")
    for kind in list(vars(module).values()):
        if base and isinstance(kind, type) and issubclass(kind, base):
            for method in _METHODS:
                uses_graphs = method.endswith("graph")
                replace_timer(kind, method, partial(_translate, uses_graphs=uses_graphs))


def _translate(
    arguments: dict[str, Any], *, return_mode: str = "median", uses_graphs: bool = False
) -> TimedCall | None:
    given = arguments | arguments.get("kwargs", {})
    if not (parameter := next((name for name in ("fn", "_callable") if name in given), None)):
        return None
    call = (given[parameter], given.get("fn_args"), given.get("fn_kwargs"))
    # Unlike Triton, Inductor returns only the first of the quantiles.
    quantiles = list(given["quantiles"])[:1] if given.get("quantiles") else None
    return_mode = given.get("return_mode", return_mode)
    return TimedCall(
        partial(case_of, *call, given.get("grad_to_none")),
        partial(in_milliseconds, return_mode=return_mode, quantiles=quantiles),
        CallDescription(parameter, call, uses_graphs=uses_graphs),
    )
