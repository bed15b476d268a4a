"""Gathers several workers of one node, a gang, for a batch whose cells need several GPUs.

The worker that has the batch leads the gang. Its actor runs all the ranks, and the other members,
its followers, only keep their devices free.

- The members are fixed in advance. So a cell runs on the same devices each time.
- A member that becomes free waits for the rest, and a busy one is interrupted after a turn. So
  small cells cannot starve a large one.
- The leaders gather in one order. A leader holds no follower while an earlier leader needs any of
  its members. So two leaders never wait for each other.
- A gang stays together for a turn if its job has more such batches, because gathering costs time.
- If the leader's node has too few workers, the batch is parked until some node has enough.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

from warpwatch_orchestrator.analysis.fair_share import QueueEntry
from warpwatch_orchestrator.app.record_results import ClaimedBatch

from .active_job import ActiveJob, ParkedCells
from .assignment import claim_size
from .current_work import TURN_SECONDS, Turn
from .round_blocks import BlockBatch
from .worker_state import WorkerState

T = TypeVar("T")


def members_with(leader: T, workers: Sequence[T], size: int) -> list[T]:
    """Divides `workers` into runs of `size`, and returns the leader's run, with the leader first.

    Neighbouring GPUs usually have the fastest links, and separate runs can work at the same time.
    """
    first = min(workers.index(leader) // size * size, max(len(workers) - size, 0))
    return [leader, *(worker for worker in workers[first : first + size] if worker is not leader)]


def by_node(workers: Collection[WorkerState]) -> dict[tuple[str, str], list[WorkerState]]:
    """Groups workers by node and device model, in the order of their slots."""
    groups = defaultdict(list)
    for worker in sorted(workers, key=lambda worker: worker.slot.index):
        groups[worker.slot.node, worker.model].append(worker)
    return groups


def needs_gang(worker: WorkerState) -> bool:
    """True if the worker holds any batch that needs several devices."""
    batches = [batch for queue in worker.queues.values() for batch in queue]
    batches += [worker.work.batch] if worker.work else []
    return any(batch.config.gpus > 1 for batch in batches)


class Gangs:
    """Starts the batches that need several workers. The dispatcher calls `step`."""

    def __init__(
        self,
        workers: Collection[WorkerState],
        jobs: Mapping[int, ActiveJob],
        entry_of: Callable[[int], QueueEntry],
    ) -> None:
        """`workers` and `jobs` are live views of the dispatcher's."""
        self._workers, self._jobs, self._entry_of = workers, jobs, entry_of
        self.max_size: float = math.inf
        self.can_grow = False
        """True if an autoscaler may start a node that is larger than any so far."""
        self._largest_seen: dict[str, int] = defaultdict(int)

    def note_node_sizes(self) -> None:
        """Remembers each model's largest node. If that node leaves, its cells wait for another."""
        for (_, model), workers in by_node(self._workers).items():
            self._largest_seen[model] = max(self._largest_seen[model], len(workers))

    def step(self, running: Sequence[WorkerState], usable: Sequence[WorkerState]) -> None:
        """`running` are the workers that are not released. `usable` are those that take work."""
        leaders, may_follow = [], set(usable)
        for worker in running:
            if not may_follow.issuperset(worker.followers):
                _break_up(worker)
            if (work := worker.work) and work.sent_at is None and work.is_stopping:
                worker.finish_batch()
            if worker.followers and not (worker.work or worker.open_block):
                self._continue_or_dismiss(worker, len(usable))
            if worker.work and worker.work.sent_at is None:
                leaders.append(worker)
        parked = [(job, cells) for job in self._jobs.values() for cells in job.parked]
        if not (leaders or parked):
            return
        self.note_node_sizes()
        nodes = by_node([worker for worker in usable if not worker.failed_starts])
        needed: set[WorkerState] = set()
        for leader in sorted(leaders, key=self._order):
            if leader.work:  # An earlier leader may have taken it as a follower.
                self._gather(leader, nodes[leader.slot.node, leader.model] or [leader], needed)
        for job, cells in parked:
            self._unpark(job, cells, nodes)

    def _continue_or_dismiss(self, leader: WorkerState, workers: int) -> None:
        """Starts the gang's next batch, if its turn is not over and its job has one."""
        if leader.device and (turn := leader.turn) and not turn.is_over:
            job, gangs = turn.job, max(workers // (len(leader.followers) + 1), 1)
            if not leader.queues.get(job) and (waiting := job.waiting.get(leader.model)):
                request = (leader.device, leader.environment, claim_size(waiting, gangs))
                leader.queues[job] += job.claim([request])[0]
            if (queue := leader.queues.get(job)) and queue[0].config.gpus > 1:
                leader.run_job(job)
        if not leader.work:
            leader.dismiss_followers()

    def _order(self, leader: WorkerState) -> tuple[bool, float, float, int]:
        """Gangs that are together come first. An overdue job has had to wait for its leader."""
        work = leader.work
        assert work is not None
        is_overdue = self._entry_of(work.job.id).is_overdue
        priority = math.inf if is_overdue else work.job.priority
        return not leader.turn, -priority, work.job.last_turn_at, work.number

    def _gather(
        self, leader: WorkerState, on_node: Sequence[WorkerState], needed: set[WorkerState]
    ) -> None:
        """Takes the members that are free, and starts the batch if that is all of them."""
        assert leader.work is not None
        job, model, gpus = leader.work.job, leader.model, leader.work.batch.config.gpus
        sizes = [size for size in leader.sizes_ahead if not self._is_too_large(leader, job, size)]
        size = max(sizes, default=1)
        if leader.slot.gpu and size > len(on_node):
            leader.end_batch()
            _break_up(leader)
            batches, failures = _take_batches(leader, job, size), job.provisioner.failures
            job.parked.append(ParkedCells(model, size, batches, failures, time.monotonic()))
            return
        members = members_with(leader, on_node, size)
        if leader.open_block and len(leader.followers) >= len(members) - 1:
            members = [leader, *leader.followers]  # All arms of a block use the same devices.
        if not needed.isdisjoint(members):
            leader.dismiss_followers()
            return
        needed.update(members)
        if not set(leader.followers) <= set(members):
            leader.dismiss_followers()
        for member in members[1:]:
            if member.leader is not leader:
                self._recruit(leader, member)
        if len(leader.followers) == len(members) - 1:
            in_order = sorted(members, key=lambda worker: worker.slot.index)
            if leader.followers and not leader.turn:
                leader.turn, job.last_turn_at = Turn(job, time.monotonic()), time.monotonic()
            leader.send_batch(members_with(leader, in_order, gpus if gpus in sizes else 1)[1:])

    def _is_too_large(self, leader: WorkerState, job: ActiveJob, size: int) -> bool:
        """True if no node will have so many GPUs. The runner then reports the cells as skipped."""
        if not leader.slot.gpu:
            return False  # Ranks on the CPU share the workers that there are.
        may_come = self.can_grow or size <= self._largest_seen[leader.model]
        return size > self.max_size or not may_come or (leader.model, size) in job.too_large

    def _recruit(self, leader: WorkerState, member: WorkerState) -> None:
        """Makes a member follow the leader if it is free, or interrupts it if its turn is over."""
        assert leader.work is not None
        job, other = leader.work.job, member.leader or member
        if other.open_block:
            return
        if other.work and other.work.sent_at is None:  # A later leader, which has not started.
            other.end_batch()
            other.dismiss_followers()
        is_overdue = self._entry_of(job.id).is_overdue
        if member.is_idle:
            if is_overdue or all(held.priority <= job.priority for held in member.held_jobs):
                _follow(member, leader)
        elif work := other.work:
            may_take_turn = is_overdue or work.job.priority == job.priority
            has_had_turn = work.job is job or (
                other.turn.is_over if other.turn else work.seconds > TURN_SECONDS
            )
            # Two gangs of one job run one after the other: a switch would gain nothing.
            is_same_kind = work.job is job and bool(other.followers)
            if work.job.priority < job.priority or (
                may_take_turn and has_had_turn and work.is_between_cells and not is_same_kind
            ):
                other.interrupt()

    def _unpark(
        self,
        job: ActiveJob,
        cells: ParkedCells,
        nodes: Mapping[tuple[str, str], Sequence[WorkerState]],
    ) -> None:
        """Gives parked cells to a node that is large enough, or stops waiting for one."""
        fitting = [
            workers
            for (node, model), workers in nodes.items()
            if model == cells.model and len(workers) >= cells.gpus and node not in cells.not_on
        ]
        if fitting:
            workers = min(fitting, key=lambda on_node: sum(w.claim_count(job) for w in on_node))
            job.parked.remove(cells)
            leader = min(workers, key=lambda worker: worker.claim_count(job))
            leader.queues[job] += cells.batches
            # They are not shared with other workers, because a small node would take them again.
            leader.started_groups[job] |= {
                c.group for b in cells.batches for c in b.claims.values()
            }
        elif self._has_node_for(cells) and not job.recorder.is_rerunning:
            cells.since = time.monotonic()  # Other Ray jobs hold its GPUs, which is like a queue.
        elif time.monotonic() - cells.since > job.config.spec.worker_timeout:
            job.too_large.add((cells.model, cells.gpus))
            job.requeue_parked(cells)

    def _has_node_for(self, cells: ParkedCells) -> bool:
        workers = [w for w in self._workers if w.model == cells.model and w.can_work]
        return any(
            len(on_node) >= cells.gpus and node not in cells.not_on
            for (node, _), on_node in by_node(workers).items()
        )


def _follow(member: WorkerState, leader: WorkerState) -> None:
    """Also gives the leader the member's batches of the same job and size, for the same turn."""
    assert leader.work is not None
    member.leader = leader
    leader.followers.append(member)
    job, gpus = leader.work.job, leader.work.batch.config.gpus
    if not job.recorder.is_rerunning:
        leader.queues[job] += _take_batches(member, job, gpus)
        leader.started_groups[job] |= member.started_groups[job]


def _break_up(leader: WorkerState) -> None:
    """Stops a gang. A block that it has begun starts again, as its arms need the same devices."""
    if leader.work:
        leader.interrupt()
    else:
        leader.leave_block()
        leader.dismiss_followers()


def _take_batches(worker: WorkerState, job: ActiveJob, gpus: int) -> list[ClaimedBatch]:
    """Takes the job's batches of one size from a worker. A round's batches all stay together."""
    taken: list[ClaimedBatch] = []
    for batch in worker.queues.pop(job, ()):
        is_taken = isinstance(batch, BlockBatch) or batch.config.gpus == gpus
        (taken if is_taken else worker.queues[job]).append(batch)
    return taken
