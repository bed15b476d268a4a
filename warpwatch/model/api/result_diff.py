"""What differs between two results, as `warpwatch explain` prints it and the API returns it."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from warpwatch.model.result import Kernel

ProfileSide = Literal["before", "after"]
PROFILE_SIDES: tuple[ProfileSide, ...] = get_args(ProfileSide)


@dataclass(frozen=True)
class CountChange:
    """A count of instructions, or a hardware counter, that differs between two kernels."""

    name: str
    unit: str
    """`count`, `B` or `ratio`."""
    before: float
    after: float


@dataclass(frozen=True)
class KernelDiff:
    """A kernel in both results, or in only one. A kernel that replaced another has both sides."""

    before: Kernel | None
    after: Kernel | None
    instructions: list[CountChange] = field(default_factory=list)
    """The kinds of instruction whose count in the code differs. These are not executed counts."""
    counters: list[CountChange] = field(default_factory=list)
    """The counters of Nsight Compute that moved, for one launch."""
    sass: str | None = None
    """A unified diff of the machine code. Only `explain` has it, and only if the code differs."""

    @property
    def added_time(self) -> float:
        return (self.after.time if self.after else 0) - (self.before.time if self.before else 0)


@dataclass(frozen=True)
class ResultDiff:
    """The differences between two results."""

    sentences: list[str]
    """Plain text, with the most likely cause first. Kernels' names are between backticks."""
    kernels: list[KernelDiff] = field(default_factory=list)
    """The kernels that the sentences are about, in the same order."""
    notes: list[str] = field(default_factory=list)
    """Why some evidence is missing, such as the counters or the machine code."""
    before: int | None = None
    after: int | None = None
    """The ids of the results. They are None for the rounds of a bisection."""
    reports: list[ProfileSide] = field(default_factory=list)
    """The Nsight Compute reports that are stored with the result `after`."""
