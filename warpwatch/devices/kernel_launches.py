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
from .driver_callbacks import DRIVER_API, RESOURCE, DriverCallData, read_struct, subscription
from .launch_parameters import LaunchParameters, launch_parameters

_MODULE_PROFILED = 8  # CUPTI_CBID_RESOURCE_MODULE_PROFILED
# The ids of `cuLaunchKernel`, `cuLaunchCooperativeKernel` and `cuLaunchKernelEx`. Each function has
# a second form, for the per-thread default stream.
_LAUNCHES = (307, 442, 477, 478, 652, 653)
_RESOURCE_DATA = struct.Struct("<16xQ")  # The address of a `CUpti_ModuleResourceData`.
_MODULE_DATA = struct.Struct("<I4xQQ")  # The module's id, and its cubin's size and address.
# Values of `CUfunction_attribute`.
_STATIC_SHARED_BYTES, _LOCAL_BYTES, _REGISTERS = 1, 3, 4


@dataclass(frozen=True)
class KernelLaunch:
    """One launch. `cubin` and the arguments are valid only while its listener runs."""

    name: str
    parameters: LaunchParameters
    module_id: int
    cubin: memoryview

    def argument(self, index: int, size: int) -> bytes:
        pointer = c_void_p.from_address(self.parameters.arguments + index * ctypes.sizeof(c_void_p))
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
                (module_data,) = read_struct(_RESOURCE_DATA, address)
                module_by_thread[thread] = read_struct(_MODULE_DATA, module_data)
            return
        data = DriverCallData.from_address(address)
        if not (data.has_returned and thread in module_by_thread):
            return
        module_id, size, cubin_address = module_by_thread.pop(thread)
        if size and cubin_address and (parameters := launch_parameters(data)):
            name = (data.symbol or b"").decode("latin-1")
            cubin = memoryview((ctypes.c_ubyte * size).from_address(cubin_address)).cast("B")
            listener(KernelLaunch(name, parameters, module_id, cubin))

    callbacks = {DRIVER_API: _LAUNCHES, RESOURCE: None}
    with subscription(forward, callbacks) as is_subscribed:
        yield is_subscribed
