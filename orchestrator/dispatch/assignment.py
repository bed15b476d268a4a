"""Decides what each worker does next.

`assign` is a pure function from a snapshot of the workers and jobs to a list of actions.
`assignment_actions.py` takes the snapshot and carries out the actions, on every dispatcher step.

The rules:
- An idle worker runs the first job that it can, in the order of `analysis/fair_share.py`.
- A job interrupts work of a lower priority at once, on no more workers than it has cells.
- A job that is ahead only by its share interrupts a batch when that has just finished a cell.
- A worker finishes a block before it starts anything else. A higher priority waits only briefly.
- A gang keeps its workers for a turn. Only a higher priority cuts that short, unless it is overdue.
- A worker that finds all cells claimed takes over unstarted cells from the busiest worker.

A group is a set of cells that are compared with each other, and so must run on the same device.
A block is a part of an A/B round, in which every arm measures the same cells.
A discovery is the import of a job's files, to find out which benchmarks they declare.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from warpwatch_orchestrator.analysis.fair_share import Occupancy, QueueEntry, Ranking, Shares

from .snapshots import JobSnapshot, Snapshot, WorkerSnapshot

# Each batch costs a fork and a CUDA start, about a second, so claims should be large.
_MAX_CLAIM = 1000
# If this many workers claim at once, their claims differ in size. Otherwise their batches would all
# end together, and each worker would wait while the dispatcher served all the others.
_MIN_WORKERS_TO_STAGGER = 50
# Sharing interrupts the running cell, so a worker with fewer unstarted groups keeps them.
MIN_GROUPS_TO_SHARE = 3
# A worker that has had its share asks again only for cells that would take this long.
_MIN_SECONDS_TO_SHARE = 45
# Interrupting a discovery restarts the worker, which takes about this long.
_DISCOVERY_GRACE_SECONDS = 4
# An interrupted block is measured again from its start, so a short one is left to finish.
_BLOCK_GRACE_SECONDS = 10
# After this many, an overdue job finishes its cell or block. Otherwise a long one might never end.
_MAX_LOST_ATTEMPTS = 2


@dataclass(frozen=True)
class RunJob:
    """Claim `claim` more cells of the job, which may be 0, and start the next batch."""

    worker: str
    job: int
    claim: int


@dataclass(frozen=True)
class RunDiscovery:
    """Start the worker's request to discover the job's benchmarks."""

    worker: str
    job: int


@dataclass(frozen=True)
class StopWork:
    """Interrupt the worker's batch or discovery."""

    worker: str


@dataclass(frozen=True)
class PrepareNode:
    """Fetch and build the job's code on the worker's node, unless `max_nodes` are doing so."""

    worker: str
    job: int
    max_nodes: int = 1


@dataclass(frozen=True)
class ShareCells:
    """Requeue the unstarted cells of `holder`, if there is one, so that `worker` can claim some."""

    worker: str
    job: int
    holder: str | None


WorkerAction = RunJob | RunDiscovery | StopWork | PrepareNode | ShareCells


def assign(snapshot: Snapshot) -> list[WorkerAction]:
    """Returns the actions to take, in order."""
    actions = []
    for model, workers in snapshot.by_model().items():
        jobs = [job for job in snapshot.jobs if model in job.waiting]
        plan = _AssignmentPlan(workers, jobs, snapshot.shares.get(model, Shares()))
        for worker in workers:
            if worker.is_idle:
                plan.find_work(worker)
        # Workers that are stopping already come first, and then the least urgent work.
        busy = [(w, w.running) for w in workers if w.running and not w.is_idle]
        for worker, _ in sorted(busy, key=lambda pair: (not pair[0].is_stopping, pair[1].priority)):
            plan.preempt(worker)
        actions += plan.actions
    return actions


