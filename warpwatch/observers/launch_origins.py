"""Finds the binary that launches each kernel, because two may have kernels of the same name."""

import ctypes
from collections import defaultdict
from collections.abc import Callable

from warpwatch.devices.driver_callbacks import DriverCallData, on_driver_calls
from warpwatch.devices.mapped_code import mapped_code

_MAX_FRAMES = 64


def binaries_by_kernel(call: Callable[[], object]) -> dict[str, set[str]]:
    """Makes the call. Returns the files on the native stack at each launch, by mangled name."""
    addresses: dict[str, set[int]] = defaultdict(set)
    backtrace = ctypes.CDLL(None).backtrace

    def record(data: DriverCallData) -> None:
        if data.function.startswith(b"cuLaunch") and b"Kernel" in data.function and data.symbol:
            frames = (ctypes.c_uint64 * _MAX_FRAMES)()
            count = backtrace(frames, _MAX_FRAMES)
            addresses[data.symbol.decode(errors="replace")].update(frames[:count])

    with on_driver_calls(record):
        call()
    ranges = mapped_code()
    return {
        name: {path for span, path in ranges if any(address in span for address in stack)}
        for name, stack in addresses.items()
    }
