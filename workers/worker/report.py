"""`Report`, in which a worker tells the dispatcher about its batch."""

from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar, cast

from warpwatch.model.packed_result import PackedResult, pack
from warpwatch.model.result import Result

R = TypeVar("R", Result, PackedResult)


@dataclass
class Report(Generic[R]):
    """What has happened in a batch since the last report. Cells are given by position."""

    results: dict[int, R] = field(default_factory=dict)
    halfway: list[int] = field(default_factory=list)
    """The cells that have finished the first of their two passes."""
    current: int | None = None
    waiting_for_device: bool = False
    """True if another process holds the device's lock."""
    done: bool = False
    """True if the batch is over. Any cell that has no result was not tried."""
    runner_died_on: list[int] = field(default_factory=list)
    """The cells whose result says only that the runner died."""
    fault: str | None = None
    """Why the device failed its check. The failures that led to the check are not reported."""
    is_stale: bool = False
    """True if the batch's workspace has been removed from the node's disk."""

    def packed(self) -> "Report[PackedResult]":
        packed: Any = {position: pack(result) for position, result in self.results.items()}
        return replace(cast("Report[Any]", self), results=packed)
