"""Decides from a suspect's re-runs whether its change is real.

The suspect's own value is not counted as evidence, because it was picked for being extreme.
A size here is a log change (see `baseline`) in the suspected direction, so a re-run that repeats
the change has a positive size, even for an improvement.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal, NamedTuple

from .baseline import UNCONFIRMED_EXCESS, Baseline

Outcome = Literal["confirmed", "outlier", "slight", "gpu", "calibration", "unconfirmed"]
"""What re-runs showed.

- `confirmed`: the change is real.
- `outlier`: it did not repeat.
- `slight`: it repeats, but is too small to report.
- `gpu`: it repeats on its own GPU, but not on another one.
- `calibration`: it repeats, but the machine is slow enough to explain it.
- `unconfirmed`: there were too few usable re-runs to tell.
"""

MIN_RERUNS = 3
"""This many re-runs confirm a change if they all agree."""
MAX_RERUNS = 5
"""If they disagree, the median of this many decides."""


class _ShiftLimits(NamedTuple):
    """Limits for the log change of one calibration's time."""

    noise: float
    """A smaller shift is ignored."""
    fault: float
    """A larger shift means that the machine is faulty."""


_CALIBRATIONS = {
    "compute": _ShiftLimits(0.005, 0.05),
    "memory": _ShiftLimits(0.04, 0.05),
    "host": _ShiftLimits(0.03, 0.25),
}
# An unconfirmed change that is this many times the size of the pending ones is a further change.
_FURTHER_CHANGE = 1.25
# Two healthy GPUs of one model differ by about this much.
_BETWEEN_GPUS = 0.02
# A smaller change cannot be checked on another GPU.
_MIN_SIZE_FOR_ANOTHER_GPU = 2.5 * _BETWEEN_GPUS


@dataclass(frozen=True)
class Rerun:
    """One more measurement of a suspect, in a new process."""

    value: float | None
    """None if the re-run gave no comparable value."""
    has_failed: bool
    is_elsewhere: bool
    """True if it ran on another GPU than the suspect value did."""
    shifts: Mapping[str, float]
    """The log change of each calibration's time from its usual time."""
    contention: float = 0
    """The fraction of the timed period that the cell spent waiting for a CPU core."""


@dataclass(frozen=True)
class SuspectedChange:
    """A value that lies outside its baseline's band, or that would undo a regression."""

    baseline: Baseline
    value: float
    side: int
    """1 if the value is worse than the baseline, and -1 if it is better."""
    recovery_size: float = math.inf
    """A change of this size is enough to be real, because it would undo half of a regression."""
    is_on_new_gpu: bool = False
    """True if the baseline was measured on other GPUs."""

    def size(self, value: float) -> float:
        """Returns the change from the level to `value`, in the suspected direction."""
        return self.side * self.baseline.change(value)

    def measured(self, reruns: Sequence[Rerun]) -> list[tuple[Rerun, float]]:
        """Returns each re-run that gave a value, with its size."""
        return [(rerun, self.size(rerun.value)) for rerun in reruns if rerun.value is not None]

    def sizes(self, reruns: Sequence[Rerun]) -> list[float]:
        return [size for _, size in self.measured(reruns)]

    def min_change(self, sizes: Sequence[float] = ()) -> float:
        """Returns `Baseline.min_change`, adjusted for a new GPU and for a recovery."""
        margin = _BETWEEN_GPUS if self.is_on_new_gpu and self.baseline.rule.calibrations else 0
        return min(self.baseline.min_change(self.side, sizes) + margin, self.recovery_size)

    @property
    def excess(self) -> float:
        """The size of the suspect value, in multiples of `min_change`."""
        return self.size(self.value) / self.min_change()

    @property
    def another_gpu_can_tell(self) -> bool:
        """True if the change is well above the usual difference between two GPUs."""
        return self.size(self.value) > _MIN_SIZE_FOR_ANOTHER_GPU


def shifts(now: Mapping[str, float], usual: Mapping[str, float]) -> dict[str, float]:
    """Returns the log change of each calibration time that both readings have."""
    names = (name for name in _CALIBRATIONS if now.get(name, 0) > 0 and usual.get(name, 0) > 0)
    return {name: math.log(now[name] / usual[name]) for name in names}


def faults(change: SuspectedChange, reruns: Sequence[Rerun]) -> dict[str, float]:
    """Returns the calibrations that are too slow for a healthy machine, with their median shift."""
    own = [rerun for rerun in reruns if not rerun.is_elsewhere]
    names = change.baseline.rule.calibrations if own else ()
    moved = {name: median(rerun.shifts.get(name, 0) for rerun in own) for name in names}
    return {name: shift for name, shift in moved.items() if shift > _CALIBRATIONS[name].fault}