def claim_size(waiting: int, workers: int, min_claim: int = 1, scale: float = 1) -> int:
    """Returns how many cells to claim. Claims shrink, so that the workers finish together."""
    share = waiting if workers == 1 else waiting // (2 * workers)
    # Each worker's last claim is smaller than `min_claim`, and the later it is made the smaller.
    last_claim = math.isqrt(2 * min_claim * waiting // workers)
    wanted = scale * max(share, min(min_claim, last_claim))
    return max(1, min(_MAX_CLAIM, waiting, int(wanted)))


class _Candidate(NamedTuple):
    entry: QueueEntry
    job: JobSnapshot | None
    """None for a discovery."""


class _AssignmentPlan:
    """The actions chosen so far for the workers of one model, and their effect on the queues."""

    def __init__(
        self, workers: Sequence[WorkerSnapshot], jobs: Sequence[JobSnapshot], shares: Shares
    ) -> None:
        self.actions: list[WorkerAction] = []
        self._workers, self._jobs, self._shares = workers, {job.id: job for job in jobs}, shares
        self._waiting = {job.id: job.waiting[workers[0].model] for job in jobs}
        self._stopping = {worker.name for worker in workers if worker.is_stopping}
        idle = sum(worker.is_idle for worker in workers)
        is_staggered = idle >= _MIN_WORKERS_TO_STAGGER
        self._claim_scales = (1.5 - n / idle if is_staggered else 1 for n in range(idle))
        self._occupancy = Occupancy({worker.name: worker.running for worker in workers})
        """What each worker will be running once the actions have taken effect."""
        self._holders: dict[int, list[WorkerSnapshot]] = {job.id: [] for job in jobs}
        """For each job, the workers that hold unstarted groups of it."""
        for worker in workers:
            for job_id, groups in worker.unstarted_groups.items():
                if groups and job_id in self._holders:
                    self._holders[job_id].append(worker)

    def find_work(self, worker: WorkerSnapshot) -> None:
        """Gives an idle worker a job or a discovery."""
        ranking, candidates = self._ranked(worker)
        if worker.running:  # It is between two arms of a block.
            candidates.sort(
                key=lambda c: not (worker.is_running(c.entry.id) or self._wins(c, worker, ranking))
            )
        for entry, job in candidates:
            if job is None:
                self.actions.append(RunDiscovery(worker.name, entry.id))
            elif not self._try_job(worker, job):
                continue
            self._occupancy.give(worker.name, entry)
            return

    def preempt(self, worker: WorkerSnapshot) -> None:
        """Stops a busy worker if a job should have it now, and keeps the worker for that job."""
        if self._has_no_rival(worker):
            return
        ranking, candidates = self._ranked(worker, only_with_cells=True)
        is_stopping = worker.name in self._stopping
        for candidate in candidates:
            entry, job = candidate
            unclaimed = 0 if entry.id in worker.unstarted_groups else self._waiting.get(entry.id, 0)
            if not (is_stopping or self._wins(candidate, worker, ranking)):
                continue
            if job is None or self._ensure_ready(worker, job, max(unclaimed, 1)):
                if not is_stopping:
                    self.actions.append(StopWork(worker.name))
                if unclaimed:
                    self._waiting[entry.id] -= 1
                self._occupancy.give(worker.name, entry)
                return

    def _has_no_rival(self, worker: WorkerSnapshot) -> bool:
        """True if nothing but its own job could use a busy worker. That saves ranking the jobs."""
        wanting = (
            i for i, waiting in self._waiting.items() if waiting or i in worker.unstarted_groups
        )
        is_wanted = worker.discoveries or not all(map(worker.is_running, wanting))
        return not (is_wanted or worker.name in self._stopping)

    def _ranked(
        self, worker: WorkerSnapshot, *, only_with_cells: bool = False
    ) -> tuple[Ranking, list[_Candidate]]:
        """Returns the worker's candidates, best first. A discovery goes first in its lane."""
        ranking = Ranking(self._shares, self._occupancy, worker.name, worker.unstarted_groups)
        candidates = [_Candidate(entry, None) for entry in worker.discoveries]
        for job in self._jobs.values():
            if not only_with_cells or self._waiting[job.id] or job.id in worker.unstarted_groups:
                candidates.append(_Candidate(job.entry, job))
        candidates.sort(key=lambda c: (ranking.key(c.entry), c.job is not None, c.entry.id))
        return ranking, candidates

    def _wins(self, candidate: _Candidate, worker: WorkerSnapshot, ranking: Ranking) -> bool:
        """True if the candidate should interrupt the worker's batch, block or discovery now."""
        (entry, job), running = candidate, worker.running
        assert running is not None
        is_ahead = ranking.displaces(entry, running)
        is_more_urgent = is_ahead and entry.priority > running.priority
        if worker.discovery_seconds is not None:
            is_due = worker.discovery_seconds > _DISCOVERY_GRACE_SECONDS
            return is_more_urgent and is_due and not running.is_overdue
        running_job = self._jobs.get(running.id)
        if running.is_overdue and running_job and running_job.lost_attempts >= _MAX_LOST_ATTEMPTS:
            return False
        if worker.is_in_gang_turn and (running.is_overdue or not is_more_urgent):
            return False
        if worker.block_seconds is not None:
            return is_more_urgent and worker.block_seconds > _BLOCK_GRACE_SECONDS
        # A job's re-runs keep its place, ahead of the later job that began while it was screened.
        is_earlier = entry.lane == running.lane and entry.id < running.id
        is_earlier_rerun = is_earlier and job is not None and job.is_rerunning
        return is_more_urgent or is_earlier_rerun or (is_ahead and worker.is_between_cells)

    def _try_job(self, worker: WorkerSnapshot, job: JobSnapshot) -> bool:
        waiting = self._waiting[job.id]
        holds_cells = job.id in worker.unstarted_groups
        if not (holds_cells or waiting):
            self._ask_for_share(worker, job)
            return False
        if not self._ensure_ready(worker, job, max(waiting, 1)):
            return False
        scale = next(self._claim_scales)
        claim = 0 if holds_cells else claim_size(waiting, len(self._workers), job.min_claim, scale)
        self._waiting[job.id] -= claim
        self.actions.append(RunJob(worker.name, job.id, claim))
        return True

    def _ask_for_share(self, worker: WorkerSnapshot, job: JobSnapshot) -> None:
        """Takes cells from another worker, for one that finds all cells claimed.

        Cells whose worker has turned to another job can always be taken. For the cells of a worker
        that is running them, each worker asks only once, unless those would take a long time.
        """
        if worker.name in job.failed_on or job.is_rerunning:
            return
        holders, running = self._holders[job.id], self._occupancy.running
        holder = next((w for w in holders if running[w.name] not in (None, job.entry)), None)
        if holder is None and worker.name in job.served:
            holder = next((w for w in holders if self._is_far_behind(w, job)), None)
        elif holder is None:
            holder = max(holders, key=lambda w: w.unstarted_groups[job.id], default=None)
            if holder is None or holder.unstarted_groups[job.id] < MIN_GROUPS_TO_SHARE:
                self.actions.append(ShareCells(worker.name, job.id, None))
                return
        if holder and self._ensure_ready(worker, job):
            self.actions.append(ShareCells(worker.name, job.id, holder.name))
            if holder.is_running(job.id):
                self._stopping.add(holder.name)

    def _is_far_behind(self, holder: WorkerSnapshot, job: JobSnapshot) -> bool:
        """True if it has much of the job left, and now is a good moment to interrupt it.

        A worker that began alone, before other nodes had started, has claimed far too many cells.
        """
        groups = holder.unstarted_groups[job.id]
        if groups < MIN_GROUPS_TO_SHARE or groups * job.seconds_per_cell < _MIN_SECONDS_TO_SHARE:
            return False
        is_held = holder.is_in_gang_turn or holder.name in self._stopping
        return holder.is_between_cells and not is_held

    def _ensure_ready(self, worker: WorkerSnapshot, job: JobSnapshot, max_nodes: int = 1) -> bool:
        """True if the worker's node has the job's code. If not, asks for it to be prepared."""
        if not (worker.name in job.ready_on or worker.name in job.failed_on):
            self.actions.append(PrepareNode(worker.name, job.id, max_nodes))
        return worker.name in job.ready_on
