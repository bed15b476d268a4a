"""Alerts as the API returns them, and the table of alert kinds.

A field named `change` is a relative change: 0.05 means that the value rose by 5%.
"""

from dataclasses import dataclass, field
from datetime import time
from typing import Literal

from warpwatch.model.cell_key import CellKey
from warpwatch.model.json_values import Json
from warpwatch.model.web_links import is_safe_link

from .result_diff import ResultDiff

AlertKind = Literal["regression", "improvement", "failure", "drift", "machine", "silence"]
Triage = Literal["open", "acknowledged", "expected", "fixed", "muted"]
"""The states that a person can give an alert."""
AlertState = Literal[Triage, "withdrawn"]
EventKind = Literal["state", "note", "assignment"]
KernelChangeKind = Literal["appeared", "vanished", "slower", "faster"]
Blame = Literal["code", "packages", "variant", "both", "together", "partly", "neither"]
"""What a control showed to be the cause. `model/labels.py` has a sentence for each value."""
ProbeStatus = Literal["good", "bad", "skipped"]
Verdict = Literal["pass", "fail", "no verdict"]

NEEDS_ATTENTION: tuple[AlertState, ...] = ("open", "acknowledged")
"""The states of the alerts that someone still has to deal with. Lists show these by default."""
LIVE: tuple[AlertState, ...] = (*NEEDS_ATTENTION, "muted")
"""While an alert is in one of these states, each new job is checked for its recovery."""
ENDED: tuple[AlertState, ...] = ("fixed", "withdrawn")
"""In these states, the alert's change is gone or was never real."""
END_OF_DAY = time(23, 59, 59, fold=1)
"""When a mute ends on its last day. Where clocks go back at midnight, that time occurs twice."""
ITSELF = "warpwatch"
"""The author of the alert events that no person caused."""
MAX_NOTE_LENGTH, MAX_ASSIGNEE_LENGTH = 2000, 100


@dataclass(frozen=True)
class KindInfo:
    """How one kind of alert is ranked, named and shown."""

    noun: str
    """For counting alerts, as in "2 machine alerts"."""
    heading: str
    """The title of its section on the dashboard's overview."""
    badge: str
    """The text that a list of alerts shows where it has no percentage to show."""
    tone: Literal["worse", "doubt", "better"]
    """Its colour on the dashboard: red, amber or green."""
    digest_order: int
    """Its position in a notification. The most urgent kind is 0."""
    overview_order: int
    """The position of its section on the dashboard's overview."""
    fails_gate: bool = False
    """An open, confirmed alert of this kind gives its job the verdict `fail`."""
    reports_harm: bool = False
    """It reports that a cell is slower or failing."""
    shows_change: bool = False
    """A list shows the alert's `change` as a percentage."""
    can_be_bisected: bool = False


KINDS: dict[AlertKind, KindInfo] = {
    "regression": KindInfo(
        "regression",
        "Open regressions",
        "▲ more",
        "worse",
        digest_order=1,
        overview_order=0,
        fails_gate=True,
        reports_harm=True,
        shows_change=True,
        can_be_bisected=True,
    ),
    "improvement": KindInfo(
        "improvement",
        "Improvements",
        "▼ better",
        "better",
        digest_order=5,
        overview_order=5,
        shows_change=True,
    ),
    "failure": KindInfo(
        "failure",
        "New failures",
        "✕ fails",
        "worse",
        digest_order=0,
        overview_order=1,
        fails_gate=True,
        reports_harm=True,
        can_be_bisected=True,
    ),
    "drift": KindInfo(
        "drift alert",
        "Slow drift",
        "▲ more",
        "worse",
        digest_order=2,
        overview_order=4,
        reports_harm=True,
        shows_change=True,
        can_be_bisected=True,
    ),
    "machine": KindInfo(
        "machine alert",
        "Slow machines",
        "! machine",
        "doubt",
        digest_order=3,
        overview_order=3,
        reports_harm=True,
    ),
    "silence": KindInfo(
        "silence", "Did not run", "! silent", "doubt", digest_order=4, overview_order=2
    ),
}
"""Every kind of alert. A job raises its alerts in this order.

To add a kind, add its name to `AlertKind` and a row here, then produce findings of that kind.
"""


