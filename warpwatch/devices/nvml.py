"""Reads the driver version and a GPU's sensors through NVML. It never changes a setting."""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_SM_CLOCK = 1  # NVML_CLOCK_SM
# The bits of NVML's mask of throttle reasons.
_THROTTLE_REASONS = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "temperature",
    0x40: "temperature",
    0x80: "power brake",
}


@dataclass(frozen=True)
class DriverInstallation:
    """What NVML reports about the machine. The fields keep their defaults without NVML."""

    gpus: int = 0
    driver: str | None = None
    is_mismatched: bool = False
    """True if the driver was upgraded on disk while the old kernel module is still loaded."""


def read_installation() -> DriverInstallation:
    with suppress(ImportError):
        import pynvml

        try:
            pynvml.nvmlInit()
            return DriverInstallation(
                pynvml.nvmlDeviceGetCount(), pynvml.nvmlSystemGetDriverVersion()
            )
        except pynvml.NVMLError as error:
            is_mismatched = error.value == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH
            return DriverInstallation(is_mismatched=is_mismatched)
    return DriverInstallation()


def uuid_of(properties: Any) -> str:
    """Returns a device's UUID with the prefix that NVML uses and torch's `properties` lack.

    CUDA names a MIG instance like "NVIDIA A100-SXM4-40GB MIG 1g.5gb".
    """
    return f"{'MIG' if 'MIG' in properties.name.split() else 'GPU'}-{properties.uuid}"


class NvmlDevice:
    """One GPU. A reading is None or empty if NVML or the GPU does not give it."""

    def __init__(self, uuid: str) -> None:
        self._nvml: Any = None
        self._handle: Any = None
        self._whole_gpu: Any = None
        with suppress(ImportError):
            import pynvml

            with suppress(pynvml.NVMLError):
                pynvml.nvmlInit()
                self._handle = self._whole_gpu = pynvml.nvmlDeviceGetHandleByUUID(uuid)
                self._nvml = pynvml
                if uuid.startswith(
                    "MIG-"
                ):  # A MIG instance has no clock or power limit of its own.
                    self._whole_gpu = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(
                        self._handle
                    )

    @property
    def available(self) -> bool:
        return self._nvml is not None

    def _read(self, name: str, *arguments: object) -> Any:
        if self.available:
            with suppress(self._nvml.NVMLError):
                return getattr(self._nvml, name)(*arguments)
        return None


class Sensors(NvmlDevice):
    """The sensors of one GPU."""

    def driver(self) -> str | None:
        return str(self._nvml.nvmlSystemGetDriverVersion()) if self.available else None

    def power_limit(self) -> float | None:
        """In watts."""
        milliwatts = self._read("nvmlDeviceGetEnforcedPowerLimit", self._whole_gpu)
        return None if milliwatts is None else milliwatts / 1000

    def max_sm_hertz(self) -> float | None:
        """The highest SM clock frequency that the GPU supports."""
        megahertz = self._read("nvmlDeviceGetMaxClockInfo", self._whole_gpu, _SM_CLOCK)
        return None if megahertz is None else megahertz * 1e6

    def throttles(self) -> list[str]:
        """The reasons for which the GPU is lowering its clock at this moment."""
        mask = self._read("nvmlDeviceGetCurrentClocksThrottleReasons", self._whole_gpu) or 0
        return sorted({name for bit, name in _THROTTLE_REASONS.items() if mask & bit})

    def other_processes(self) -> int:
        """Counts the other compute processes. This process must have a context on the GPU."""
        running = self._read("nvmlDeviceGetComputeRunningProcesses", self._handle)
        ids = [process.pid for process in running or []]
        if os.getpid() in ids:
            return len(ids) - ids.count(os.getpid())
        # In a container, NVML may list this process under its id on the host.
        return max(len(ids) - 1, 0)
