"""Reads the parameters of a kernel launch from the data that CUPTI passes to a callback."""

import struct
from dataclasses import dataclass

from .driver_callbacks import DriverCallData, read_struct

# The parameters of `cuLaunchKernel` and `cuLaunchCooperativeKernel`: the function, the grid, the
# block, the bytes of dynamic shared memory, the stream and the arguments.
_LAUNCH = struct.Struct("<Q7I4xQQ")
# Those of `cuLaunchKernelEx`: the address of a `CUlaunchConfig`, the function and the arguments.
_LAUNCH_WITH_CONFIG = struct.Struct("<QQQ")
_CONFIG = struct.Struct("<7I4xQ")  # The grid, the block, the dynamic shared memory and the stream.
_PER_THREAD_STREAM = 2  # CU_STREAM_PER_THREAD


@dataclass(frozen=True)
class LaunchParameters:
    function: int
    """A `CUfunction` or a `CUkernel`."""
    grid: tuple[int, ...]
    block: tuple[int, ...]
    dynamic_shared_memory: int
    stream: int
    arguments: int
    """The address of an array of pointers, or 0 if the arguments were passed as one buffer."""


def launch_parameters(call: DriverCallData) -> LaunchParameters | None:
    """Returns None unless the driver call has launched a kernel."""
    if not call.has_succeeded:
        return None
    name, per_thread_suffix, _ = call.function.decode().partition("_ptsz")
    if name in ("cuLaunchKernel", "cuLaunchCooperativeKernel"):
        function, *shape, stream, arguments = read_struct(_LAUNCH, call.params)
    elif name == "cuLaunchKernelEx":
        config, function, arguments = read_struct(_LAUNCH_WITH_CONFIG, call.params)
        *shape, stream = read_struct(_CONFIG, config)
    else:
        return None
    # In a function with the suffix `_ptsz`, stream 0 means the per-thread default stream.
    if per_thread_suffix and not stream:
        stream = _PER_THREAD_STREAM
    grid, block = tuple(shape[:3]), tuple(shape[3:6])
    return LaunchParameters(function, grid, block, shape[6], stream, arguments)