def decide(change: SuspectedChange, reruns: Sequence[Rerun]) -> Outcome | None:
    """Returns the outcome of the re-runs so far, or None if another re-run is needed.

    A change is confirmed only if it remains after subtracting all that a slow machine could have
    added. For a slowdown that repeats, `attribution` makes the final decision.
    """
    measured, sizes = change.measured(reruns), change.sizes(reruns)
    if misses := [rerun for rerun, size in measured if size < change.min_change() / 2]:
        is_one_gpu = all(rerun.is_elsewhere for rerun in misses) and len(sizes) >= MIN_RERUNS
        return "gpu" if is_one_gpu else _slight_or_outlier(change, sizes)
    if len(sizes) < MIN_RERUNS:
        without_value = len(reruns) - len(sizes)
        return "unconfirmed" if without_value >= MAX_RERUNS - MIN_RERUNS else None
    needed, net = change.min_change(sizes), _net_sizes(change, reruns)
    if min(net) > needed:
        return "confirmed"
    if sum(size <= needed for size in sizes) >= MIN_RERUNS:
        return _slight_or_outlier(change, sizes)
    if len(reruns) < MAX_RERUNS:
        return None
    if median(net) > needed:
        return "confirmed"
    return "calibration" if faults(change, reruns) else _slight_or_outlier(change, sizes)


def decide_failure(reruns: Sequence[Rerun], has_another_gpu: bool) -> Outcome | None:
    """Like `decide`, for a cell that has begun to fail. It is tried on its GPU, then on another."""
    if passes := [rerun for rerun in reruns if not rerun.has_failed]:
        is_one_gpu = all(rerun.is_elsewhere for rerun in passes) and len(reruns) > len(passes)
        return "gpu" if is_one_gpu else "outlier"
    needed = 2 if has_another_gpu else 1
    return "confirmed" if len(reruns) >= needed else None


def repeats(change: SuspectedChange, reruns: Sequence[Rerun]) -> bool:
    """True if the re-runs show a real change, whether the code or the machine caused it."""
    sizes = change.sizes(reruns)
    return len(sizes) >= MIN_RERUNS and median(sizes) > change.min_change(sizes)


def continues_pending(change: SuspectedChange, outcome: Outcome) -> bool:
    """True if the series' pending values showed this same change."""
    sizes, size = list(map(change.size, change.baseline.pending)), change.size(change.value)
    if outcome == "confirmed":
        return all(s > 0 and abs(s - size) < max(change.min_change(), size / 4) for s in sizes)
    is_further = size > _FURTHER_CHANGE * max(sizes) + UNCONFIRMED_EXCESS * change.min_change()
    return outcome == "unconfirmed" and not is_further and all(s > 0 for s in sizes)


def gpu_may_be_the_cause(change: SuspectedChange, reruns: Sequence[Rerun]) -> bool:
    """True if the GPU's clock or memory slowed by enough to explain the change."""
    net = _net_sizes(change, reruns, ignoring="host")
    return median(net) <= change.min_change(change.sizes(reruns))


def exceeds_half_threshold(change: SuspectedChange, reruns: Sequence[Rerun]) -> bool:
    """True if the median of two or more re-runs is over half of the threshold."""
    sizes = change.sizes(reruns)
    return len(sizes) > 1 and median(sizes) > math.log1p(change.baseline.rule.floor) / 2


def exceeds_threshold(change: SuspectedChange, reruns: Sequence[Rerun]) -> bool:
    """True if the re-runs pass the threshold, with no margin for noise.

    That is enough for a change that has been confirmed in another mode of the same shape.
    """
    net, floor = _net_sizes(change, reruns), math.log1p(change.baseline.rule.floor)
    return len(net) >= MIN_RERUNS and min(net) > 0 and median(net) > floor


def _net_sizes(change: SuspectedChange, reruns: Sequence[Rerun], ignoring: str = "") -> list[float]:
    """Returns each re-run's size, less the most that the machine could have added.

    That is the largest shift of a calibration: a cell cannot slow down by more than the resource
    that limits it does.
    """
    names = [name for name in change.baseline.rule.calibrations if name != ignoring]
    net = []
    for rerun, size in change.measured(reruns):
        moved = ((change.side * rerun.shifts.get(name, 0), _CALIBRATIONS[name]) for name in names)
        net.append(
            size - max((shift for shift, limits in moved if shift > limits.noise), default=0)
        )
    return net


def _slight_or_outlier(change: SuspectedChange, sizes: Sequence[float]) -> Outcome:
    """`slight` if every re-run shows over half of the suspect's change, and else `outlier`."""
    return "slight" if min(sizes) > change.size(change.value) / 2 else "outlier"
