"""NVML's answers are made up here. `tests/gpu/test_ranks.py` reads a real GPU's links."""

from types import SimpleNamespace

import pynvml
import pytest

from warpwatch.environment.interconnect import describe_topology
from warpwatch_orchestrator.analysis.explanation.causes import of_environment
from warpwatch_orchestrator.analysis.explanation.phrases import show_difference


@pytest.fixture
def topology(monkeypatch):
    def topology(nvlinks, p2p=pynvml.NVML_P2P_STATUS_OK):
        """`nvlinks` has the far end of each link of each GPU: a GPU, "switch", or None if down."""

        def state(gpu, link):
            if link >= len(nvlinks[gpu]):
                raise pynvml.NVMLError(pynvml.NVML_ERROR_INVALID_ARGUMENT)
            return int(nvlinks[gpu][link] is not None)

        def far_type(gpu, link):
            is_switch = nvlinks[gpu][link] == "switch"
            return getattr(pynvml, f"NVML_NVLINK_DEVICE_TYPE_{'SWITCH' if is_switch else 'GPU'}")

        functions = {
            "HandleByUUID": str,
            "PciInfo": lambda gpu: SimpleNamespace(busId=gpu),
            "NvLinkState": state,
            "NvLinkRemoteDeviceType": far_type,
            "NvLinkRemotePciInfo": lambda gpu, link: SimpleNamespace(busId=nvlinks[gpu][link]),
            "TopologyCommonAncestor": lambda a, b: pynvml.NVML_TOPOLOGY_SYSTEM,
            "P2PStatus": lambda a, b, index: p2p,
        }
        monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
        for name, function in functions.items():
            monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", function)
        return describe_topology(list(nvlinks))

    return topology


def test_gpus_on_switches_have_the_links_that_both_have_up(topology):
    healthy = {gpu: ["switch"] * 18 for gpu in "abc"}
    assert topology(healthy) == "NV18"
    assert topology(healthy | {"b": [None] + ["switch"] * 17}) == "NV17 (2 pairs), NV18 (1 pair)"


def test_bridged_pairs_are_described_alike_in_any_order(topology):
    bridged = {"a": "bbbb", "b": "aaaa", "c": "dddd", "d": "cccc"}
    assert topology(bridged) == "NV4 (2 pairs), SYS (4 pairs)"
    assert topology({gpu: bridged[gpu] for gpu in "cadb"}) == topology(bridged)


def test_a_lack_of_peer_access_shows(topology):
    assert topology({"a": [], "b": []}, pynvml.NVML_P2P_STATUS_NOT_SUPPORTED) == "SYS without P2P"


def test_another_nccl_or_topology_is_a_difference_that_an_alert_shows():
    before = {"gpu_uuid": "GPU-a", "nccl": "2.27.5", "interconnect": "NV18"}
    after = {"gpu_uuid": "GPU-b", "nccl": "2.28.9", "interconnect": "NV12"}
    assert list(map(show_difference, of_environment(before, after)))[:2] == [
        "nccl: 2.27.5 → 2.28.9",
        "interconnect: NV18 → NV12",
    ]
