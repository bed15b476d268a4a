"""Compares one job with the tracked baseline.

When the job ended, it was screened and its suspects were re-run. Its alerts therefore decide the
outcomes, and the intervals are only for information. A second test here could contradict `run`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from warpwatch.model.api.alert import Alert, Change, Verdict
from warpwatch.model.api.comparison import RowOutcome
from warpwatch_orchestrator.analysis.detection.baseline import Baseline
from warpwatch_orchestrator.analysis.explanation.phrases import heading
from warpwatch_orchestrator.analysis.trials import paired
from warpwatch_orchestrator.analysis.trials.control import NEW, OLD
from warpwatch_orchestrator.analysis.trials.merge_base import BASE
from warpwatch_orchestrator.analysis.trials.rounds import Rounds

from .intervals import SMALLEST, Estimate, noise_of, sigmas_for
from .measured_cells import CellPair, MeasuredCell, Reading
from .rows import JudgedRow, compared_row, metrics_of, uncompared_row

_CONTROL_NOTES = {
    BASE: "A is the merge base, measured in rounds with B",
    OLD: "A is the last good run, measured again in rounds with B",
}
_VERDICTS: dict[RowOutcome, Verdict] = {"worse": "fail", "unclear": "no verdict"}
_NOTES_BY_MARK = {
    "machine": "the machine was slow",
    "pending": "its re-runs were not conclusive",
}


@dataclass(frozen=True)
class ScreeningResult:
    """What screening and confirmation found when the job ended."""

    alerts: Sequence[Alert]
    is_over: bool
    """False while the job is still being screened or re-run."""
    verdict: Verdict | None
    controls: Rounds
    """The rounds in which older code was measured again, alternating with the job's code."""


class _Outcome(NamedTuple):
    outcome: RowOutcome
    note: str | None
    verdict: Verdict = "pass"


def judge_job(pairs: Sequence[CellPair], screening: ScreeningResult) -> list[JudgedRow]:
    """The rows of job B. Side A is an earlier job, and only shows which cells B should have."""
    alerted = {
        change.series: _Outcome(outcome, heading(alert).lower(), _VERDICTS.get(outcome, "pass"))
        for alert in screening.alerts
        for change in alert.changes
        if (outcome := _outcome_in(alert, change))
    }
    rows, matches, has_controls = [], [], screening.controls.count() > 0
    for pair in pairs:
        for metric, a, b in metrics_of(pair):
            if metric and b and b.baseline:
                estimate, note, rounds = None, None, None
                if has_controls:
                    estimate, note, rounds = _against_control(
                        pair.cell, metric, b.baseline, screening.controls
                    )
                # An alert's change is from the baseline, unless it is from a merge base.
                is_alerted_from_baseline = b.series in alerted and note != _CONTROL_NOTES[BASE]
                if estimate is None or is_alerted_from_baseline:
                    estimate, note, rounds = _estimate(b, b.baseline), None, None
                judged = alerted.get(b.series) or _outcome_without_alert(
                    b, estimate, note, screening
                )
                matches.append((pair, metric, estimate, judged, rounds))
            else:
                # If B's value has no baseline, A's value of the same method cannot replace one.
                is_new = a and b and a.method == b.method
                rows.append(uncompared_row(pair, metric, None if is_new else a, b))
    sigmas = sigmas_for([estimate for _, _, estimate, _, _ in matches])
    for pair, metric, estimate, judged, rounds in matches:
        row = compared_row(pair, metric, estimate, sigmas, judged.outcome, judged.note)
        row.verdict, row.rounds = judged.verdict, rounds
        rows.append(row)
    return rows


def _outcome_in(alert: Alert, change: Change) -> RowOutcome | None:
    """The outcome of a value that is in an alert, or None if the alert does not decide it."""
    rise = (change.after or 0) - (change.before or 0)
    is_gain = rise > 0 if change.better == "higher" else rise < 0
    if is_gain:  # An alert of any kind may hold gains.
        return "better"
    if alert.kind == "regression" and change.confirmed:
        return "worse"
    return "unclear" if alert.kind in ("regression", "machine") else None


def _outcome_without_alert(
    reading: Reading, estimate: Estimate, control_note: str | None, screening: ScreeningResult
) -> _Outcome:
    """The outcome of a value that is in no alert.

    `control_note` is given if the estimate comes from a control instead of the baseline.
    """
    baseline = reading.baseline
    assert baseline is not None
    side = baseline.side(max(reading.value, SMALLEST))
    if not side and not estimate.is_large:
        return _Outcome("same", control_note)
    is_above = side * baseline.rule.sign > 0  # For a rate, a worse value is below the band.
    where = "above its usual range" if is_above else "below its usual range"
    if side > 0 and not (reading.was_rerun and screening.is_over):
        note = f"{where}, and {_why_unconfirmed(reading, screening)}"
        return _Outcome("unclear", note, "no verdict")
    if side > 0 and reading.mark in _NOTES_BY_MARK and screening.verdict != "pass":
        return _Outcome("unclear", f"{where}; {_NOTES_BY_MARK[reading.mark]}", "no verdict")
    if side < 0 and not control_note and -estimate.step > baseline.min_change(-1):
        if reading.was_rerun and reading.mark != "stray":
            return _Outcome("better", None)
        return _Outcome("unclear", f"{where}, and {_why_unconfirmed(reading, screening)}")
    if estimate.is_large:  # Screening found this to be noise, so the row passes.
        return _Outcome("unclear", control_note or "too noisy to tell")
    return _Outcome("same", control_note)


def _why_unconfirmed(reading: Reading, screening: ScreeningResult) -> str:
    if not reading.was_rerun:
        return "not measured again"
    return "its re-runs disagree" if screening.is_over else "not judged yet"


def _against_control(
    cell: MeasuredCell, metric: str, baseline: Baseline, controls: Rounds
) -> tuple[Estimate | None, str | None, int | None]:
    """If older code ran alternately with the cell: the change from it, a note, and the rounds."""
    for arm, note in _CONTROL_NOTES.items():
        if steps := controls.steps(arm, NEW, cell.position, metric):
            rule, before = baseline.rule, controls.level(arm, cell.position, metric)
            difference = paired.paired_with_rule(rule, list(steps.values()))
            after = difference.applied_to(before, rule)
            return Estimate(rule, before, after, difference.error), note, len(steps)
    return None, None, None


def _estimate(reading: Reading, baseline: Baseline) -> Estimate:
    error_of_level = baseline.noise / math.sqrt(max(len(baseline.latest), 1))
    noise = math.hypot(error_of_level, noise_of(reading, baseline.rule))
    return Estimate(baseline.rule, baseline.level, reading.value, noise)
