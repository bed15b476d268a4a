"""Judges a series as it was and as it is after a correction, and finds what must be stored."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median

from warpwatch.model.api.series import Mark
from warpwatch_orchestrator.analysis.detection import drift
from warpwatch_orchestrator.analysis.detection.confirmation import MIN_RERUNS, Rerun
from warpwatch_orchestrator.analysis.detection.level_changes import (
    LevelChange,
    PinAt,
    SeriesToJudge,
)
from warpwatch_orchestrator.analysis.detection.screen import RECENT
from warpwatch_orchestrator.analysis.detection.whole_history import (
    LOOK_BACK,
    SeriesJudge,
    run_judges,
)
from warpwatch_orchestrator.model.alerts import Finding, ReportedChange
from warpwatch_orchestrator.model.history import HISTORY_DEPTH, Marks, Pin, Value, as_new_level
from warpwatch_orchestrator.model.metric_rules import Rule

from .episodes import Edit, Episode, edits_between
from .rerun_judge import RerunJudge

CONTEXT = LOOK_BACK + RECENT
"""The fewest values to read before the first one that leaves or enters a series."""
# The position of a result that is older than the values that were read.
_EARLIER = -1


@dataclass(frozen=True)
class SeriesPast:
    """A series' values from before the correction and from after it, together in history order."""

    named: Value
    """Names the series. Its result and value are not used."""
    cell: int
    rule: Rule
    results: Sequence[int]
    values: Sequence[float]
    marks: Mapping[int, Mark]
    """The stored marks, by result."""
    start: int
    """The position to judge from. It is 0 if these are all the series' values."""
    pin: Pin | None
    reported: Sequence[ReportedChange]
    is_imported: bool
    """True if warpwatch measured none of the values."""
    reruns: Mapping[int, Sequence[Rerun]]
    backfilled: Collection[int]
    """The results of backfills. They start a level without re-runs, and raise no alert."""

    @cached_property
    def positions(self) -> dict[int, int]:
        return {result: position for position, result in enumerate(self.results)}


@dataclass
class Revision:
    """What to store after a correction."""

    marks: Marks = field(default_factory=dict)
    pins: dict[tuple[int, str], Pin | None] = field(default_factory=dict)
    """By series and method. None removes a pin."""
    edits: list[Edit] = field(default_factory=list)
    first_results: list[int] = field(default_factory=list)
    """The results that have become, or have ceased to be, the first of their series."""


def revise(
    pasts: Sequence[SeriesPast], removed: Collection[int], added: Collection[int], out: Revision
) -> None:
    """Adds to `out` what changes when the `removed` results leave and the `added` ones enter."""
    sides = [(_Side(past, absent=added), _Side(past, absent=removed)) for past in pasts]
    run_judges([side.judge for pair in sides for side in pair])
    for past, (old, new) in zip(pasts, sides, strict=True):
        episodes = [list(side.episodes()) for side in (old, new)]
        positions = {**past.positions, **dict.fromkeys(_earlier_results(past), _EARLIER)}
        edits = list(edits_between(episodes[0], episodes[1], past.reported, positions))
        marks, pin = _changed_marks(past, old, new), _pin(past, old, new)
        out.marks |= {(result, past.named.series): mark for result, mark in marks.items()}
        if accepted := _accepted_level(edits):  # It stays the baseline.
            pending = (result for result, mark in new.marks.items() if mark == "pending")
            out.marks |= as_new_level([(result, past.named.series) for result in pending])
            pin = accepted
        if pin != past.pin:
            out.pins[past.named.series_key] = pin
        out.edits += edits
        if not past.start and old.results[:1] != new.results[:1]:
            out.first_results += [*old.results[:1], *new.results[:1]]


