"""Writes `Alert.proof`: the sentence that says why a change is, or is not yet, known to be real.

The sentence is not stored. It is derived each time that an alert is read.
"""

from dataclasses import dataclass

from warpwatch.model.api.alert import Alert
from warpwatch.model.units import show_count


@dataclass(frozen=True)
class RerunCounts:
    """Counts over all of an alert's changed values. `Alert.changes` may hold only the first few."""

    values: int = 0
    rerun: int = 0
    """How many of the values have at least one re-run."""
    fewest: int = 0
    """`fewest` and `most` are the smallest and largest number of re-runs among those."""
    most: int = 0


def proof_of(alert: Alert, counts: RerunCounts) -> str | None:
    """Returns the sentence, or None for a silence and for an alert whose job was deleted."""
    if alert.kind == "silence" or alert.job is None:
        return None
    if alert.kind == "drift":
        return "all of the latest runs show it"
    if alert.imported:
        if alert.confirmed:
            return "later imported runs show it too"
        return "not confirmed yet: imported results cannot be re-run, so later imports will decide"
    if not alert.confirmed and alert.explanation.doubt:
        return f"not confirmed yet: {alert.explanation.doubt}"
    if counts.rerun:
        reruns = _show_reruns(counts)
        return reruns if alert.confirmed else f"not confirmed yet: {reruns}, which is not enough"
    if not alert.confirmed:
        return "not confirmed yet: it was not measured again"
    return "later runs show it too" if counts.values else "it failed again"


def _show_reruns(counts: RerunCounts) -> str:
    times = show_count(counts.most, "time")
    if counts.fewest < counts.most:
        times = f"{counts.fewest} to {times}"
    if counts.rerun == counts.values:
        return f"each value was re-run {times}, in new processes"
    verb = "was" if counts.rerun == 1 else "were"
    return f"{counts.rerun:,} of its {counts.values:,} values {verb} re-run {times}"
