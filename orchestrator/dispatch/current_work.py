"""What a worker can be doing: discovering a job's benchmarks, or running a batch."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from warpwatch_orchestrator.app.record_results import ClaimedBatch
from warpwatch_workers.cluster.calls import Actor, Call
from warpwatch_workers.worker.report import Report
from warpwatch_workers.workspaces.workspaces import Workspace

from .active_job import ActiveJob
from .round_blocks import BlockBatch

# The dispatcher assigns work several times in this long, so it sees that a cell has just ended.
_BETWEEN_CELLS_SECONDS = 1.0
TURN_SECONDS = 20
"""A gang, and a batch that is in a gang's way, run at least this long before they take turns."""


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
class Turn:
    """The time for which a gang has been together, working on one job."""

    job: ActiveJob
    began_at: float
    is_interrupted: bool = False

    @property
    def is_over(self) -> bool:
        return self.is_interrupted or time.monotonic() - self.began_at > TURN_SECONDS


@dataclass
class CurrentWork:
    """The batch that a worker is running, or is gathering other workers for."""

    job: ActiveJob
    batch: ClaimedBatch
    workspace: Workspace
    number: int = field(default_factory=itertools.count(1).__next__)
    sent_at: float | None = None
    """When the actor got the batch. None while the batch waits for other workers."""
    position: int | None = None
    """The cell that was running at the worker's last report."""
    progressed_at: float = -math.inf
    """When it last finished a cell, or a cell's first pass."""
    is_waiting_for_device: bool = False
    is_stopping: bool = False
    """True if the worker has been told to stop."""
    is_sharing: bool = False
    """True to requeue the job's unstarted groups when the worker has stopped."""

    @property
    def seconds(self) -> float:
        return 0 if self.sent_at is None else time.monotonic() - self.sent_at

    @property
    def is_between_cells(self) -> bool:
        """True if it has just finished a cell, so that an interruption would lose little."""
        return time.monotonic() - self.progressed_at < _BETWEEN_CELLS_SECONDS

    def update(self, report: Report[Any], seconds: float) -> None:
        """Takes in a report that covers the last `seconds`."""
        # A failure is reported late, but the next cell's start shows that the last one has ended.
        if report.results or report.halfway or self.position not in (None, report.current):
            self.progressed_at = time.monotonic()
            if not isinstance(self.batch, BlockBatch):
                self.job.lost_attempts = 0
        self.position, self.is_waiting_for_device = report.current, report.waiting_for_device
        self.job.tried_cells.update(report.results, report.halfway)
        self.job.worker_seconds += 0 if report.waiting_for_device else seconds