class _Side:
    """The series without its `absent` results, and its judgement once `judge` has run."""

    def __init__(self, past: SeriesPast, absent: Collection[int]) -> None:
        self._past = past
        kept = [i for i, result in enumerate(past.results) if result not in absent]
        self.results = [past.results[i] for i in kept]
        self.values = [past.values[i] for i in kept]
        self._earlier = {c: _as_level_change(c, past.rule) for c in _unrecovered_at_start(past)}
        decided = {
            i: past.marks[r] for i, r in enumerate(self.results[: past.start]) if r in past.marks
        }
        accepted = {c.result for c in past.reported if _is_accepted(c)}
        for position, result in enumerate(self.results):
            if result in accepted and past.marks.get(result) == "start":
                decided[position] = "start"
        live = list(self._earlier.values())
        series = SeriesToJudge(self.values, past.rule, decided, _first_pin(past), past.start, live)
        self.judge = SeriesJudge(series) if past.is_imported else RerunJudge(series, self._reruns())

    def _reruns(self) -> dict[int, Sequence[Rerun]]:
        reruns = {}
        for position, result in enumerate(self.results):
            if result in self._past.reruns:
                reruns[position] = self._past.reruns[result]
            elif result in self._past.backfilled and self._past.marks.get(result) != "stray":
                reruns[position] = [Rerun(self.values[position], False, False, {})] * MIN_RERUNS
        return reruns

    @cached_property
    def marks(self) -> dict[int, Mark]:
        """By result."""
        return {self.results[i]: mark for i, mark in self.judge.judgement.marks.items()}

    @cached_property
    def pin(self) -> tuple[int, float] | None:
        """The pin's result and value."""
        pin = self.judge.judgement.pin
        return (self._result_at(pin.position), pin.value) if pin else None

    def episodes(self) -> Iterator[Episode]:
        past = self._past
        for stored, change in self._earlier.items():
            assert stored.result is not None
            finding = self._finding(change, stored.result, stored.before_result, stored.reruns)
            yield Episode(finding, range(_EARLIER, 0), self._ended_by(change))
        for change in self.judge.judgement.changes:
            first, last = self.results[change.first], self.results[change.last]
            good = self._result_at(change.good)
            reruns = [r.value for r in past.reruns.get(last, ()) if r.value is not None]
            span = range(past.positions.get(good, _EARLIER) + 1, past.positions[last] + 1)
            if change.kind == "drift":  # It builds up slowly, so no one result is its start.
                end = past.positions.get(self._ended_by(change) or 0, len(past.results))
                span, reruns = range(max(past.positions[first] - RECENT, 0), end), []
            is_old = len(self.results) - change.first > HISTORY_DEPTH
            is_news = first not in past.backfilled and not (is_old and change.kind == "improvement")
            finding = self._finding(change, first, good, reruns)
            yield Episode(finding, span, self._ended_by(change), is_news)

    def _finding(
        self, change: LevelChange, result: int, good: int, reruns: Sequence[float]
    ) -> Finding:
        value = self._past.named._replace(result=result, value=change.after)
        amounts = change.before, change.after, change.size, reruns
        return Finding(
            change.kind, self._past.cell, result, good, value, *amounts, confirmed=change.confirmed
        )

    def _ended_by(self, change: LevelChange) -> int | None:
        return None if change.undone is None else self.results[change.undone]

    def _result_at(self, position: int) -> int:
        if position != _EARLIER:
            return self.results[position]
        assert self._past.pin is not None  # Only the stored pin has that position.
        return self._past.pin.result_id


def _is_accepted(change: ReportedChange) -> bool:
    return change.alert.state == "expected" and not change.confirmed


def _level_at_start(past: SeriesPast) -> float:
    counted: list[float] = []
    for result, value in zip(past.results[: past.start], past.values, strict=False):
        if past.marks.get(result) == "start":
            counted = [value]
        elif result not in past.marks:
            counted.append(value)
    return median(counted[-RECENT:] or past.values[:1])


def _earlier_results(past: SeriesPast) -> list[int]:
    """The results of the reported changes that began before `start`."""
    results = (change.result or 0 for change in past.reported if past.start)
    return [r for r in results if past.positions.get(r, _EARLIER) < past.start]


