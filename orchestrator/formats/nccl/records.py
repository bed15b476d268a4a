"""What one nccl-tests program reports, whether as text or as JSON."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from warpwatch.model.json_values import Json


class Rank(NamedTuple):
    host: str
    pid: int
    group: int
    """Ranks of different groups run separate collectives at the same time."""
    gpu: str


class Measurement(NamedTuple):
    """The values of one size, either in place or out of place."""

    size: int
    """In bytes."""
    elements: int
    type: str
    redop: str | None
    root: int | None
    in_place: bool
    values: dict[str, float]
    """By column: `time` or `cputime` in µs, and `algbw` and `busbw` in GB/s."""
    wrong: float | None
    """The number of wrong elements, or see `NcclTest.has_deltas`. None if it was not checked."""
    at: datetime | None = None


@dataclass
class NcclTest:
    """One run of a program such as `all_reduce_perf`."""

    line: int = 1
    """The line of the file on which it begins."""
    program: str | None = None
    """Versions before June 2025 do not print it."""
    ranks: dict[int, Rank] = field(default_factory=dict)
    gpus_per_process: int = 1
    settings: dict[str, Json] = field(default_factory=dict)
    """The options that change what is measured, if they differ from their defaults."""
    uses_graphs: bool = False
    versions: dict[str, Json] = field(default_factory=dict)
    measurements: list[Measurement] = field(default_factory=list)
    """One that has no values is where the program failed."""
    has_deltas: bool = False
    """True for versions before August 2022, where `wrong` is the largest numeric difference."""
    has_total_sizes: bool = True
    """False for versions before 2019, where a size may be that of one rank's part."""
    passed: bool | None = None
    """The outcome of all checks together. None if the output ends before it."""
    failure: str | None = None
    """The message with which the program stopped."""

    @property
    def rank_count(self) -> int | None:
        """The output may list only the first rank of each process."""
        if not self.ranks:
            return None
        return (max(self.ranks) // self.gpus_per_process + 1) * self.gpus_per_process

    def set_options(self, *, agg_iters: int, unalign: int, graph: int) -> None:
        self.uses_graphs = graph > 0
        if agg_iters > 1:
            self.settings["agg_iters"] = agg_iters
        if unalign:
            self.settings["unalign"] = unalign


def nccl_version(code: int) -> str:
    """For example, 22907 is 2.29.7, and 2804 is 2.8.4."""
    major, rest = divmod(code, 10_000 if code >= 10_000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def redop_and_root(redop: str, root: int) -> tuple[str | None, int | None]:
    """Replaces the placeholders of a collective that has no operator or no root by None."""
    return None if redop in ("", "none") else redop, None if root < 0 else root
