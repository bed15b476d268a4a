"""Connects the pure function `assign` to the dispatcher's live workers and jobs."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

from warpwatch_orchestrator.analysis.fair_share import QueueEntry, Shares

from . import assignment
from .active_job import ActiveJob
from .pacer import Pacer
from .snapshots import JobSnapshot, Snapshot, WorkerSnapshot
from .worker_state import WorkerState

# While all workers are busy, the jobs are ranked at most this often.
_BUSY_PAUSE_SECONDS = 0.1
# With nothing to assign, only the shares need to be kept up to date.
_PAUSE_WITHOUT_JOBS_SECONDS = 5
# Between two batches a worker waits for the dispatcher, and for longer in a large fleet. So a batch
# should last several report intervals, which also grow with the fleet.
_MIN_REPORTS_PER_BATCH = 4


class Assigner:
    """Gives the workers their work, and keeps account of who has had their time.

    The shares are not stored. A new dispatcher starts with equal ones.
    """

    def __init__(self, jobs: Mapping[int, ActiveJob]) -> None:
        """`jobs` is a live view of the dispatcher's jobs."""
        self._jobs = jobs
        self.entries: Mapping[int, QueueEntry] = {}
        """A server's queued and running jobs, by id. A local command has one job, and no entry."""
        self._shares: Mapping[str, Shares] = {}
        self._charged_at = time.monotonic()
        self._pacer = Pacer(0, cpu_share=0.2)

    def snapshot(self, workers: Sequence[WorkerState]) -> Snapshot:
        ready = [worker for worker in workers if worker.is_ready]
        entries = cache(self.entry_of)
        # Counting groups visits every claimed cell, and the count matters only to an idle worker.
        idle_models = {worker.model for worker in workers if worker.is_idle}
        return Snapshot(
            [self._worker_snapshot(w, w.model in idle_models, entries) for w in workers],
            [self._job_snapshot(job, ready) for job in self._jobs.values()],
            self._shares,
        )

    def assign_work(self, workers: Sequence[WorkerState]) -> None:
        """Takes a snapshot, calls `assign`, and carries out the actions that it returns."""
        now = time.monotonic()
        if not (self._pacer.is_due and now - self._charged_at >= self._pause(workers)):
            return
        with self._pacer.working():
            snapshot = self.snapshot(workers)
            self._shares, self._charged_at = snapshot.shares_after(now - self._charged_at), now
            actions = assignment.assign(snapshot)
        ready, jobs = {worker.name: worker for worker in workers if worker.is_ready}, self._jobs
        self._claim(actions, ready)
        for action in actions:
            worker = ready[action.worker]
            match action:
                case assignment.RunJob():
                    worker.run_job(jobs[action.job])
                case assignment.RunDiscovery():
                    worker.run_discovery(action.job)
                case assignment.StopWork():
                    worker.interrupt()
                case assignment.PrepareNode():
                    job = jobs[action.job]
                    if job.provisioner.request(worker.slot, action.max_nodes):
                        job.provisioner_for(worker.next_arm(job)).request(worker.slot)
                case assignment.ShareCells():
                    jobs[action.job].served.add(worker.name)
                    if action.holder:
                        ready[action.holder].share(jobs[action.job])

    def entry_of(self, job_id: int) -> QueueEntry:
        entry, job = self.entries.get(job_id) or QueueEntry(job_id), self._jobs.get(job_id)
        return replace(entry, is_in_rounds=True) if job and job.is_in_rounds else entry

    def _pause(self, workers: Sequence[WorkerState]) -> float:
        """The least time between two assignments."""
        if not (self._jobs or any(worker.discoveries for worker in workers)):
            return _PAUSE_WITHOUT_JOBS_SECONDS
        return 0 if any(worker.is_idle for worker in workers) else _BUSY_PAUSE_SECONDS

    def _claim(
        self, actions: Sequence[assignment.WorkerAction], workers: Mapping[str, WorkerState]
    ) -> None:
        """Makes all claims on a job in one transaction, and queues them on their workers."""
        counts: dict[ActiveJob, dict[WorkerState, int]] = defaultdict(dict)
        for action in actions:
            if isinstance(action, assignment.RunJob) and action.claim:
                counts[self._jobs[action.job]][workers[action.worker]] = action.claim
        for job, by_worker in counts.items():
            requests = [(w.device, w.environment, n) for w, n in by_worker.items() if w.device]
            for worker, batches in zip(by_worker, job.claim(requests), strict=True):
                worker.queues[job] += batches

    def _worker_snapshot(
        self, worker: WorkerState, has_idle_peer: bool, entry_of: Callable[[int], QueueEntry]
    ) -> WorkerSnapshot:
        """A follower is shown as running its leader's batch."""
        leader, discovery = worker.leader or worker, worker.running_discovery
        work, now = leader.work, time.monotonic()
        job, block = leader.open_block or (work and work.job, None)
        job_id = discovery.job_id if discovery else job.id if job else None
        is_gathering = work is not None and work.sent_at is None
        return WorkerSnapshot(
            worker.name,
            worker.model,
            is_idle=worker.is_idle,
            running=None if job_id is None else entry_of(job_id),
            is_stopping=bool(work and work.is_stopping),
            is_between_cells=bool(work and work.is_between_cells),
            is_in_gang_turn=is_gathering or bool(leader.turn and not leader.turn.is_over),
            is_waiting_for_device=bool(work and work.is_waiting_for_device),
            block_seconds=block.seconds if block else None,
            discoveries=[entry_of(r.job_id) for r in worker.discoveries if not r.call],
            discovery_seconds=now - discovery.call.began if discovery and discovery.call else None,
            unstarted_groups={
                held.id: worker.unstarted_groups(held)
                if has_idle_peer and not held.waiting.get(worker.model)
                else 0
                for held in worker.held_jobs
            },
        )

    def _job_snapshot(self, job: ActiveJob, workers: Sequence[WorkerState]) -> JobSnapshot:
        batch_seconds = _MIN_REPORTS_PER_BATCH * workers[0].report_seconds if workers else 0
        return JobSnapshot(
            self.entry_of(job.id),
            job.waiting,
            ready_on=frozenset(w.name for w in workers if job.is_ready(w.slot, w.next_arm(job))),
            failed_on=frozenset(w.name for w in workers if w.slot.node in job.provisioner.failures),
            served=frozenset(job.served),
            is_rerunning=job.recorder.is_rerunning,
            lost_attempts=job.lost_attempts,
            min_claim=int(batch_seconds * len(job.tried_cells) / (job.worker_seconds + 1)),
            seconds_per_cell=job.worker_seconds / (len(job.tried_cells) + 1),
        )
