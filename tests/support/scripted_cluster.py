"""Runs the real dispatcher and store on scripted nodes and a scripted clock, without Ray.

Each tick lasts a second, in which every running batch finishes one cell. It checks throughout that
a batch uses only GPUs of one node that are reserved, and that no two batches share a GPU.
"""

import math
import time
from concurrent.futures import Future
from types import SimpleNamespace

from ray.exceptions import ActorDiedError

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.benchmark_info import Axis, BenchmarkInfo
from warpwatch.model.result import Result
from warpwatch.model.source_options import SourceOptions
from warpwatch.specs.provenance import Provenance
from warpwatch_orchestrator.analysis.fair_share import QueueEntry
from warpwatch_orchestrator.dispatch.active_job import ActiveJob
from warpwatch_orchestrator.dispatch.allocator import SharingLimits
from warpwatch_orchestrator.dispatch.dispatcher import Dispatcher
from warpwatch_orchestrator.dispatch.workspace_provisioner import WorkspaceProvisioner
from warpwatch_orchestrator.spec.matrix import Matrix
from warpwatch_orchestrator.spec.request import Flags, assemble
from warpwatch_orchestrator.spec.run_config import RunConfig
from warpwatch_orchestrator.store.jobs.plans import create_job
from warpwatch_workers.cluster.calls import Lost
from warpwatch_workers.cluster.fleet import slots_of_node
from warpwatch_workers.cluster.reservations import GpuRequest, Grant
from warpwatch_workers.cluster.shared_cluster import SharedCluster
from warpwatch_workers.worker.report import Report
from warpwatch_workers.workspaces.workspaces import Runtime


class ScriptedWorker:
    def __init__(self, cluster, device):
        self._cluster, self.device = cluster, device
        self.order = self.open_call = self.told_to_stop = None
        self.describe = self._method(lambda call: call.set_result((device, {})))
        self.close = self._method(lambda call: call.set_result(Report()))
        self.next_packed_report = self._method(self._ask)
        stop = self._method(lambda _, number: setattr(self, "told_to_stop", number))
        self.wind_down = SimpleNamespace(options=lambda **_: stop)

    @property
    def devices(self):
        return (self.order.batch.devices or [self.device.id]) if self.order else []

    def _method(self, function):
        def remote(*arguments):
            function(call := Future(), *arguments)
            return SimpleNamespace(future=lambda: call)

        return SimpleNamespace(remote=remote)

    def _ask(self, call, _, new):
        self.order, self.open_call = new or self.order, call

    def tick(self):
        if not (call := self.open_call):
            return
        report, batch, self.open_call = Report(), self.order.batch, None
        if self.told_to_stop != self.order.number:
            cell = batch.cells.pop(position := min(batch.cells))
            fits = cell.params["gpus"] == len(self.devices)
            report.results[position] = Result("ok" if fits else "skipped")
            ran = SimpleNamespace(
                job=cell.benchmark, devices=self.devices, fits=fits, **cell.params
            )
            ran.at = self._cluster.now
            self._cluster.ran.append(ran)
        report.done = not (report.results and batch.cells)
        self.order = None if report.done else self.order
        call.set_result(report)


class ScriptedReservation:
    def __init__(self, cluster, request):
        self._cluster, self.request, self.made_at = cluster, request, cluster.now
        self.granted, self.is_lost = None, False

    def grant(self):
        if self.is_lost:
            raise Lost("its process died")
        return self.granted

    def release(self):
        self._cluster.reservations.remove(self)

    def try_to_grant(self):
        request = self.request
        for node, (model, _) in self._cluster.nodes.items():
            free = self._cluster.free(node)
            is_allowed = request.node in (None, node) and node not in request.not_on
            if is_allowed and request.accelerator in (None, model) and len(free) >= request.count:
                self.granted = self.granted or Grant(node, free[: request.count])


