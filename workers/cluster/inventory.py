"""Finds out which devices a cluster's node has, without reserving any of them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.model.json_values import Json
from warpwatch.model.units import show_count
from warpwatch_workers.worker.device_worker import device_of
from warpwatch_workers.worker.runner_process import RunnerProcess
from warpwatch_workers.workspaces.user_environment import node_environ

from .calls import Call, Lost
from .fleet import Fleet, WorkerSlot
from .portable_tasks import installed_build
from .ray_settings import gpu_ids

# The pause doubles after each failure, so that the tries do not keep an autoscaler's node in use.
_FIRST_RETRY_SECONDS = 5

own_build = cache(installed_build)


@dataclass(frozen=True)
class Inventory:
    """A node's devices, as torch sees them."""

    environments: list[dict[str, Json]]
    """One for each GPU, or else one for the CPU."""
    gpu_ids: list[str]
    """For each GPU, its id in Ray, which is also its entry in CUDA_VISIBLE_DEVICES."""
    unusable_gpu: str | None

    def device_in(self, slot: WorkerSlot, gpus: int) -> tuple[DeviceInfo, dict[str, Json]]:
        """Returns the device in a slot of a node that offers `gpus` GPUs, and its environment."""
        first = self.environments[0]
        if not slot.gpu:
            device = device_of({**first, "gpu": None}, slot.index, slot.node_name)
            return device, {} if first["gpu"] else first
        if (index := slot.index - slot.count + gpus) < len(self.gpu_ids):
            return device_of(self.environments[index]), self.environments[index]
        raise NoVerdict(
            self.unusable_gpu
            or f"its Ray node offers {show_count(gpus, 'GPU')}, "
            f"but torch {first['torch']} sees {len(self.gpu_ids)}"
        )


def take_inventory(override: Mapping[str, str] | None) -> Inventory:
    """Runs on a node. It reads the GPUs' properties, and neither allocates nor launches on them."""
    environ = node_environ(override)
    with RunnerProcess(environ) as runner:
        machine = runner.describe()
    gpus = sum(bool(environment["gpu"]) for environment in machine["environments"])
    return Inventory(
        machine["environments"], gpu_ids(range(gpus), environ), machine["unusable_gpu"]
    )


class NodeInspection:
    """Checks one node's version of warpwatch, and then takes its inventory. It never blocks."""

    def __init__(self, fleet: Fleet, node: str) -> None:
        self._fleet, self._node = fleet, node
        self.inventory: Inventory | None = None
        self.problem: str | None = None
        """Why the last try failed."""
        self._build_call: Call[str | None] | None = None
        self._inventory_call: Call[Inventory] | None = None
        self._retry_at, self._failures = 0.0, 0

    def advance(self) -> None:
        if self.inventory or time.monotonic() < self._retry_at:
            return
        try:
            self._next_step()
        except (BadInput, NoVerdict, Lost) as error:
            self.problem, self._build_call, self._inventory_call = str(error), None, None
            self._retry_at = time.monotonic() + _FIRST_RETRY_SECONDS * 2**self._failures
            self._failures += 1

    def _next_step(self) -> None:
        if self._build_call is None:
            self._build_call = self._fleet.on_node(self._node, installed_build)
        elif self._inventory_call is None:
            if self._build_call.is_done:
                _require_own_build(self._build_call.result())
                self._inventory_call = self._fleet.on_node(self._node, take_inventory)
        elif self._inventory_call.is_done:
            self.inventory, self.problem = self._inventory_call.result(), None


def _require_own_build(build: str | None) -> None:
    if build is None:
        raise NoVerdict("warpwatch is not installed on its node, so the node is not used")
    if build != own_build():
        raise NoVerdict(
            f"its node has another version of warpwatch (build {build}) than the dispatcher "
            f"(build {own_build()}), so the node is not used. Install the same version on both, "
            "and restart the one that changed"
        )
