"""A comparison of two sides, A and B, as the CLI prints it and the API returns it."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from warpwatch.model.cell_key import CellKey

from .alert import Alert, Verdict

RowOutcome = Literal[
    "failed",
    "worse",
    "missing",
    "unclear",
    "incomparable",
    "better",
    "failed before",
    "new",
    "skipped",
    "same",
    "same code",
]

OUTCOMES: tuple[RowOutcome, ...] = get_args(RowOutcome)
"""All outcomes, in the order in which rows are shown."""
COMPARED: tuple[RowOutcome, ...] = ("worse", "unclear", "better", "same", "same code")
"""The outcomes of rows that have two values which were measured by the same method."""
CHANGED: tuple[RowOutcome, ...] = ("worse", "better", "unclear")
UNCHANGED: tuple[RowOutcome, ...] = ("same", "same code")


@dataclass(frozen=True)
class Side:
    """What A or B refers to."""

    kind: Literal["job", "variant", "baseline", "device"]
    project: str
    devices: list[str]
    job: int | None = None
    status: str | None = None
    branch: str | None = None
    commit: str | None = None
    dirty: bool | None = None
    variant: str | None = None
    tags: list[str] = field(default_factory=list)
    """The git tags of `commit`."""


@dataclass(frozen=True)
class Interval:
    """The confidence interval of a change.

    With 95% confidence, every interval in the comparison contains its true change.
    """

    low: float
    high: float


@dataclass(frozen=True)
class ComparisonRow(CellKey):
    """One metric of one cell. A cell that has no value in B has only one row.

    If the cell's key differs between the sides, as when variants are compared, the row has B's.
    """

    outcome: RowOutcome
    verdict: Verdict = "pass"
    """The verdict that this row alone would give."""
    metric: str | None = None
    unit: str | None = None
    before: float | None = None
    after: float | None = None
    change: float | None = None
    """Relative to `before`. None if `before` is zero, or the values were not compared."""
    interval: Interval | None = None
    note: str | None = None
    rounds: int | None = None
    """The number of alternating rounds, if the sides were measured that way."""
    explanation: list[str] | None = None
    """For the worst few rows, on request: what changed in the cell's kernels, as sentences."""
    result: int | None = None
    """The id of the cell's result in B. None if it has none, or if it failed only in the rounds."""
    before_result: int | None = None
    series: int | None = None
    """The id of the series of B's value."""
    before_series: int | None = None


@dataclass(frozen=True)
class Mean:
    """The geometric mean of a metric's changes, over the rows that have one."""

    metric: str
    change: float
    rows: int


@dataclass(frozen=True)
class Comparison:
    """The verdict of a comparison, and the rows behind it."""

    verdict: Verdict
    reason: str
    """One sentence. It contains no text from users, so it needs no escaping."""
    a: Side
    b: Side
    counts: dict[str, int]
    """The number of rows with each outcome."""
    means: list[Mean]
    rows: list[ComparisonRow]
    """The rows that decide the verdict come first."""
    alerts: list[Alert]
    """The job's alerts, if it is compared with the baseline."""
    more: bool = False
    """True if a limit cut `rows` short. The other fields still cover all rows."""
    notes: list[str] = field(default_factory=list)
    """For each of A and B that has two meanings, a sentence that says which was used."""
