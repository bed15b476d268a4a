"""Judges a measured series again, from its stored values and re-runs. Nothing is measured."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median

from warpwatch_orchestrator.analysis.detection import confirmation, recovery
from warpwatch_orchestrator.analysis.detection.baseline import Baseline
from warpwatch_orchestrator.analysis.detection.confirmation import Rerun, SuspectedChange
from warpwatch_orchestrator.analysis.detection.level_changes import LevelChange, SeriesToJudge
from warpwatch_orchestrator.analysis.detection.screen import RUNS_TO_CONFIRM
from warpwatch_orchestrator.analysis.detection.whole_history import SeriesJudge


class RerunJudge(SeriesJudge):
    """A suspect's re-runs decide it. If it has too few, the values that follow it decide."""

    def __init__(self, series: SeriesToJudge, reruns: Mapping[int, Sequence[Rerun]]) -> None:
        """`reruns` are by position."""
        super().__init__(series)
        self._reruns = reruns

    def _judge(self, position: int, baseline: Baseline | None, *, is_decided: bool) -> None:
        reruns, value = self._reruns.get(position), self._values[position]
        if is_decided or not (reruns and baseline and (suspect := self._suspect(baseline, value))):
            super()._judge(position, baseline, is_decided=is_decided)
            return
        outcome = confirmation.decide(suspect, reruns)
        if outcome is None and confirmation.repeats(suspect, reruns):
            outcome = "confirmed"
        if outcome in (None, "unconfirmed"):
            super()._judge(position, baseline, is_decided=False)
            return
        if outcome != "confirmed" or not confirmation.continues_pending(suspect, outcome):
            self._reject_pending()
        if outcome == "confirmed":
            super()._judge(position, baseline, is_decided=True)
        elif outcome == "slight":
            self._recent.add(value)
        else:
            self._marks[position] = "stray"

    def _suspect(self, baseline: Baseline, value: float) -> SuspectedChange | None:
        befores = (change.before for change in self._regressions)
        return recovery.suspected_change(baseline, value, befores) if baseline.latest else None

    def _pending_change(self, baseline: Baseline) -> LevelChange:
        change = super()._pending_change(baseline)
        repeats = (r.value for r in self._reruns.get(change.last, ()) if not r.is_elsewhere)
        values = [*(self._values[i] for i in self._pending), *(v for v in repeats if v is not None)]
        return replace(change, after=median(values), size=baseline.change(median(values)))

    def _start_level(self, change: LevelChange, baseline: Baseline) -> None:
        """A return to the level of a regression that has not recovered is not reported again."""
        is_reported = change.kind == "regression" and any(
            abs(baseline.change(change.after, live.after))
            < min(baseline.min_change(1), live.size / 2)
            for live in self._regressions
        )
        super()._start_level(change, baseline)
        if is_reported:
            self._regressions.remove(change)
            self.judgement.changes.remove(change)

    def _runs_needed(self, change: LevelChange) -> int:
        return RUNS_TO_CONFIRM

    def _is_recheck_due(self) -> bool:
        return False
