"""The dispatcher's state for one worker: its actor, what it is running, and its claimed cells."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.json_values import Json
from warpwatch.model.result import Result
from warpwatch_orchestrator.analysis.explanation.causes import UNBUILT
from warpwatch_orchestrator.app.record_results import ClaimedBatch
from warpwatch_orchestrator.model.claims import CellClaim, Delivery
from warpwatch_orchestrator.spec.run_config import Arm
from warpwatch_workers.cluster.fleet import Actor, Call, Fleet, WorkerSlot, call_actor, kill_actor
from warpwatch_workers.worker.device_worker import Report, Worker
from warpwatch_workers.workspaces.workspaces import Unbuilt

from .active_job import ActiveJob
from .round_blocks import Block, BlockBatch

_MAX_RESTART_PAUSE_SECONDS = 60


@dataclass(eq=False)
class DiscoveryRequest:
    """A request to discover a job's benchmarks. A worker answers it between two batches."""

    job_id: int
    priority: int
    send: Callable[[Actor], Call[Any]]
    """Makes the remote call."""
    call: Call[Any] | None = None
    """Set when the worker starts on it."""
    is_dropped: bool = False
    """True if the worker left before it started, or was needed for more urgent work."""


@dataclass
class CurrentWork:
    """The batch that a worker is running."""

    job: ActiveJob
    batch: ClaimedBatch
    position: int | None = None
    """The cell that was running at the worker's last report."""
    progressed_at: float = -math.inf
    """When it last finished a cell, or a cell's first pass."""
    is_waiting_for_device: bool = False
    wind_down: bool = False
    """True to tell the worker to stop, on the next poll."""
    is_sharing: bool = False
    """True to requeue the job's unstarted groups when the worker has stopped."""

    def update(self, report: Report) -> None:
        # A failure is reported late, but the next cell's start shows that the last one has ended.
        if report.results or report.halfway or self.position not in (None, report.current):
            self.progressed_at = time.monotonic()
            if not isinstance(self.batch, BlockBatch):
                self.job.lost_attempts = 0
        self.position, self.is_waiting_for_device = report.current, report.waiting_for_device


