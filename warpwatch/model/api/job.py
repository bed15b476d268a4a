"""A job, as the API returns it."""

from dataclasses import dataclass, field
from typing import Literal

from warpwatch.model.json_values import Json

from .alert import Verdict

TrialKind = Literal["a", "b", "bisect", "backfill", "search"]
"""A side of a comparison, a bisection, or a backfill's job for one commit or for one search."""
BACKFILL_TRIALS: tuple[TrialKind, ...] = ("backfill", "search")
ACTIVE = ("queued", "running")
"""The statuses of a job that is not over."""
EXCLUDED = "excluded"
"""The `purpose` of an excluded job's results. The job keeps its own, and so do its re-runs."""


@dataclass(frozen=True)
class StoredJob:
    """A job's status, origin and cell counts, without its spec or results."""

    id: int | None
    """None if the job was run with `--no-store`."""
    status: str
    reason: str | None
    project: str
    purpose: str
    untracked_because: str | None
    commit: str | None
    branch: str | None
    dirty: bool | None
    cells: int
    created_at: str
    finished_at: str | None
    started_at: str | None = None
    cells_done: int = 0
    cells_failed: int = 0
    cells_ok: int = 0
    note: str | None = None
    bad_input: bool = False
    priority: str = "normal"
    submitted_by: str | None = None
    schedule: str | None = None
    rerun_of: int | None = None
    verdict: Verdict | None = None
    """The verdict against the baseline. None until the job is judged, or if it has no baseline."""
    subject: str | None = None
    """The subject line of the job's commit."""
    trial: TrialKind | None = None
    against: int | None = None
    """For side B of a comparison, the job of side A."""
    alert: int | None = None
    """The alert that the job bisects."""
    imported: str | None = None
    """For an imported job, the format of its file."""
    merge_base: str | None = None
    """For an ad hoc job, the latest commit that it shares with the tracked branch."""
    targets: list[str] = field(default_factory=list)
    """The files, suites and commands in its spec. For an imported job, the name of its file."""
    queue_position: int | None = None
    """Its place among the jobs that wait for the same device model. 1 is next."""
    waiting: str | None = None
    """One sentence about what it waits for. It counts other jobs, but does not name them."""
    tags: list[str] = field(default_factory=list)
    """The git tags of its commit."""
    excluded: bool = False
    """True if the job has been taken out of every baseline, chart and comparison."""

    @property
    def activity(self) -> str | None:
        """The job's place in the queue and what it waits for, or else its note."""
        if self.queue_position:
            return f"number {self.queue_position:,} in the queue. {self.waiting}"
        return self.note or self.waiting  # If no worker can run the job, its note has the cause.


Packages = dict[str, list[str]]


@dataclass(frozen=True, kw_only=True)
class JobWithSpec(StoredJob):
    spec: dict[str, Json]
    versus: dict[str, Json]
    """Each benchmark's baseline provider."""
    packages: Packages = field(default_factory=dict)
    """For each variant with `pip`, a pinned list that installs the same packages again."""
