"""The actors of one Ray driver: one for each device that it uses."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from warpwatch.errors import NoVerdict
from warpwatch.records import Batch, Device, Json
from warpwatch_workers.worker import Report, Worker

_START_SECONDS = 180
_CLOSE_SECONDS = 20
_WAIT_SECONDS = 0.25


@dataclass(frozen=True)
class Seat:
    """Where a worker goes."""

    node: str
    slot: int
    slots: int
    gpu: bool


@contextmanager
def cluster(address: str) -> Iterator[None]:
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError, RayError) as error:
        raise NoVerdict(
            f"cannot join the Ray cluster at {address} (WARPWATCH_RAY): {error}"
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


def seats(cpu_workers: int, *, cpu_beside_gpus: bool) -> list[Seat]:
    """One for each GPU. CPU workers get seats where there is no GPU at all, or if asked for."""
    nodes = {n["NodeID"]: int(n["Resources"].get("GPU", 0)) for n in ray.nodes() if n["Alive"]}
    cpus = cpu_workers if cpu_beside_gpus or not any(nodes.values()) else 0
    return [
        Seat(node, slot, cpus + gpus, gpu=slot >= cpus)
        for node, gpus in nodes.items()
        for slot in range(cpus + gpus)
    ]


class Member:
    """One actor, as the driver sees it."""

    device: Device
    environment: dict[str, Json]

    def __init__(self, seat: Seat, environ: dict[str, str] | None) -> None:
        self._seat, self._environ = seat, environ
        self.pending: Any = None
        self._closing: list[Any] = []
        self._launch()

    def wait_until_ready(self, interrupted: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ray.wait([self._described], timeout=_WAIT_SECONDS)[0]:
            if interrupted():
                raise KeyboardInterrupt
            if time.monotonic() > deadline:
                raise NoVerdict(f"a worker did not start in {_START_SECONDS} s. Is its GPU taken?")
        try:
            self.device, self.environment = ray.get(self._described)
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            raise NoVerdict(f"a worker could not start: {cause}") from None

    def start(self, batch: Batch) -> None:
        self._actor.start.remote(batch)
        self.poll()

    def poll(self) -> None:
        self.pending = self._actor.poll.remote()

    def replace(self, interrupted: Callable[[], bool]) -> None:
        ray.kill(self._actor)
        self._launch()
        self.wait_until_ready(interrupted)

    def begin_closing(self) -> None:
        if ray.wait([self._described], timeout=0)[0] and not self._closing:
            self._closing = [*filter(None, [self.pending]), self._actor.close.remote()]
        self.pending = None

    def close(self) -> list[Report]:
        """Ends the actor, and gives the reports that were on their way."""
        self.begin_closing()
        reports = []
        for reference in self._closing:
            with suppress(RayError, GetTimeoutError):
                reports.append(ray.get(reference, timeout=_CLOSE_SECONDS))
        ray.kill(self._actor)
        return reports

    def _launch(self) -> None:
        seat, remote = self._seat, ray.remote(Worker)
        here = NodeAffinitySchedulingStrategy(seat.node, soft=False)
        placed: Any = remote.options(
            num_cpus=0,
            num_gpus=int(seat.gpu),
            scheduling_strategy=here,
            enable_task_events=False,  # Ray would keep a record of every poll.
        )
        self._actor = placed.remote(seat.slot, seat.slots, seat.gpu, self._environ)
        self._described = self._actor.describe.remote()


def next_reports(members: Sequence[Member]) -> list[tuple[Member, Report | None]]:
    """Waits briefly for the busy members. None stands for the report of an actor that has died."""
    busy = {member.pending: member for member in members if member.pending is not None}
    ray.wait(list(busy), timeout=_WAIT_SECONDS)
    found: list[tuple[Member, Report | None]] = []
    for reference in ray.wait(list(busy), num_returns=len(busy), timeout=0)[0]:
        member = busy[reference]
        member.pending = None
        try:
            found.append((member, ray.get(reference)))
        except RayError:
            found.append((member, None))
    return found
