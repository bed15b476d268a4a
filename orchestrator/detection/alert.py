"""An alert, as commands print it and the API gives it."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from warpwatch.records import Json

Kind = Literal["regression", "improvement", "failure", "drift", "machine", "silence"]
Triage = Literal["open", "acknowledged", "expected", "fixed", "muted"]
State = Literal[Triage, "withdrawn"]
Fate = Literal["appeared", "vanished", "slower", "faster"]
Verdict = Literal["pass", "fail", "no verdict"]

KINDS: tuple[Kind, ...] = get_args(Kind)
LIVE: tuple[State, ...] = ("open", "acknowledged", "muted")
"""An alert in one of these states is watched for recovery."""
ITSELF = "warpwatch"
"""Who made the changes of state that no person did."""


@dataclass(frozen=True)
class Change:
    """What happened to one series or, where there is no `metric`, to one cell."""

    benchmark: str
    params: dict[str, Json]
    mode: str
    cache: str
    variant: str
    device: str
    series: int | None
    metric: str | None
    unit: str | None
    before: float | None
    after: float | None
    change: float | None
    """As a share of `before`. None if that is zero."""
    reruns: list[float]
    reason: str | None
    """For a cell that has no value."""
    confirmed: bool
    recovered: bool
    result: int | None
    before_result: int | None


@dataclass(frozen=True)
class Difference:
    name: str
    before: Json
    after: Json


@dataclass(frozen=True)
class KernelChange:
    name: str
    what: Fate
    before: float
    """Its seconds in one call of each of the cells, summed."""
    after: float
    cells: int


@dataclass(frozen=True)
class CommitRange:
    good: str | None
    bad: str | None
    count: int | None
    """How many commits lie after `good`, up to `bad`, where git told."""


@dataclass(frozen=True)
class Explanation:
    commits: CommitRange | None = None
    environment: list[Difference] = field(default_factory=list)
    kernels: list[KernelChange] = field(default_factory=list)
    code: list[Difference] = field(default_factory=list)
    """Autotuning configs, registers, spills, convolution backends and the like."""
    where: Literal["device", "launches", "both"] | None = None
    reproduce: str | None = None


@dataclass(frozen=True)
class Event:
    at: str
    by: str
    state: State
    note: str | None


@dataclass(frozen=True)
class Alert:
    id: int
    kind: Kind
    state: State
    confirmed: bool
    project: str
    job: int | None
    tracked: bool
    """False for the alerts of an ad hoc job, which are only about that job."""
    benchmarks: list[str]
    summary: str
    """One sentence: what changed, and by how much."""
    cause: str | None
    """The likeliest one, in a few words."""
    change: float | None
    """The median of its worst metric's changes."""
    cells: int
    created_at: str
    muted_until: str | None
    explanation: Explanation
    changes: list[Change]
    """Largest first. A list of alerts has only the first few of each."""
    events: list[Event]
