"""Separates real changes from the few values in any large job that are far off by chance.

Real noise has long tails. Between two unchanged runs of 1,000 cells on an H100, one `gpu_time`
moved by 13% and one `wall_time` by 57%. Intervals wide enough for those would hide every real
change. Instead, a moved value that no other measurement supports is reported as unclear.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from .intervals import CONFIDENCE, MAX_MARGIN, Estimate

# The share of a metric's values that are outliers in one direction. Measured: up to 2 in 1,000.
_OUTLIER_RATE = 0.003
# The largest change that can be an outlier, as a share of the usual value. A GPU cell's wall time
# is mostly a few microseconds of launch overhead, which a busy host can nearly double.
_MAX_CHANGE = {"gpu_time": 0.25, "wall_time": 0.9, "compile_time": 2.0, "capture_time": 4.0}
_MAX_CHANGE_ON_CPU = _MAX_CHANGE | {"wall_time": 0.4}
# By chance, the slower values may outnumber the faster ones by one, and by this share of all,
_MAX_EXCESS_SHARE = 0.05
# but not by more than this many standard deviations of that difference.
_MAX_EXCESS_SIGMAS = 2.5


class MovedValue(NamedTuple):
    """A row whose interval lies beyond the threshold."""

    shape: tuple[str, str, str]
    """Shared by the rows of one benchmark at the same params on one device."""
    metric: str
    step: float
    on_gpu: bool
    was_rerun: bool
    """True if the slower side was re-run. An outlier is nearly always a slow value."""


def find_outliers(moves: Sequence[MovedValue], compared: Counter[str]) -> set[int]:
    """The indices of the moves that chance explains. `compared` counts the rows of each metric."""
    moves_per_shape = Counter((move.shape, move.step > 0) for move in moves)
    candidates = defaultdict(list)
    for index, move in enumerate(moves):
        max_change = (_MAX_CHANGE if move.on_gpu else _MAX_CHANGE_ON_CPU).get(move.metric, 0)
        is_alone = not move.was_rerun and moves_per_shape[move.shape, move.step > 0] == 1
        if is_alone and abs(move.step) < math.log1p(max_change):
            candidates[move.metric, move.step > 0].append(index)
    return {
        index
        for (metric, _), indices in candidates.items()
        if len(indices) <= max_outliers(compared[metric])
        for index in indices
    }


def looks_like_noise(estimates: Sequence[Estimate], sigmas: float) -> bool:
    """True if one metric's changes do not lean to the slower side. Noise goes both ways."""
    steps = [
        estimate.step
        for estimate in estimates
        if abs(estimate.step) > max(math.log1p(estimate.rule.floor), sigmas * estimate.noise)
    ]
    excess = sum(1 if step > 0 else -1 for step in steps)
    by_chance = min(_MAX_EXCESS_SHARE * len(estimates), _MAX_EXCESS_SIGMAS * math.sqrt(len(steps)))
    mean_step = fmean(estimate.step for estimate in estimates)
    return excess <= 1 + by_chance and mean_step <= math.log1p(MAX_MARGIN)


def max_outliers(rows: int) -> int:
    """The most outliers that chance gives among `rows` values, with 95% confidence (Poisson)."""
    mean, count, covered = _OUTLIER_RATE * rows, 0, 0.0
    while True:
        covered += math.exp(count * math.log(mean) - mean - math.lgamma(count + 1))
        if covered >= CONFIDENCE:
            return count
        count += 1
