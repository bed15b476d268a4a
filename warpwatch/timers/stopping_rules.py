"""`sample`, the loop that every timer uses. It decides when a call has been sampled enough."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from warpwatch.compat.garbage_collection import gc_paused
from warpwatch.ranks.agreement import max_over_ranks, min_over_ranks

from .timer import Timing

# These hold for normally distributed noise, and are in units of its standard deviation, sigma.
_INTERQUARTILE_RANGE = 1.349
_MEDIAN_STEP = 0.954  # The median absolute difference between two samples.
_MEDIAN_ERROR = 1.253  # The standard error of the median of n samples, times sqrt(n).

_Z_95 = 1.96
_DRIFT_Z = 3  # A drift must be at least this many standard errors,
_MIN_DRIFT = 0.01  # and at least this fraction of the time.
_MIN_SAMPLES = 3
_MAX_SAMPLES = 1000
_MAX_GROWTH = 4  # A draw has at most this many times the samples so far.
# A call whose times still drift may use this many times the budget.
_DRIFT_BUDGETS = 5


@dataclass(frozen=True)
class Extension:
    """A second budget, for a short call that is still imprecise when the first one is spent."""

    precision: float
    budget_seconds: float
    max_call_seconds: float


@dataclass(frozen=True)
class StoppingRule:
    """The limits at which `sample` stops. Each timer has its own.

    `sample` first draws `target_samples` samples. It then draws more until it reaches `precision`
    or has spent `budget_seconds`.
    """

    precision: float
    """The margin to reach, as a fraction of the median: 0.01 means ±1%."""
    budget_seconds: float
    """The time after which no more samples are drawn to improve the precision."""
    target_samples: int
    """The size of the first draw, which may take longer than `budget_seconds`."""
    max_seconds: float = 1.0
    """The time limit of a slow or drifting call. It may get fewer than `target_samples` samples."""
    resolution: float = 0.0
    """The smallest step of the timer, in seconds. It is 0 if that is too small to matter."""
    extension: Extension | None = None

    def rough(self) -> "StoppingRule":
        """Returns a rule that takes as few samples as possible."""
        return replace(self, budget_seconds=0, extension=None, target_samples=_MIN_SAMPLES)


def median(samples: Sequence[float], resolution: float = 0.0) -> float:
    """Returns the median. It is interpolated between timer steps, for very short calls."""
    middle = statistics.median(samples)
    if not resolution or not middle:
        return middle
    return (
        statistics.median_grouped([round(sample / resolution) for sample in samples]) * resolution
    )


def margin(samples: Sequence[float], resolution: float = 0.0) -> float:
    """Returns half the 95% confidence interval of the median, as a fraction of the median."""
    low, middle, high = statistics.quantiles(samples, n=4)
    sigma = max((high - low) / _INTERQUARTILE_RANGE, resolution / 2)
    half_interval = _Z_95 * _MEDIAN_ERROR * sigma / math.sqrt(len(samples))
    return half_interval / middle if middle > 0 else 0.0


def is_drifting(samples: Sequence[float], resolution: float = 0.0) -> bool:
    """True if the first and last thirds of the samples differ by more than noise explains."""
    third = len(samples) // 3
    if third < 2:
        return False
    early, late = statistics.median(samples[:third]), statistics.median(samples[-third:])
    # The differences between consecutive samples measure the noise without including the drift.
    sigma = statistics.median(abs(b - a) for a, b in pairwise(samples)) / _MEDIAN_STEP
    noise_limit = _DRIFT_Z * _MEDIAN_ERROR * sigma * math.sqrt(2 / third)
    return abs(early - late) > max(_MIN_DRIFT * abs(late), noise_limit, 2 * resolution)


def sample(
    draw: Callable[[int], list[float]],
    rule: StoppingRule,
    now: Callable[[], float] = time.perf_counter,
    *,
    is_quick: bool = False,
) -> Timing:
    """Draws samples until they are stable and precise, or the time budget is spent.

    `draw(count)` makes `count` calls and returns the seconds of each. The first call is a warm-up.
    While the times drift, the older half of the samples is dropped.

    `is_quick` says that `target_samples` calls fit in `max_seconds`. That saves one draw.

    Each rank of a cell judges its own samples, and all draw as many as any of them wants.
    """
    with gc_paused():
        started = now()
        kept = draw(1 + rule.target_samples if is_quick else 1)[1:]
        if not is_quick:
            affordable = min_over_ranks(_calls_that_fit(rule.max_seconds, now() - started))
            kept = draw(max(_MIN_SAMPLES, min(rule.target_samples, affordable)))
        drawn = 1 + len(kept)
        while True:
            spent = now() - started
            drifting = is_drifting(kept, rule.resolution)
            current_margin = margin(kept, rule.resolution)
            if drifting:
                budget_for_drift = _DRIFT_BUDGETS * max(
                    rule.budget_seconds, rule.target_samples * spent / drawn
                )
                # Without this, a drift that shows during the extension would have no time to end.
                budget_for_drift += rule.extension.budget_seconds if rule.extension else 0
                count = 0
                if spent < min(budget_for_drift, rule.max_seconds) and drawn < _MAX_SAMPLES:
                    kept = kept[len(kept) // 2 :]
                    count = max(_MIN_SAMPLES, min(rule.target_samples, len(kept) * 2))
            else:
                count = _calls_to_add(rule, kept, current_margin, spent, drawn)
            if not (count := max_over_ranks(count)):
                break
            kept += draw(count)
            drawn += count
    return Timing(kept, median(kept, rule.resolution), current_margin, settled=not drifting)


def _calls_to_add(
    rule: StoppingRule, kept: list[float], current_margin: float, spent: float, drawn: int
) -> int:
    """Returns the size of the next draw, or 0 if sampling should stop."""
    counts, goals = [0], [(rule.precision, rule.budget_seconds)]
    if (extension := rule.extension) and statistics.median(kept) <= extension.max_call_seconds:
        goals.append((extension.precision, extension.budget_seconds))
    for precision, budget in goals:
        calls_left = min(_calls_that_fit(budget - spent, spent / drawn), _MAX_SAMPLES - drawn)
        if current_margin > precision and calls_left >= _MIN_SAMPLES:
            # The margin shrinks with the square root of the number of samples.
            calls_needed = math.ceil(len(kept) * ((current_margin / precision) ** 2 - 1))
            fewest = max(len(kept) // 2, _MIN_SAMPLES)  # Each draw has a fixed cost.
            most = _MAX_GROWTH * len(kept)
            counts.append(min(calls_left, most, max(fewest, calls_needed)))
    return max(counts)


def _calls_that_fit(seconds: float, seconds_per_call: float) -> int:
    return int(seconds / max(seconds_per_call, 1e-9))
