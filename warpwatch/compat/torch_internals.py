"""Wrappers for torch's private functions, other than those of Dynamo and Inductor.

A wrapper raises `MissingPrivateApi` if torch lacks the function, unless its docstring gives a
fallback value.
"""

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import torch

from .private_api import private_api

with private_api("torch"):
    from torch.utils._pytree import tree_flatten as tree_flatten
    from torch.utils._pytree import tree_map as tree_map
    from torch.utils._pytree import tree_map_only as tree_map_only
    from torch.utils._pytree import tree_structure as tree_structure
    from torch.utils._pytree import tree_unflatten as tree_unflatten

MODULE_TABLES = ("_parameters", "_buffers", "_modules")
"""The dicts in which an `nn.Module` keeps its tensors and submodules."""
_MAX_KERNEL_NAME = 1000


def built_architectures() -> list[str]:
    """Returns the architectures that torch was built for, or [] if torch does not say.

    Unlike `torch.cuda.get_arch_list()`, this also works on a machine with no GPU.
    """
    return (getattr(torch._C, "_cuda_getArchFlags", lambda: "")() or "").split()


def cudnn_version() -> str | None:
    """Returns the version of the loaded cuDNN, or None if this build of torch has none."""
    library = getattr(torch._C, "_cudnn", None)
    return ".".join(map(str, library.getRuntimeVersion())) if library else None


@lru_cache(maxsize=4096)
def kernel_name(symbol: str) -> str:
    """Returns a kernel's name for a result: demangled if torch can do that, and cut if long."""
    demangle = getattr(torch._C, "_demangle", str) if symbol.startswith("_Z") else str
    return str(demangle(symbol))[:_MAX_KERNEL_NAME]


@private_api("torch")
def is_profiler_enabled() -> bool:
    return torch._C._autograd._profiler_enabled()


@private_api("torch")
def clear_cublas_workspaces() -> None:
    torch._C._cuda_clearCublasWorkspaces()


@private_api("torch")
def scaled_mm_function() -> Callable[..., torch.Tensor]:
    """Returns torch's FP8 matrix product itself, so that no wrapper runs in a timed call."""
    return torch._scaled_mm


@private_api("torch")
def conv_backend(x: torch.Tensor, weight: torch.Tensor, geometry: list[Any]) -> str:
    """Returns the name of the `ConvBackend` that torch chooses, such as `Cudnn` or `Slow2d`."""
    return str(torch._C._select_conv_backend(x, weight, None, *geometry).name)


@private_api("torch")
def destroy_library(library: torch.library.Library) -> None:
    """Removes the operator implementations that `library` registered."""
    library._destroy()


@private_api("torch")
def is_allocator_history_enabled() -> bool:
    return torch._C._cuda_isHistoryEnabled()


@contextmanager
def allocator_history(device: torch.device) -> Iterator[list[dict[str, Any]]]:
    """Yields a list that is filled with the CUDA allocator's events when the block ends."""
    events: list[dict[str, Any]] = []
    with private_api("torch"):
        record, snapshot = torch.cuda.memory._record_memory_history, torch.cuda.memory._snapshot
    record("all", context=None, clear_history=True)
    try:
        yield events
        events += snapshot()["device_traces"][device.index]
    finally:
        record(None)


def pool_size(pool: Any) -> float:
    """Returns the bytes of device memory that the graphs of one memory pool hold."""
    segments = torch.cuda.memory_snapshot()
    return float(sum(s["total_size"] for s in segments if tuple(s["segment_pool_id"]) == pool))


@private_api("torch")
def measurement_of(timer: Any, seconds: Sequence[float], number: int | None) -> Any:
    """Returns the `Measurement` that a `torch.utils.benchmark.Timer` would give for these samples.

    `number` is the argument of `Timer.timeit`, which gives one total time for that many calls.
    """
    from torch.utils.benchmark import Measurement

    totals = [statistics.median(seconds) * number] if number else list(seconds)
    return Measurement(number_per_run=number or 1, raw_times=totals, task_spec=timer._task_spec)