@dataclass(frozen=True)
class Change(CellKey):
    """What happened to one series. If `metric` is None, the cell failed or stopped running."""

    series: int | None
    metric: str | None
    unit: str | None
    before: float | None
    after: float | None
    change: float | None
    """Relative to `before`. None if `before` is zero."""
    reruns: list[float]
    reason: str | None
    """Why the cell has no value."""
    confirmed: bool
    recovered: bool
    result: int | None
    before_result: int | None
    better: str | None = None
    """`higher` for an imported rate, whose `change` is negative when it gets worse."""


@dataclass(frozen=True)
class Difference:
    """One setting or version that differs between the last good result and the new one."""

    name: str
    before: Json
    after: Json


@dataclass(frozen=True)
class KernelChange:
    """A kernel that appeared, vanished or changed its time in some of an alert's cells."""

    name: str
    what: KernelChangeKind
    before: float
    """The kernel's seconds per call, summed over those cells."""
    after: float
    cells: int


@dataclass(frozen=True)
class CommitRange:
    """The last commit that measured as usual, and the first that did not."""

    good: str | None
    bad: str | None
    count: int | None
    """The number of commits in `good..bad`, if it is known."""
    good_tags: list[str] = field(default_factory=list)
    bad_tags: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Control:
    """The result of measuring the last good job's code and variant again, beside the new ones."""

    job: int
    blame: Blame | None
    """None if the code and the variant both changed, and no mix of old and new would run."""
    rounds: int
    change: float | None
    """From the old code and variant to the new ones. All three changes are None for a failure."""
    code_alone: float | None = None
    variant_alone: float | None = None
    merge_base: str | None = None
    """For a branch: the commit that was measured instead of that job's code."""
    cells: int | None = None
    """How many of the alert's cells have a control with this `blame`."""
    merge_base_tags: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Probe:
    """A commit or a package version that a bisection has measured."""

    name: str
    index: int
    """Its position among the candidates, counted from the good end."""
    subject: str
    standing: ProbeStatus | None
    """None while the rounds so far do not show whether it is good or bad."""
    rounds: int
    change: float | None
    """Relative to the good end."""
    reason: str | None
    tags: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class BisectedCell:
    """One cell, compared between the last good candidate and the first bad one."""

    benchmark: str
    params: dict[str, Json]
    mode: str | None
    cache: str | None
    variant: str
    rounds: int
    unit: str | None = None
    before: float | None = None
    after: float | None = None
    change: float | None = None
    low: float | None = None
    """`low` and `high` are the 95% confidence interval of `change`."""
    high: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Bisection:
    """The progress or the answer of a search for the commit or version that caused a change."""

    job: int
    outcome: Literal["running", "culprit", "range", "no change", "stopped"]
    summary: str
    """One sentence. If there is a culprit, it has the form `NAME: EFFECT`."""
    culprit: str | None = None
    """A commit, or `NAME==VERSION`."""
    subject: str | None = None
    author: str | None = None
    merged: str | None = None
    """If the culprit is a merge commit, the commit that it merged."""
    good: str | None = None
    bad: str | None = None
    suspects: int | None = None
    """The number of candidates after `good`, up to and including `bad`."""
    metric: str | None = None
    cells: list[BisectedCell] = field(default_factory=list)
    kernels: list[KernelChange] = field(default_factory=list)
    code: list[Difference] = field(default_factory=list)
    diff: ResultDiff | None = None
    """What differs in the kernels of the first of `cells`, between `good` and `bad`."""
    probes: list[Probe] = field(default_factory=list)
    split_into: int | None = None
    """The new alert that holds the cells which the culprit does not explain."""
    commit_url: str | None = None
    """The culprit's page on the site that hosts the repository."""
    pull_request_url: str | None = None
    """The page of the pull request that the culprit's message names."""
    tags: list[str] = field(default_factory=list)
    """The git tags of `culprit`."""
    merged_tags: list[str] = field(default_factory=list)

    @property
    def links(self) -> dict[str, str]:
        """A label for each of the culprit's pages, by URL."""
        labels = {}
        if self.culprit and self.commit_url:
            labels[self.commit_url] = f"Commit {self.culprit[:10]}"
        if self.pull_request_url:
            labels[self.pull_request_url] = f"Pull request {self.pull_request_url.split('/')[-1]}"
        return {url: label for url, label in labels.items() if is_safe_link(url)}

    @property
    def effect(self) -> str:
        """What the culprit did, such as `gpu_time +30% in mm`. Empty if there is no culprit."""
        return self.summary.partition(": ")[2] if self.culprit else ""


