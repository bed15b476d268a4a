"""What the dispatcher's pure functions know about workers and jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from warpwatch_orchestrator.analysis.fair_share import QueueEntry, Shares, advanced


@dataclass(frozen=True)
class WorkerSnapshot:
    """A worker that may be given work. Jobs are given by id."""

    name: str
    model: str
    is_idle: bool = False
    """True if it can start something now."""
    running: QueueEntry | None = None
    """The job of its batch or discovery. Between two batches of a block, the block's job."""
    is_stopping: bool = False
    """True if its batch has already been told to stop."""
    is_between_cells: bool = False
    """True if it has just finished a cell, so that an interruption would lose little."""
    is_in_gang_turn: bool = False
    """True if it is in a gang that is still gathering, or whose turn is not over."""
    is_waiting_for_device: bool = False
    """True if another process holds its device."""
    block_seconds: float | None = None
    """How long ago it began the block of a round that it has not finished."""
    discoveries: Sequence[QueueEntry] = ()
    """The jobs that wait for it to discover their benchmarks."""
    discovery_seconds: float | None = None
    """How long it has been discovering benchmarks, if that is what it is doing."""
    unstarted_groups: Mapping[int, int] = field(default_factory=dict)
    """For each job that it holds cells of, how many of its groups have no result yet."""

    @property
    def on_device(self) -> QueueEntry | None:
        """`running`, unless that is still waiting for another process to release the device."""
        return None if self.is_waiting_for_device else self.running

    def is_running(self, job_id: int) -> bool:
        return self.running is not None and self.running.id == job_id


@dataclass(frozen=True)
class JobSnapshot:
    """A planned job. Workers are given by name."""

    entry: QueueEntry
    waiting: Mapping[str, int]
    """The number of unclaimed cells, for each device model that the job runs on."""
    ready_on: frozenset[str]
    """The workers whose node has the job's code and packages."""
    failed_on: frozenset[str] = frozenset()
    """The workers whose node could not fetch or build them."""
    served: frozenset[str] = frozenset()
    """The workers that have claimed cells of the job, or have asked for a share."""
    is_rerunning: bool = False
    lost_attempts: int = 0
    """How many times in a row it was interrupted before it finished a cell or a block."""
    min_claim: int = 1
    """Fewer cells than this would take too little time to be worth a batch."""
    seconds_per_cell: float = 0
    """Its pace so far."""

    @property
    def id(self) -> int:
        return self.entry.id

    def needs(self, worker: WorkerSnapshot) -> bool:
        """True if the job has cells that the worker has claimed, or can claim."""
        return self.id in worker.unstarted_groups or bool(self.waiting.get(worker.model))


@dataclass(frozen=True)
class Snapshot:
    """The dispatcher's state at one moment."""

    workers: Sequence[WorkerSnapshot]
    jobs: Sequence[JobSnapshot]
    shares: Mapping[str, Shares] = field(default_factory=dict)
    """By device model."""

    def by_model(self) -> dict[str, list[WorkerSnapshot]]:
        models: dict[str, list[WorkerSnapshot]] = {}
        for worker in self.workers:
            models.setdefault(worker.model, []).append(worker)
        return models

    def shares_after(self, seconds: float) -> dict[str, Shares]:
        """Returns the shares after this state has lasted for `seconds`."""
        shares = {}
        for model, workers in self.by_model().items():
            running = [worker.on_device for worker in workers if worker.on_device]
            waiting = [entry for worker in workers for entry in worker.discoveries]
            waiting += [job.entry for job in self.jobs if any(_waits_for(job, w) for w in workers)]
            shares[model] = advanced(self.shares.get(model, Shares()), running, waiting, seconds)
        return shares


def _waits_for(job: JobSnapshot, worker: WorkerSnapshot) -> bool:
    return job.needs(worker) and worker.name in job.ready_on and not worker.is_running(job.id)
