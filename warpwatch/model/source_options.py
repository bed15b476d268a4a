"""`SourceOptions`: how to run a script or a pytest file, and how to name its cells."""

from dataclasses import dataclass, field
from typing import Literal, get_args

ProgramStyle = Literal["script", "pytest"]
"""The styles of file that run themselves, and hand warpwatch a call whenever they time one."""

PROGRAM_STYLES: tuple[ProgramStyle, ...] = get_args(ProgramStyle)

TimeUnit = Literal["s", "ms", "us", "ns"]


@dataclass(frozen=True)
class OwnTimer:
    """A project's own timing function."""

    function: str
    """`MODULE.NAME`, or only the name for a function that the script itself defines."""
    callable: str
    """The name of the parameter that receives the function to time."""
    unit: TimeUnit | None = None
    """The unit of the number that it returns. None if it returns anything else."""


@dataclass(frozen=True)
class SourceOptions:
    """The keys of an entry of a spec's `benchmarks`, other than its path."""

    style: ProgramStyle | None = None
    """None for a file that declares its benchmarks, and for one that is yet to be discovered."""
    args: list[str] = field(default_factory=list)
    name: str | None = None
    """Replaces the file's path at the start of its benchmarks' names."""
    timers: list[OwnTimer] = field(default_factory=list)
    rename: dict[str, str] = field(default_factory=dict)
    drop: list[str] = field(default_factory=list)
    add: list[str] = field(default_factory=list)
    """Variables of a script that become params."""
    has_ranks: bool = False
    """True for a benchmark declared with `gpus=`, whose file is loaded once in each rank.

    Discovery sets it. A benchmark that only has an ordinary axis named `gpus` has no ranks.
    """
