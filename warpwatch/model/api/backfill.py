"""What a backfill has measured and found, as the API returns it."""

from dataclasses import dataclass, field
from typing import Literal

from warpwatch.model.cell_key import CellKey

from .job import StoredJob


@dataclass(frozen=True)
class MovedSeries(CellKey):
    """One metric of one cell, with its medians on the two sides of a step."""

    metric: str
    unit: str
    before: float
    after: float
    change: float | None
    """0.1 is +10%. None if the value rose from zero."""
    rounds: int
    """How many times both sides were measured to confirm it."""


@dataclass(frozen=True)
class BackfillStep(MovedSeries):
    """The confirmed changes in one direction at one commit. The inherited fields are the worst."""

    kind: Literal["regression", "improvement"]
    commit: str | None
    """The commit that caused it. None if it could only be narrowed down to a range."""
    subject: str | None
    author: str | None
    good: str
    """The last commit that is known not to have the change."""
    bad: str
    """The first commit that is known to have it."""
    commits: int
    """The number of commits after `good`, up to `bad`."""
    is_gradual: bool
    """For a range: True if no single commit made the change. False if its commits do not run."""
    cells: list[MovedSeries]
    """All the series that moved, worst first."""
    good_tags: list[str] = field(default_factory=list)
    bad_tags: list[str] = field(default_factory=list)
    """The git tags of `bad`, which is also `commit` if that is known."""


@dataclass(frozen=True)
class SampledCommit:
    """A commit at which a backfill measured all cells, or tried to."""

    commit: str
    subject: str
    tags: list[str]
    job: int
    cells_ok: int
    cells_failed: int
    skipped_because: str | None
    """Why no cell could be measured, such as a failed build."""
    untracked_because: str | None
    """Why its results are not in the tracked history."""


@dataclass(frozen=True)
class Backfill:
    """The state of a backfill, which is computed from the stored jobs."""

    project: str
    status: Literal["running", "done", "stopped"]
    reason: str | None
    """Why it stopped."""
    bad_input: bool
    """True if it stopped because no commit could be built or imported, or had any of the cells."""
    commits: int
    """The number of commits in the range, with both ends."""
    samples: list[SampledCommit]
    """Oldest first. It includes those that were already stored."""
    steps: list[BackfillStep]
    """Oldest first."""
    jobs: list[StoredJob]
    """The jobs that this call of the command ran. On a server, the last may still be running."""
    activity: str | None = None
    """What the job that comes next is for."""
