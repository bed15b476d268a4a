"""Reserves GPUs of a shared Ray cluster, as placement groups.

Ray gives a reserved GPU to no other job. A reservation that Ray cannot grant yet counts as demand
for its autoscaler. `request_resources` is not used for that, because a cluster has only one such
request, which other jobs may be using.
"""

import secrets
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import ray
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from .calls import Call, remote_function
from .portable_tasks import granted_gpus

ACCELERATOR_PREFIX = "accelerator_type:"
"""The start of the name of the resource by which a node states its type of GPU."""
# The amount that Ray's own `accelerator_type` option asks for. A node has 1.
_ACCELERATOR_AMOUNT = 0.001
_NODE_LABEL = "ray.io/node-id"


@dataclass(frozen=True)
class GpuRequest:
    """Some GPUs on one node: on `node`, or else on any with that accelerator type, or a new one."""

    count: int = 1
    node: str | None = None
    accelerator: str | None = None
    not_on: frozenset[str] = frozenset()


class Grant(NamedTuple):
    node: str
    gpu_ids: list[str]


class Reservation:
    """One request to Ray. It lasts until `release`, or until this process ends."""

    def __init__(self, request: GpuRequest, namespace: str) -> None:
        self.request, self.made_at = request, time.monotonic()
        bundle: dict[str, float] = {"GPU": request.count}
        if request.accelerator:
            bundle[ACCELERATOR_PREFIX + request.accelerator] = _ACCELERATOR_AMOUNT
        nodes = request.node or (request.not_on and f"!in({','.join(sorted(request.not_on))})")
        self._group = ray.util.placement_group(
            [bundle],
            name=f"{namespace}/{secrets.token_hex(8)}",
            bundle_label_selector=[{_NODE_LABEL: nodes} if nodes else {}],
        )
        self._ready: Call[Any] = Call(self._group.ready())
        self._which_gpus: Call[tuple[str, list[str]]] | None = None

    @property
    def is_granted(self) -> bool:
        return self._ready.is_done

    def grant(self) -> Grant | None:
        """Returns the reserved GPUs once they are known. Raises `Lost` or `NoVerdict`."""
        if self._which_gpus is None:
            if not self.is_granted:
                return None
            # Ray tells only a task inside the group which GPUs the group has.
            task = remote_function(granted_gpus).options(
                num_cpus=0,
                num_gpus=self.request.count,
                max_retries=0,
                scheduling_strategy=PlacementGroupSchedulingStrategy(self._group),
            )
            self._which_gpus = Call(task.remote())
        return Grant(*self._which_gpus.result()) if self._which_gpus.is_done else None

    def release(self) -> None:
        ray.util.remove_placement_group(self._group)


def release_all_in(namespace: str) -> None:
    """Releases the reservations that any process has made in a namespace."""
    for group_id, group in ray.util.placement_group_table().items():
        if group["name"].startswith(f"{namespace}/") and group["state"] != "REMOVED":
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(group_id)))
