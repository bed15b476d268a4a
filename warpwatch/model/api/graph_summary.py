"""Where CUDA graphs helped a job's cells, and where they could not be used."""

from dataclasses import dataclass

from warpwatch.model.findings import CaptureFailureKind, Sizes

from .job_values import IdentifiedResult


@dataclass(frozen=True)
class SpeedUps:
    """The range of the speed-ups that graphs gave one benchmark's cells."""

    benchmark: str
    pairs: int
    median: float
    least: float
    most: float


@dataclass(frozen=True)
class GraphGain(IdentifiedResult):
    """A cell that ran with graphs, compared with the same cell without them."""

    before: float
    """The `wall_time` without graphs."""
    after: float
    speed_up: float
    launches: int | None
    """The number of kernels, copies and memsets in one call without graphs."""
    break_even: float | None
    """The number of calls after which the time saved exceeds the time of the capture."""
    graph_memory: float | None


@dataclass(frozen=True)
class FailedCapture(IdentifiedResult):
    """A cell whose capture failed, or whose answer was wrong only with graphs."""

    status: str
    reason: str | None
    xfail: str | None
    kind: CaptureFailureKind | None = None
    place: str | None = None
    remedy: str | None = None


@dataclass(frozen=True)
class TooManySizes(Sizes, IdentifiedResult):
    """A cell that has too many distinct input sizes to record a graph for each."""

    warnings: list[str]


@dataclass(frozen=True)
class GraphSkip(IdentifiedResult):
    """A compiled cell for which Inductor skipped CUDA graphs."""

    reasons: list[str]


@dataclass(frozen=True)
class Graphs:
    """The summary of one job."""

    pairs: int
    """The number of cells that were timed both with graphs and without."""
    helped: int
    hurt: int
    benchmarks: list[SpeedUps]
    best: list[GraphGain]
    """Like `benchmarks`, largest speed-up first, unless the request asked for the worst first."""
    failures: list[FailedCapture]
    """Those that their benchmark declared come last."""
    sizes: list[TooManySizes]
    skipped: list[GraphSkip]
    """The cells for which Inductor skipped graphs, for the whole call or a part of it."""
    more: bool
    """True if a limit cut `best`, `failures`, `sizes` or `skipped` short."""
    total_failures: int
    """Like `pairs`, `total_sizes` and `total_skipped`, it counts the cells beyond a limit too."""
    total_sizes: int
    total_skipped: int
