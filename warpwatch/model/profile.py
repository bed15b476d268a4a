"""A request to run one cell under Nsight Compute, and what that gives."""

from dataclasses import dataclass, field
from pathlib import PurePath

from .json_values import Json

# The keys of a kernel's counters. A key that starts with `STALL` has the cycles for which a warp
# waited for that reason, for each instruction that was issued.
DRAM_BYTES, L2_BYTES, OCCUPANCY = "dram_bytes", "l2_bytes", "occupancy_percent"
BANK_CONFLICTS, SHARED_ACCESSES, STALL = "bank_conflicts", "shared_accesses", "stall_"


@dataclass(frozen=True)
class ProfileRequest:
    kernels: list[str]
    """Only the kernels whose names contain one of these words are profiled."""
    triton_configs: list[Json]
    """The `TritonConfig`s of the result, so that the autotuners choose the same kernels."""


@dataclass(frozen=True)
class Profile:
    counters: dict[str, dict[str, float]] = field(default_factory=dict)
    """By kernel name, the means over its launches."""
    report: str | None = field(default=None, repr=False)
    """The `.ncu-rep` file, as base64 of zlib. None if it is too large."""


def trace_of_rank(trace: str, rank: int) -> str:
    """Returns the file to which one rank writes its Chrome trace: `t.rank0.json` for `t.json`."""
    path = PurePath(trace)
    return str(path.with_name(f"{path.name.partition('.')[0]}.rank{rank}{''.join(path.suffixes)}"))
