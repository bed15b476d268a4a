"""The records that make up a series' history: values, their order, their marks, and pins.

A stored value can have a mark, which says how it counts in the baseline:

- no mark: a usual value. It is in the baseline.
- `start`: the first value of a confirmed new level. The baseline's level starts again here.
- `pending`: it looks changed, but is not confirmed yet. It is not in the baseline.
- `stray`: an outlier that did not repeat. It is not in the baseline.
- `machine`: it was slow because of the machine. It is left out of the history altogether.

A pin is a fixed reference level of a series. Slow drift is measured from it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from warpwatch.model.api.series import Mark
from warpwatch.model.json_values import Json
from warpwatch.model.result import FAILURES

from .job import JobRecord

HISTORY_DEPTH = 60
"""The largest number of past values that a baseline is computed from."""

PointKey = tuple[int, int]
"""Identifies one stored value: (result id, series id)."""
SeriesKey = tuple[int, str]
"""Identifies values that can be compared with each other: (series id, method)."""
Marks = dict[PointKey, Mark | None]
"""Marks to store. None removes a value's mark."""

_END_OF_TIME = datetime(9999, 1, 1, tzinfo=UTC)


class Place(NamedTuple):
    """A position in history. Places sort by commit order, and then by time of measurement."""

    ordered_at: datetime
    """The commit's date, moved forward if needed so that it follows its ancestors."""
    depth: int
    """The number of the commit's ancestors plus one. It orders commits with the same date."""
    measured_at: datetime


def place_of(job: JobRecord) -> Place:
    """Returns the job's position in history. The job's own values are not before it.

    A branch comes right after all the values of its merge base, whatever its own date is. Later
    commits of the tracked branch are not in the branch's code, so they are not in its baseline.
    """
    if job.base_committed_at:
        ordered_at = job.base_ordered_at or job.base_committed_at
        return Place(ordered_at, job.base_depth or 0, _END_OF_TIME)
    ordered_at = job.ordered_at or job.committed_at or job.created_at
    return Place(ordered_at, job.depth or 0, job.started_at or job.created_at)


class Value(NamedTuple):
    """One result's value of one metric, with what is needed to judge it."""

    result: int
    series: int
    benchmark: str
    metric: str
    unit: str
    method: str
    """How it was measured, such as the timer. Only values of one method are compared."""
    value: float
    better: str | None = None
    """`higher` or `lower` for an imported metric. None for warpwatch's own metrics."""

    @property
    def key(self) -> PointKey:
        return self.result, self.series

    @property
    def series_key(self) -> SeriesKey:
        return self.series, self.method


@dataclass(frozen=True)
class MarkedValue:
    """A stored value with its mark and its position in history."""

    result: int
    series: int
    method: str
    value: float
    mark: Mark | None
    place: Place

    @property
    def key(self) -> PointKey:
        return self.result, self.series


@dataclass(frozen=True)
class History:
    """The latest tracked values of a series, oldest first."""

    values: Sequence[float]
    marks: Mapping[int, Mark] = field(default_factory=dict)
    """By index into `values`."""


@dataclass(frozen=True)
class Pin:
    """The level that a series' drift is measured from."""

    series_id: int
    method: str
    value: float
    result_id: int
    """A result from the time of the pin. A drift alert is explained by comparing with it."""
    derived: bool = False
    """True if it was computed from imported values. A later import may compute it again."""


@dataclass(frozen=True)
class CellRun:
    """A stored result without its metrics: which cell ran, where, and with what status."""

    result: int
    cell: int
    history_cell: int
    """The cell that owns the series. After a rename it differs from `cell`."""
    worker: str | None
    status: str
    reason: str | None
    findings: dict[str, Json]

    @property
    def calibration(self) -> dict[str, float]:
        """The calibration times that were measured beside it, and its CPU `contention`."""
        times: dict[str, float] = self.findings.get("calibration", {})
        return times

    @property
    def is_broken(self) -> bool:
        """True if it failed and is not marked xfail, or if its build has no code for the GPU."""
        has_no_code = self.status == "unsupported" and self.findings.get("compatibility") == "none"
        return has_no_code or (self.status in FAILURES and not self.findings.get("xfail"))

    @property
    def failure_text(self) -> str:
        return f"{self.status}: {self.reason}"


def as_new_level(values: Sequence[PointKey]) -> Marks:
    """Returns the marks that put these values into the baseline, with the first as the `start`."""
    return {key: "start" if index == 0 else None for index, key in enumerate(values)}