class ScriptedCluster(SharedCluster):
    """`nodes` has each node's GPU model and number of GPUs. A GPU's id is like "a0"."""

    def __init__(self, database, monkeypatch, nodes, max_gpus=math.inf, can_grow=False):
        self.database, self.nodes, self.can_grow, self.now = database, nodes, can_grow, 0
        self.max_gpus, self.reservations, self.actors, self.ran = max_gpus, [], [], []
        self.taken = set()
        """The GPUs that other Ray jobs hold."""
        self.lost = set()
        """The GPUs whose reservation has just ended, and whose batch may still be stopping."""
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(time, "thread_time", lambda: 0)  # The dispatcher paces itself by it.
        self.dispatcher = Dispatcher(database, self, SharingLimits(5, max_gpus))

    def submit(self, name, cells, gpus=(1,), model="H100", priority=1, project=0, **entry):
        request = assemble(["builtin:smoke"], Flags(modes=["eager"]))
        axes = {"gpus": Axis(list(gpus)), "n": Axis(list(range(cells)))}
        benchmark = BenchmarkInfo(name, "b.py", "", "", axes, options=SourceOptions(has_ranks=True))
        matrix = Matrix(request, [benchmark])
        queue = create_job(self.database, request.spec, matrix, [model], Provenance())
        config = RunConfig(None, ".", request.spec, queue.benchmarks)
        job = ActiveJob(queue, config, WorkspaceProvisioner(self, None, [Runtime()]), priority)
        entries = self.dispatcher.assigner.entries
        entries[job.id] = QueueEntry(job.id, priority, project, **entry)
        self.dispatcher.add(job)
        return job

    def run(self, seconds=None, until=None):
        """Runs for `seconds`, or until a job has ended, or else until all jobs have."""
        jobs = self.dispatcher.jobs
        for _ in range(seconds or 3000):
            self._tick()
            if not seconds and (until.id not in jobs if until else not jobs):
                return
        assert seconds, "a job did not end"

    def remove_node(self, node):
        del self.nodes[node]
        for actor in [actor for actor in self.actors if actor.device.id[0] == node]:
            self.kill(actor)

    def cells_of(self, name):
        return [ran for ran in self.ran if ran.job == name]

    @property
    def reserved(self):
        grants = (
            r.granted for r in self.reservations if r.granted and r.granted.node in self.nodes
        )
        return {gpu for grant in grants for gpu in grant.gpu_ids}

    @property
    def open_requests(self):
        return [r.request for r in self.reservations if not (r.granted or r.request.node)]

    def free(self, node):
        gpus = {f"{node}{index}" for index in range(self.nodes[node][1])}
        return sorted(gpus - self.taken - self.reserved)

    def _tick(self):
        for actor in self.actors:
            actor.tick()
        for reservation in self.reservations:
            reservation.try_to_grant()
        self.dispatcher.set_slots(self.slots())
        for _ in range(2):  # The first step reads the reports, and the second acts on them.
            self.now += 0.5
            self.dispatcher.step(may_wait=False)
        in_use = [gpu for actor in self.actors for gpu in actor.devices]
        assert len(in_use) == len(set(in_use)) <= self.max_gpus
        assert {*in_use, *(actor.device.id for actor in self.actors)} <= self.reserved | self.lost
        assert all(len({gpu[0] for gpu in actor.devices}) <= 1 for actor in self.actors)

    # The interface of `SharedCluster`.

    def slots(self):
        return [s for node, (_, n) in self.nodes.items() for s in slots_of_node(node, node, 0, n)]

    def device_in(self, slot):
        return DeviceInfo(self.nodes[slot.node][0], self.gpu_id(slot), is_gpu=True), {}

    def gpu_id(self, slot):
        return f"{slot.node}{slot.index}"

    def launch(self, slot):
        self.actors.append(ScriptedWorker(self, self.device_in(slot)[0]))
        return self.actors[-1]

    def kill(self, actor):
        if actor in self.actors:
            self.actors.remove(actor)
            if actor.open_call:
                actor.open_call.set_exception(ActorDiedError())

    def free_gpus(self):
        return {node: len(self.free(node)) for node in self.nodes}

    def request_anywhere(self, device, count, unfit):
        return GpuRequest(count, accelerator=device, not_on=frozenset(unfit))

    def reserve(self, request):
        self.reservations.append(ScriptedReservation(self, request))
        return self.reservations[-1]
