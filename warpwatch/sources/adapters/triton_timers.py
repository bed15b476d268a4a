"""The adapter for Triton's `do_bench` and `do_bench_cudagraph`."""

from functools import partial
from types import ModuleType
from typing import Any

from warpwatch.sources.identity.call_identity import CallDescription

from .interception import replace_timer
from .timed_call import TimedCall, case_of, in_milliseconds

LABEL = "Triton's do_bench or do_bench_cudagraph"
MODULES = ("triton.testing",)


def adapt(module: ModuleType) -> None:
    replace_timer(module, "do_bench", partial(_translate, uses_graphs=False))
    replace_timer(module, "do_bench_cudagraph", partial(_translate, uses_graphs=True))


def _translate(arguments: dict[str, Any], *, uses_graphs: bool) -> TimedCall:
    function, quantiles = arguments["fn"], arguments.get("quantiles")
    return TimedCall(
        partial(case_of, function, grad_to_none=arguments.get("grad_to_none")),
        partial(in_milliseconds, return_mode=arguments["return_mode"], quantiles=quantiles),
        CallDescription("fn", function, uses_graphs=uses_graphs),
    )
