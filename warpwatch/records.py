"""The records that all layers share. They cross process boundaries as JSON."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

Json = Any
Mode = Literal["eager", "cudagraph"]
Cache = Literal["cold", "warm"]
Status = Literal[
    "ok",
    "skipped",
    "unsupported",
    "capture_failed",
    "wrong_result",
    "out_of_memory",
    "timeout",
    "crashed",
    "error",
]

MODES: tuple[Mode, ...] = get_args(Mode)
CACHES: tuple[Cache, ...] = get_args(Cache)
FAILURES = frozenset(get_args(Status)) - {"ok", "skipped", "unsupported"}
PROVIDER = "provider"
"""The axis that names rival implementations."""


def canonical(value: Json) -> str:
    """The one spelling of a JSON value that identities and digests are made from."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def distinct(values: Iterable[Json]) -> list[Json]:
    """In order, without repeats. Unlike in a set, 1, 1.0 and True are three values."""
    return list({canonical(value): value for value in values}.values())


def digest(value: Json, length: int) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:length]


@dataclass(frozen=True)
class Axis:
    """An axis as seen from outside the process that imported it."""

    values: list[Json]
    holds_dtypes: bool = False
    closed: bool = False
    """Its values are objects known only by name, so no others can be given as text."""


@dataclass(frozen=True)
class Listing:
    """A benchmark as seen from outside the process that imported it."""

    name: str
    source: str
    """An absolute path, or `builtin:NAME`."""
    place: str
    source_hash: str
    axes: dict[str, Axis]
    modes: list[Mode] | None = None
    versus: Json = None


@dataclass(frozen=True)
class Cell:
    """A cell, less its device model, which the worker that takes it supplies."""

    benchmark: str
    params: dict[str, Json]
    mode: Mode
    cache: Cache
    variant: str


@dataclass(frozen=True)
class Variant:
    env: dict[str, str] = field(default_factory=dict)
    flags: dict[str, Json] = field(default_factory=dict)


@dataclass(frozen=True)
class Batch:
    """Cells of one file and one variant, for one runner."""

    source: str
    directory: str
    """The working directory that benchmark code sees."""
    variant: Variant
    cells: dict[int, Cell]
    """By position in the job."""
    timeout: float
    compile_timeout: float


@dataclass(frozen=True)
class Device:
    """A GPU, or a CPU standing in where there is none."""

    model: str
    id: str
    """Unique on its host: the card's UUID."""
    is_gpu: bool


@dataclass(frozen=True)
class Metric:
    value: float
    unit: str
    margin: float | None = None
    """Half the 95% interval of a sampled median, as a share of it."""


@dataclass(frozen=True)
class Kernel:
    """What one kernel, copy or memset adds to one call."""

    name: str
    count: int
    time: float


@dataclass(frozen=True)
class TritonConfig:
    """What a Triton autotuner chose for one value of its key."""

    kernel: str
    key: str
    config: dict[str, Json]


@dataclass(frozen=True)
class Result:
    """What one attempt at a cell gave."""

    status: Status
    reason: str | None = None
    warnings: list[str] = field(default_factory=list)
    timer: str | None = None
    checked: bool = False
    disturbed: bool = False
    metrics: dict[str, Metric] = field(default_factory=dict)
    kernels: list[Kernel] = field(default_factory=list)
    triton_configs: list[TritonConfig] = field(default_factory=list)
    samples: dict[str, list[float]] = field(default_factory=dict, repr=False)
    environment: dict[str, Json] = field(default_factory=dict, repr=False)
    log: str = field(default="", repr=False)
