"""The dispatcher's state for one worker: its actor, what it is running, and its claimed cells."""

import math
import random
import time
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.json_values import Json
from warpwatch.model.result import Result
from warpwatch_orchestrator.analysis.explanation.causes import UNBUILT
from warpwatch_orchestrator.app.record_results import ClaimedBatch
from warpwatch_orchestrator.model.claims import CellClaim, Delivery
from warpwatch_orchestrator.spec.run_config import Arm
from warpwatch_workers.cluster.calls import Actor, Call, call_actor, wind_down
from warpwatch_workers.cluster.fleet import Fleet, WorkerSlot
from warpwatch_workers.worker.device_worker import BatchOrder, Worker
from warpwatch_workers.workspaces.workspaces import Unbuilt

from .active_job import ActiveJob
from .current_work import CurrentWork, DiscoveryRequest, Turn
from .round_blocks import Block, BlockBatch

_MAX_RESTART_PAUSE_SECONDS = 60


class WorkerState:
    """The worker in one slot. This object lasts while the actor is killed and started again."""

    def __init__(
        self, fleet: Fleet, slot: WorkerSlot, held_devices: Collection[str], *, is_released: bool
    ) -> None:
        """`held_devices` is a live view of the ids of the devices that are drained or set aside."""
        self._fleet, self.slot, self._held_devices = fleet, slot, held_devices
        self.actor: Actor | None = None
        self.call: Call[Any] | None = None
        """The call that the actor has yet to answer. There is at most one."""
        self.device: DeviceInfo | None = None
        """None until the first start, or until its node is inspected. It is kept from then on."""
        self.name = f"{slot.node_name}-{'gpu' if slot.gpu else 'cpu'}-{slot.index}"
        """The device's id, once the device is known."""
        self.model = ""
        self.environment: dict[str, Json] = {}
        self.is_released = is_released
        """True while it has no actor, and leaves its device to the cluster's other Ray jobs."""
        self.is_leaving = False
        """True if it is to be released as soon as it has stopped its work."""
        self.is_ready = False
        """True if the actor has started."""
        self.failed_starts = 0
        self.stop_reason: str | None = None
        """Why the actor was last stopped, until it has started again."""
        self.has_pending_fault = False
        """True if it died on a cell that then ran well elsewhere, and that is not yet counted."""
        self.paused_until = 0.0
        """It is neither started nor given work before this time."""
        self.worked_at = time.monotonic()
        self.report_seconds = 0.0
        """The least time between two of its reports, on average."""
        self.work: CurrentWork | None = None
        self.leader: WorkerState | None = None
        """The worker whose batch uses this worker's device too. See `gangs.py`."""
        self.followers: list[WorkerState] = []
        self.turn: Turn | None = None
        """Set from when it has all its followers until it dismisses them."""
        self.discoveries: list[DiscoveryRequest] = []
        self.queues: dict[ActiveJob, deque[ClaimedBatch]] = defaultdict(deque)
        """The batches that this worker has claimed and not yet started."""
        self.started_groups: dict[ActiveJob, set[int]] = defaultdict(set)
        """The groups that must finish on this worker, usually because they have begun on it."""

    @property
    def has_hold(self) -> bool:
        return self.name in self._held_devices

    @property
    def is_unknown(self) -> bool:
        """True until the first try to find out its device has ended."""
        return not (self.device or self.failed_starts)

    @property
    def can_work(self) -> bool:
        """True if nothing is known to be wrong with its device, whether or not it is released."""
        return bool(self.device) and not (self.failed_starts or self.has_hold)

    @property
    def may_be_tried(self) -> bool:
        """`can_work`, or it has failed to start, and its pause after that is over."""
        is_paused = self.failed_starts and time.monotonic() < self.paused_until
        return bool(self.device) and not (is_paused or self.has_hold)

    @property
    def is_idle(self) -> bool:
        """True if it can start something now."""
        is_busy = self.call or self.work or self.leader
        return self.is_ready and not is_busy and time.monotonic() >= self.paused_until

    @property
    def has_work(self) -> bool:
        return bool(self.work or self.leader or self.discoveries or any(self.queues.values()))

    @property
    def idle_seconds(self) -> float:
        return 0 if self.has_work else time.monotonic() - self.worked_at

    # Starting and stopping the actor.

    def start_if_due(self) -> None:
        if self.actor is None and not self.is_released and time.monotonic() >= self.paused_until:
            self.actor = self._fleet.launch(self.slot)
            self.call = call_actor(self.actor, Worker.describe)

    def mark_inspected(self, device: DeviceInfo, environment: dict[str, Json]) -> None:
        self.device, self.name, self.model = device, device.id, device.model
        self.environment, self.failed_starts, self.stop_reason = environment, 0, None

    def mark_started(self, device: DeviceInfo, environment: dict[str, Json]) -> None:
        self.mark_inspected(device, environment)
        self.is_ready, self.worked_at = True, time.monotonic()

    def acquire_device(self) -> None:
        if self.is_released:
            self.is_released, self.worked_at = False, time.monotonic()

    def release_device(self) -> None:
        """Kills the actor, which stays away until `acquire_device`."""
        self._kill_actor()
        self.is_released = True
        if not self.failed_starts:
            self.stop_reason = None
        for job in self.queues:
            job.served.discard(self.name)  # It may ask for a share again when it comes back.
        self.release_all()

    def stop(self, stop_reason: str | None = None) -> None:
        """Kills the actor. It starts again after a pause, which doubles with each failed start."""
        self.release_all()
        if not self.is_ready:
            self.failed_starts += 1
        pause = min(2**self.failed_starts, _MAX_RESTART_PAUSE_SECONDS) if self.failed_starts else 0
        self._kill_actor()
        self.stop_reason, self.paused_until = stop_reason, time.monotonic() + pause

    def _kill_actor(self) -> None:
        if self.actor:
            self._fleet.kill(self.actor)
        self.actor, self.call, self.is_ready = None, None, False
        self.drop_discoveries()

    def interrupt(self) -> None:
        """Stops the running batch or discovery, or the batch of the worker that it follows."""
        if self.leader:
            self.leader.interrupt()
        elif work := self.work:
            if self.actor and work.sent_at is not None and not work.is_stopping:
                wind_down(self.actor, work.number)
            work.is_stopping = True
            if self.turn:
                self.turn.is_interrupted = True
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
        work = (self.leader or self).work
        return max([*others, work.job.priority if work else -1]) < request.priority

    def run_discovery(self, job_id: int) -> None:
        assert self.actor is not None
        self.leave_block()
        self.dismiss_followers()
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
            if request.call and not request.call.is_done:
                # An import may hang, and the actor answers no other call meanwhile.
                waiting, self.discoveries = self.discoveries, []
                self.stop()
                self.discoveries = waiting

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

    def claim_count(self, job: ActiveJob) -> int:
        running = len(self.work.batch.claims) if self.work and self.work.job is job else 0
        return running + sum(len(batch.claims) for batch in self.queues.get(job, ()))

    def unstarted_groups(self, job: ActiveJob) -> int:
        return len({claim.group for claim in self.unstarted(job).values()})

    def unstarted(self, job: ActiveJob) -> dict[int, CellClaim]:
        """Returns the cells that another device could take without splitting a group."""
        started = self.started_groups.get(job, ())
        return {p: claim for p, claim in self.claims(job).items() if claim.group not in started}

    def run_job(self, job: ActiveJob) -> None:
        """Starts the job's next batch whose build did not fail. A large one first needs a gang."""
        assert self.device is not None
        self.leave_block(unless_of=job)
        if not (self.turn and self.turn.job is job):
            self.dismiss_followers()
        queue = self.queues[job]
        while queue and (workspace := job.workspace_for(queue[0], self.slot)):
            batch = queue.popleft()
            if not isinstance(workspace, Unbuilt):
                self.work = CurrentWork(job, batch, workspace)
                if max(self.sizes_ahead) == 1:
                    self.send_batch()
                return
            _begin_block_of(batch)
            environment = {**self.environment, UNBUILT: True}
            error = Result("error", workspace.reason, log=workspace.log, environment=environment)
            results = dict.fromkeys(batch.claims, error)
            job.recorder.add(Delivery(results, self.device, self.environment), batch)

    def send_batch(self, peers: Sequence["WorkerState"] = ()) -> None:
        """Gives the current batch to the actor, with the devices of `peers` too."""
        assert self.work is not None
        work = self.work
        work.sent_at = time.monotonic()
        _begin_block_of(work.batch)
        batch = work.job.runner_batch(work.batch, work.workspace)
        if peers:
            batch = replace(batch, devices=[worker.name for worker in (self, *peers)])
        slots = [peer.slot.index for peer in peers]
        self.ask_for_report(BatchOrder(batch, work.workspace, work.number, slots))

    def leave_block(self, unless_of: ActiveJob | None = None) -> None:
        """Discards an unfinished block's results, and queues all of the block again."""
        if not self.open_block or self.open_block[0] is unless_of:
            return
        job, block = self.open_block
        job.recorder.discard(block)
        job.lost_attempts += 1
        job.discarded_seconds += block.seconds
        later = (b for b in self.queues[job] if isinstance(b, BlockBatch) and b.block is not block)
        self.queues[job] = deque([*block.batches_for_another_try(), *later])

    def ask_for_report(self, new: BatchOrder | None = None) -> None:
        """Makes the call that the actor answers when the running batch has news."""
        assert self.actor is not None
        seconds = self.report_seconds * random.uniform(0.5, 1.5)  # So that reports spread out.
        self.call = call_actor(self.actor, Worker.next_packed_report, seconds, new)

    def end_batch(self) -> None:
        """Puts the running batch's unfinished cells at the front of their job's queue."""
        if work := self.work:
            self.work, self.worked_at = None, time.monotonic()
            if work.batch.claims:
                self.queues[work.job].appendleft(work.batch)
                is_fruitless = work.is_stopping and work.progressed_at == -math.inf
                if is_fruitless and not isinstance(work.batch, BlockBatch):
                    work.job.lost_attempts += 1

    def finish_batch(self) -> None:
        """Ends the batch, and shares its job's cells if it was stopped for that."""
        assert self.work is not None
        work = self.work
        self.end_batch()
        if work.is_sharing:
            self.share(work.job)

    def share(self, job: ActiveJob) -> None:
        """Returns the job's unstarted groups to its queue, as soon as the running batch allows."""
        if self.work and self.work.job is job:
            self.work.is_sharing = True
            self.interrupt()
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
        self.dismiss_followers()

    def forget(self, job: ActiveJob) -> None:
        """Drops all cells of a job that is over, and stops its batch."""
        self.queues.pop(job, None)
        self.started_groups.pop(job, None)
        if self.work and self.work.job is job:
            self.work.is_sharing, self.work.batch.claims = False, {}
            self.interrupt()

    # Working in a gang.

    @property
    def sizes_ahead(self) -> list[int]:
        """The numbers of GPUs of the current batch, and of the later batches of its block."""
        assert self.work is not None
        batch = self.work.batch
        if not isinstance(batch, BlockBatch):
            return [batch.config.gpus]
        queued = (b for b in self.queues[self.work.job] if isinstance(b, BlockBatch))
        return [b.config.gpus for b in (batch, *queued) if b.block is batch.block]

    def dismiss_followers(self) -> None:
        self.turn = None
        while self.followers:
            follower = self.followers.pop()
            follower.leader, follower.worked_at = None, time.monotonic()


def _begin_block_of(batch: ClaimedBatch) -> None:
    if isinstance(batch, BlockBatch) and batch.block.began_at is None:
        batch.block.began_at = time.monotonic()
