"""Counts each device's faults, and stops using a device that has had too many ("sets it aside")."""

import time
from collections import defaultdict
from collections.abc import Callable

from warpwatch_orchestrator import logs

from .worker_state import WorkerState

_MAX_FAULTS_PER_HOUR = 3
_HOUR_SECONDS = 3600


class DeviceFaults:
    def __init__(self, set_aside: Callable[[str, str], None]) -> None:
        """`set_aside` is called with the id of a device that keeps failing, and the reason."""
        self._set_aside = set_aside
        self._times: dict[str, list[float]] = defaultdict(list)

    def count(self, device_id: str, reason: str) -> None:
        """Call it only for faults that no benchmark can have caused.

        Otherwise a broken benchmark could take healthy devices out of use.
        """
        logs.warning("device fault", worker=device_id, reason=reason)
        now = time.monotonic()
        times = [*self._times.pop(device_id, ()), now]
        recent = [fault_time for fault_time in times if now - fault_time < _HOUR_SECONDS]
        if len(recent) < _MAX_FAULTS_PER_HOUR:
            self._times[device_id] = recent
            return
        reason = f"it failed {_MAX_FAULTS_PER_HOUR} times within an hour. The last time, {reason}"
        logs.warning("device set aside", worker=device_id, reason=reason)
        self._set_aside(device_id, reason)

    def count_pending(self, worker: WorkerState) -> None:
        """Counts a worker's pending fault, but only once the worker has restarted.

        A worker that never restarts died because its node left, which is not a device fault.
        """
        if worker.has_pending_fault and worker.is_ready:
            worker.has_pending_fault = False
            self.count(worker.name, "its worker died on a cell that then ran well elsewhere")
