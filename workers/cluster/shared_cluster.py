"""`SharedCluster`: the fleet of a Ray cluster, whose GPUs other Ray jobs may use too."""

from dataclasses import dataclass
from typing import Any

import ray
from ray.util.accelerators import accelerators

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.device_names import device_matches, means_any_gpu
from warpwatch.model.errors import NoVerdict
from warpwatch.model.json_values import Json

from . import ray_internals
from .calls import Actor
from .fleet import Fleet, WorkerSlot, slots_of_node
from .inventory import NodeInspection
from .nodes import Node, numbered_names
from .ray_settings import CPU_WORKERS_LABEL, NAME_LABEL, SINCE_LABEL, UNCHANGED_PRIORITY
from .reservations import ACCELERATOR_PREFIX, GpuRequest, Reservation

# `ray up` and KubeRay give this label to every node that they start.
_NODE_GROUP_LABEL = "ray.io/node-group"
_ACCELERATOR_TYPES = [
    value for name, value in vars(accelerators).items() if name.startswith("NVIDIA_")
]


@dataclass(frozen=True)
class _WorkerNode:
    """A node that has slots."""

    slots: list[WorkerSlot]
    gpus: int
    accelerator: str | None
    is_foreign: bool
    """True if it was started by `ray start`, without warpwatch's settings."""
    inspection: NodeInspection


class SharedCluster(Fleet):
    """A worker may be launched on a GPU only while the caller holds a `Reservation` of it."""

    def __init__(self, own_node: Node, cpu_workers: int, namespace: str | None) -> None:
        """`cpu_workers` is the number of CPU slots on a node that does not state its own."""
        super().__init__(namespace, environ=None)
        self._own_node, self._cpu_workers = own_node, cpu_workers
        self._nodes: dict[str, _WorkerNode] = {}
        self._accelerator_of_model: dict[str, str | None] = {}
        self.can_grow = False
        """True if an autoscaler may start nodes. It is known after the first call of `slots`."""

    def is_up(self) -> bool:
        return self._own_node.is_up()

    def slots(self) -> list[WorkerSlot]:
        live = _live_nodes()
        self.can_grow = any(_NODE_GROUP_LABEL in node["Labels"] for node in live.values())
        self._nodes = {node_id: node for node_id, node in self._nodes.items() if node_id in live}
        for node_id, record in live.items():
            if node_id not in self._nodes and (node := self._new_node(record)):
                self._nodes[node_id] = node
        return [slot for node in self._nodes.values() for slot in node.slots]

    def launch(self, slot: WorkerSlot) -> Actor:
        is_foreign = self._nodes[slot.node].is_foreign
        runtime_env = {"env_vars": UNCHANGED_PRIORITY} if is_foreign else None
        return self._start_actor(slot, runtime_env, visible_gpu=self.gpu_id(slot))

    def device_in(self, slot: WorkerSlot) -> tuple[DeviceInfo, dict[str, Json]] | None:
        """Returns a slot's device and environment, or None until its node has been inspected.

        Raises `NoVerdict` if the slot cannot be used. Call it again later, as that may change.
        """
        node = self._nodes[slot.node]
        node.inspection.advance()
        if node.inspection.problem:
            raise NoVerdict(node.inspection.problem)
        if node.inspection.inventory is None:
            return None
        device, environment = node.inspection.inventory.device_in(slot, node.gpus)
        if slot.gpu:
            self._accelerator_of_model[device.model] = node.accelerator
        return device, environment

    def gpu_id(self, slot: WorkerSlot) -> str | None:
        """Returns Ray's id of the GPU in a slot whose device is known, and None for a CPU slot."""
        node = self._nodes[slot.node]
        assert node.inspection.inventory is not None
        index = slot.index - slot.count + node.gpus
        return node.inspection.inventory.gpu_ids[index] if slot.gpu else None

    def free_gpus(self) -> dict[str, int]:
        """Returns, for each node, how many GPUs no Ray job held a moment ago."""
        available = ray_internals.available_resources_by_node()
        return {node: int(resources.get("GPU", 0)) for node, resources in available.items()}

    def request_anywhere(self, device: str, count: int, unfit: set[str]) -> GpuRequest | None:
        """Returns a request for a device model, or for a part of its name, on no `unfit` node.

        Returns None if the name has no accelerator type. A typo must not start a node.
        """
        if device in self._accelerator_of_model:
            accelerator = self._accelerator_of_model[device]  # None if its nodes state no type.
        elif not ((accelerator := accelerator_type_in(device)) or means_any_gpu(device)):
            return None
        not_on = (node for node in unfit if accelerator in (None, self._nodes[node].accelerator))
        return GpuRequest(count, accelerator=accelerator, not_on=frozenset(not_on))

    def reserve(self, request: GpuRequest) -> Reservation:
        return Reservation(request, self._namespace)

    def _new_node(self, record: dict[str, Any]) -> _WorkerNode | None:
        labels, resources, node_id = record["Labels"], record["Resources"], record["NodeID"]
        gpus = int(resources.get("GPU", 0))
        cpus = int(labels.get(CPU_WORKERS_LABEL, self._cpu_workers if resources.get("CPU") else 0))
        if not cpus + gpus:
            return None
        taken = {node.slots[0].node_name for node in self._nodes.values()}
        names = numbered_names(labels.get(NAME_LABEL) or record["NodeManagerHostname"])
        types = (name for name in resources if name.startswith(ACCELERATOR_PREFIX))
        return _WorkerNode(
            slots_of_node(node_id, next(name for name in names if name not in taken), cpus, gpus),
            gpus,
            accelerator=next(types, "").removeprefix(ACCELERATOR_PREFIX) or None,
            is_foreign=NAME_LABEL not in labels,
            inspection=NodeInspection(self, node_id),
        )


def accelerator_type_in(device: str) -> str | None:
    """Returns the accelerator type that Ray has for a device's name: "H100" for "h100 PCIe"."""
    words = device.replace("-", " ")
    found = (name for name in _ACCELERATOR_TYPES if device_matches(name.replace("-", " "), words))
    return min(found, key=len, default=None)


def _live_nodes() -> dict[str, dict[str, Any]]:
    """Returns Ray's record of each live node, by id.

    Ray is slow to notice that a node has died. So of the nodes that have the same name and
    address, only the newest counts as live.
    """
    latest = {}
    alive = (node for node in ray.nodes() if node["Alive"])
    for node in sorted(alive, key=lambda node: int(node["Labels"].get(SINCE_LABEL, 0))):
        if SINCE_LABEL in node["Labels"]:
            latest[node["Labels"][NAME_LABEL], node["NodeManagerAddress"]] = node
        else:
            latest[node["NodeID"]] = node
    return {node["NodeID"]: node for node in latest.values()}
