"""What two stored results say about the conditions in which they were measured."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from statistics import fmean

from warpwatch.model.api.result import StoredResult
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.analysis.detection import attribution, confirmation
from warpwatch_orchestrator.analysis.detection.baseline import Baseline
from warpwatch_orchestrator.analysis.detection.confirmation import Rerun, SuspectedChange
from warpwatch_orchestrator.analysis.explanation import causes

from .intervals import Estimate

_SIGMAS_IN_MARGIN = 1.96


@dataclass(frozen=True)
class Conditions:
    """The conditions of one cell's result in B, relative to its result in A."""

    is_unchanged: bool = False
    """True if the source files and the environment are known to be the same."""
    shifts: Mapping[str, float] = field(default_factory=dict)
    """The log change of each calibration time."""
    contention: float = 0
    sampling_noise: Mapping[str, float] = field(default_factory=dict)
    """By metric: the standard deviation of the log change, from the two results' own margins."""

    @classmethod
    def of(cls, a: StoredResult, b: StoredResult, is_unchanged: bool) -> "Conditions":
        margins = {
            name: math.hypot(metric.margin or 0, a.metrics[name].margin or 0) / _SIGMAS_IN_MARGIN
            for name, metric in b.metrics.items()
            if name in a.metrics
        }
        shifts = confirmation.shifts(b.calibration, a.calibration)
        return cls(is_unchanged, shifts, b.calibration.get("contention", 0), margins)

    def busy_host_explains(self, estimate: Estimate) -> bool:
        """True if nothing has changed, and the host was busy enough to cause the slowdown."""
        # Treat A's value as a baseline of one run, and B's value as its only re-run.
        rule, before, after = estimate.rule, estimate.before, estimate.after
        baseline = Baseline(rule, before, rule.prior, rise=0, fall=0, latest=[before], pending=[])
        rerun = Rerun(after, False, False, shifts=dict(self.shifts), contention=self.contention)
        change = SuspectedChange(baseline, after, side=1)
        return self.is_unchanged and attribution.host_can_explain(change, [rerun])


def is_unchanged(before: Mapping[str, Json], after: Mapping[str, Json]) -> bool:
    """True if two environments show the same code. An imported result does not show its code."""
    has_source = bool(before.get("source_hash"))
    return has_source and not causes.signature(causes.of_environment(before, after))


def host_unsteadiness(cells: Collection[Conditions]) -> float:
    """Returns the root mean square of the host's log change in speed, over the cells.

    The calibration runs no user code, so a real change cannot make this larger.
    """
    squares = [cell.shifts["host"] ** 2 for cell in cells if "host" in cell.shifts]
    return math.sqrt(fmean(squares)) if squares else 0
