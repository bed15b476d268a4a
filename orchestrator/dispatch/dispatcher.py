"""The dispatcher's loop: it assigns work, checks the workers' calls, and advances the jobs.

The dispatcher holds nothing that the database lacks. If Ray or the database fails, it raises,
and the next dispatcher adopts its jobs.
"""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from sqlalchemy import Engine

from warpwatch.model.errors import NoVerdict
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.store.jobs import verdicts
from warpwatch_orchestrator.store.jobs.queue import owned_job_ids
from warpwatch_orchestrator.store.sql.database import DATABASE_DOWN
from warpwatch_workers.cluster.calls import Lost, call_actor, wait_for_an_answer
from warpwatch_workers.cluster.fleet import Fleet, WorkerSlot
from warpwatch_workers.cluster.shared_cluster import SharedCluster
from warpwatch_workers.worker.device_worker import Worker

from .active_job import ActiveJob
from .allocator import Allocator, SharingLimits
from .assignment_actions import Assigner
from .device_faults import DeviceFaults
from .gangs import Gangs
from .job_completion import advance, completion_steps
from .pacer import Pacer
from .rerun_scheduler import RerunScheduler, Steps
from .worker_answers import WorkerAnswers
from .worker_state import WorkerState

# A step begins when a worker has answered, or else after this long.
_WAIT_SECONDS, _WAIT_WITHOUT_JOBS_SECONDS = 0.1, 0.25
# A step visits every worker. So in a large fleet, it lets answers collect for this long per worker.
_STEP_SECONDS_PER_WORKER = 0.00005
# A report costs a Ray call, so the workers of a large fleet each send fewer and larger ones.
_MAX_REPORTS_PER_SECOND = 100
_MIN_REPORT_SECONDS = 0.2
_SECONDS_BETWEEN_JOB_CHECKS = 0.5
_CLOSE_TIMEOUT_SECONDS = 20


