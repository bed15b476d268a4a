"""Reads how two GPUs are connected, in the notation of `nvidia-smi topo -m`."""

from collections import Counter

from .nvml import NvmlDevice

# Values of `nvmlGpuTopologyLevel_t`: the highest part of the PCIe tree between two GPUs.
_PCIE_PATHS = {0: "PIX", 10: "PIX", 20: "PXB", 30: "PHB", 40: "NODE", 50: "SYS"}
_MAX_NVLINKS = 36
_SWITCH_TYPE = 2  # NVML_NVLINK_DEVICE_TYPE_SWITCH
_P2P_READ, _P2P_OK = 0, 0  # NVML_P2P_CAPS_INDEX_READ and NVML_P2P_STATUS_OK
_SWITCH = "switch"


class GpuLinks(NvmlDevice):
    """One GPU's active NVLinks and its place in the PCIe tree."""

    def __init__(self, uuid: str) -> None:
        super().__init__(uuid)
        self._bus_id = _bus_id(self._read("nvmlDeviceGetPciInfo", self._handle))
        self.nvlinks = Counter(
            self._far_end(link)
            for link in range(_MAX_NVLINKS)
            if self._read("nvmlDeviceGetNvLinkState", self._handle, link)
        )
        """The number of links to the NVSwitches, and to each other GPU by its bus id."""

    def connection_to(self, other: "GpuLinks") -> str:
        """Returns text such as `NV18` for 18 NVLinks, or `SYS without P2P`."""
        direct = self.nvlinks[other._bus_id] if other._bus_id else 0
        if count := direct + min(self.nvlinks[_SWITCH], other.nvlinks[_SWITCH]):
            path = f"NV{count}"
        else:
            level = self._read("nvmlDeviceGetTopologyCommonAncestor", self._handle, other._handle)
            path = _PCIE_PATHS.get(level, "unknown")
        status = self._read("nvmlDeviceGetP2PStatus", self._handle, other._handle, _P2P_READ)
        return path if status in (_P2P_OK, None) else f"{path} without P2P"

    def _far_end(self, link: int) -> str | None:
        if self._read("nvmlDeviceGetNvLinkRemoteDeviceType", self._handle, link) == _SWITCH_TYPE:
            return _SWITCH
        return _bus_id(self._read("nvmlDeviceGetNvLinkRemotePciInfo", self._handle, link))


def _bus_id(pci_info: object) -> str | None:
    return getattr(pci_info, "busId", None)
