"""Shares a cluster with other Ray jobs: holds the devices that the queue needs, and no others.

Free GPUs are reserved on a named node, which cannot make the autoscaler start another. If too few
are free, the rest of `Demand.at_least` is left open with Ray, by accelerator type.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from warpwatch.model.device_names import device_matches
from warpwatch.model.errors import NoVerdict
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.model.queue_place import NO_WORKER, QueuePlace
from warpwatch_orchestrator.settings import Settings
from warpwatch_workers.cluster.reservations import GpuRequest
from warpwatch_workers.cluster.shared_cluster import SharedCluster

from . import queue_places
from .active_job import ActiveJob, ParkedCells
from .gangs import needs_gang
from .holdings import Holding, Holdings, OnLost
from .worker_demand import Demand, Workload, demand_of
from .worker_state import WorkerState
from .workloads import workloads_of

# If this many nodes could not fetch or build a job's code, no further node is taken to try it.
_MAX_FAILED_NODES = 3


@dataclass(frozen=True)
class SharingLimits:
    idle_seconds: float
    max_gpus: float = math.inf

    @classmethod
    def of(cls, settings: Settings) -> "SharingLimits":
        return cls(settings.idle_seconds, settings.max_gpus or math.inf)


class Allocator:
    """Starts and stops the workers of a `SharedCluster`. The dispatcher calls `adjust`."""

    def __init__(
        self,
        cluster: SharedCluster,
        workers: Collection[WorkerState],
        jobs: Mapping[int, ActiveJob],
        limits: SharingLimits,
        on_lost: OnLost,
    ) -> None:
        """`workers` and `jobs` are live views of the dispatcher's."""
        self.cluster, self._workers, self._jobs, self.limits = cluster, workers, jobs, limits
        self.holdings = Holdings(cluster, on_lost)
        self.unplanned: Sequence[Sequence[str]] = ()
        """For each job that is not planned yet, the device models or names that it needs."""
        self._wanted_workers: list[WorkerState] = []
        self._free: Counter[str] = Counter()
        self._by_model: dict[str, list[WorkerState]] = {}
        self._room = math.inf
        """How many more GPUs `max_gpus` allows."""
        self._open: list[tuple[str, GpuRequest]] = []
        """The requests that are to be open with Ray after this adjustment."""

    def adjust(self) -> None:
        nodes, self._by_model = defaultdict(list), defaultdict(list)
        for worker in self._workers:
            if worker.device is None:
                self._inspect(worker)
            nodes[worker.slot.node].append(worker)
            if worker.may_be_tried:
                self._by_model[worker.model].append(worker)
        self.holdings.update(nodes)
        demands = self._demands()
        self._free = self._free_gpus() if demands else Counter()
        self._room, self._open = self.limits.max_gpus - self._gpus_in_use(), []
        kept_nodes = {worker.slot.node for worker in self._workers if needs_gang(worker)}
        for cells in self._first_parked():
            self._acquire_gang(cells, kept_nodes)
        while self._wanted_workers:
            worker = self._wanted_workers.pop()
            kept_nodes.add(worker.slot.node)
            if not self._count(worker.model, worker.slot.node):
                self._acquire_free(worker.model, 1, worker.slot.node)
        for device in sorted(demands, key=self._count):
            self._acquire(device, demands, kept_nodes)
        self.holdings.set_open_requests(self._open)
        self._release_unneeded(demands, kept_nodes)

    def expects_another_node(self, models: Collection[str], failed: Collection[str]) -> bool:
        """Asks for a worker on a node that has not failed. Returns False if none will come."""
        requested = {request.gpus.node for request in self.holdings.requests}
        workers = [
            w for m in models for w in self._by_model.get(m, ()) if w.slot.node not in failed
        ]
        if any(not w.is_released or w.slot.node in requested for w in workers):
            return True
        free = (
            w for w in workers if not w.slot.gpu or min(self._free[w.slot.node], self._room) > 0
        )
        if len(failed) < _MAX_FAILED_NODES and (worker := next(free, None)):
            self._wanted_workers.append(worker)
            return True
        return False

    def models_for(self, device: str) -> list[str]:
        """Returns the models on live nodes that a device model, or a part of its name, means."""
        if device in self._by_model:
            return [device]
        return [model for model in self._by_model if device_matches(device, model)]

    def can_request(self, device: str) -> bool:
        return self._open_request(device, 1) is not None

    def place_of(self, devices: Sequence[str]) -> QueuePlace:
        """Says what a job waits for, if no worker of its device models or names is running."""
        can_grow = self.cluster.can_grow
        for device in devices:
            models = self.models_for(device)
            requests = (r for r in self.holdings.requests if r.device in (device, *models))
            if (request := next(requests, None)) and not models and can_grow:
                return queue_places.waiting_for_new_node(request.gpus.accelerator)
            if not models:
                continue
            if request and request.is_open:
                return queue_places.waiting_for_other_ray_jobs(models[0], can_grow=can_grow)
            if self._room <= 0 and not self._count(models[0]):
                return queue_places.waiting_under_limit(models[0])
            return queue_places.waiting_for_worker_start(models[0])
        return NO_WORKER

    def _inspect(self, worker: WorkerState) -> None:
        try:
            if found := self.cluster.device_in(worker.slot):
                worker.mark_inspected(*found)
                logs.info("worker found", worker=worker.name, device=worker.model)
        except NoVerdict as error:
            if worker.stop_reason != str(error):
                worker.stop_reason, worker.failed_starts = str(error), 1
                logs.warning("worker refused", worker=worker.name, reason=str(error))

    def _demands(self) -> dict[str, Demand]:
        """By device model. A name that matches no model on a live node stands for itself."""
        workloads = workloads_of(self._jobs.values(), self._workers)
        for device, jobs in Counter(name for names in self.unplanned for name in names).items():
            for model in [device] if device in workloads else self.models_for(device) or [device]:
                workloads[model] += [Workload()] * jobs
        return {device: demand_of(loads) for device, loads in workloads.items()}

    def _first_parked(self) -> Iterator[ParkedCells]:
        """For each model, the most urgent cells that wait for a larger node."""
        models = set()
        for job in sorted(self._jobs.values(), key=lambda job: (-job.priority, job.id)):
            for cells in job.parked:
                if cells.model not in models:
                    models.add(cells.model)
                    yield cells

    # Counting.

    def _free_gpus(self) -> Counter[str]:
        free = Counter(self.cluster.free_gpus())
        for request in self.holdings.requests:
            if request.gpus.node and request.granted_at is None:
                free[request.gpus.node] -= request.gpus.count
        return free

    def _gpus_in_use(self) -> int:
        held = sum(w.slot.gpu and w.may_be_tried for h in self.holdings.held for w in h.workers)
        return held + sum(r.gpus.count for r in self.holdings.requests if not r.is_open)

    def _count(self, device: str, node: str | None = None) -> int:
        """Counts the model's workers that are running or about to, on one node or on all."""
        workers = (w for w in self._by_model.get(device, ()) if node in (None, w.slot.node))
        coming = (r for r in self.holdings.requests if r.device == device and not r.is_open)
        return sum(not (w.is_released or w.is_leaving) for w in workers) + sum(
            request.gpus.count for request in coming if node in (None, request.gpus.node)
        )

    # Acquiring.

    def _acquire(self, device: str, demands: Mapping[str, Demand], kept_nodes: set[str]) -> None:
        demand, count = demands[device], self._count(device)
        # Ray gives a free GPU to an open request by itself.
        coming = count + sum(r.is_open and r.device == device for r in self.holdings.requests)
        if coming < demand.if_free:
            count += self._acquire_free(device, demand.if_free - coming)
        if count >= demand.at_least or not (request := self._open_request(device, 1)):
            return
        if count == 0 and self._room <= 0:
            spare = [
                holding
                for holding in self.holdings.held
                if holding.node not in kept_nodes
                and all(w.model not in demands or self._count(w.model) > 1 for w in holding.working)
            ]
            self._make_room(1, spare)
        missing = int(max(min(demand.at_least - count, self._room), 0))
        self._open += [(device, request)] * missing
        self._room -= missing

    def _acquire_free(self, model: str, count: int, node: str | None = None) -> int:
        """Takes up to `count` free devices, and returns how many it took.

        Nodes that are in use come first: they have the code, and the others can be scaled down.
        """
        workers = [w for w in self._by_model.get(model, ()) if node in (None, w.slot.node)]
        used_nodes = {worker.slot.node for worker in workers if not worker.is_released}
        requested = Counter(r.gpus.node for r in self.holdings.requests if r.device == model)
        released = [worker for worker in workers if worker.is_released]
        taken = 0
        for worker in sorted(released, key=lambda worker: worker.slot.node not in used_nodes):
            node = worker.slot.node
            if taken == count:
                break
            if not worker.slot.gpu:
                self.holdings.hold_cpu(worker)
            elif requested[node]:  # A request that was made earlier may turn out to be this GPU.
                requested[node] -= 1
                continue
            elif min(self._free[node], self._room) > 0:
                self.holdings.request(model, GpuRequest(node=node))
                self._free[node] -= 1
                self._room -= 1
            else:
                continue
            taken += 1
        return taken

    def _acquire_gang(self, cells: ParkedCells, kept_nodes: set[str]) -> None:
        """Completes a node that has enough free GPUs, or else asks Ray for all of them together."""
        model, size = cells.model, cells.gpus
        if any(r.gpus.count >= size and not r.is_open for r in self.holdings.requests):
            return
        sizes = Counter(worker.slot.node for worker in self._by_model.get(model, ()))
        missing = {n: size - self._count(model, n) for n, gpus in sizes.items() if gpus >= size}
        possible = (n for n in missing if missing[n] <= self._free[n] and n not in cells.not_on)
        node = min(possible, key=missing.__getitem__, default=None)
        needed = max(missing[node], 0) if node else size
        if node:
            kept_nodes.add(node)
        if needed > self._room:
            self._make_room(needed, [h for h in self.holdings.held if h.node not in kept_nodes])
            self._room = min(self._room, 0)  # Smaller requests must not take the room first.
        elif node:
            self._acquire_free(model, needed, node)
        elif request := self._open_request(model, size, cells.not_on):
            self._open.append((model, request))
            self._room -= size

    def _open_request(
        self, device: str, count: int, not_on: Collection[str] = ()
    ) -> GpuRequest | None:
        # A GPU whose worker did not start is tried again, in case it has been repaired.
        nodes = {w.slot.node for w in self._workers if w.slot.gpu and not w.is_unknown}
        fit = {w.slot.node for w in self._workers if w.model == device and not w.has_hold}
        return self.cluster.request_anywhere(device, count, nodes - fit.difference(not_on))

    # Releasing.

    def _make_room(self, gpus: int, candidates: Sequence[Holding]) -> None:
        """Drains holdings, the idlest first, until `max_gpus` will have room for `gpus` more."""
        leaving = sum(worker.is_leaving for h in self.holdings.held for worker in h.workers)
        missing = gpus - (self.limits.max_gpus - self._gpus_in_use()) - leaving
        for holding in sorted(candidates, key=lambda holding: -holding.idle_seconds):
            if missing > 0 and holding.reservation and holding.working:
                missing -= len(holding.working)
                for worker in holding.workers:
                    worker.is_leaving = True

    def _release_unneeded(self, demands: Mapping[str, Demand], kept_nodes: set[str]) -> None:
        held = self.holdings.held
        counts = Counter(worker.model for holding in held for worker in holding.working)
        surplus = {m: n - demands.get(m, Demand()).if_free for m, n in counts.items()}
        for holding in sorted(held, key=lambda holding: -holding.idle_seconds):
            if any(worker.has_work for worker in holding.workers):
                continue
            if holding.is_leaving:
                self.holdings.release(holding)
            elif not (working := holding.working):
                # While more GPUs are needed, an unfit one is kept, so that Ray grants another.
                if counts[holding.device] >= demands.get(holding.device, Demand()).if_free:
                    self.holdings.release(holding)
            elif (
                holding.idle_seconds >= self.limits.idle_seconds
                and holding.node not in kept_nodes
                and surplus[working[0].model] >= len(working)
            ):
                surplus[working[0].model] -= len(working)
                self.holdings.release(holding)
