"""Decides whether a series has recovered from a change that was reported.

Measured jobs and imported history both use these rules. Sizes are log changes (see `baseline`).
"""

from collections.abc import Iterable

from .baseline import Baseline
from .confirmation import SuspectedChange

OVERSHOOT = 2
"""A recovery is also reported as a new change if it overshoots by this many times `min_change`."""


def is_undone(remaining: float, size: float, min_change: float) -> bool:
    """True if what remains of a change is under half of its size, and too small to be real."""
    return remaining < min(size / 2, min_change)


def has_recovered(baseline: Baseline, value: float, before: float, size: float) -> bool:
    """True if a usual `value` and the level are both back at `before`, the start of a regression.

    This ends a regression without a new step, as when it was found on an older commit.
    """
    worse = max(value, baseline.level, key=baseline.change)
    return is_undone(baseline.change(worse, before), size, baseline.min_change(1))


def suspected_change(
    baseline: Baseline, value: float, befores: Iterable[float]
) -> SuspectedChange | None:
    """Returns the change if the value is outside the band, or halfway back from a regression."""
    if passed := halfway_points_passed(baseline, value, befores):
        return SuspectedChange(baseline, value, -1, recovery_size=passed[0])
    side = baseline.side(value)
    return SuspectedChange(baseline, value, side) if side else None


def halfway_points_passed(
    baseline: Baseline, value: float, befores: Iterable[float], min_distance: float = 0
) -> list[float]:
    """Finds the regressions that `value` is more than halfway back from.

    Such a value is a suspect, however wide the band is. `befores` are the levels from before each
    regression. Returns the distance from the present level to each halfway point that the value
    has passed, if that distance is more than `min_distance`.
    """
    distances = (-baseline.change(before) / 2 for before in befores)
    return [distance for distance in distances if min_distance < distance < -baseline.change(value)]
