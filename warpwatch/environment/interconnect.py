"""The parts of the environment that only a cell with ranks has: NCCL, and how its GPUs connect."""

import ctypes
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import torch

from warpwatch.devices.gpu_links import GpuLinks
from warpwatch.devices.mapped_code import mapped_code
from warpwatch.devices.nvml import uuid_of
from warpwatch.model.json_values import Json
from warpwatch.model.units import show_count


def interconnect_facts(gpus: int) -> dict[str, Json]:
    """Describes ranks that run on the first `gpus` visible GPUs, or on the CPU if that is 0."""
    if not gpus:
        return {"nccl": None, "interconnect": "gloo over loopback"}
    uuids = [uuid_of(torch.cuda.get_device_properties(index)) for index in range(gpus)]
    return {"nccl": _nccl_version(), "interconnect": describe_topology(uuids)}


def describe_topology(uuids: Sequence[str]) -> str:
    """Returns text such as `NV18`, or `NV12 (2 pairs), SYS (4 pairs)`.

    It does not depend on which GPUs are used, or on their order. So a cell that moves to other
    GPUs with the same links keeps its environment.
    """
    if len(uuids) == 1:
        return "one GPU"
    links = {uuid: GpuLinks(uuid) for uuid in uuids}
    counts = Counter(links[a].connection_to(links[b]) for a, b in combinations(uuids, 2))
    if len(counts) == 1:
        return next(iter(counts))
    return ", ".join(f"{name} ({show_count(n, 'pair')})" for name, n in sorted(counts.items()))


def _nccl_version() -> str | None:
    """Asks the loaded library, which may have been upgraded since torch was built."""
    for _, path in mapped_code():
        if Path(path).name.startswith("libnccl.so"):
            code = ctypes.c_int()
            if ctypes.CDLL(path).ncclGetVersion(ctypes.byref(code)) == 0:
                return f"{code.value // 10_000}.{code.value // 100 % 100}.{code.value % 100}"
    if not (torch.distributed.is_available() and torch.distributed.is_nccl_available()):
        return None
    return ".".join(map(str, torch.cuda.nccl.version()))  # It is linked into torch.
