"""What two stored results say about the conditions in which they were measured."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from statistics import fmean

from warpwatch.model.json_values import Json
from warpwatch_orchestrator.analysis.detection import attribution, confirmation
from warpwatch_orchestrator.analysis.detection.baseline import Baseline
from warpwatch_orchestrator.analysis.detection.confirmation import Rerun, SuspectedChange
from warpwatch_orchestrator.analysis.explanation import causes

from .intervals import Estimate


@dataclass(frozen=True)
class Conditions:
    """The conditions of one cell's result in B, relative to its result in A."""

    is_unchanged: bool = False
    """True if the source files and the environment are known to be the same."""
    shifts: Mapping[str, float] = field(default_factory=dict)
    """The log change of each calibration time."""
    contention: float = 0

    @classmethod
    def of(cls, a: Mapping[str, float], b: Mapping[str, float], is_unchanged: bool) -> "Conditions":
        """`a` and `b` are the two results' `calibration`."""
        return cls(is_unchanged, confirmation.shifts(b, a), b.get("contention", 0))

    def busy_host_explains(self, estimate: Estimate) -> bool:
        """True if nothing has changed, and the host was busy enough to cause the slowdown."""
        if not self.is_unchanged:
            return False
        # Treat A's value as a baseline of one run, and B's value as its only re-run.
        rule, before, after = estimate.rule, estimate.before, estimate.after
        baseline = Baseline(rule, before, rule.prior, rise=0, fall=0, latest=[before], pending=[])
        rerun = Rerun(after, False, False, shifts=dict(self.shifts), contention=self.contention)
        change = SuspectedChange(baseline, after, side=1)
        return attribution.host_can_explain(change, [rerun])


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
