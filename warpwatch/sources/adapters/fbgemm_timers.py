"""The adapter for FBGEMM's `benchmark_torch_function`, which returns seconds and the output."""

import inspect
import statistics
from functools import partial
from types import ModuleType
from typing import Any

from warpwatch.sources.identity.call_identity import CallDescription

from .interception import replace_timer
from .timed_call import TimedCall, case_of

LABEL = "FBGEMM's benchmark_torch_function"
MODULES = ("bench_utils", "*.bench_utils")

_NAME = "benchmark_torch_function"


def adapt(module: ModuleType) -> None:
    # Other projects have a function of this name that returns something else.
    timer = vars(module).get(_NAME)
    if callable(timer) and "flush_gpu_cache_size_mb" in inspect.signature(timer).parameters:
        replace_timer(module, _NAME, _translate)


def _translate(arguments: dict[str, Any]) -> TimedCall:
    call = (arguments["f"], arguments["args"], arguments.get("kwargs"))
    return TimedCall(
        partial(case_of, *call),
        lambda outcome: (statistics.fmean(outcome.seconds), outcome.output),
        CallDescription("f", call, label=arguments.get("name") or None),
        needs_output=True,
    )
