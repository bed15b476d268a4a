"""Reserves GPUs of a shared Ray cluster, each reservation through an actor that holds them.

Ray gives a reserved GPU to no other job. A reservation that Ray cannot grant yet counts as demand
for its autoscaler. Two other ways are not used:

- `request_resources`, because a cluster has only one such request, which other jobs may be using.
- Placement groups. If one is removed while Ray 2.61 is placing it, its GPUs can stay taken for as
  long as their node runs.
"""

import secrets
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .calls import Call, as_remote
from .portable_tasks import GpuHolder

ACCELERATOR_PREFIX = "accelerator_type:"
"""The start of the name of the resource by which a node states its type of GPU."""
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
        options: dict[str, Any] = {"accelerator_type": request.accelerator}
        if request.node:
            options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(request.node, False)
        if request.not_on:
            options["label_selector"] = {_NODE_LABEL: f"!in({','.join(sorted(request.not_on))})"}
        actor_class = as_remote(GpuHolder).options(
            num_cpus=0,
            num_gpus=request.count,
            namespace=namespace,
            name=secrets.token_hex(8),
            **options,
        )
        self._holder = actor_class.remote()
        self._granted: Call[tuple[str, list[str]]] = Call(self._holder.granted_gpus.remote())
        self._ended: Call[None] = Call(self._holder.wait_forever.remote())

    def grant(self) -> Grant | None:
        """Returns the GPUs once Ray has granted them. Raises `Lost` if they are no longer held."""
        if self._ended.is_done:
            self._ended.result()
        return Grant(*self._granted.result()) if self._granted.is_done else None

    def release(self) -> None:
        ray.kill(self._holder)
