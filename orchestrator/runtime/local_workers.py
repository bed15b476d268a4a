"""Starts the workers of a local command, and runs a planned job on them to its end.

Modules that import Ray are imported late here, because Ray reads its settings when it is imported.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from sqlalchemy import Engine

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.errors import NoVerdict
from warpwatch_orchestrator.app.jobs.device_selection import Gpus, choose_devices, matches_any
from warpwatch_orchestrator.app.jobs.plan import Plan
from warpwatch_orchestrator.app.jobs.stored_plan import queue_local_job
from warpwatch_orchestrator.dispatch.pacer import Pacer
from warpwatch_orchestrator.dispatch.queue_places import device_is_held, waiting_for_large_node
from warpwatch_orchestrator.model.progress import Progress
from warpwatch_orchestrator.model.queue_place import NO_WORKER, QueuePlace
from warpwatch_orchestrator.notify.destinations import destinations_of
from warpwatch_orchestrator.settings import Settings
from warpwatch_orchestrator.spec.run_config import RunConfig
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.store.jobs.queue_places import save_local_place

if TYPE_CHECKING:
    from warpwatch_orchestrator.dispatch.active_job import ActiveJob
    from warpwatch_orchestrator.dispatch.dispatcher import Dispatcher
    from warpwatch_workers.cluster.fleet import Fleet


@contextmanager
def start_workers(
    database: Engine,
    settings: Settings,
    fleet: "Fleet",
    local_devices: Sequence[DeviceInfo],
    spec: Spec,
    gpus: Gpus,
    progress: Progress,
    interrupted: Callable[[], bool] = lambda: False,
) -> Iterator["LocalWorkers"]:
    """Chooses the devices that the spec and `gpus` allow. Local ones get their workers at once."""
    from warpwatch_orchestrator.dispatch.allocator import SharingLimits
    from warpwatch_orchestrator.dispatch.dispatcher import Dispatcher
    from warpwatch_workers.cluster.fleet import LocalFleet

    limits = SharingLimits.of(settings)
    if isinstance(gpus, int) and gpus:
        limits = replace(limits, max_gpus=min(limits.max_gpus, gpus))
    dispatcher = Dispatcher(database, fleet, limits, destinations_of(settings))
    try:
        workers = LocalWorkers(database, dispatcher, interrupted)
        if isinstance(fleet, LocalFleet):
            chosen = choose_devices(local_devices, spec.devices, gpus)
            fleet.gpus = [p for p in chosen if local_devices[p].is_gpu][: settings.max_gpus]
            if all(local_devices[position].is_gpu for position in chosen):
                fleet.cpu_workers = 0
            workers.start_local()
        else:
            workers.choose_on_cluster(spec, gpus, progress)
        yield workers
    finally:
        dispatcher.close()


class LocalWorkers:
    """A dispatcher that this process drives itself, one job at a time."""

    def __init__(
        self, database: Engine, dispatcher: "Dispatcher", interrupted: Callable[[], bool]
    ) -> None:
        self._database, self._dispatcher, self._interrupted = database, dispatcher, interrupted
        self._models: list[str] = []
        self._nodes_pacer = Pacer(1, cpu_share=0.01)
        self._last_job_id: int | None = None
        self._last_config: RunConfig | None = None

    def start_local(self) -> None:
        """Starts the embedded Ray's workers, and waits for them."""
        self._dispatcher.set_slots(self._dispatcher.fleet.slots())
        workers = self._dispatcher.workers.values()
        while not all(worker.is_ready for worker in workers):
            self._step_until_interrupted()
            if failed := next((worker for worker in workers if worker.stop_reason), None):
                raise NoVerdict(f"worker {failed.name}: {failed.stop_reason}")
        self._models = list(dict.fromkeys(worker.model for worker in workers))

    def choose_on_cluster(self, spec: Spec, gpus: Gpus, progress: Progress) -> None:
        """Waits until the cluster's devices are known, and for a node if one must be started."""
        dispatcher, deadline = self._dispatcher, time.monotonic() + spec.worker_timeout
        allocator = dispatcher.allocator
        assert allocator is not None
        while True:
            self._step_until_interrupted()
            if dispatcher.has_unknown_devices:
                continue
            names = [] if gpus == 0 else spec.devices or ["gpu"]
            missing = [name for name in names if not allocator.models_for(name)]
            if not (missing and dispatcher.can_grow and all(map(allocator.can_request, missing))):
                break
            if time.monotonic() > deadline:
                raise NoVerdict(
                    f'Ray started no node with a device like "{missing[0]}" in '
                    f"{spec.worker_timeout:g} s (worker_timeout)."
                )
            allocator.unplanned = [missing]
            if (place := allocator.place_of(missing)) != NO_WORKER:  # Until it has asked Ray.
                progress.say(place.waiting or "")
        self._choose_models(spec, gpus)
        allocator.unplanned = []

    def _choose_models(self, spec: Spec, gpus: Gpus) -> None:
        """Raises `NoVerdict` rather than measure on the CPU because the GPUs' nodes are refused."""
        workers = self._dispatcher.workers.values()
        devices = [worker.device for worker in workers if worker.device]
        needs_gpu = gpus != 0 and not matches_any(spec.devices, "CPU")
        has_gpu = any(device.is_gpu for device in devices)
        for failed in (worker for worker in workers if worker.stop_reason):
            if not devices or (failed.slot.gpu and needs_gpu and not has_gpu):
                raise NoVerdict(f"worker {failed.name}: {failed.stop_reason}")
        if not devices:
            raise NoVerdict("the Ray cluster has no worker. Join one with `warpwatch worker`.")
        chosen = [devices[position] for position in choose_devices(devices, spec.devices, gpus)]
        self._models = list(dict.fromkeys(device.model for device in chosen))
        if isinstance(gpus, list):
            self._dispatcher.held_devices |= {d.id for d in devices if d not in chosen}

    def _step(self) -> None:
        if self._dispatcher.allocator and self._nodes_pacer.is_due:
            with self._nodes_pacer.working():
                self._dispatcher.set_slots(self._dispatcher.fleet.slots())
        self._dispatcher.step()

    def _step_until_interrupted(self) -> None:
        self._step()
        if self._interrupted():
            raise KeyboardInterrupt

    def run(self, plan: Plan, progress: Progress) -> int:
        """Stores the job, runs it to its end, and returns its id. Run a comparison's B after A."""
        from warpwatch_orchestrator.dispatch.active_job import ActiveJob
        from warpwatch_orchestrator.dispatch.workspace_provisioner import WorkspaceProvisioner

        dispatcher, wanted = self._dispatcher, plan.request.spec.devices
        models = [model for model in self._models if not wanted or matches_any(wanted, model)]
        trial = plan.request.trial and plan.request.trial.after(self._last_job_id)
        queue = queue_local_job(self._database, plan, models, trial)
        config = plan.run_config(queue.benchmarks)
        provisioner = WorkspaceProvisioner(
            dispatcher.fleet, plan.code, config.spec.runtimes, plan.workspaces
        )
        job = ActiveJob(queue, config, provisioner, progress=progress)
        if trial and trial.against:
            job.against = self._last_config
        self._last_job_id, self._last_config = queue.id, config
        progress.begin(sum(job.waiting.values()))
        dispatcher.add(job)
        saved_place, served_at = QueuePlace(), dict.fromkeys(job.waiting, time.monotonic())
        while dispatcher.jobs and not self._interrupted():
            self._step()
            if (place := self._place(job)) != saved_place:
                save_local_place(self._database, job.id, saved_place := place)
                if place.waiting:
                    progress.say(place.waiting)
            for model, waiting in job.waiting.items():
                if any(w.model == model and w.can_work for w in dispatcher.workers.values()):
                    served_at[model] = time.monotonic()
                elif waiting and (reason := self._why_unserved(job, model, served_at[model])):
                    job.give_up_on(model, reason)
        if dispatcher.jobs:
            progress.say("stopping")
            dispatcher.close()
            queue.finish("cancelled", "interrupted")
        return queue.id

    def _place(self, job: "ActiveJob") -> QueuePlace:
        """A local job has its workers to itself, so it waits only for devices that others hold."""
        usable, allocator = self._dispatcher.usable, self._dispatcher.allocator
        if allocator and not usable:
            return allocator.place_of(self._models)
        works = {worker: worker.work for worker in usable if worker.work}
        if works and all(work.is_waiting_for_device for work in works.values()):
            return device_is_held(next(iter(works)).model)
        if job.parked and not works:
            return waiting_for_large_node(job.parked[0].model, job.parked[0].gpus)
        return QueuePlace()

    def _why_unserved(self, job: "ActiveJob", model: str, since: float) -> str | None:
        """Returns the reason to give up on a model that has had no worker `since` some time.

        Unlike a server, a local command does not wait for someone to repair a worker. It waits only
        for an autoscaler to replace a node.
        """
        is_early = time.monotonic() - since < job.config.spec.worker_timeout
        if self._dispatcher.can_grow and is_early:
            return None
        workers = (worker for worker in self._dispatcher.workers.values() if worker.model == model)
        reason = next((w.stop_reason for w in workers if w.stop_reason), "its node left")
        return f"no worker with {model} is left: {reason}"
