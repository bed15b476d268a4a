"""A fleet without processes, which carries out what `assign` decides, one second at a time.

A batch spends its first second starting. An interruption loses the running cell, and a worker that
leaves a block measures all of the block again.
"""

from collections import Counter
from dataclasses import dataclass, field

from warpwatch_orchestrator.analysis.fair_share import OVERDUE_AFTER, QueueEntry
from warpwatch_orchestrator.dispatch.assignment import (
    RunDiscovery,
    RunJob,
    ShareCells,
    StopWork,
    assign,
)
from warpwatch_orchestrator.dispatch.snapshots import JobSnapshot, Snapshot, WorkerSnapshot

OVERDUE_SECONDS = int(OVERDUE_AFTER.total_seconds())


@dataclass(eq=False)
class Job:
    """`cells` cells of `seconds` each, and then `rounds` rounds of one cell under two arms."""

    arrives: int
    cells: int
    seconds: int
    project: int = 1
    priority: int = 1
    rounds: int = 0

    def __post_init__(self):
        self.unclaimed = self.unfinished = self.cells
        self.is_planned = self.is_in_rounds = False
        self.served, self.lost_attempts, self.ended = set(), 0, None

    @property
    def took(self):
        return self.ended - self.arrives


@dataclass
class Worker:
    name: str
    held: Counter = field(default_factory=Counter)
    """By job, its claimed cells. In rounds, the arms that are left of its block."""
    discoveries: list = field(default_factory=list)
    job: Job | None = None
    left: int = 0
    progressed_at: int = -9
    began_at: int = 0
    is_stopping: bool = False
    block: tuple | None = None
    """The job of the open block, and when that began."""


class Fleet:
    def __init__(self, workers, jobs, now=0):
        self.workers = {name: Worker(name) for name in "abcdefgh"[:workers]}
        self.ids = {job: n for n, job in enumerate(sorted(jobs, key=lambda j: j.arrives), 1)}
        self.now, self.shares, self._coming, self.active = now, {}, list(self.ids)[::-1], {}
        self.time_of, self.switches, self.left_blocks = Counter(), 0, []

    def run(self, *, until=None, limit=20_000):
        """Runs until the jobs in `until`, or else all jobs, have ended, or for `limit` seconds."""
        for _ in range(limit):
            if all(job.ended for job in until or self.ids):
                break
            self._step()
        return self

    def _step(self):
        while self._coming and self._coming[-1].arrives <= self.now:
            job = self._coming.pop()
            self.active[self.ids[job]] = job
            min(self.workers.values(), key=lambda w: len(w.discoveries)).discoveries.append(job)
        snapshot = self._snapshot()
        self.shares = snapshot.shares_after(1)
        for action in assign(snapshot):
            self._carry_out(action, self.workers[action.worker])
        self.now += 1
        for worker in self.workers.values():
            if worker.job:
                self._work(worker, worker.job)

    def _snapshot(self):
        entries = {
            job: QueueEntry(
                id,
                job.priority,
                job.project,
                job.is_in_rounds,
                self.now - job.arrives > OVERDUE_SECONDS,
            )
            for id, job in self.active.items()
        }
        workers = [
            WorkerSnapshot(
                w.name,
                "H100",
                is_idle=w.job is None,
                running=entries.get(w.job or (w.block and w.block[0])),
                is_stopping=w.is_stopping,
                is_between_cells=w.progressed_at == self.now,
                block_seconds=w.block and self.now - w.block[1],
                discoveries=[entries[job] for job in w.discoveries],
                discovery_seconds=0 if w.job and not w.job.is_planned else None,
                unstarted_groups={self.ids[job]: n for job, n in w.held.items() if n},
            )
            for w in self.workers.values()
        ]
        jobs = [
            JobSnapshot(
                entry,
                {"H100": job.unclaimed},
                frozenset(self.workers),
                served=frozenset(job.served),
                is_rerunning=job.is_in_rounds,
                lost_attempts=job.lost_attempts,
            )
            for job, entry in entries.items()
            if job.is_planned
        ]
        return Snapshot(workers, jobs, self.shares)

    def _carry_out(self, action, worker):
        job = self.active.get(getattr(action, "job", None))
        match action:
            case RunDiscovery():
                worker.discoveries.remove(job)
                self._start(worker, job, 1)
            case RunJob():
                assert 0 <= action.claim <= job.unclaimed
                job.unclaimed -= action.claim
                worker.held[job] += action.claim
                job.served.add(worker.name)
                self._start(worker, job, 1 + job.seconds)
            case StopWork():
                assert worker.job.is_planned and not worker.is_stopping
                worker.is_stopping, self.switches = True, self.switches + 1
            case ShareCells():
                job.served.add(worker.name)
                if holder := self.workers.get(action.holder):
                    assert not job.is_in_rounds
                    job.unclaimed += holder.held.pop(job, 0)
                    if holder.job is job:
                        holder.job, holder.is_stopping = None, False

    def _start(self, worker, job, seconds):
        assert worker.job is None
        if worker.block and (left := worker.block[0]) is not job:
            self.left_blocks.append((left, job))
            worker.held[left], worker.block = 2, None
            left.lost_attempts += 1
        if job.is_in_rounds:
            worker.block = worker.block or (job, self.now)
        worker.job, worker.left, worker.began_at = job, seconds, self.now

    def _work(self, worker, job):
        self.time_of[job] += 1
        worker.left -= 1
        if worker.is_stopping:
            job.lost_attempts += worker.progressed_at <= worker.began_at and not job.is_in_rounds
            worker.job, worker.is_stopping = None, False
        elif not job.is_planned:
            job.is_planned, worker.job = True, None
        elif worker.left == 0:
            worker.held[job] -= 1
            worker.progressed_at, worker.left = self.now, job.seconds
            if job.is_in_rounds or not worker.held[job]:
                worker.job = None
            if not job.is_in_rounds:
                job.unfinished, job.lost_attempts = job.unfinished - 1, 0
            elif not worker.held[job]:
                job.rounds, job.lost_attempts, worker.block = job.rounds - 1, 0, None
            if not (job.unfinished or worker.held[job]):
                self._begin_a_round_or_end(worker, job)

    def _begin_a_round_or_end(self, worker, job):
        if job.rounds:
            job.is_in_rounds, worker.held[job] = True, 2
        else:
            job.ended = self.now
            del self.active[self.ids[job]]
