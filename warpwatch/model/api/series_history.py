"""The data of the dashboard's chart of one series. Each `at` is a position on the time axis."""

from dataclasses import dataclass, field

from .alert import Difference
from .series import Point, PreviousCell, Series, Step


@dataclass(frozen=True, kw_only=True)
class PlacedPoint(Point):
    """A value, with its position and the baseline that it was judged against."""

    at: str
    """The time of measurement. For a backfill, bisection or late run, its commit's position."""
    subject: str | None
    level: float | None
    """The baseline before the value's job. None, like `low` and `high`, if there was none."""
    low: float | None
    high: float | None
    """A value outside `low` and `high` is a suspect."""
    job_value: float | None = None
    """If the job re-ran this result's cell: the job's value, with the re-runs."""


@dataclass(frozen=True, kw_only=True)
class PlacedStep(Step):
    at: str


@dataclass(frozen=True)
class FailedResult:
    """A result of the series' cell that failed, and so has no value."""

    at: str
    status: str
    reason: str | None
    xfail: str | None
    purpose: str
    job: int
    result: int
    commit: str | None
    tags: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class EnvironmentChange:
    """A change of environment, placed at the first tracked result that had it."""

    at: str
    job: int
    result: int
    differences: list[Difference]


@dataclass(frozen=True)
class SeriesHistory:
    """A series' latest results. Each list is oldest first."""

    series: Series
    points: list[PlacedPoint]
    steps: list[PlacedStep]
    failures: list[FailedResult]
    environment_changes: list[EnvironmentChange]
    more: bool
    """True if older results were left out."""
    previous_names: list[PreviousCell] = field(default_factory=list)
    """The other cells whose values are in this series."""
