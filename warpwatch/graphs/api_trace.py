"""Traces the CUDA driver calls of a graph capture through CUPTI, to find why the capture failed.

CUDA gives the same error message for a copy, a synchronisation and an allocation, and an extension
that ignores error codes gives no message at all. The driver call that was refused shows which one
it was.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_void_p

from warpwatch.authoring.source_locations import location_in_stack
from warpwatch.devices.driver_callbacks import DriverCallData, on_driver_calls
from warpwatch.devices.launch_parameters import launch_parameters
from warpwatch.graphs import nodes

from .capture_failures import CAPTURE_ERRORS, DriverCall


class _DriverCallLog:
    """Keeps the driver calls that may explain a failure of the latest capture."""

    def __init__(self) -> None:
        self.calls: list[DriverCall] = []
        self._capturing_thread = threading.get_ident()
        self._captured_stream: int | None = None

    def on_driver_call(self, data: DriverCallData) -> None:
        name, code = data.function.decode(), data.returned[0]
        if self._captured_stream is None:
            if name.startswith("cuStreamBeginCapture") and data.has_succeeded:
                self._captured_stream = _pointer_at(data.params)
                self.calls.clear()
            return
        if code in CAPTURE_ERRORS or "HtoD" in name:
            self._add(name, code, "capturing")
        elif (launch := launch_parameters(data)) and launch.stream != self._captured_stream:
            self._add(name, code, "forked" if nodes.is_capturing(launch.stream) else "outside")
        if (
            name.startswith("cuStreamEndCapture")
            and _pointer_at(data.params) == self._captured_stream
        ):
            self._captured_stream = None

    def _add(self, name: str, code: int, stream: str) -> None:
        # A backward pass runs on another thread, whose stack may contain no user code.
        frames = (sys._getframe(), sys._current_frames()[self._capturing_thread])
        location = next(filter(None, map(location_in_stack, frames)), None)
        self.calls.append(DriverCall(name, code, location, stream))


@contextmanager
def trace_driver_calls() -> Iterator[list[DriverCall]]:
    """Yields a list that collects the suspicious driver calls of the block's last capture.

    Those are refused calls, copies to the GPU, and launches on other streams. The list stays empty
    if CUPTI is not attached, or if another tool holds CUPTI's only subscription.
    """
    log = _DriverCallLog()
    with on_driver_calls(log.on_driver_call):
        yield log.calls


def _pointer_at(address: int) -> int:
    return c_void_p.from_address(address).value or 0
