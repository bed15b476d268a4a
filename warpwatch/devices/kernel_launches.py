"""Reports each kernel launch with its shape, its arguments and the cubin that holds its code.

CUPTI's callback for a loaded module is of no use here: CUPTI slows launches, so it is attached long
after most modules were loaded. But during each launch it reports the kernel's module as "profiled".
It reports nothing for the kernels that a CUDA graph launches.
"""

import ctypes
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_int, c_size_t, c_void_p
from dataclasses import dataclass

from .cuda_driver import DriverError, call
from .driver_callbacks import DRIVER_API, RESOURCE, DriverCallData, subscription

_SUCCESS = 0
_MODULE_PROFILED = 8  # CUPTI_CBID_RESOURCE_MODULE_PROFILED
# The ids of `cuLaunchKernel` and `cuLaunchCooperativeKernel`, and those of `cuLaunchKernelEx`. Each
# function has a second form, for the per-thread default stream.
_LAUNCHES, _LAUNCHES_WITH_CONFIG = (307, 442, 477, 478), (652, 653)
_RESOURCE_DATA = struct.Struct("<16xQ")  # The address of a `CUpti_ModuleResourceData`.
_MODULE_DATA = struct.Struct("<I4xQQ")  # The module's id, and its cubin's size and address.
_LAUNCH_PARAMS = struct.Struct("<Q7I12xQ")  # The function, the shape, and the arguments.
_LAUNCH_WITH_CONFIG_PARAMS = struct.Struct("<QQQ")  # The shape's address, the function, arguments.
_SHAPE = struct.Struct("<7I")  # The grid, the block, and the bytes of dynamic shared memory.
# Values of `CUfunction_attribute`.
_STATIC_SHARED_BYTES, _LOCAL_BYTES, _REGISTERS = 1, 3, 4


@dataclass(frozen=True)
class KernelLaunch:
    """One launch. `cubin` and `arguments` are valid only while its listener runs."""

    name: str
    function: int
    """A `CUfunction` or a `CUkernel`."""
    grid: tuple[int, ...]
    block: tuple[int, ...]
    dynamic_shared_memory: int
    arguments: int
    """The address of an array of pointers, or 0 if the arguments were passed as one buffer."""
    module_id: int
    cubin: memoryview

    def argument(self, index: int, size: int) -> bytes:
        pointer = c_void_p.from_address(self.arguments + index * ctypes.sizeof(c_void_p))
        return ctypes.string_at(pointer, size)


class LoadedFunction:
    """What the driver knows about a kernel that has been launched. Errors raise `DriverError`."""

    def __init__(self, handle: int) -> None:
        self._handle = c_void_p(handle)
        try:
            call("cuFuncGetAttribute", byref(c_int()), _REGISTERS, self._handle)
        except DriverError:  # The CUDA runtime launches a `CUkernel`, which has no context.
            call("cuKernelGetFunction", byref(self._handle), c_void_p(handle))
        self.registers, self.local_memory, self.static_shared_memory = map(
            self._attribute, (_REGISTERS, _LOCAL_BYTES, _STATIC_SHARED_BYTES)
        )
        self.argument_sizes: list[int] = []
        """It is empty with a driver before CUDA 12.4, which cannot list them."""
        offset, size = c_size_t(), c_size_t()
        with suppress(DriverError, AttributeError):
            while True:
                index = c_size_t(len(self.argument_sizes))
                call("cuFuncGetParamInfo", self._handle, index, byref(offset), byref(size))
                self.argument_sizes.append(size.value)

    def resident_blocks(self, threads: int, dynamic_shared_memory: int) -> int:
        """Returns how many blocks of that size fit on one multiprocessor."""
        blocks = c_int()
        arguments = (self._handle, threads, c_size_t(dynamic_shared_memory))
        call("cuOccupancyMaxActiveBlocksPerMultiprocessor", byref(blocks), *arguments)
        return blocks.value

    def _attribute(self, attribute: int) -> int:
        value = c_int()
        call("cuFuncGetAttribute", byref(value), attribute, self._handle)
        return value.value


@contextmanager
def on_kernel_launches(listener: Callable[[KernelLaunch], None]) -> Iterator[bool]:
    """Calls `listener` after each launch of the block. Yields False if CUPTI cannot report them."""
    module_by_thread: dict[int, tuple[int, ...]] = {}

    def forward(domain: int, callback_id: int, address: int) -> None:
        thread = threading.get_ident()
        if domain == RESOURCE:
            if callback_id == _MODULE_PROFILED:
                module_by_thread[thread] = _read(_MODULE_DATA, *_read(_RESOURCE_DATA, address))
            return
        data = DriverCallData.from_address(address)
        module = module_by_thread.pop(thread, None) if data.has_returned else None
        if module and all(module[1:]) and data.returned[0] == _SUCCESS:
            listener(_launch(data, callback_id, *module))

    callbacks = {DRIVER_API: _LAUNCHES + _LAUNCHES_WITH_CONFIG, RESOURCE: None}
    with subscription(forward, callbacks) as is_subscribed:
        yield is_subscribed


def _launch(
    data: DriverCallData, callback_id: int, module_id: int, size: int, address: int
) -> KernelLaunch:
    if callback_id in _LAUNCHES_WITH_CONFIG:
        config, function, arguments = _read(_LAUNCH_WITH_CONFIG_PARAMS, data.params)
        shape = _read(_SHAPE, config)
    else:
        params = _read(_LAUNCH_PARAMS, data.params)
        function, shape, arguments = params[0], params[1:-1], params[-1]
    name = (data.symbol or b"").decode("latin-1")
    cubin = memoryview((ctypes.c_ubyte * size).from_address(address)).cast("B")
    return KernelLaunch(
        name, function, shape[:3], shape[3:6], shape[6], arguments, module_id, cubin
    )


def _read(layout: struct.Struct, address: int) -> tuple[int, ...]:
    return layout.unpack(ctypes.string_at(address, layout.size))
