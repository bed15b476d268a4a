"""Connects the pure function `assign` to the dispatcher's live workers and jobs."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from warpwatch_orchestrator.analysis.fair_share import QueueEntry, Shares

from . import assignment
from .active_job import ActiveJob
from .snapshots import JobSnapshot, Snapshot, WorkerSnapshot
from .worker_state import WorkerState

# A worker reports five times a second, so a cell that ended this recently is seen several times.
_BETWEEN_CELLS_SECONDS = 1.0
# While all workers are busy, the jobs are ranked at most this often. A large fleet has more steps.
_BUSY_PAUSE_SECONDS = 0.1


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

    def snapshot(self, workers: Sequence[WorkerState]) -> Snapshot:
        ready = [worker for worker in workers if worker.is_ready]
        idle_models = {worker.model for worker in workers if worker.is_idle}
        return Snapshot(
            [self._worker_snapshot(worker, worker.model in idle_models) for worker in workers],
            [self._job_snapshot(job, ready) for job in self._jobs.values()],
            self._shares,
        )

    def assign_work(self, workers: Sequence[WorkerState]) -> None:
        """Takes a snapshot, calls `assign`, and carries out the actions that it returns."""
        now = time.monotonic()
        if now - self._charged_at < _BUSY_PAUSE_SECONDS and not any(w.is_idle for w in workers):
            return
        snapshot = self.snapshot(workers)
        self._shares, self._charged_at = snapshot.shares_after(now - self._charged_at), now
        ready, jobs = {worker.name: worker for worker in workers if worker.is_ready}, self._jobs
        for action in assignment.assign(snapshot):
            worker = ready[action.worker]
            match action:
                case assignment.RunJob():
                    worker.run_job(jobs[action.job], action.claim)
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

    def _entry(self, job_id: int) -> QueueEntry:
        entry, job = self.entries.get(job_id) or QueueEntry(job_id), self._jobs.get(job_id)
        return replace(entry, is_in_rounds=True) if job and job.is_in_rounds else entry

    def _worker_snapshot(self, worker: WorkerState, has_idle_peer: bool) -> WorkerSnapshot:
        work, discovery, now = worker.work, worker.running_discovery, time.monotonic()
        job, block = worker.open_block or (work and work.job, None)
        job_id = discovery.job_id if discovery else job.id if job else None
        return WorkerSnapshot(
            worker.name,
            worker.model,
            is_idle=worker.is_idle,
            running=None if job_id is None else self._entry(job_id),
            is_stopping=bool(work and work.wind_down),
            is_between_cells=bool(work and now - work.progressed_at < _BETWEEN_CELLS_SECONDS),
            is_waiting_for_device=bool(work and work.is_waiting_for_device),
            block_seconds=block.seconds if block else None,
            discoveries=[self._entry(r.job_id) for r in worker.discoveries if not r.call],
            discovery_seconds=now - discovery.call.began if discovery and discovery.call else None,
            # Counting visits every claimed cell, and the count matters only to an idle worker.
            unstarted_groups={
                held.id: len({c.group for c in worker.unstarted(held).values()})
                if has_idle_peer
                else 0
                for held in worker.held_jobs
            },
        )

    def _job_snapshot(self, job: ActiveJob, workers: Collection[WorkerState]) -> JobSnapshot:
        return JobSnapshot(
            self._entry(job.id),
            job.waiting,
            ready_on=frozenset(w.name for w in workers if job.is_ready(w.slot, w.next_arm(job))),
            failed_on=frozenset(w.name for w in workers if w.slot.node in job.provisioner.failures),
            served=frozenset(job.served),
            is_rerunning=job.recorder.is_rerunning,
            lost_attempts=job.lost_attempts,
        )
