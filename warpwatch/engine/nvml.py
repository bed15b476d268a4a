"""What NVML says about a card. Nothing here changes a setting."""

import os
from contextlib import suppress
from typing import Any

_SM_CLOCK = 1
_THROTTLES = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "temperature",
    0x40: "temperature",
    0x80: "power brake",
}


class Sensors:
    """Every reading is None, or empty, where NVML is missing or the card does not give it."""

    def __init__(self, uuid: str) -> None:
        self._nvml: Any = None
        self._handle: Any = None
        with suppress(ImportError):
            import pynvml

            with suppress(pynvml.NVMLError):
                pynvml.nvmlInit()
                self._handle = pynvml.nvmlDeviceGetHandleByUUID(uuid)
                self._nvml = pynvml

    @property
    def available(self) -> bool:
        return self._nvml is not None

    def driver(self) -> str | None:
        return str(self._nvml.nvmlSystemGetDriverVersion()) if self.available else None

    def power_limit(self) -> float | None:
        milliwatts = self._read("nvmlDeviceGetEnforcedPowerLimit")
        return None if milliwatts is None else milliwatts / 1000

    def top_clock(self) -> float | None:
        megahertz = self._read("nvmlDeviceGetMaxClockInfo", _SM_CLOCK)
        return None if megahertz is None else megahertz * 1e6

    def throttles(self) -> list[str]:
        mask = self._read("nvmlDeviceGetCurrentClocksThrottleReasons") or 0
        return sorted({name for bit, name in _THROTTLES.items() if mask & bit})

    def other_processes(self) -> int:
        """Compute processes besides this one, which must have a context on the card."""
        ids = [process.pid for process in self._read("nvmlDeviceGetComputeRunningProcesses") or []]
        # In a container NVML may list this process under the host's id for it.
        return len(ids) - ids.count(os.getpid()) if os.getpid() in ids else max(len(ids) - 1, 0)

    def _read(self, name: str, *arguments: object) -> Any:
        if self.available:
            with suppress(self._nvml.NVMLError):
                return getattr(self._nvml, name)(self._handle, *arguments)
        return None
