"""Which metrics can raise alerts, and how large a change of each must be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from warpwatch.model.api.threshold import Threshold
from warpwatch.model.result import Result

_KIB = 2**10
# A rule's `min_absolute_change` is taken to be this many sigmas of absolute noise.
_SIGMAS_IN_MIN_CHANGE = 6


@dataclass(frozen=True)
class Rule:
    """How the values of one metric are judged."""

    floor: float
    """The threshold, as a fraction: 0.01 means that a change under 1% is never reported."""
    prior: float
    """The noise between runs, as a fraction, that is assumed until a series shows its own."""
    offset: float = 0
    """In the metric's unit. It is added to each value, so that zero has a logarithm."""
    calibrations: tuple[str, ...] = ()
    """The calibrations (fixed pieces of work) that slow down when the machine slows this metric."""
    min_absolute_change: float = 0
    """In the metric's unit. A smaller change is never reported, whatever its percentage."""
    sign: int = 1
    """1 if a higher value is worse, and -1 if a higher value is better."""

    def change(self, value: float, origin: float) -> float:
        """Returns the log change from `origin` to `value`. Positive means worse.

        A log change is the natural logarithm of a ratio: 0.01 is about 1%, and 0.69 is 2×.
        """
        return self.sign * math.log((value + self.offset) / (origin + self.offset))

    def at(self, level: float) -> "Rule":
        """Returns the rule for a series whose values are near `level`.

        For small values, `min_absolute_change` is a larger fraction than `floor`. It then becomes
        the floor, and the assumed noise grows with it.
        """
        shifted = level + self.offset
        if shifted <= 0 or shifted * self.floor >= self.min_absolute_change:
            return self
        floor = self.min_absolute_change / shifted
        prior = math.hypot(self.prior, floor / _SIGMAS_IN_MIN_CHANGE)
        # `replace` would take as long as the rest of a series' baseline.
        return Rule(
            floor, prior, self.offset, self.calibrations, self.min_absolute_change, self.sign
        )


# A higher value is worse for each of these. Rates, shares and `break_even` are computed from the
# times, and `workspace` is a part of `peak_memory`. Watching them would report one change twice.
RULES = {
    # Any kernel's time varies by up to 0.1 µs with its process and the addresses of its data.
    "gpu_time": Rule(0.01, 0.004, 0, ("compute", "memory"), min_absolute_change=0.15e-6),
    # 3 µs is less than the cost of one more kernel launch.
    "wall_time": Rule(0.05, 0.03, 1e-6, ("host", "compute", "memory"), min_absolute_change=3e-6),
    "peak_memory": Rule(0.01, 0, offset=64 * _KIB),
    "graph_memory": Rule(0.05, 0, offset=64 * _KIB),
    "compile_time": Rule(0.2, 0.08, offset=0.1, calibrations=("host",)),
    "capture_time": Rule(0.3, 0.15, offset=0.01, calibrations=("host",)),
    "recompiles": Rule(0.01, 0, offset=1),
    "graph_breaks": Rule(0.01, 0, offset=1),
}
TIMES = ("gpu_time", "wall_time")
# For imported metrics, by which direction is better. Other tools' timers are noisier than ours.
# The offset only gives zero a logarithm.
_IMPORTED = {"lower": Rule(0.02, 0.01, offset=1e-30), "higher": Rule(0.02, 0.01, sign=-1)}


def is_watched(metric: str, better: str | None) -> bool:
    """True if the metric can raise alerts: it has a rule, or was imported with a direction."""
    return metric in RULES or better is not None


def usual_rule(metric: str, better: str | None) -> Rule:
    """Returns the default rule of a watched metric, without any project's thresholds."""
    return RULES[metric] if metric in RULES and better != "higher" else _IMPORTED[better or "lower"]


def rank_of(metric: str | None) -> tuple[int, str]:
    """Returns a sort key: None (a failure), the times, imported metrics, and then the others."""
    if metric is None:
        return -1, ""
    if metric in RULES:
        return list(RULES).index(metric), ""
    return len(TIMES) - 1, metric  # Right after the last of the times, by name.


def method_of(metric: str, result: Result) -> str:
    """Returns how the value was measured. Values of different methods are never compared."""
    return method_from(metric, result.timer, bool(result.compilation and result.compilation.cached))


def method_from(metric: str, timer: str | None, is_compilation_cached: bool) -> str:
    """`method_of`, given the only two facts of the result that it needs."""
    if metric == "compile_time" and is_compilation_cached:
        return "cached"
    return (timer or "") if metric == "gpu_time" else ""


def rule_for(
    metric: str, benchmark: str, thresholds: Sequence[Threshold], better: str | None = None
) -> Rule:
    """Returns the metric's rule, with the most specific of a project's thresholds as its floor.

    An exact benchmark name wins, then the longest pattern, then a threshold that names the metric.
    A threshold that names no metric applies to the times and to imported metrics.
    """
    matching = [
        threshold
        for threshold in thresholds
        if (
            threshold.metric == metric
            if threshold.metric
            else metric in TIMES or metric not in RULES
        )
        and (
            threshold.benchmark in (None, benchmark)
            or fnmatchcase(benchmark, threshold.benchmark or "")
        )
    ]
    if not matching:
        return usual_rule(metric, better)
    best = max(
        matching, key=lambda t: (t.benchmark == benchmark, len(t.benchmark or ""), bool(t.metric))
    )
    return replace(usual_rule(metric, better), floor=best.percent / 100)
