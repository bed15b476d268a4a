"""Prints how much host and GPU memory a job uses as it runs."""

import time
from collections.abc import Mapping
from contextlib import suppress

import psutil
import pynvml
from harness import print_row, print_table

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.packed_result import AnyResult
from warpwatch_orchestrator.model.progress import Progress

_CELLS_PER_ROW = 2000
_MIB = 2**20


class MemoryLog(Progress):
    """Samples memory once a second, and prints the peaks after each 2,000 cells."""

    def __init__(self, device: DeviceInfo) -> None:
        self._gpu = None
        if device.is_gpu:
            pynvml.nvmlInit()
            self._gpu = pynvml.nvmlDeviceGetHandleByUUID(device.id)
        self._done, self._sampled_at = 0, 0.0
        self._peaks = [0, 0, 0]

    def begin(self, cells: int) -> None:
        header = ["up to cell", "dispatcher", "Ray, worker, runners and children", "GPU"]
        print_table("Peak memory, MiB", header, [])

    def finished(self, results: Mapping[int, AnyResult]) -> None:
        if time.monotonic() - self._sampled_at > 1:
            self._peaks = list(map(max, self._peaks, self._in_use()))
            self._sampled_at = time.monotonic()
        before, self._done = self._done, self._done + len(results)
        if self._done // _CELLS_PER_ROW > before // _CELLS_PER_ROW:
            print_row([f"{self._done:,}", *(size // _MIB for size in self._peaks)])
            self._peaks = [0, 0, 0]

    def _in_use(self) -> list[int]:
        """Returns bytes: of this process, of its descendants, and on the GPU."""
        dispatcher, descendant_bytes = psutil.Process(), 0
        descendants = {process.pid: process for process in dispatcher.children(recursive=True)}
        for process in descendants.values():
            with suppress(psutil.Error):
                descendant_bytes += process.memory_info().rss
        gpu_processes = pynvml.nvmlDeviceGetComputeRunningProcesses(self._gpu) if self._gpu else []
        # In a container, NVML may report the host's process ids. All processes are then counted.
        if any(psutil.pid_exists(process.pid) for process in gpu_processes):
            gpu_processes = [process for process in gpu_processes if process.pid in descendants]
        gpu_bytes = sum(process.usedGpuMemory or 0 for process in gpu_processes)
        return [dispatcher.memory_info().rss, descendant_bytes, gpu_bytes]
