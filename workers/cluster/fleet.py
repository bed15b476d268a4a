"""The Ray driver's access to its nodes: `Fleet`, and `LocalFleet` for the embedded Ray.

Importing this module imports Ray, so Ray's environment variables must be set first.
"""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from warpwatch.model.errors import NoVerdict

from .calls import Actor, Call, as_remote, worker_actor_class
from .ray_settings import gpu_ids

T = TypeVar("T")


@dataclass(frozen=True)
class WorkerSlot:
    """A place on a node for one worker: a GPU, or a share of the CPUs."""

    node: str
    """Ray's id of the node, which is new each time that the node joins."""
    node_name: str
    index: int
    count: int
    """The number of slots on the node. The GPUs have the last ones."""
    gpu: bool


def slots_of_node(node: str, name: str, cpus: int, gpus: int) -> list[WorkerSlot]:
    return [WorkerSlot(node, name, i, cpus + gpus, gpu=i >= cpus) for i in range(cpus + gpus)]


class Fleet(ABC):
    """The nodes of the Ray that this process is connected to."""

    def __init__(self, namespace: str | None, environ: dict[str, str] | None) -> None:
        """`environ` replaces the variables that the nodes were started with, for users' code."""
        self._namespace = namespace or f"warpwatch-{secrets.token_hex(8)}"
        self._environ = environ

    @abstractmethod
    def slots(self) -> list[WorkerSlot]:
        """Returns a slot for each GPU, and for each CPU worker of a node that offers CPUs."""

    @abstractmethod
    def launch(self, slot: WorkerSlot) -> Actor:
        """Starts a `Worker` actor in the slot."""

    def kill(self, actor: Actor) -> None:
        ray.kill(cast(Any, actor))

    def is_up(self) -> bool:
        """False if a cluster's head or the driver's node has gone. It never waits for Ray."""
        return True

    def on_node(self, node: str, function: Callable[..., T], *arguments: object) -> Call[T]:
        """Runs a function on a node, without a device. `environ` is added as its last argument."""
        task = as_remote(function).options(**_placed_on(node), max_retries=0)
        return Call(task.remote(*arguments, self._environ))

    def kill_old_actors(self) -> None:
        """Kills the actors of this service's last dispatcher, which may be frozen and not dead."""
        for named in cast(Any, ray.util.list_named_actors(all_namespaces=True)):
            if named["namespace"] == self._namespace:
                with suppress(ValueError):
                    ray.kill(ray.get_actor(**named))

    def _start_actor(
        self, slot: WorkerSlot, runtime_env: dict[str, Any] | None = None, **arguments: object
    ) -> Actor:
        """`arguments` are the optional ones of `Worker`."""
        actor_class = worker_actor_class().options(
            runtime_env=runtime_env,
            **_placed_on(slot.node),
            namespace=self._namespace,
            name=secrets.token_hex(8),
        )
        place = (slot.index, slot.count, slot.gpu)
        return Actor(actor_class.remote(*place, self._environ, slot.node_name, **arguments))


@dataclass(frozen=True)
class LocalMachine:
    """What the embedded Ray's workers inherit from the process that started it."""

    name: str | None
    environ: dict[str, str]
    """The user's variables."""
    open_files: int
    """The limit on open files, before Ray raised it."""
    fork_server: str | None
    """The address of a fork server that was started with those variables."""


class LocalFleet(Fleet):
    """The one node of the embedded Ray. No other Ray job uses it, so its workers always run."""

    def __init__(self, machine: LocalMachine, cpu_workers: int, namespace: str | None) -> None:
        super().__init__(namespace, machine.environ)
        self._machine, self.cpu_workers = machine, cpu_workers
        self.gpus: Sequence[int] = ()
        """The GPUs that get a slot, as indices among those that this process sees."""

    def slots(self) -> list[WorkerSlot]:
        if not (node := next((node for node in ray.nodes() if node["Alive"]), None)):
            raise NoVerdict("the local Ray's node has stopped answering.")
        name = self._machine.name or node["NodeManagerHostname"]
        return slots_of_node(node["NodeID"], name, self.cpu_workers, len(self.gpus))

    def launch(self, slot: WorkerSlot) -> Actor:
        machine = self._machine
        gpu = gpu_ids(self.gpus, machine.environ)[slot.index - slot.count] if slot.gpu else None
        return self._start_actor(
            slot, open_files=machine.open_files, fork_server=machine.fork_server, visible_gpu=gpu
        )


def _placed_on(node: str) -> dict[str, Any]:
    return {
        "num_cpus": 0,
        "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False),
        "enable_task_events": False,  # Ray would keep a record of every report.
    }
