"""The devices that the dispatcher holds on a shared cluster, and its open requests for more.

A slot's worker runs only while a holding includes it.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from warpwatch.model.errors import NoVerdict
from warpwatch_orchestrator import logs
from warpwatch_workers.cluster.calls import Lost
from warpwatch_workers.cluster.reservations import GpuRequest, Reservation
from warpwatch_workers.cluster.shared_cluster import SharedCluster

from .worker_state import WorkerState

# A GPU that looked free is granted in a second or two. After this long, another job has taken it.
_FREE_GPU_SECONDS = 20
# The dispatcher lists the nodes more often than this. A granted node that it lacks has died.
_UNKNOWN_NODE_SECONDS = 30

OnLost = Callable[[WorkerState, Lost], None]
"""Is called for a running worker whose reservation has ended, usually together with its node."""


@dataclass(eq=False)
class Request:
    """A reservation that Ray has not granted yet, or whose GPUs are not known yet."""

    device: str
    """The device model that it was made for, or a part of that name."""
    reservation: Reservation
    granted_at: float | None = None

    @property
    def gpus(self) -> GpuRequest:
        return self.reservation.request

    @property
    def is_open(self) -> bool:
        """True if it is waiting for any node, and so may make the autoscaler start one."""
        return self.gpus.node is None and self.granted_at is None


@dataclass(eq=False)
class Holding:
    """Devices of one node, which can only be released together. A CPU needs no reservation."""

    device: str
    node: str
    workers: Sequence[WorkerState]
    reservation: Reservation | None = None

    @property
    def working(self) -> list[WorkerState]:
        """Ray chooses the GPUs. So a holding can have one that is drained or failing."""
        return [worker for worker in self.workers if worker.may_be_tried and not worker.is_leaving]

    @property
    def is_leaving(self) -> bool:
        return any(worker.is_leaving for worker in self.workers)

    @property
    def idle_seconds(self) -> float:
        return min((worker.idle_seconds for worker in self.workers), default=0)


class Holdings:
    def __init__(self, cluster: SharedCluster, on_lost: OnLost) -> None:
        self._cluster, self._on_lost = cluster, on_lost
        self.requests: list[Request] = []
        self.held: list[Holding] = []

    def hold_cpu(self, worker: WorkerState) -> None:
        self.held.append(Holding(worker.model, worker.slot.node, [worker]))
        worker.acquire_device()

    def request(self, device: str, gpus: GpuRequest) -> None:
        self.requests.append(Request(device, self._cluster.reserve(gpus)))

    def set_open_requests(self, wanted: Iterable[tuple[str, GpuRequest]]) -> None:
        """Makes `wanted` the open requests. One that is still wanted keeps its place with Ray."""
        missing: dict[GpuRequest, list[str]] = defaultdict(list)
        for device, gpus in wanted:
            missing[gpus].append(device)
        for request in [request for request in self.requests if request.is_open]:
            if devices := missing.get(request.gpus):
                request.device = devices.pop()
            else:
                self._withdraw(request)
        for gpus, devices in missing.items():
            for device in devices:
                logs.info("GPUs requested", accelerator=gpus.accelerator, gpus=gpus.count)
                self.request(device, gpus)

    def update(self, nodes: Mapping[str, Sequence[WorkerState]]) -> None:
        """Starts the workers of the granted GPUs, and forgets the nodes that have left."""
        for request in list(self.requests):
            try:
                self._check(request, nodes)
            except (Lost, NoVerdict) as error:
                logs.warning("reservation lost", reason=str(error))
                self._withdraw(request)
        for holding in list(self.held):
            if holding.node not in nodes or self._is_lost(holding):
                self.release(holding)
                continue
            for worker in holding.workers:
                if worker.has_hold and not worker.has_work:
                    worker.release_device()
                elif not worker.has_hold:
                    worker.acquire_device()

    def release(self, holding: Holding) -> None:
        self.held.remove(holding)
        for worker in holding.workers:
            worker.release_device()
            worker.is_leaving = False
            logs.info("worker released", worker=worker.name)
        if holding.reservation:
            holding.reservation.release()

    def close(self) -> None:
        for request in list(self.requests):
            self._withdraw(request)
        for holding in list(self.held):
            self.release(holding)

    def _is_lost(self, holding: Holding) -> bool:
        try:
            if holding.reservation:
                holding.reservation.grant()
        except Lost as error:
            for worker in holding.workers:
                if worker.is_ready:
                    self._on_lost(worker, error)
            return True
        return False

    def _withdraw(self, request: Request) -> None:
        self.requests.remove(request)
        request.reservation.release()

    def _check(self, request: Request, nodes: Mapping[str, Sequence[WorkerState]]) -> None:
        reservation, now = request.reservation, time.monotonic()
        if (grant := reservation.grant()) is None:
            if request.gpus.node and now - reservation.made_at > _FREE_GPU_SECONDS:
                self._withdraw(request)
            return
        request.granted_at = request.granted_at or now
        if grant.node not in nodes:
            if now - request.granted_at > _UNKNOWN_NODE_SECONDS:
                raise Lost("its node left")
        elif not any(worker.is_unknown for worker in nodes[grant.node]):
            inspected = (worker for worker in nodes[grant.node] if worker.device)
            workers = [w for w in inspected if self._cluster.gpu_id(w.slot) in grant.gpu_ids]
            self.requests.remove(request)
            self.held.append(Holding(request.device, grant.node, workers, reservation))
