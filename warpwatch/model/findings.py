"""`Findings` and its parts: the details that only some results have."""

from dataclasses import dataclass, field
from typing import Literal

Compatibility = Literal["native", "ptx", "none"]

CaptureFailureKind = Literal[
    "host_copy", "synchronisation", "allocation", "other_stream", "empty_graph", "unknown"
]


@dataclass(frozen=True)
class TritonKernel:
    """The resources that one compiled Triton kernel uses."""

    name: str
    target: str
    registers: int
    """Per thread."""
    spills: int
    """Bytes per thread."""
    shared_memory: int
    tf32: bool = False
    """True if its PTX multiplies in TF32.

    Always False for a kernel that Inductor generated, because torch's flag controls those.
    """


@dataclass(frozen=True)
class Convolution:
    """One convolution in a call, and the back end that ran it."""

    direction: Literal["forward", "backward"]
    input: list[int]
    weight: list[int]
    dtype: str
    backend: str
    on_cudnn: bool
    workspace: int | None
    """In bytes. None if torch's allocator cannot report it."""
    cause: str | None
    """Why it did not run on cuDNN. None if it did."""


@dataclass(frozen=True)
class Compilation:
    """What `torch.compile` reported for a cell: the reasons behind the counts in its metrics."""

    cached: bool
    """True if all code came from Inductor's cache, so `compile_time` is that of a warm start."""
    recompiles: list[str]
    graph_breaks: list[str]
    skipped_cudagraphs: list[str]
    hit_recompile_limit: bool = False


@dataclass(frozen=True)
class Sizes:
    """Reports that a cell has too many input sizes for one graph each, and suggests buckets."""

    distinct: int
    buckets: list[int]
    padding: float
    """The fraction by which padding to those buckets would increase the sizes."""


@dataclass(frozen=True)
class CaptureFailure:
    """Why a call could not be captured, where (as `FILE:LINE`), and how to fix it."""

    kind: CaptureFailureKind
    place: str | None
    remedy: str


@dataclass(frozen=True)
class RankValues:
    """What one rank of a cell measured."""

    rank: int
    gpu_uuid: str | None
    metrics: dict[str, float]
    """Its own value of each of the result's metrics, in the same unit."""


@dataclass(frozen=True, kw_only=True)
class Findings:
    """The fields that only some results have. They are stored together as one JSON document."""

    xfail: str | None = None
    """The declared reason if this is a known failure. Such a result does not count as failed."""
    capture_failure: CaptureFailure | None = None
    compatibility: Compatibility | None = None
    compilation: Compilation | None = None
    sizes: Sizes | None = None
    triton_kernels: list[TritonKernel] = field(default_factory=list)
    convolutions: list[Convolution] = field(default_factory=list)
    no_machine_code: str | None = None
    """Why the machine code of some or all of a GPU cell's kernels was not recorded."""
    extra_info: dict[str, str] = field(default_factory=dict)
    """The `group` and `extra_info` that a pytest test gave to its `benchmark` fixture."""
    ranks: list[RankValues] = field(default_factory=list)
    """For a benchmark declared with `gpus=`: the values of each rank."""
    calibration: dict[str, float] = field(default_factory=dict)
    """The seconds that some fixed work took beside the cell, on the host and on the GPU.

    On a CPU, `contention` is the fraction of the time that its threads waited for a core.
    """
