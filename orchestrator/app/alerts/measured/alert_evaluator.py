"""Decides what each suspect's outcome means for the series' history and for the alerts.

This module only reads. `finish_job` stores the `Evaluation` that it returns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from sqlalchemy import Connection

from warpwatch.model.api.alert import AlertKind, Control
from warpwatch_orchestrator.analysis.detection import attribution, confirmation, recovery
from warpwatch_orchestrator.analysis.detection.baseline import UNCONFIRMED_EXCESS
from warpwatch_orchestrator.analysis.detection.confirmation import Outcome, SuspectedChange
from warpwatch_orchestrator.analysis.detection.rerun_tracker import Suspect
from warpwatch_orchestrator.analysis.detection.screen import RUNS_TO_CONFIRM
from warpwatch_orchestrator.analysis.explanation.alert_titles import MACHINE_DOUBT, merge_base_doubt
from warpwatch_orchestrator.analysis.trials.merge_base import BaseComparison
from warpwatch_orchestrator.model.alerts import Finding, ReportedChange
from warpwatch_orchestrator.model.history import Marks, PointKey, Value, as_new_level, place_of
from warpwatch_orchestrator.store.alerts.judged_cells import baseline_runs
from warpwatch_orchestrator.store.alerts.reported_changes import live_changes
from warpwatch_orchestrator.store.series import marks

from .confirmation import Confirmation
from .steps import ConfirmedStep

# An improvement over a series' first values is reported only from this log change on.
_MIN_EARLY_GAIN = 0.4
_KIND_BY_SIDE: dict[int, AlertKind] = {1: "regression", -1: "improvement", 0: "failure"}


@dataclass
class Evaluation:
    """Everything that judging one job should change."""

    findings: list[Finding] = field(default_factory=list)
    """The suspects' changes that no alert has reported yet."""
    drifts_and_silences: list[Finding] = field(default_factory=list)
    confirmed: list[ReportedChange] = field(default_factory=list)
    recovered: list[ReportedChange] = field(default_factory=list)
    marks: Marks = field(default_factory=dict)
    steps: list[ConfirmedStep] = field(default_factory=list)
    is_in_doubt: bool = False
    """True if a slowdown or a failure could not be decided, or was caused by the machine."""