def _unrecovered_at_start(past: SeriesPast) -> list[ReportedChange]:
    """The confirmed slowdowns from before `start` that the series had not recovered from there."""
    if not (earlier := set(_earlier_results(past))):
        return []
    level, found = _level_at_start(past), list[ReportedChange]()
    for change in sorted(past.reported, key=lambda c: (c.ordered_at, c.depth), reverse=True):
        is_slowdown = change.confirmed and change.kind in ("regression", "drift")
        if change.result in earlier and is_slowdown and change.alert.state != "withdrawn":
            before, after = change.levels
            is_slow = past.rule.change(level, before) > past.rule.change(after, before) / 2
            if is_slow or not change.recovered:
                found.append(change)
                level = before if change.kind == "regression" else level
    return found


def _as_level_change(change: ReportedChange, rule: Rule) -> LevelChange:
    before, after = change.levels
    size = rule.change(after, before)
    return LevelChange(change.kind, _EARLIER, _EARLIER, _EARLIER, before, after, size)


def _first_pin(past: SeriesPast) -> PinAt | None:
    """The pin at `start`. If the stored pin has moved since, the level there stands in for it."""
    if not (past.start and past.pin):
        return None
    if past.positions.get(past.pin.result_id, _EARLIER) < past.start:
        return PinAt(_EARLIER, past.pin.value)
    return PinAt(past.start - 1, _level_at_start(past))


def _changed_marks(past: SeriesPast, old: _Side, new: _Side) -> dict[int, Mark | None]:
    """The marks, by result, that the two judgements disagree on, and those of the added results."""
    in_old, in_new = set(old.results), set(new.results)
    differing = {r for r in in_new if r not in in_old or old.marks.get(r) != new.marks.get(r)}
    # A step that was too small to be found here, and that only led back from the removed values.
    has_left_a_level = False
    for result in past.results[past.start :]:
        is_unexplained = past.marks.get(result) == "start" and result not in old.marks
        if result in in_new and has_left_a_level and is_unexplained:
            differing.add(result)
        has_left_a_level = result not in in_new and (has_left_a_level or is_unexplained)
    return {r: new.marks.get(r) for r in differing if new.marks.get(r) != past.marks.get(r)}


def _accepted_level(edits: Sequence[Edit]) -> Pin | None:
    """The level of an `expected` alert that has too few values left to be confirmed."""
    for edit in edits:
        is_expected = edit.stored and edit.stored.alert.state == "expected"
        if is_expected and (found := edit.finding) and not found.confirmed:
            assert found.value is not None and found.after is not None
            return Pin(*found.value.series_key, found.after, found.value.result)
    return None


def _pin(past: SeriesPast, old: _Side, new: _Side) -> Pin | None:
    """The series' new pin. One that a person has set is kept, as far as its result remains."""
    stored, key = past.pin, past.named.series_key
    judged = Pin(*key, new.pin[1], new.pin[0], past.is_imported) if new.pin else None
    if stored is None:
        return judged if old.pin is None else None
    is_removed = stored.result_id in past.positions and stored.result_id not in new.results
    if old.pin and old.pin[0] == stored.result_id:
        if old.pin == new.pin:
            return stored
        if judged is None:
            return None
        judged = replace(judged, derived=stored.derived)
        if math.isclose(old.pin[1], stored.value, rel_tol=1e-9):
            return judged
        offset = past.rule.offset
        ratio = (judged.value + offset) / (old.pin[1] + offset)
        return replace(judged, value=(stored.value + offset) * ratio - offset)
    return _pin_near(past, stored, new) if is_removed else stored


def _pin_near(past: SeriesPast, stored: Pin, new: _Side) -> Pin | None:
    """Moves a pin from a removed result to the last step after it, or to the values before it."""
    position = past.positions[stored.result_id]
    counted = [
        (result, value)
        for result, value in zip(new.results, new.values, strict=True)
        if new.marks.get(result) in (None, "start")
    ]
    starts = [i for i, (result, _) in enumerate(counted) if result in new.marks]
    level = counted[max(starts, default=0) :]
    earlier = [(result, value) for result, value in level if past.positions[result] < position]
    if not (chosen := earlier[-drift.RUNS :] or level[:1]):
        return None
    return replace(stored, value=median(value for _, value in chosen), result_id=chosen[-1][0])
