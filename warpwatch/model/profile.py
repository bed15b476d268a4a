"""A request to run one cell under Nsight Compute, and what that gives."""

from dataclasses import dataclass, field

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
