"""Judging a job against the tracked baseline.

The job was screened and its suspects were re-run when it ended. Its alerts therefore decide the
outcomes, and the intervals only inform: a second opinion here could contradict `run`.
"""

import math
from collections.abc import Sequence

from warpwatch_orchestrator.detection.alert import Alert, Change
from warpwatch_orchestrator.detection.baseline import Baseline
from warpwatch_orchestrator.detection.phrases import heading
from warpwatch_orchestrator.gate.comparison import Outcome, Row
from warpwatch_orchestrator.gate.intervals import SMALLEST, Estimate, noise_of, sigmas_for
from warpwatch_orchestrator.gate.measured import Reading
from warpwatch_orchestrator.gate.pairing import Pair
from warpwatch_orchestrator.gate.rows import compared_row, metrics_of, uncompared_row


def judge_job(pairs: Sequence[Pair], alerts: Sequence[Alert], *, is_judged: bool) -> list[Row]:
    """A is the last tracked job of the same spec. It only tells what B should have."""
    told = {
        change.series: (outcome, heading(alert).lower())
        for alert in alerts
        for change in alert.changes
        if (outcome := _outcome_in(alert, change))
    }
    rows, matches = [], []
    for pair in pairs:
        for metric, a, b in metrics_of(pair):
            if metric and b and b.baseline:
                judged = told.get(b.series) or _unalerted(b, b.baseline, is_judged)
                matches.append((pair.cell, metric, _estimate(b, b.baseline), judged))
            else:
                is_new = a and b and a.method == b.method
                rows.append(uncompared_row(pair, metric, None if is_new else a, b))
    sigmas = sigmas_for([estimate for _, _, estimate, _ in matches])
    return rows + [
        compared_row(cell, metric, estimate, sigmas, *judged)
        for cell, metric, estimate, judged in matches
    ]


def _outcome_in(alert: Alert, change: Change) -> Outcome | None:
    rise = (change.after or 0) - (change.before or 0)
    if (-rise if change.better == "higher" else rise) < 0:  # An alert of any kind may hold gains.
        return "better"
    if alert.kind == "regression" and change.confirmed:
        return "worse"
    return "unclear" if alert.kind in ("regression", "machine") else None


def _unalerted(reading: Reading, baseline: Baseline, is_judged: bool) -> tuple[Outcome, str | None]:
    if baseline.side(max(reading.value, SMALLEST)) <= 0 or (reading.was_rerun and is_judged):
        return "same", None
    why = "not judged yet" if reading.was_rerun else "not re-run"
    return "unclear", f"above its usual range, and {why}"


def _estimate(reading: Reading, baseline: Baseline) -> Estimate:
    of_level = baseline.noise / math.sqrt(max(len(baseline.latest), 1))
    noise = math.hypot(of_level, noise_of(reading, baseline.rule))
    return Estimate(baseline.rule, baseline.level, reading.value, noise)
