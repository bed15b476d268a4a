"""Decides whether a slowdown that re-runs repeat is a regression or is caused by the machine.

A slow calibration shows that the machine is slow, but not that a given cell depends on the slow
part. So the machine is blamed only if the code that set the baseline is slow too. That is known
if a control measured the old code again, or if the code has not changed.

Sizes and shifts are log changes (see `baseline`).
"""

import math
from collections.abc import Sequence
from statistics import median
from typing import Literal

from . import confirmation
from .confirmation import MIN_RERUNS, Outcome, Rerun, SuspectedChange

Changed = Literal["nothing", "code", "environment"]
"""What is recorded to differ from the baseline. With `environment`, the code may differ too."""

LOAD = "load"
"""A key of `faults`: the host was busy, although its calibrations took their usual time."""

# Another process on the same physical core or memory bus can halve a cell's speed. Neither the
# scheduler nor the calibration shows by how much.
_UNSEEN_LOAD = math.log(2)
# A smaller calibration shift, contention or range of re-runs is not a sign of a busy host.
_NOTICEABLE = 0.03
# Re-runs are erratic if their range is more than this fraction of the slowdown.
_ERRATIC = 1 / 3


def attribute(
    outcome: Outcome,
    change: SuspectedChange,
    reruns: Sequence[Rerun],
    changed: Changed,
    control: Literal["alike", "undecided"] | None,
    *,
    host_may_be_the_cause: bool,
) -> Outcome:
    """Returns the final outcome of a slowdown that no control has confirmed.

    `outcome` comes from `confirmation.decide`. `control` is None if no control could be run.
    """
    if is_the_old_code(changed, control):
        return "calibration" if outcome == "confirmed" and host_may_be_the_cause else outcome
    if confirmation.gpu_may_be_the_cause(change, reruns):
        return "unconfirmed"
    # A control that ran did not confirm the slowdown, which is a reason for doubt.
    is_doubtful = control is not None or _is_erratic(change, reruns) or _tracks_host(change, reruns)
    return "unconfirmed" if host_may_be_the_cause and is_doubtful else "confirmed"


def is_the_old_code(changed: Changed, control: str | None) -> bool:
    """True if the code that set the baseline shows the change too, in the same environment."""
    return changed == "nothing" or (changed == "code" and control == "alike")


def host_can_explain(change: SuspectedChange, reruns: Sequence[Rerun]) -> bool:
    """True if the host was busy or unsteady enough to cause a slowdown of this size.

    The host must show a disturbance. It then explains the time spent waiting for a core, and also
    its calibration's shift or a factor of two, whichever is larger.
    """
    measured = change.measured(reruns)
    if not measured or "host" not in change.baseline.rule.calibrations:
        return False
    is_disturbed = _is_erratic(change, reruns) or any(
        max(abs(rerun.shifts.get("host", 0)), rerun.contention) > _NOTICEABLE for rerun in reruns
    )
    unexplained = (
        # The first two terms are the slowdown without the time spent waiting for a core.
        size + math.log1p(-rerun.contention) - max(rerun.shifts.get("host", 0), _UNSEEN_LOAD)
        for rerun, size in measured
    )
    return is_disturbed and median(unexplained) <= change.min_change()


def is_faster_host(change: SuspectedChange, changed: Changed) -> bool:
    """True if an improvement in a time that depends on the host is best explained by the host.

    A shared host can stay at a higher speed for all of a job's re-runs. A recovery is believed.
    """
    return (
        changed == "nothing"
        and change.side < 0
        and "host" in change.baseline.rule.calibrations
        and math.isinf(change.recovery_size)
        and change.size(change.value) <= _UNSEEN_LOAD
    )


def faults(change: SuspectedChange, reruns: Sequence[Rerun]) -> dict[str, float]:
    """Returns what was wrong with a blamed machine: its slow calibrations, or else its load."""
    return confirmation.faults(change, reruns) or {LOAD: median(r.contention for r in reruns)}


def _is_erratic(change: SuspectedChange, reruns: Sequence[Rerun]) -> bool:
    """True if the re-runs vary widely. Slower code is equally slow in every process."""
    sizes = sorted(change.sizes(reruns))
    kept = sizes[:-1] if len(sizes) > MIN_RERUNS else sizes  # The largest may be an outlier.
    return kept[-1] - kept[0] > max(_ERRATIC * median(sizes), _NOTICEABLE)


def _tracks_host(change: SuspectedChange, reruns: Sequence[Rerun]) -> bool:
    """True if the host is far slower than usual, and each re-run is slower by about as much."""
    return "host" in confirmation.faults(change, reruns) and all(
        abs(size - rerun.shifts.get("host", 0)) < _ERRATIC * rerun.shifts.get("host", 0)
        for rerun, size in change.measured(reruns)
    )
