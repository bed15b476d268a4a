"""The dispatcher's loop: it assigns work, reads workers' reports and handles their deaths.

The dispatcher holds nothing that the database lacks. If Ray or the database fails, it raises,
and the next dispatcher adopts its jobs.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Engine

from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.model.claims import Delivery
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.store.jobs import verdicts
from warpwatch_orchestrator.store.jobs.queue import owned_job_ids
from warpwatch_orchestrator.store.sql.database import DATABASE_DOWN
from warpwatch_workers.cluster.fleet import Call, Fleet, Lost, WorkerSlot, call_actor, wait
from warpwatch_workers.worker.device_worker import Report, Worker

from .active_job import ActiveJob
from .assignment_actions import Assigner
from .job_completion import advance, completion_steps
from .queue_places import device_is_held
from .rerun_scheduler import RerunScheduler, Steps
from .worker_state import WorkerState

_WAIT_SECONDS = 0.1
_SECONDS_BETWEEN_JOB_CHECKS = 0.5
# A poll returns at once, unless the worker is checking its device or measuring its ceilings.
_POLL_TIMEOUT_SECONDS = 300
_START_TIMEOUT_SECONDS = 180
_CLOSE_TIMEOUT_SECONDS = 20
# A worker pauses after it has discovered a job's benchmarks, so that it is free for that job.
_PAUSE_AFTER_DISCOVERY_SECONDS = 1.0
_MAX_FAULTS_PER_HOUR = 3
_HOUR_SECONDS = 3600


class Dispatcher:
    """Runs jobs on a fleet's workers. The caller sets the slots, adds jobs, and calls `step`."""

    def __init__(
        self,
        database: Engine,
        fleet: Fleet,
        destinations: Sequence[Destination] = (),
        on_set_aside: Callable[[str, str], None] | None = None,
    ) -> None:
        """`on_set_aside` is called with the id of a device that keeps failing, and the reason."""
        self._database, self.fleet = database, fleet
        self._destinations, self._on_set_aside = destinations, on_set_aside
        self.workers: dict[WorkerSlot, WorkerState] = {}
        self.jobs: dict[int, ActiveJob] = {}
        self.assigner = Assigner(self.jobs)
        self.held_devices: set[str] = set()
        """The ids of the devices that are drained or set aside."""
        self._completions: dict[int, Steps] = {}
        self._fault_times: dict[str, list[float]] = defaultdict(list)
        self._jobs_checked_at = 0.0

    @property
    def usable(self) -> list[WorkerState]:
        """The workers that may be given work, including those that are restarting."""
        return [w for w in self.workers.values() if w.device and w.name not in self.held_devices]

    def set_slots(self, slots: Sequence[WorkerSlot]) -> None:
        """Adds and removes workers, so that there is one in each of `slots`."""
        for slot in self.workers.keys() - set(slots):
            self._handle_death(self.workers.pop(slot), "its node left")
        for slot in slots:
            if slot not in self.workers:
                self.workers[slot] = WorkerState(self.fleet, slot)

    def add(self, job: ActiveJob) -> None:
        self.jobs[job.id] = job
        for worker in self.usable:
            if worker.is_ready:
                worker.paused_until = 0

    def step(self, *, may_wait: bool = True) -> None:
        """Runs the loop once. If `may_wait` is set, it waits briefly for a worker to answer."""
        workers = list(self.workers.values())
        for worker in workers:
            worker.start_if_due()
            if worker.name in self.held_devices:
                self._drain(worker)
        self.assigner.assign_work(self.usable)
        wait((worker.call for worker in workers if worker.call), _WAIT_SECONDS if may_wait else 0)
        for worker in workers:
            if worker.call:
                self._check_call(worker, worker.call)
        for job in list(self.jobs.values()):
            self._store_results(job)
            self._avoid_failed_nodes(job)
            self._complete_if_measured(job)
        if self.jobs and time.monotonic() - self._jobs_checked_at > _SECONDS_BETWEEN_JOB_CHECKS:
            self._jobs_checked_at = time.monotonic()
            self._check_for_outside_changes()

    def close(self) -> None:
        """Stops all workers. Their last results are stored, and their other cells are requeued."""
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
                        self._record_results(worker, report)
        for job in self.jobs.values():
            job.recorder.store()
            job.cancel_builds()
        for worker in self.workers.values():
            worker.stop()

    # Workers.

    def _drain(self, worker: WorkerState) -> None:
        worker.drop_discoveries()
        if worker.work:
            worker.work.wind_down = True
        else:
            worker.release_all()

    def _check_call(self, worker: WorkerState, call: Call[Any]) -> None:
        waited = time.monotonic() - call.began
        if call.is_done:
            worker.call = None
            if worker.is_ready:
                self._handle_answer(worker, call)
            else:
                self._handle_start(worker, call)
        elif worker.work and waited > _POLL_TIMEOUT_SECONDS:
            self._handle_death(worker, f"it was silent for {_POLL_TIMEOUT_SECONDS} s")
        elif not worker.is_ready and waited > _START_TIMEOUT_SECONDS:
            worker.stop(f"it did not start in {_START_TIMEOUT_SECONDS} s. Is its GPU in use?")

    def _handle_start(self, worker: WorkerState, call: Call[Any]) -> None:
        try:
            device, environment = call.result()
            for other in self.workers.values():
                if other.is_ready and other.name == device.id:
                    raise Lost(f"{other.slot.node_name} already has a worker for {device.id}")
        except (Lost, NoVerdict) as error:
            reason = f"it could not start: {error}"
            worker.stop(reason)
            logs.warning("worker did not start", worker=worker.name, reason=str(error))
            if worker.device and isinstance(error, NoVerdict):
                self._count_fault(worker.name, reason)
        else:
            worker.mark_started(device, environment)
            self._count_pending_fault(worker)
            node = worker.slot.node_name
            logs.info("worker ready", worker=worker.name, device=device.model, node=node)

    def _handle_answer(self, worker: WorkerState, call: Call[Any]) -> None:
        try:
            answer = call.result()
        except (Lost, BadInput, NoVerdict) as error:
            if worker.work or isinstance(error, Lost):
                self._handle_death(worker, str(error))
                return
            answer = None  # The planner reads a discovery's answer or error from the same call.
        if isinstance(answer, Report):
            self._handle_report(worker, answer)
        else:
            worker.discoveries = [r for r in worker.discoveries if r.call is not call]
            worker.paused_until = time.monotonic() + _PAUSE_AFTER_DISCOVERY_SECONDS

    def _handle_report(self, worker: WorkerState, report: Report) -> None:
        assert worker.work is not None
        work, job = worker.work, worker.work.job
        if not report.done:
            worker.poll()
        work.update(report)
        if report.waiting_for_device:
            job.progress.say(device_is_held(worker.model).waiting or "")
        elif report.current in work.batch.claims:
            job.progress.working_on(work.batch.claims[report.current].cell)
        if not job.recorder.is_rerunning:
            job.progress.halfway(report.halfway)
        self._record_results(worker, report)
        if report.fault:
            reason = f"it failed its check: {report.fault}"
            worker.stop(reason)
            self._count_fault(worker.name, reason)
        elif report.done:
            if report.is_stale:
                job.provisioner_for(work.batch.arm).invalidate(worker.slot)
            worker.end_batch()
            if work.is_sharing and job.id in self.jobs:
                worker.share(job)

    def _record_results(self, worker: WorkerState, report: Report) -> None:
        assert worker.work is not None and worker.device is not None
        job, batch = worker.work.job, worker.work.batch
        retries = job.recorder.take_retries(report.runner_died_on)
        results = {
            p: r for p, r in report.results.items() if p in batch.claims and p not in retries
        }
        delivery = Delivery(results, worker.device, worker.environment)
        for position, result in job.recorder.add_reported(batch, delivery).items():
            worker.started_groups[job].add(batch.claims.pop(position).group)
            # If this cell killed another worker but works here, the fault was that worker's.
            crashed_slot = job.died_on.pop(position, worker.slot)
            crashed_worker = self.workers.get(crashed_slot, worker)
            if result.status == "ok" and crashed_worker is not worker:
                crashed_worker.has_pending_fault = True
                self._count_pending_fault(crashed_worker)

    def _handle_death(self, worker: WorkerState, reason: str) -> None:
        logs.warning("worker lost", worker=worker.name, reason=reason)
        if (work := worker.work) and work.batch.claims:
            work.job.requeue_lost(worker.slot, worker.model, list(work.batch.claims), work.position)
        worker.work = None
        worker.stop(reason)

    def _count_pending_fault(self, worker: WorkerState) -> None:
        """Counts a worker's pending fault, but only once the worker has restarted.

        A worker that never restarts died because its node left, which is not a device fault.
        """
        if worker.has_pending_fault and worker.is_ready:
            worker.has_pending_fault = False
            self._count_fault(worker.name, "its worker died on a cell that then ran well elsewhere")

    def _count_fault(self, device_id: str, reason: str) -> None:
        """Records a fault, and stops using a device that has had too many ("sets it aside").

        Call it only for faults that no benchmark can have caused. Otherwise a broken benchmark
        could take healthy devices out of use.
        """
        logs.warning("device fault", worker=device_id, reason=reason)
        now = time.monotonic()
        times = [*self._fault_times.pop(device_id, ()), now]
        recent = [fault_time for fault_time in times if now - fault_time < _HOUR_SECONDS]
        if len(recent) < _MAX_FAULTS_PER_HOUR:
            self._fault_times[device_id] = recent
            return
        reason = f"it failed {_MAX_FAULTS_PER_HOUR} times within an hour. The last time, {reason}"
        self.held_devices.add(device_id)
        logs.warning("device set aside", worker=device_id, reason=reason)
        if self._on_set_aside:
            self._on_set_aside(device_id, reason)

    # Jobs.

    def _is_on_worker(self, job: ActiveJob) -> bool:
        return any(worker.has_cells_of(job) for worker in self.workers.values())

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
            if waiting and nodes and nodes <= failures.keys():
                job.give_up_on(model, str(failures[min(nodes)]))

    def _complete_if_measured(self, job: ActiveJob) -> None:
        """Once every cell has a result, advances the job's re-runs and rounds, and then ends it."""
        if job.id not in self._completions:
            if any(job.waiting.values()) or self._is_on_worker(job):
                return
            if not job.queue.is_measured():
                job.waiting = {model: job.queue.waiting(model) for model in job.waiting}
                return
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
