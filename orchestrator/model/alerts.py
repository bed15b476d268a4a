"""Internal records about alerts. The records that the API returns are in `warpwatch.model.api`.

Judging a job produces `Finding`s. Findings with one cause are grouped, and each group is stored as
an alert: an `AlertDraft` describes the group, and each finding becomes one `ReportedChange`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from warpwatch.model.api.alert import LIVE, AlertKind, AlertState, Control, Explanation
from warpwatch.model.result import Result

from .history import Place, Value


@dataclass(frozen=True)
class Finding:
    """A change of one series, or of one whole cell, that should be reported."""

    kind: AlertKind
    cell: int
    """The cell that owns the series (see `CellRun.history_cell`)."""
    result: int | None
    """The result that shows the change. None for a cell that has gone silent."""
    before_result: int
    """The last result that was as usual."""
    value: Value | None = None
    """None if the whole cell failed or went silent."""
    before: float | None = None
    after: float | None = None
    size: float = 0
    """The log change from `before` to `after`. Positive means worse."""
    reruns: Sequence[float] = ()
    reason: str | None = None
    confirmed: bool = True
    worker: str | None = None
    faults: Mapping[str, float] = field(default_factory=dict)
    """For a machine: its slow calibrations. Empty if it is blamed because another GPU was fine."""
    control: Control | None = None
    doubt: str | None = None
    """Why the change is unconfirmed although its re-runs repeat it."""
    merge_base_results: tuple[Result, Result] | None = None
    """If it was judged against a merge base: the result there, and the branch's result."""

    @property
    def metric(self) -> str | None:
        return self.value.metric if self.value else None


@dataclass(frozen=True, kw_only=True)
class AlertDraft:
    """The description of an alert that is about to be stored. The fields are column names."""

    project_id: int
    job_id: int | None = None
    kind: AlertKind
    confirmed: bool = True
    tracked: bool = True
    subject: str | None
    """The worker, schedule or import that the alert is about, if it is not about code."""
    benchmarks: Sequence[str] = ()
    summary: str
    cause: str | None
    change: float | None = None
    cells: int = 0
    explanation: Explanation


@dataclass(frozen=True)
class AlertHeader:
    """The identity and state of a stored alert, without its text, changes or events."""

    id: int
    kind: AlertKind
    state: AlertState
    confirmed: bool
    tracked: bool
    subject: str | None
    muted_until: datetime | None
    job: int | None
    is_imported: bool

    @property
    def is_live(self) -> bool:
        return self.state in LIVE


@dataclass(frozen=True)
class ReportedChange:
    """One change of a stored alert. The fields mean the same as those of `Finding`."""

    alert: AlertHeader
    id: int
    cell: int
    series: int | None
    result: int | None
    before_result: int
    before: float | None
    after: float | None
    reason: str | None
    confirmed: bool
    recovered: bool
    method: str | None
    better: str | None
    ordered_at: datetime
    """`ordered_at` and `depth` are the commit order of the alert's job (see `Place`)."""
    depth: int
    reruns: Sequence[float] = field(default=(), compare=False)

    @property
    def kind(self) -> AlertKind:
        """The kind of this one change. An alert can hold other kinds that had the same cause."""
        if self.alert.kind in ("drift", "silence"):
            return self.alert.kind
        if self.before is None or self.after is None:
            return "failure"
        return "regression" if is_worse(self.before, self.after, self.better) else "improvement"

    @property
    def watched_as(self) -> AlertKind:
        """The kind whose recovery rule applies when a measured job runs the cell again."""
        if self.alert.kind in ("regression", "failure"):
            return "failure" if self.series is None else "regression"
        return self.alert.kind

    @property
    def levels(self) -> tuple[float, float]:
        """`before` and `after`, for a change of a series."""
        assert self.before is not None and self.after is not None
        return self.before, self.after

    def is_about(self, value: Value | None) -> bool:
        """True if it is about that value's series and method. None means the whole cell."""
        return (self.series, self.method) == value.series_key if value else self.series is None

    def can_be_undone_at(self, place: Place) -> bool:
        """False for a place before the change: an older commit cannot show a recovery."""
        return (self.ordered_at, self.depth) <= (place.ordered_at, place.depth)


def is_worse(before: float | None, after: float | None, better: str | None) -> bool:
    """True if a stored change is for the worse. One without values is a failure or a silence."""
    if before is None or after is None:
        return True
    return after <= before if better == "higher" else after > before
