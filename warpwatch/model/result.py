"""`Result`, the outcome of one attempt at a cell, and its parts.

These records are sent between processes and stored as JSON, so their field names must not change.
"""

from dataclasses import dataclass, field
from typing import Literal, Protocol, get_args

from .findings import Findings
from .json_values import Json
from .machine_code import MachineCode
from .profile import Profile

Status = Literal[
    "ok",
    "skipped",
    "unsupported",
    "capture_failed",
    "wrong_result",
    "implausible",
    "out_of_memory",
    "timeout",
    "crashed",
    "error",
]
Better = Literal["lower", "higher"]

FAILURES = frozenset(get_args(Status)) - {"ok", "skipped", "unsupported"}
RATES = ("throughput", "bandwidth")
"""The metrics that are computed from a cell's time and its `flops` or `bytes`."""
BUS_BANDWIDTH = "bus_bandwidth"
"""The metric that is computed from a cell's time and its `bus_bytes`."""

# The timers for `gpu_time`, best first. `warpwatch/timers/timer.py` says how to add one.
GPU_TIMERS = ("cupti", "graph-difference", "events")
WALL_TIMER = "wall"
# warpwatch's own timers. Any other `timer` names the tool that a result was imported from.
TIMERS = (*GPU_TIMERS, WALL_TIMER)


@dataclass(frozen=True)
class Metric:
    """One measured value, in a base unit such as `s` or `B/s`."""

    value: float
    unit: str
    margin: float | None = None
    """Half the 95% confidence interval of a sampled median, as a fraction of the median."""
    better: Better | None = None
    """Set only for another tool's metric that can raise alerts. For our own, lower is better."""


@dataclass(frozen=True)
class Kernel:
    """One kernel, copy or memset: how often it runs in one call, and its total seconds.

    The fields from `code` to `occupancy` are those of its launch with the most threads. They and
    the hashes are None for a copy or a memset. They may be if the result has `no_machine_code`.
    """

    name: str
    count: int
    time: float
    code: str | None = None
    """A hash of its machine code."""
    grid: list[int] | None = None
    block: list[int] | None = None
    registers: int | None = None
    """Per thread."""
    shared_memory: int | None = None
    """Bytes per block, both static and dynamic."""
    spills: int | None = None
    """Bytes of local memory per thread."""
    occupancy: float | None = None
    """The fraction of a multiprocessor's warps that its blocks can fill."""
    launches_hash: str | None = None
    """A hash of the code, grid, block and shared memory of all its launches."""
    arguments_hash: str | None = None
    """A hash of the scalar arguments of all its launches."""

    @property
    def is_copy(self) -> bool:
        """True for a copy or a memset."""
        return self.name == "Memset" or self.name.startswith("Memcpy ")

    @property
    def lacks_code(self) -> bool:
        """True for a kernel whose machine code was not recorded."""
        return not (self.code or self.is_copy)

    def as_list(self) -> list[Json]:
        """The compact form, for storing: the name, count and time, and then any other fields."""
        name, count, time, *others = vars(self).items()
        details = {key: value for key, value in others if value is not None}
        return [name[1], count[1], time[1], *([details] if details else [])]

    @staticmethod
    def from_list(name: str, count: int, time: float, details: Json = None) -> "Kernel":
        return Kernel(name, count, time, **(details or {}))


@dataclass(frozen=True)
class TritonConfig:
    """The config that a Triton autotuner chose for one value of its key."""

    kernel: str
    key: str
    config: dict[str, Json]


@dataclass(frozen=True)
class KnownFailure:
    """A failure that a benchmark declares with `xfail`."""

    reason: str
    statuses: list[Status]
    """The statuses that count as this failure."""


@dataclass(frozen=True)
class Result(Findings):
    """The outcome of one attempt at a cell."""

    status: Status
    reason: str | None = None
    warnings: list[str] = field(default_factory=list)
    timer: str | None = None
    checked: bool = False
    """True if the call's outputs were compared with a reference."""
    disturbed: bool = False
    """True if the GPU's clock dropped, or another process used the GPU, during the timing."""
    metrics: dict[str, Metric] = field(default_factory=dict)
    kernels: list[Kernel] = field(default_factory=list)
    triton_configs: list[TritonConfig] = field(default_factory=list)
    samples: dict[str, list[float]] = field(default_factory=dict, repr=False)
    environment: dict[str, Json] = field(default_factory=dict, repr=False)
    log: str = field(default="", repr=False)
    files: dict[str, str] = field(default_factory=dict, repr=False)
    """The files that a command wrote, by path, as base64 of zlib. Dropped once they are read."""
    machine_code: dict[str, MachineCode] = field(default_factory=dict, repr=False)
    """By hash, the code of the kernels that its process has not sent before. It is stored apart."""
    profile: Profile | None = field(default=None, repr=False)
    """The answer to a batch with a `profile`. It is stored apart."""


class HasStatus(Protocol):
    """Any record with a result's `status` and `xfail`."""

    @property
    def status(self) -> str: ...
    @property
    def xfail(self) -> str | None: ...


def has_failed(result: HasStatus) -> bool:
    """True if the result failed and is not marked xfail."""
    return result.status in FAILURES and not result.xfail
