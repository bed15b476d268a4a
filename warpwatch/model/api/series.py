"""A series, which is the history of one metric of one cell, and the records about it."""

from dataclasses import dataclass, field
from typing import Literal

from warpwatch.model.cell_key import CellKey
from warpwatch.model.json_values import Json


@dataclass(frozen=True, kw_only=True)
class Level:
    """The current baseline of a series. All None if it is not watched or has no tracked value."""

    baseline: float | None = None
    noise: float | None = None
    """The noise between runs, relative to the baseline."""
    detectable: float | None = None
    """The smallest worsening that would raise an alert, relative to the baseline."""
    pinned: float | None = None
    """The level from which slow drift is measured."""


@dataclass(frozen=True)
class Series(CellKey, Level):
    """One metric of one cell, with its current baseline."""

    id: int
    project: str
    metric: str
    unit: str
    better: str | None = None
    retired_at: str | None = None
    """Null unless the series is retired. So is `retired_by`."""
    retired_by: str | None = None


SeriesStatus = Literal["active", "retired", "all", "joined"]
"""Which series a list has. `all` is active and retired. `joined` has the old sides of joins."""

Mark = Literal["start", "pending", "stray", "machine"]
"""What screening found out about a value.

`start`: it began a new level. `pending`: it may have begun one, but is not confirmed.
`stray`: it was an outlier that did not repeat. `machine`: a slow machine caused it.
"""


@dataclass(frozen=True)
class Point:
    """One value of a series."""

    value: float
    margin: float | None
    purpose: str
    commit: str | None
    committed_at: str | None
    measured_at: str
    timer: str | None
    environment: str
    job: int
    result: int
    mark: Mark | None = None
    tags: list[str] = field(default_factory=list)
    """The git tags of `commit`."""


@dataclass(frozen=True)
class Step:
    """A change of level. The commit, time, job and result are those of the first new value."""

    before: float
    after: float
    change: float | None
    commit: str | None
    measured_at: str
    job: int
    result: int
    tags: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class PreviousCell(CellKey):
    """A cell whose history was joined to another's, or whose benchmark declared a new name."""

    joined_at: str | None
    """Null if the benchmark declared the rename."""
    series: int | None
    """For a join: the id that this cell's series had. Unjoining takes it."""


@dataclass(frozen=True)
class Steps:
    series: Series
    steps: list[Step]
    previous_names: list[PreviousCell] = field(default_factory=list)
    """The other cells whose values are in this series."""


@dataclass(frozen=True)
class Environment:
    """What was recorded about the machine and build of a result. `id` is a hash of `facts`."""

    id: str
    facts: dict[str, Json]


@dataclass(frozen=True)
class Sparkline:
    series: int
    values: list[float]
    """Tracked values of the latest method, oldest first, without those of a slow machine."""


@dataclass(frozen=True)
class Sparklines:
    sparklines: list[Sparkline]


@dataclass(frozen=True)
class Facets:
    """The values by which cells and series can be filtered."""

    projects: list[str]
    """All projects, whatever the filter."""
    benchmarks: list[str]
    """All benchmarks of the chosen project."""
    axes: dict[str, list[Json]]
    """Empty unless a benchmark is named."""
    modes: list[str]
    caches: list[str]
    variants: list[str]
    devices: list[str]
    metrics: list[str]
    finished_devices: list[str]
    """Those of `devices` that have a finished job in the project. Empty unless it is named."""
