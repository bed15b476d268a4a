"""The confidence interval of a measured change, and the outcome that follows from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import NormalDist, median

from warpwatch.model.api.comparison import Interval, RowOutcome
from warpwatch_orchestrator.model.metric_rules import TIMES, Rule

from .measured_cells import Reading

CONFIDENCE = 0.95
SMALLEST = 1e-12
"""Replaces a time of zero, which has no logarithm."""

# An interval wider than this on either side could hide a slowdown of any typical size.
MAX_MARGIN = 0.3
# A change of more than this fraction is never called `same`.
_LARGE = 0.45
# Converts a median absolute deviation to the standard deviation of Gaussian noise.
_MAD_TO_SIGMA = 1.4826


@dataclass(slots=True)
class Estimate:
    """A change and its noise. Logarithms are used, so that halving and doubling are symmetric."""

    rule: Rule
    before: float
    after: float
    noise: float
    """The standard deviation of `step`."""
    step: float = field(init=False)
    """The change as a difference of logarithms. Positive means worse."""

    def __post_init__(self) -> None:
        self.step = self.rule.sign * (_log(self.after, self.rule) - _log(self.before, self.rule))

    @property
    def change(self) -> float | None:
        return self.after / self.before - 1 if self.before else None

    @property
    def is_large(self) -> bool:
        """Whether the change is too large to be called `same`, however noisy its series is."""
        return abs(self.step) > math.log1p(max(_LARGE, self.rule.floor))

    def interval(self, sigmas: float) -> Interval | None:
        """The interval of `change`. It excludes the rule's offset, as `change` does."""
        if not self.before:
            return None
        offset, margin = self.rule.offset, sigmas * self.noise
        low, high = (
            max(self.after + (self.after + offset) * math.expm1(bound), 0) / self.before - 1
            for bound in (-margin, margin)
        )
        return Interval(low, high)

    def may_be_worse(self, sigmas: float) -> bool:
        return self.step + sigmas * self.noise > math.log1p(self.rule.floor)


def sigmas_for(estimates: Sequence[Estimate]) -> float:
    """The half-width, in sigmas, at which all the intervals hold together (Bonferroni)."""
    noisy = max(sum(estimate.noise > 0 for estimate in estimates), 1)
    return -NormalDist().inv_cdf((1 - CONFIDENCE) / 2 / noisy)


def noise_of(reading: Reading, rule: Rule) -> float:
    """The reading's noise between runs.

    Re-runs use the same GPU within the same hour, so they can raise the estimate but not lower it.
    """
    noise = reading.baseline.noise if reading.baseline else rule.prior
    if not reading.was_rerun:
        return noise
    logs = [_log(value, rule) for value in reading.values]
    middle = median(logs)
    return max(noise, _MAD_TO_SIGMA * median(abs(log - middle) for log in logs))


def outcome_of(estimate: Estimate, metric: str, sigmas: float) -> tuple[RowOutcome, str | None]:
    """The row's outcome, and the reason if that outcome is `unclear`."""
    size, margin = abs(estimate.step), sigmas * estimate.noise
    floor = math.log1p(estimate.rule.floor)
    if size - margin > floor:
        return "worse" if estimate.step > 0 else "better", None
    if size > max(floor, margin):
        return (
            "unclear",
            f"the true change may be below the threshold of {estimate.rule.floor * 100:.3g}%",
        )
    if estimate.is_large or (metric in TIMES and margin > max(math.log1p(MAX_MARGIN), floor)):
        return "unclear", "too noisy to tell"
    return "same", None


def _log(value: float, rule: Rule) -> float:
    shifted = value + rule.offset
    return math.log(shifted if shifted > SMALLEST else SMALLEST)
