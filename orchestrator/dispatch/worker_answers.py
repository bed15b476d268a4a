"""Acts on what a worker answers, and on its silence or death."""

import time
from collections.abc import Mapping
from typing import Any

from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.model.claims import Delivery
from warpwatch_workers.cluster.calls import Call, Lost, Preempted
from warpwatch_workers.cluster.fleet import WorkerSlot
from warpwatch_workers.worker.report import Report

from .device_faults import DeviceFaults
from .queue_places import device_is_held
from .worker_state import WorkerState

# A busy worker reports several times a minute, unless it is checking or calibrating its device.
_REPORT_TIMEOUT_SECONDS = 300
_START_TIMEOUT_SECONDS = 180
# A worker pauses after it has discovered a job's benchmarks, so that it is free for that job.
_PAUSE_AFTER_DISCOVERY_SECONDS = 1.0


class WorkerAnswers:
    def __init__(self, workers: Mapping[WorkerSlot, WorkerState], faults: DeviceFaults) -> None:
        """`workers` is a live view of the dispatcher's workers."""
        self._workers, self._faults = workers, faults

    def check_call(self, worker: WorkerState, call: Call[Any]) -> None:
        waited = time.monotonic() - call.began
        if call.is_done:
            worker.call = None
            if worker.is_ready:
                self._handle_answer(worker, call)
            else:
                self._handle_start(worker, call)
        elif worker.work and waited > _REPORT_TIMEOUT_SECONDS:
            self.handle_death(worker, Lost(f"it was silent for {_REPORT_TIMEOUT_SECONDS} s"))
        elif not worker.is_ready and waited > _START_TIMEOUT_SECONDS:
            worker.stop(f"it did not start in {_START_TIMEOUT_SECONDS} s. Is its GPU in use?")

    def _handle_start(self, worker: WorkerState, call: Call[Any]) -> None:
        try:
            device, environment = call.result()
            for other in self._workers.values():
                if other.is_ready and other.name == device.id:
                    raise Lost(f"{other.slot.node_name} already has a worker for {device.id}")
        except (Lost, NoVerdict) as error:
            reason = f"it could not start: {error}"
            worker.stop(reason)
            logs.warning("worker did not start", worker=worker.name, reason=str(error))
            if worker.device and isinstance(error, NoVerdict):
                self._faults.count(worker.name, reason)
        else:
            worker.mark_started(device, environment)
            self._faults.count_pending(worker)
            node = worker.slot.node_name
            logs.info("worker ready", worker=worker.name, device=device.model, node=node)

    def _handle_answer(self, worker: WorkerState, call: Call[Any]) -> None:
        try:
            answer = call.result()
        except (Lost, BadInput, NoVerdict) as error:
            if worker.work or isinstance(error, Lost):
                self.handle_death(worker, error)
                return
            answer = None  # The planner reads a discovery's answer or error from the same call.
        if isinstance(answer, Report):
            self._handle_report(worker, answer, time.monotonic() - call.began)
        else:
            worker.discoveries = [r for r in worker.discoveries if r.call is not call]
            worker.worked_at = time.monotonic()
            worker.paused_until = worker.worked_at + _PAUSE_AFTER_DISCOVERY_SECONDS

    def _handle_report(self, worker: WorkerState, report: Report[Any], seconds: float) -> None:
        assert worker.work is not None
        work, job = worker.work, worker.work.job
        if not report.done:
            worker.ask_for_report()
        work.update(report, seconds)
        if report.waiting_for_device:
            job.progress.say(device_is_held(worker.model).waiting or "")
        elif report.current in work.batch.claims:
            job.progress.working_on(work.batch.claims[report.current].cell)
        if not job.recorder.is_rerunning:
            job.progress.halfway(report.halfway)
        self.record_results(worker, report)
        if report.fault:
            reason = f"it failed its check: {report.fault}"
            worker.stop(reason)
            self._faults.count(worker.name, reason)
        elif report.done:
            if report.is_stale:
                job.provisioner_for(work.batch.arm).invalidate(worker.slot)
            worker.finish_batch()

    def record_results(self, worker: WorkerState, report: Report[Any]) -> None:
        assert worker.work is not None and worker.device is not None
        job, batch = worker.work.job, worker.work.batch
        had_begun = report.current is not None
        retries = job.recorder.take_retries(report.runner_died_on, had_begun=had_begun)
        results = {
            p: r for p, r in report.results.items() if p in batch.claims and p not in retries
        }
        delivery = Delivery(results, worker.device, worker.environment)
        for position, result in job.recorder.add_reported(batch, delivery).items():
            worker.started_groups[job].add(batch.claims.pop(position).group)
            # If this cell killed another worker but works here, the fault was that worker's.
            crashed_slot = job.died_on.pop(position, worker.slot)
            crashed_worker = self._workers.get(crashed_slot, worker)
            if result.status == "ok" and crashed_worker is not worker:
                crashed_worker.has_pending_fault = True
                self._faults.count_pending(crashed_worker)

    def handle_death(self, worker: WorkerState, cause: Exception) -> None:
        reason, may_be_a_crash = str(cause), not isinstance(cause, Preempted)
        logs.warning("worker lost", worker=worker.name, reason=reason)
        if (work := worker.work) and work.sent_at is not None and may_be_a_crash:
            if positions := list(work.batch.claims):
                work.job.requeue_lost(worker.slot, worker.model, positions, work.position)
            worker.work = None
        worker.stop(reason)
