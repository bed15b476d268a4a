"""Starts the workers of a local command, and runs a planned job on them to its end.

Modules that import Ray are imported late here, because Ray reads its settings when it is imported.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlalchemy import Engine

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.errors import NoVerdict
from warpwatch_orchestrator.app.jobs.device_selection import Gpus, choose_devices, matches_any
from warpwatch_orchestrator.app.jobs.plan import Plan
from warpwatch_orchestrator.app.jobs.stored_plan import queue_local_job
from warpwatch_orchestrator.dispatch.queue_places import device_is_held
from warpwatch_orchestrator.model.progress import Progress
from warpwatch_orchestrator.model.queue_place import QueuePlace
from warpwatch_orchestrator.notify.destinations import destinations_of
from warpwatch_orchestrator.settings import Settings
from warpwatch_orchestrator.spec.run_config import RunConfig
from warpwatch_orchestrator.store.jobs.queue_places import save_local_place

if TYPE_CHECKING:
    from warpwatch_orchestrator.dispatch.dispatcher import Dispatcher
    from warpwatch_workers.cluster.fleet import Fleet


@contextmanager
def start_workers(
    database: Engine,
    settings: Settings,
    fleet: "Fleet",
    local_devices: Sequence[DeviceInfo],
    wanted: Sequence[str],
    gpus: Gpus,
    interrupted: Callable[[], bool] = lambda: False,
) -> Iterator["LocalWorkers"]:
    """Starts a worker on each device that `wanted` and `gpus` allow, and waits for them."""
    from warpwatch_orchestrator.dispatch.dispatcher import Dispatcher

    chosen = [] if settings.ray else choose_devices(local_devices, wanted, gpus)
    fleet.local_gpus = [position for position in chosen if local_devices[position].is_gpu]
    slots = fleet.slots()
    asks_for_cpu = gpus == 0 or matches_any(wanted, "CPU")
    if any(slot.gpu for slot in slots) and not asks_for_cpu:
        slots = fleet.slots(with_cpus=False)
    if not slots:
        raise NoVerdict("the Ray cluster has no worker. Join one with `warpwatch worker`.")
    dispatcher = Dispatcher(database, fleet, destinations_of(settings))
    try:
        dispatcher.set_slots(slots)
        workers = LocalWorkers(database, dispatcher, interrupted)
        used = choose_devices(workers.wait_until_ready(), wanted, gpus if settings.ray else None)
        dispatcher.set_slots([slots[position] for position in used])
        yield workers
    finally:
        dispatcher.close()


class LocalWorkers:
    """A dispatcher that this process drives itself, one job at a time."""

    def __init__(
        self, database: Engine, dispatcher: "Dispatcher", interrupted: Callable[[], bool]
    ) -> None:
        self._database, self._dispatcher, self._interrupted = database, dispatcher, interrupted
        self._last_job_id: int | None = None
        self._last_config: RunConfig | None = None

    def wait_until_ready(self) -> list[DeviceInfo]:
        """Returns the workers' devices, in the order of their slots."""
        workers = self._dispatcher.workers.values()
        while not all(worker.is_ready for worker in workers):
            self._dispatcher.step()
            if self._interrupted():
                raise KeyboardInterrupt
            if failed := next((worker for worker in workers if worker.stop_reason), None):
                raise NoVerdict(f"worker {failed.name}: {failed.stop_reason}")
        return [worker.device for worker in workers if worker.device]

    def run(self, plan: Plan, progress: Progress) -> int:
        """Stores the job, runs it to its end, and returns its id. Run a comparison's B after A."""
        from warpwatch_orchestrator.dispatch.active_job import ActiveJob
        from warpwatch_orchestrator.dispatch.workspace_provisioner import WorkspaceProvisioner

        dispatcher, wanted = self._dispatcher, plan.request.spec.devices
        available = dict.fromkeys(worker.model for worker in dispatcher.usable)
        models = [model for model in available if not wanted or matches_any(wanted, model)]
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
        saved_place = QueuePlace()
        while dispatcher.jobs and not self._interrupted():
            dispatcher.step()
            if (place := self._place()) != saved_place:
                save_local_place(self._database, job.id, saved_place := place)
            for model, waiting in job.waiting.items():
                if waiting and (reason := self._why_unserved(model)):
                    job.give_up_on(model, reason)
        if dispatcher.jobs:
            progress.say("stopping")
            dispatcher.close()
            queue.finish("cancelled", "interrupted")
        return queue.id

    def _place(self) -> QueuePlace:
        """A local job has its workers to itself, so it waits only for devices that others hold."""
        works = {worker: worker.work for worker in self._dispatcher.usable if worker.work}
        if works and all(work.is_waiting_for_device for work in works.values()):
            return device_is_held(next(iter(works)).model)
        return QueuePlace()

    def _why_unserved(self, model: str) -> str | None:
        """Returns a reason if every worker of this device model has failed.

        Unlike a server, a local command does not wait for someone to repair a worker.
        """
        dispatcher = self._dispatcher
        workers = [worker for worker in dispatcher.workers.values() if worker.model == model]
        if any(w.name not in dispatcher.held_devices and not w.failed_starts for w in workers):
            return None
        return f"no worker with {model} is left: {workers[0].stop_reason}"