@dataclass(frozen=True)
class Explanation:
    """The evidence about an alert's cause."""

    commits: CommitRange | None = None
    environment: list[Difference] = field(default_factory=list)
    kernels: list[KernelChange] = field(default_factory=list)
    code: list[Difference] = field(default_factory=list)
    """Differences in compiled code: autotuning configs, registers, spills, backends and so on."""
    where: Literal["device", "launches", "both"] | None = None
    """Where the extra time is spent."""
    reproduce: str | None = None
    """A shell command that measures the worst cell again."""
    control: Control | None = None
    bisection: Bisection | None = None
    doubt: str | None = None
    """Why the change is unconfirmed although its re-runs repeat it."""
    diff: ResultDiff | None = None
    """What differs in the kernels of the worst cell. None if its results have no kernels."""
    reproduce_hint: str | None = None
    """Where to run `reproduce`. For imported results, what can be done instead."""


@dataclass(frozen=True)
class AlertEvent:
    """One entry in an alert's log: a change of state, a note or an assignment."""

    at: str
    by: str
    state: AlertState
    """The alert's state after the event."""
    note: str | None
    job: int | None = None
    """The job that caused the event."""
    kind: EventKind = "state"
    assignee: str | None = None
    """For an assignment, the new assignee. None if the alert was unassigned."""

    @property
    def label(self) -> str:
        """What happened, such as `acknowledged`, `note` or `assigned to ada`."""
        if self.kind == "assignment":
            return f"assigned to {self.assignee}" if self.assignee else "unassigned"
        return "note" if self.kind == "note" else self.state


@dataclass(frozen=True)
class Alert:
    """A group of changes that happened in one job and probably have one cause."""

    id: int
    kind: AlertKind
    state: AlertState
    confirmed: bool
    project: str
    job: int | None
    tracked: bool
    """False for the alerts of an ad hoc job, which apply to that job only."""
    benchmarks: list[str]
    summary: str
    """One sentence: what changed, and by how much."""
    cause: str | None
    """The most likely cause, in a few words."""
    change: float | None
    """The change of the worst cell, which is the first of `changes`."""
    cells: int
    created_at: str
    muted_until: str | None
    explanation: Explanation
    changes: list[Change]
    """Largest first. In a list of alerts, each alert has only its first few changes."""
    events: list[AlertEvent]
    imported: bool = False
    """True if the values were imported, so they could not be measured again."""
    proof: str | None = None
    """One sentence on why the change is, or is not yet, known to be real."""
    assignee: str | None = None
    """The name of the person who is responsible for it."""

    @property
    def fails_gate(self) -> bool:
        """True if the job that raised or confirmed this alert gets the verdict `fail`."""
        return KINDS[self.kind].fails_gate and self.state == "open" and self.confirmed


@dataclass(frozen=True)
class AlertChanges:
    """The alerts that a job raised or confirmed, and those that it ended."""

    alerts: list[Alert]
    ended_alerts: list[Alert]