class AlertEvaluator:
    """Builds one job's `Evaluation`. Create it inside the `judge_transaction`."""

    def __init__(self, connection: Connection, evidence: Confirmation) -> None:
        self._connection, self._evidence, self._job = connection, evidence, evidence.screening.job
        self._is_tracked, self._place = self._job.purpose == "tracked", place_of(self._job)
        # Read again, because another job may have been judged while the suspects were re-run.
        self._live = live_changes(connection, self._job.project_id) if self._is_tracked else {}
        self._result = Evaluation()

    def evaluate(self) -> Evaluation:
        screening, result = self._evidence.screening, self._result
        still_live = {change.id for changes in self._live.values() for change in changes}
        result.recovered += [change for change in screening.recovered if change.id in still_live]
        for value in screening.back_to_usual:
            result.marks |= dict.fromkeys(self._pending(value), "stray")
        for suspect in screening.suspects:
            outcome = self._evidence.outcome(suspect)
            if comparison := self._evidence.at_merge_base.get(suspect):
                self._add_merge_base_comparison(suspect, comparison)
            elif suspect.value and suspect.change:
                self._add_value(suspect, suspect.value, suspect.change, outcome)
            else:
                self._add_failure(suspect, outcome)
        for finding in screening.drifts_and_silences:
            if all(c.watched_as != finding.kind for c in self._reported(finding)):
                result.drifts_and_silences.append(finding)
        return result

    def _add_value(
        self, suspect: Suspect, value: Value, change: SuspectedChange, outcome: Outcome
    ) -> None:
        """Marks a suspect value according to its outcome, and adds its finding if it has one."""
        result, evidence, baseline = self._result, self._evidence, change.baseline
        finding, reruns = self._finding(suspect), evidence.reruns[suspect]
        live, is_worse = self._reported(finding), change.side > 0
        pending = self._pending(value) if baseline.pending else []
        if not (pending and confirmation.continues_pending(change, outcome)):
            # Any pending values were outliers, so their unconfirmed alerts end.
            result.marks |= dict.fromkeys(pending, "stray")
            unconfirmed = (reported for reported in live if not reported.confirmed)
            result.recovered += [c for c in unconfirmed if c.can_be_undone_at(self._place)]
            pending, live = [], [reported for reported in live if reported.confirmed]
        repeats = [r.value for r in reruns if r.value is not None and not r.is_elsewhere]
        after = median([*(baseline.pending if pending else ()), value.value, *repeats])
        if finding.control and finding.control.change and evidence.rests_on_its_control(suspect):
            after = baseline.value_after(finding.control.change)
        finding = replace(finding, before=baseline.level, after=after, size=baseline.change(after))
        if outcome == "unconfirmed" and len(pending) + 1 >= RUNS_TO_CONFIRM:
            outcome = "confirmed" if abs(finding.size) > change.min_change() else "slight"
            result.marks |= dict.fromkeys(pending, None)  # They enter the baseline.
        if outcome == "confirmed" and is_worse and evidence.lacks_merge_base(suspect):
            self._add_without_merge_base(finding)
        elif outcome == "confirmed":
            result.marks |= as_new_level([*pending, value.key])
            step = ConfirmedStep(value, baseline, after)
            result.steps.append(step)
            self._add_step(suspect, change, step, finding, live)
        elif outcome == "unconfirmed":
            result.marks[value.key] = "pending"
            doubt = MACHINE_DOUBT if confirmation.repeats(change, reruns) else None
            result.is_in_doubt |= is_worse and (change.excess > 1 or doubt is not None)
            is_new = all(c.confirmed for c in live) and not evidence.awaits_more_runs(suspect)
            if is_new and is_worse and change.excess > UNCONFIRMED_EXCESS:
                result.findings.append(replace(finding, confirmed=False, doubt=doubt))
        elif outcome == "outlier":
            result.marks[value.key] = "stray"
        elif outcome in ("gpu", "calibration") and is_worse:
            result.marks[value.key] = "machine"
            control = evidence.controls.get(suspect)
            if self._is_tracked or not (control and control.clears_the_code):
                faults = attribution.faults(change, reruns) if outcome == "calibration" else {}
                self._blame_machine(replace(finding, faults=faults), live)

    def _add_step(
        self,
        suspect: Suspect,
        change: SuspectedChange,
        step: ConfirmedStep,
        finding: Finding,
        live: Sequence[ReportedChange],
    ) -> None:
        """Handles a confirmed step. It may confirm an alert, undo one, or be reported already."""
        baseline, side, min_change = change.baseline, change.side, change.min_change()
        if unconfirmed := [reported for reported in live if not reported.confirmed]:
            self._result.confirmed += unconfirmed
            return
        undone_levels = []
        for reported in (c for c in live if c.watched_as != "machine"):
            before, after = reported.levels
            size, remaining = baseline.change(after, before), baseline.change(step.after, before)
            if size * side > 0:  # The same direction: this may be the same step again.
                difference = abs(baseline.change(step.after, after))
                is_same_step = difference < min(min_change, abs(size) / 2)
                if reported.watched_as == "regression" and is_same_step:
                    return
            elif reported.can_be_undone_at(self._place) and recovery.is_undone(
                -side * remaining, abs(size), min_change
            ):
                self._result.recovered.append(reported)
                undone_levels.append(before)
        if undone_levels:  # Only the part that goes beyond the recovery is a new change.
            origin = (max if side > 0 else min)(undone_levels, key=baseline.change)
            finding = replace(finding, before=origin, size=baseline.change(step.after, origin))
            is_new = side * finding.size > recovery.OVERSHOOT * baseline.min_change(side)
        else:
            is_new = side * finding.size > 0 or self._evidence.rests_on_its_control(suspect)
        if not is_new or _is_early_gain(suspect, change, side * finding.size):
            return
        # A small step may have looked like noise at first. Then its cause lies further back.
        if count := baseline.runs_near(step.after):
            usual = baseline_runs(self._connection, step.value, self._place, count + 1)
            finding = replace(finding, before_result=usual[-1].result)
        self._result.findings.append(finding)

    def _add_failure(self, suspect: Suspect, outcome: Outcome) -> None:
        result, finding = self._result, self._finding(suspect)
        failures = [c for c in self._reported(finding) if c.watched_as == "failure"]
        if outcome == "gpu":
            self._blame_machine(finding, self._reported(finding))
        elif outcome == "outlier":
            result.recovered += [change for change in failures if not change.confirmed]
        elif outcome == "confirmed" and self._evidence.lacks_merge_base(suspect):
            self._add_without_merge_base(finding)
        elif failures:
            result.confirmed += [change for change in failures if not change.confirmed]
        else:
            result.is_in_doubt |= outcome == "unconfirmed"
            result.findings.append(replace(finding, confirmed=outcome == "confirmed"))

    def _add_merge_base_comparison(self, suspect: Suspect, comparison: BaseComparison) -> None:
        """Adds a finding only if the branch differs from its merge base, measured beside it."""
        if comparison.outcome == "same" and suspect.value and suspect.side > 0:
            self._result.marks[suspect.value.key] = "machine"
        if comparison.outcome in ("same", "inherited"):
            return
        job, base = self._evidence.origins[suspect].job, self._job.merge_base
        control = Control(job, "code", comparison.rounds, None, merge_base=base)
        finding = replace(self._finding(suspect), merge_base_results=comparison.results)
        if suspect.change:
            before, after = comparison.before, comparison.after
            assert before is not None and after is not None
            size = suspect.change.baseline.change(after, before)
            kind: AlertKind = "regression" if comparison.outcome == "worse" else "improvement"
            finding = replace(finding, kind=kind, before=before, after=after, size=size)
            control = replace(control, change=after / before - 1 if before else None)
        self._result.findings.append(replace(finding, control=control))

    def _add_without_merge_base(self, finding: Finding) -> None:
        """Reports a branch's change as unconfirmed, because the tracked branch may have made it."""
        self._result.is_in_doubt = True
        doubt = merge_base_doubt(self._job.merge_base)
        self._result.findings.append(replace(finding, confirmed=False, doubt=doubt))

    def _blame_machine(self, finding: Finding, live: Sequence[ReportedChange]) -> None:
        self._result.is_in_doubt = True
        if not any(c.alert.kind == "machine" and c.alert.subject == finding.worker for c in live):
            self._result.findings.append(replace(finding, kind="machine"))

    def _finding(self, suspect: Suspect) -> Finding:
        """Returns the suspect as a finding, without the size of its change."""
        run, control = suspect.run, self._evidence.controls.get(suspect)
        return Finding(
            _KIND_BY_SIDE[suspect.side],
            run.history_cell,
            run.result,
            suspect.before_result,
            suspect.value,
            reruns=self._evidence.rerun_values(suspect),
            reason=None if suspect.change else run.failure_text,
            worker=run.worker,
            control=control.evidence if control else None,
        )

    def _reported(self, finding: Finding) -> list[ReportedChange]:
        """Returns the live changes about the same series, or the same whole cell."""
        return [c for c in self._live.get(finding.cell, ()) if c.is_about(finding.value)]

    def _pending(self, value: Value) -> list[PointKey]:
        if not self._is_tracked:
            return []
        return marks.pending_before(self._connection, value, self._place)


def _is_early_gain(suspect: Suspect, change: SuspectedChange, size: float) -> bool:
    """True for an improvement that becomes the baseline without an alert.

    Outliers are slow, so the first one or two values of a noisy metric are often followed by a
    faster one. That is reported only if it is large, and is in the time of the device itself.
    """
    baseline = change.baseline
    if change.side > 0 or len(baseline.latest) >= RUNS_TO_CONFIRM or not baseline.rule.prior:
        return False
    # Only a GPU cell has the `compute` calibration.
    device_time = "gpu_time" if "compute" in suspect.run.calibration else "wall_time"
    return size < _MIN_EARLY_GAIN or suspect.metric != device_time