class Dispatcher:
    """Runs jobs on a fleet's workers. The caller sets the slots, adds jobs, and calls `step`."""

    def __init__(
        self,
        database: Engine,
        fleet: Fleet,
        limits: SharingLimits,
        destinations: Sequence[Destination] = (),
        on_set_aside: Callable[[str, str], None] | None = None,
    ) -> None:
        """`on_set_aside` is called with the id of a device that keeps failing, and the reason."""
        self._database, self.fleet = database, fleet
        self._destinations, self._on_set_aside = destinations, on_set_aside
        self.workers: dict[WorkerSlot, WorkerState] = {}
        self.jobs: dict[int, ActiveJob] = {}
        self.held_devices: set[str] = set()
        """The ids of the devices that are drained or set aside. Change it only in place."""
        self.assigner, workers = Assigner(self.jobs), self.workers.values()
        self._answers = WorkerAnswers(self.workers, DeviceFaults(self._set_aside))
        self.allocator: Allocator | None = None
        """None with the embedded Ray, whose workers always run."""
        if isinstance(fleet, SharedCluster):
            self.allocator = Allocator(
                fleet, workers, self.jobs, limits, self._answers.handle_death
            )
        self._gangs = Gangs(workers, self.jobs, self.assigner.entry_of)
        self._gangs.max_size = limits.max_gpus
        self._completions: dict[int, Steps] = {}
        self._allocator_pacer = Pacer(0.1, cpu_share=0.01)
        self._jobs_checked_at = self._waited_at = 0.0

    @property
    def usable(self) -> list[WorkerState]:
        """The workers that may be given work, including those that are starting."""
        return [
            worker
            for worker in self.workers.values()
            if worker.device and not (worker.is_released or worker.is_leaving or worker.has_hold)
        ]

    @property
    def has_unknown_devices(self) -> bool:
        """True while the first try to find out some slot's device has not ended."""
        return any(worker.is_unknown for worker in self.workers.values())

    @property
    def can_grow(self) -> bool:
        """True if an autoscaler may start nodes."""
        return self.allocator is not None and self.allocator.cluster.can_grow

    def set_slots(self, slots: Sequence[WorkerSlot]) -> None:
        """Adds and removes workers, so that there is one in each of `slots`."""
        self._gangs.can_grow = self.can_grow
        if gone := self.workers.keys() - set(slots):
            self._gangs.note_node_sizes()
        for slot in gone:
            worker = self.workers.pop(slot)
            if worker.call and worker.call.is_done:  # The answer says if the node was pre-empted.
                self._answers.check_call(worker, worker.call)
            if worker.actor:
                self._answers.handle_death(worker, Lost("its node left"))
            worker.release_device()
        for slot in slots:
            if slot not in self.workers:
                self.workers[slot] = WorkerState(
                    self.fleet, slot, self.held_devices, is_released=self.allocator is not None
                )

    def expects_another_node(self, models: Sequence[str], failed: Collection[str]) -> bool:
        """True if a worker of `models` will start on a node other than those that have `failed`."""
        return self.allocator is not None and self.allocator.expects_another_node(models, failed)

    def add(self, job: ActiveJob) -> None:
        self.jobs[job.id] = job
        for worker in self.usable:
            if worker.is_ready:
                worker.paused_until = 0

    def step(self, *, may_wait: bool = True) -> None:
        """Runs the loop once. If `may_wait` is set, it waits briefly for a worker to answer."""
        if self.allocator and self._allocator_pacer.is_due:
            with self._allocator_pacer.working():
                self.allocator.adjust()
        workers = [worker for worker in self.workers.values() if not worker.is_released]
        report_seconds = max(len(workers) / _MAX_REPORTS_PER_SECOND, _MIN_REPORT_SECONDS)
        for worker in workers:
            worker.start_if_due()
            worker.report_seconds = report_seconds
            if worker.has_hold or worker.is_leaving:
                self._drain(worker)
        usable = self.usable
        self._gangs.step(workers, usable)
        self.assigner.assign_work(usable)
        if may_wait:
            self._wait(len(workers))
        for worker in workers:
            if worker.call:
                self._answers.check_call(worker, worker.call)
        for job in list(self.jobs.values()):
            self._store_results(job)
            self._avoid_failed_nodes(job)
            self._complete_if_measured(job)
        if self.jobs and time.monotonic() - self._jobs_checked_at > _SECONDS_BETWEEN_JOB_CHECKS:
            self._jobs_checked_at = time.monotonic()
            self._check_for_outside_changes()

    def close(self) -> None:
        """Stops all workers. Their last results are stored, and their other cells are requeued."""
        for worker in self.workers.values():
            if worker.work:
                worker.interrupt()
        last_calls = {
            worker: (worker.call, call_actor(worker.actor, Worker.close))
            for worker in self.workers.values()
            # A worker that is importing a file would not answer.
            if worker.actor and worker.is_ready and not worker.running_discovery
        }
        deadline = time.monotonic() + _CLOSE_TIMEOUT_SECONDS
        for worker, calls in last_calls.items():
            for call in filter(None, calls):
                with suppress(Lost, NoVerdict):
                    report = call.result(max(deadline - time.monotonic(), 0.01))
                    if worker.work:
                        self._answers.record_results(worker, report)
        for job in self.jobs.values():
            job.recorder.store()
            job.cancel_builds()
            for cells in list(job.parked):
                job.requeue_parked(cells)
        for worker in self.workers.values():
            worker.stop()
        if self.allocator:
            self.allocator.holdings.close()

    def _wait(self, workers: int) -> None:
        time.sleep(max(self._waited_at + workers * _STEP_SECONDS_PER_WORKER - time.monotonic(), 0))
        wait_for_an_answer(_WAIT_SECONDS if self.jobs else _WAIT_WITHOUT_JOBS_SECONDS)
        self._waited_at = time.monotonic()

    # Workers.

    def _drain(self, worker: WorkerState) -> None:
        worker.drop_discoveries()
        if worker.work:
            worker.interrupt()
        else:
            worker.release_all()

    def _set_aside(self, device_id: str, reason: str) -> None:
        self.held_devices.add(device_id)
        if self._on_set_aside:
            self._on_set_aside(device_id, reason)

    # Jobs.

    def _is_on_worker(self, job: ActiveJob) -> bool:
        return bool(job.parked) or any(worker.has_cells_of(job) for worker in self.workers.values())

    def _store_results(self, job: ActiveJob) -> None:
        try:
            job.recorder.store(only_if_due=self._is_on_worker(job))
        except DATABASE_DOWN:
            raise
        except Exception as error:  # An error in one job's results must not stop the other jobs.
            logs.exception("results not stored", job=job.id)
            job.queue.finish("failed", f"its results could not be stored: {type(error).__name__}")

    def _avoid_failed_nodes(self, job: ActiveJob) -> None:
        """Takes cells back from nodes that lack the job's code. Gives up if all nodes lack it."""
        if not (failures := job.provisioner.failures):
            return
        for worker in self.workers.values():
            if worker.slot.node in failures and not worker.is_running(job):
                worker.release(job, worker.claims(job))
        for model, waiting in job.waiting.items():
            nodes = {worker.slot.node for worker in self.usable if worker.model == model}
            have_all_failed = waiting and nodes and nodes <= failures.keys()
            if have_all_failed and not self.expects_another_node([model], failures):
                job.give_up_on(model, str(failures[min(nodes)]))

    def _complete_if_measured(self, job: ActiveJob) -> None:
        """Once every cell has a result, advances the job's re-runs and rounds, and then ends it."""
        if job.id not in self._completions:
            if any(job.waiting.values()) or self._is_on_worker(job):
                return
            if not job.queue.is_measured():
                job.waiting = {model: job.queue.waiting(model) for model in job.waiting}
                return
            job.is_completing = True
            scheduler = RerunScheduler(job, self.workers.values(), lambda: self.usable)
            self._completions[job.id] = completion_steps(scheduler, self._destinations)
        if self._advance_completion(job) and job.queue.end_if_over():
            self._forget(job)

    def _advance_completion(self, job: ActiveJob) -> bool:
        """Returns True if the job's re-runs and rounds have ended, or have failed."""
        try:
            return advance(self._completions[job.id])
        except DATABASE_DOWN:
            raise
        except Exception as error:  # An error while evaluating one job must not stop the others.
            logs.exception("job not judged", job=job.id)
            job.progress.warn(f"job {job.id} could not be judged: {error!r}")
            if job.queue.trial:
                job.queue.finish("failed", f"it could not continue: {type(error).__name__}")
            else:
                verdicts.set_no_verdict(self._database, job.id)
            return True

    def _check_for_outside_changes(self) -> None:
        """Notices if another process has cancelled or adopted a job, or dropped waiting cells."""
        owned = owned_job_ids(self._database)
        for job in list(self.jobs.values()):
            if job.id not in owned:
                self._forget(job)
            elif job.queue.has_started and not self._is_on_worker(job) and job.queue.is_measured():
                job.waiting = dict.fromkeys(job.waiting, 0)

    def _forget(self, job: ActiveJob) -> None:
        logs.info("job ended", job=job.id)
        del self.jobs[job.id]
        self._completions.pop(job.id, None)
        job.cancel_builds()
        for worker in self.workers.values():
            worker.forget(job)
