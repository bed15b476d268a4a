"""ctypes bindings for CUPTI's activity API, which records when each kernel starts and ends.

`torch.profiler` reads the same records, but starting and stopping it takes longer than all the
samples of a short kernel. This module reads only fields whose offsets have not changed since CUDA
10, and `CuptiTimer` tests them on a kernel of known name and length before it uses them.
"""

import ctypes
import struct
from ctypes import POINTER, byref, c_char_p, c_size_t, c_uint32, c_void_p
from functools import cache
from pathlib import Path

from .activities import Activity
from .device import TimerUnavailable
from .mapped_code import mapped_code

# Values of `CUpti_ActivityKind`.
_MEMCPY = 1
_MEMSET = 2
_KERNEL = 10
_PEER_MEMCPY = 22
_KINDS = (_MEMCPY, _MEMSET, _KERNEL, _PEER_MEMCPY)

_RECORD_START = struct.Struct("<IB11xQQ")  # Kind, direction of a copy, start time, end time.
_KERNEL_NAME_POINTER = struct.Struct("<104xQ")
_DIRECTIONS = {1: "HtoD", 2: "DtoH", 8: "DtoD", 9: "HtoH", 10: "PtoP"}  # CUpti_ActivityMemcpyKind
_BUFFER_SIZE = 2**20
_FORCED_FLUSH = 1  # CUPTI_ACTIVITY_FLAG_FLUSH_FORCED
# CUPTI's API version 24 ships with CUDA 12.6. With an older one, unloading CUPTI and attaching it
# again crashes a process that uses CUDA graphs.
_FIRST_API_VERSION_THAT_UNLOADS = 24

_BufferRequested = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
_BufferCompleted = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)


class ActivityTracer:
    """Records the kernels, copies and memsets on the GPU. Errors raise `TimerUnavailable`."""

    def __init__(self) -> None:
        self.is_attached = False
        self._library = library()
        self._buffers: dict[int, ctypes.Array[ctypes.c_char]] = {}
        """Every buffer that was given to CUPTI, by its address."""
        self._free: list[int] = []
        self._filled: list[tuple[int, int]] = []
        """The address and the used bytes of each buffer that CUPTI has returned."""
        self._callbacks = (
            _BufferRequested(self._provide_buffer),
            _BufferCompleted(self._receive_buffer),
        )

    def attach(self) -> None:
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks)
        for kind in _KINDS:
            self._call("cuptiActivityEnable", kind)
        self.is_attached = True

    def detach(self, *, unload: bool) -> None:
        """Stops recording. Launches stay slower than before unless CUPTI is also unloaded."""
        self.is_attached = False
        for kind in _KINDS:
            self._library.cuptiActivityDisable(kind)
        self._library.cuptiActivityFlushAll(_FORCED_FLUSH)
        self._recycle_buffers()
        version = c_uint32()
        self._library.cuptiGetVersion(byref(version))
        if unload and version.value >= _FIRST_API_VERSION_THAT_UNLOADS:
            self._library.cuptiFinalize()

    def discard(self) -> None:
        """Throws away the activities recorded so far."""
        self._call("cuptiActivityFlushAll", _FORCED_FLUSH)
        self._recycle_buffers()
        self._take_dropped_count()

    def collect(self) -> list[Activity]:
        """Returns the activities since the last `collect` or `discard`. The GPU must be idle."""
        self._call("cuptiActivityFlushAll", _FORCED_FLUSH)
        try:
            trace = [activity for filled in self._filled for activity in self._parse(*filled)]
        finally:
            self._recycle_buffers()
        if dropped := self._take_dropped_count():
            raise TimerUnavailable(f"CUPTI dropped {dropped} records")
        if not all(0 < activity.start <= activity.end for activity in trace):
            raise TimerUnavailable("CUPTI gave records without times")
        return trace

    def _parse(self, address: int, size: int) -> list[Activity]:
        buffer, record, activities = self._buffers[address], c_void_p(), []
        arguments = (c_void_p(address), c_size_t(size), byref(record))
        names: dict[int, str] = {}
        while self._library.cuptiActivityGetNextRecord(*arguments) == 0:
            offset = (record.value or 0) - address
            kind, direction, start, end = _RECORD_START.unpack_from(buffer, offset)
            if kind == _KERNEL:
                (name_pointer,) = _KERNEL_NAME_POINTER.unpack_from(buffer, offset)
                if name_pointer not in names:
                    names[name_pointer] = (c_char_p(name_pointer).value or b"unnamed").decode(
                        errors="replace"
                    )
                activities.append(Activity(start, end, names[name_pointer]))
            elif kind == _MEMSET:
                activities.append(Activity(start, end, "Memset"))
            elif kind in (_MEMCPY, _PEER_MEMCPY):
                activities.append(
                    Activity(start, end, f"Memcpy {_DIRECTIONS.get(direction, 'array')}")
                )
        return activities

    def _provide_buffer(
        self,
        address: "ctypes._Pointer[c_void_p]",
        size: "ctypes._Pointer[c_size_t]",
        max_records: "ctypes._Pointer[c_size_t]",
    ) -> None:
        if not self._free:
            buffer = ctypes.create_string_buffer(_BUFFER_SIZE)
            self._buffers[ctypes.addressof(buffer)] = buffer
            self._free.append(ctypes.addressof(buffer))
        address[0], size[0], max_records[0] = self._free.pop(), _BUFFER_SIZE, 0

    def _receive_buffer(
        self, context: int, stream: int, address: int, size: int, used: int
    ) -> None:
        if address in self._buffers:
            self._filled.append((address, used))

    def _recycle_buffers(self) -> None:
        while self._filled:
            self._free.append(self._filled.pop()[0])

    def _take_dropped_count(self) -> int:
        count = c_size_t()
        self._library.cuptiActivityGetNumDroppedRecords(None, 0, byref(count))
        return count.value

    def _call(self, name: str, *arguments: object) -> None:
        if code := getattr(self._library, name)(*arguments):
            message = c_char_p()
            self._library.cuptiGetResultString(code, byref(message))
            raise TimerUnavailable(f"{name} gave {(message.value or b'an unknown error').decode()}")


@cache
def tracer() -> ActivityTracer:
    """Returns the only tracer of this process. It is never freed, as CUPTI keeps its callbacks."""
    return ActivityTracer()


def is_attached() -> bool:
    tracer_exists = tracer.cache_info().currsize > 0  # Calling `tracer()` would create it.
    return tracer_exists and tracer().is_attached


@cache
def library() -> ctypes.CDLL:
    """Returns the CUPTI that torch has loaded.

    A second copy in the process would record nothing.
    """
    for _, path in mapped_code():
        if Path(path).name.startswith("libcupti"):
            return ctypes.CDLL(path)
    raise TimerUnavailable("this build of torch has not loaded CUPTI")