class WorkerState:
    """The worker in one slot. This object lasts while the actor is killed and started again."""

    def __init__(self, fleet: Fleet, slot: WorkerSlot) -> None:
        self._fleet, self.slot = fleet, slot
        self.actor: Actor | None = None
        self.call: Call[Any] | None = None
        """The call that the actor has yet to answer. There is at most one."""
        self.device: DeviceInfo | None = None
        """None until the first start. It is kept during a restart."""
        self.environment: dict[str, Json] = {}
        self.is_ready = False
        """True if the actor has started."""
        self.failed_starts = 0
        self.stop_reason: str | None = None
        """Why the actor was last stopped, until it has started again."""
        self.has_pending_fault = False
        """True if it died on a cell that then ran well elsewhere, and that is not yet counted."""
        self.paused_until = 0.0
        """It is neither started nor given work before this time."""
        self.work: CurrentWork | None = None
        self.discoveries: list[DiscoveryRequest] = []
        self.queues: dict[ActiveJob, deque[ClaimedBatch]] = defaultdict(deque)
        """The batches that this worker has claimed and not yet started."""
        self.started_groups: dict[ActiveJob, set[int]] = defaultdict(set)
        """The groups that have a result from this worker, and so must finish on it."""

    @property
    def name(self) -> str:
        """The device's id, or a name made from the slot until the device is known."""
        if self.device:
            return self.device.id
        return f"{self.slot.node_name}-{'gpu' if self.slot.gpu else 'cpu'}-{self.slot.index}"

    @property
    def model(self) -> str:
        return self.device.model if self.device else ""

    @property
    def is_idle(self) -> bool:
        return self.is_ready and self.call is None and time.monotonic() >= self.paused_until

    # Starting and stopping the actor.

    def start_if_due(self) -> None:
        if self.actor is None and time.monotonic() >= self.paused_until:
            self.actor = self._fleet.launch(self.slot)
            self.call = call_actor(self.actor, Worker.describe)

    def mark_started(self, device: DeviceInfo, environment: dict[str, Json]) -> None:
        self.device, self.environment, self.is_ready = device, environment, True
        self.failed_starts, self.stop_reason = 0, None

    def stop(self, stop_reason: str | None = None) -> None:
        """Kills the actor. It starts again after a pause, which doubles with each failed start."""
        self.release_all()
        if self.actor:
            kill_actor(self.actor)
        if not self.is_ready:
            self.failed_starts += 1
        pause = min(2**self.failed_starts, _MAX_RESTART_PAUSE_SECONDS) if self.failed_starts else 0
        self.actor = self.call = None
        self.is_ready, self.stop_reason = False, stop_reason
        self.paused_until = time.monotonic() + pause
        self.drop_discoveries()

    def interrupt(self) -> None:
        """Stops the running batch or discovery."""
        if self.work:
            self.work.wind_down = True
        elif request := self.running_discovery:
            request.is_dropped = True
            self.withdraw(request)

    # Discovering benchmarks.

    @property
    def running_discovery(self) -> DiscoveryRequest | None:
        return next((request for request in self.discoveries if request.call), None)

    def is_free_for(self, request: DiscoveryRequest) -> bool:
        """True if everything else that the worker is running or has queued has a lower priority."""
        others = [other.priority for other in self.discoveries if other is not request]
        return max([*others, self.work.job.priority if self.work else -1]) < request.priority

    def run_discovery(self, job_id: int) -> None:
        assert self.actor is not None
        self._leave_block()
        request = next(request for request in self.discoveries if request.job_id == job_id)
        self.call = request.call = request.send(self.actor)

    def drop_discoveries(self) -> None:
        """Drops all requests but the one that the actor is answering."""
        for request in self.discoveries:
            if request.call is None:
                request.is_dropped = True
        self.discoveries = [r for r in self.discoveries if self.call and r.call is self.call]

    def withdraw(self, request: DiscoveryRequest) -> None:
        """Removes a request. If the actor is answering it, the actor is killed and restarted."""
        if request in self.discoveries:
            self.discoveries.remove(request)
            if request.call:
                self.stop()  # An import may hang, and the actor answers no other call meanwhile.

    # Running cells.

    @property
    def held_jobs(self) -> list[ActiveJob]:
        queued = [job for job, batches in self.queues.items() if batches]
        return [*queued, self.work.job] if self.work else queued

    @property
    def open_block(self) -> tuple[ActiveJob, Block] | None:
        """The block of a round that the worker has begun and not finished, with its job."""
        running = [(self.work.job, self.work.batch)] if self.work else []
        queued = [(job, batches[0]) for job, batches in self.queues.items() if batches]
        for job, batch in (*running, *queued):
            if isinstance(batch, BlockBatch) and batch.block.began_at is not None:
                return job, batch.block
        return None

    def is_running(self, job: ActiveJob) -> bool:
        return self.work is not None and self.work.job is job

    def has_cells_of(self, job: ActiveJob) -> bool:
        """True if it is running a batch of the job, or has one queued."""
        return bool(self.queues.get(job)) or self.is_running(job)

    def next_arm(self, job: ActiveJob) -> Arm | None:
        """The arm of the job's next queued batch, if that batch is part of an A/B round."""
        return queue[0].arm if (queue := self.queues.get(job)) else None

    def claims(self, job: ActiveJob) -> dict[int, CellClaim]:
        """Returns the job's cells in the running batch and in the queued ones."""
        running = [self.work.batch] if self.work and self.work.job is job else []
        batches = [*running, *self.queues.get(job, ())]
        return {position: claim for batch in batches for position, claim in batch.claims.items()}

    def unstarted(self, job: ActiveJob) -> dict[int, CellClaim]:
        """Returns the cells that another device could take without splitting a group."""
        started = self.started_groups.get(job, ())
        return {p: claim for p, claim in self.claims(job).items() if claim.group not in started}

    def run_job(self, job: ActiveJob, claim: int) -> None:
        """Claims `claim` more cells, and starts the job's next batch whose build did not fail."""
        assert self.actor is not None and self.device is not None
        self._leave_block(unless_of=job)
        queue = self.queues[job]
        if claim:
            queue += job.claim(self.device, self.environment, claim)
        while queue and (workspace := job.workspace_for(queue[0], self.slot)):
            batch = queue.popleft()
            if isinstance(batch, BlockBatch) and batch.block.began_at is None:
                batch.block.began_at = time.monotonic()
            if not isinstance(workspace, Unbuilt):
                self.work = CurrentWork(job, batch)
                call_actor(self.actor, Worker.start, job.runner_batch(batch, workspace), workspace)
                self.poll()
                return
            environment = {**self.environment, UNBUILT: True}
            error = Result("error", workspace.reason, log=workspace.log, environment=environment)
            results = dict.fromkeys(batch.claims, error)
            job.recorder.add(Delivery(results, self.device, self.environment), batch)

    def _leave_block(self, unless_of: ActiveJob | None = None) -> None:
        """Discards an unfinished block's results, and queues all of the block again."""
        if not self.open_block or self.open_block[0] is unless_of:
            return
        job, block = self.open_block
        job.recorder.discard(block)
        job.lost_attempts += 1
        job.discarded_seconds += block.seconds
        later = (b for b in self.queues[job] if isinstance(b, BlockBatch) and b.block is not block)
        self.queues[job] = deque([*block.batches_for_another_try(), *later])

    def poll(self) -> None:
        """Asks the actor for its next report on the running batch."""
        assert self.actor is not None and self.work is not None
        self.call = call_actor(self.actor, Worker.poll, self.work.wind_down)

    def end_batch(self) -> None:
        """Puts the running batch's unfinished cells at the front of their job's queue."""
        if (work := self.work) and work.batch.claims:
            self.queues[work.job].appendleft(work.batch)
            is_fruitless = work.wind_down and work.progressed_at == -math.inf
            if is_fruitless and not isinstance(work.batch, BlockBatch):
                work.job.lost_attempts += 1
        self.work = None

    def share(self, job: ActiveJob) -> None:
        """Returns the job's unstarted groups to its queue, as soon as the running batch allows."""
        if self.work and self.work.job is job:
            self.work.wind_down = self.work.is_sharing = True
        else:
            self.release(job, self.unstarted(job))

    def release(self, job: ActiveJob, positions: Collection[int]) -> None:
        """Returns cells to the job's queue. They must not be in the running batch."""
        batches = (
            replace(batch, claims={p: c for p, c in batch.claims.items() if p not in positions})
            for batch in self.queues[job]
        )
        self.queues[job] = deque(batch for batch in batches if batch.claims)
        if positions:
            job.release(self.model, positions)

    def release_all(self) -> None:
        self.end_batch()
        for job in list(self.queues):
            self.release(job, self.claims(job))
        self.queues.clear()

    def forget(self, job: ActiveJob) -> None:
        """Drops all cells of a job that is over, and stops its batch."""
        self.queues.pop(job, None)
        self.started_groups.pop(job, None)
        if self.work and self.work.job is job:
            self.work.wind_down, self.work.batch.claims = True, {}
