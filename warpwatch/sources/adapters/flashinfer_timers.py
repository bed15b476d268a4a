"""The adapter for FlashInfer's `bench_gpu_time` and its three variants."""

from functools import partial
from types import ModuleType
from typing import Any

from warpwatch.sources.identity.call_identity import CallDescription

from .interception import replace_timer
from .timed_call import TimedCall, case_of, in_milliseconds

LABEL = "FlashInfer's bench_gpu_time"
MODULES = ("flashinfer.testing.utils",)

_SUFFIXES = ("", "_with_cuda_event", "_with_cupti", "_with_cudagraph")


def adapt(module: ModuleType) -> None:
    for suffix in _SUFFIXES:
        translate = partial(_translate, always_uses_graphs=suffix.endswith("graph"))
        replace_timer(module, f"bench_gpu_time{suffix}", translate)


def _translate(arguments: dict[str, Any], *, always_uses_graphs: bool) -> TimedCall:
    call = (arguments["fn"], arguments.get("input_args"), arguments.get("input_kwargs"))
    uses_graphs = always_uses_graphs or bool(arguments.get("use_cuda_graph"))
    return TimedCall(
        partial(case_of, *call),
        partial(in_milliseconds, return_mode="all"),
        CallDescription("fn", call, uses_graphs=uses_graphs),
    )
