"""Judges an imported series from its first value to its last.

Imported values cannot be re-run, so later values confirm a change: several suspects in a row on
one side start a new level. The band, the drift rule and the recovery rules are the ones that
measured jobs use. Sizes are log changes (see `baseline`).

The marks, the pin and the changes depend only on the values and their order in history. They do
not depend on when, or in which batches, the values were stored.
"""

import math
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise, takewhile
from statistics import median

from warpwatch.model.api.alert import AlertKind
from warpwatch_orchestrator.model.history import HISTORY_DEPTH, History
from warpwatch_orchestrator.model.metric_rules import Rule

from . import drift, recovery
from .baseline import UNCONFIRMED_EXCESS, Baseline, baselines
from .level_changes import Judgement, LevelChange, PinAt, SeriesToJudge
from .screen import MEDIAN_MOVE, RECENT, RUNS_TO_CONFIRM

# A visit is a stay at another level for at most this many successive runs.
_LONGEST_VISIT = 5
# After this many suspects in a row, the step is decided even if they disagree.
_MAX_PENDING = 2 * _LONGEST_VISIT + 1
# A value that is farther than this from a level is not at that level, however large the step is.
_WIDEST_LEVEL = 0.08
# A step from a short level is checked again when the new level has this many values. It must
# then exceed the threshold by this many standard errors.
_RECHECK_AFTER, _RECHECK_SIGMAS = 20, 3

LOOK_BACK = HISTORY_DEPTH + _MAX_PENDING
"""How many earlier values are needed to resume: those of a baseline, and any that are pending."""


def judge_histories(all_series: Sequence[SeriesToJudge]) -> list[Judgement]:
    """Returns a judgement for each series."""
    return run_judges([SeriesJudge(series) for series in all_series])


def run_judges(judges: Sequence["SeriesJudge"]) -> list[Judgement]:
    """Runs each judge to the end of its series.

    `baselines` is fastest in bulk. So each series runs as a generator until it needs a baseline,
    and the baselines that all the series are waiting for are then computed in one call.
    """
    running = [(judge.run(), judge.rule) for judge in judges]
    answers: list[Baseline | None] = [None] * len(running)
    while running:
        waiting, histories = [], []
        for (generator, rule), answer in zip(running, answers, strict=True):
            with suppress(StopIteration):
                histories.append(generator.send(answer))
                waiting.append((generator, rule))
        running, answers = waiting, baselines(histories, [rule for _, rule in waiting])
    return [judge.judgement for judge in judges]


class _RecentValues:
    """The values that define the present level. With them, most values need no baseline."""

    def __init__(self, rule: Rule) -> None:
        self._offset, self._ratio = rule.offset, 1 + rule.floor
        self.in_order: deque[float] = deque()
        self._sorted: list[float] = []
        self.level = 0.0

    def add(self, value: float) -> None:
        ordered = self._sorted
        if len(ordered) == RECENT:
            del ordered[bisect_left(ordered, self.in_order.popleft())]
        self.in_order.append(value)
        insort(ordered, value)
        self.level = (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2

    def latest_with(self, value: float) -> list[float]:
        """Returns the values that drift is judged from, if `value` comes next."""
        return [*list(self.in_order)[1 - drift.RUNS :], value]

    def is_surely_in_band(self, value: float) -> bool:
        """Any band covers the threshold, and reaches the third farthest value on each side."""
        ordered, level = self._sorted, self.level + self._offset
        if level / self._ratio <= value + self._offset <= level * self._ratio:
            return True
        return len(ordered) > 2 and ordered[2] <= value <= ordered[-3]


class SeriesJudge:
    """Walks through one series and fills in its `judgement`."""

    def __init__(self, series: SeriesToJudge) -> None:
        self.rule, self.judgement, self._change = series.rule, Judgement(), series.rule.change
        self._series, self._values, self._marks = series, series.values, self.judgement.marks
        self._recent = _RecentValues(series.rule)
        self._pending: list[int] = []
        """The positions of the latest values, if they are all suspects on the side `_side`."""
        self._side = 0
        self._in_band: set[int] = set()
        """The pending values that are suspects only because they would undo a regression."""
        self._unconfirmed: LevelChange | None = None
        live = series.live_changes
        self._regressions = [change for change in live if change.kind == "regression"]
        """The regressions that have not recovered."""
        self._drift = next((change for change in live if change.kind == "drift"), None)
        steps = (change for change in live if change.kind != "drift")
        self._last_step = max(steps, key=lambda change: change.first, default=None)

    def run(self) -> Generator[History, Baseline | None, None]:
        """Judges each value. When it needs a baseline, it yields a history and is sent one."""
        decided, pin_to_keep = self._series.decided, self._series.pin
        self._restore_earlier_values()
        if pin_to_keep and pin_to_keep.position < self._series.start:
            self.judgement.pin, pin_to_keep = pin_to_keep, None
        for position in range(self._series.start, len(self._values)):
            value, mark = self._values[position], decided.get(position)
            if mark == "stray":
                self._marks[position] = mark
            elif not self._recent.in_order:
                self._recent.add(value)
            elif mark or self._needs_baseline(value):
                baseline = yield self._history_before(position)
                self._judge(position, baseline, is_decided=mark == "start")
            else:
                self._accept_as_usual(position)
            if pin_to_keep and position >= pin_to_keep.position and not self._pending:
                self.judgement.pin, pin_to_keep = pin_to_keep, None
                self._end_drift(position)
        if pin_to_keep:
            self.judgement.pin = pin_to_keep
        if self._unconfirmed:
            self.judgement.changes.append(self._unconfirmed)

    def _restore_earlier_values(self) -> None:
        counted: list[float] = []
        for position in range(self._series.start):
            if mark := self._series.decided.get(position):
                self._marks[position] = mark
            if mark == "start":
                counted = []
            if mark in (None, "start"):
                counted.append(self._values[position])
        for value in counted[-RECENT:]:
            self._recent.add(value)

    def _needs_baseline(self, value: float) -> bool:
        """False if the value is surely usual, and can neither end a change nor show drift."""
        recent = self._recent
        if not recent.is_surely_in_band(value) or self._is_recheck_due():
            return True
        for change in self._regressions:
            way_back = self._change(change.before, recent.level)
            is_level_back = way_back > -self._change(change.after, change.before) / 2
            if is_level_back or self._change(value, recent.level) < way_back / 2:
                return True
        if not (pin := self.judgement.pin):
            return False
        if self._drift:  # A drift ends within half the limit, which is under half its size.
            return self._change(median(recent.latest_with(value)), pin.value) < self._drift.size / 2
        limit = drift.min_limit(self.rule)
        if self._change(value, pin.value) <= limit / 2:
            return False
        return self._change(median(recent.latest_with(value)), pin.value) > limit

    def _history_before(self, position: int) -> History:
        first = max(position - HISTORY_DEPTH, 0)
        # The marks were added in the order of their positions.
        inside = takewhile(lambda marked: marked >= first, reversed(self._marks))
        marks = {marked - first: self._marks[marked] for marked in inside}
        return History(self._values[first:position], marks)

    def _judge(self, position: int, baseline: Baseline | None, *, is_decided: bool) -> None:
        """Screens one value. If `is_decided`, it is already known to start a new level."""
        if baseline is None or not baseline.latest:
            self._accept_as_usual(position)
            return
        value, befores = self._values[position], (change.before for change in self._regressions)
        half_threshold = math.log1p(self.rule.floor) / 2
        passed = recovery.halfway_points_passed(baseline, value, befores, half_threshold)
        side = -1 if passed else baseline.side(value)
        if is_decided:
            side = side or (1 if baseline.change(value) > 0 else -1)
        if not side:
            if self._is_recheck_due():
                self._recheck_last_step(position, baseline)
            self._check_recovery_and_drift(position, baseline)
            self._accept_as_usual(position)
            return
        if side != self._side:
            self._reject_pending()
        self._side, self._marks[position] = side, "pending"
        self._pending.append(position)
        if not baseline.side(value):
            self._in_band.add(position)
        change = self._pending_change(baseline)
        sizes = [side * baseline.change(self._values[index]) for index in self._pending]
        # A value that is barely outside the band is noise, and not evidence of a large step.
        agreeing = sum(size > side * change.size / 2 for size in sizes)
        needed = RUNS_TO_CONFIRM
        if agreeing >= needed and not passed:
            needed = self._runs_needed(change)
        if not (is_decided or agreeing >= needed or len(sizes) == _MAX_PENDING):
            if side > 0 and max(sizes) > UNCONFIRMED_EXCESS * baseline.min_change(side):
                self._unconfirmed = change
        elif is_decided or side * change.size > min([baseline.min_change(side, sizes), *passed]):
            self._start_level(change, baseline)
        else:  # It repeats, but is too small to report.
            self._accept_pending()

    def _pending_change(self, baseline: Baseline) -> LevelChange:
        """Returns the unconfirmed change that the pending values show."""
        first, after = self._pending[0], median(self._values[index] for index in self._pending)
        counted = (i for i in range(first - 1, -1, -1) if self._marks.get(i, "start") == "start")
        good = next(counted, 0)
        # A small step may have looked like noise at first. Then its cause lies further back.
        for _ in range(min(baseline.runs_near(after), len(baseline.latest) - 1)):
            good = next(counted, good)
        kind: AlertKind = "regression" if self._side > 0 else "improvement"
        last, size = self._pending[-1], baseline.change(after)
        return LevelChange(kind, good, first, last, baseline.level, after, size, confirmed=False)

    def _runs_needed(self, change: LevelChange) -> int:
        """Returns how many runs the new level must last to be confirmed.

        On shared machines, three runs in a row often land on a slower machine by chance. So a
        level that the series has visited must last over twice as long as all its visits together.
        """
        earlier = self._values[max(change.first - HISTORY_DEPTH, 0) : change.good + 1]
        width = min(abs(change.size) / 2, _WIDEST_LEVEL)
        is_near = (abs(self._change(value, change.after)) < width for value in earlier)
        stays = (len(list(values)) for near, values in groupby(is_near) if near)
        visits = [stay for stay in stays if stay <= _LONGEST_VISIT]
        is_a_level = max(visits, default=0) > 1  # Single values are only spikes.
        return 2 * sum(visits) + 1 if is_a_level else RUNS_TO_CONFIRM

    def _start_level(self, change: LevelChange, baseline: Baseline) -> None:
        """Makes the pending values the new level, and records the change if it is reportable."""
        side, min_change = self._side, baseline.min_change(self._side)
        self._recent = _RecentValues(self.rule)
        self._accept_pending()
        self._marks[change.first] = "start"
        if pin := self.judgement.pin:
            moved = drift.pin_after_step(baseline, change.after, pin.value)
            self.judgement.pin = PinAt(change.last, moved)
        # A first run is often slow, so a gain over one or two values is not reported.
        is_reported = side > 0 or len(baseline.latest) >= RUNS_TO_CONFIRM
        undoable = [*self._regressions, self._drift] if side < 0 else []
        undone = [
            live
            for live in filter(None, undoable)
            if recovery.is_undone(self._change(change.after, live.before), live.size, min_change)
        ]
        if undone:  # Only the part that goes beyond the recovery is an improvement.
            self._end(undone, change.last)
            change.before = min((ended.before for ended in undone), key=baseline.change)
            change.size = self._change(change.after, change.before)
            is_reported = -change.size > recovery.OVERSHOOT * min_change
        if is_reported:
            change.confirmed = True
            self.judgement.changes.append(change)
            self._last_step = change
            if side > 0:
                self._regressions.append(change)

    def _is_recheck_due(self) -> bool:
        return self._last_step is not None and len(self._recent.in_order) == _RECHECK_AFTER

    def _recheck_last_step(self, position: int, baseline: Baseline) -> None:
        """Withdraws a step from a short level, if the noise that is known by now explains it.

        A few values may be low or close together by chance. Usual values then look like a step.
        """
        step, first = self._last_step, max(position - HISTORY_DEPTH, 0)
        marks = self._history_before(position).marks
        starts = [0, *sorted(index for index, mark in marks.items() if mark == "start")]
        if step is None or step.undone is not None or first + starts[-1] != step.first:
            return
        count = starts[-1] - starts[-2] if len(starts) > 1 else 0  # The old level's length.
        if not 0 < count < RECENT:
            return
        # This uses all values. The baseline's noise omits outliers, so a narrow band keeps it low.
        moves = (abs(self._change(*pair)) for pair in pairwise(self._values[first:position]))
        error = median(moves) / MEDIAN_MOVE * math.sqrt(1 / count + 1 / _RECHECK_AFTER)
        size = math.copysign(1, step.size) * self._change(baseline.level, step.before)
        if size < math.log1p(self.rule.floor) + _RECHECK_SIGMAS * error:
            step.was_noise = True
            self._end([step], position)

    def _check_recovery_and_drift(self, position: int, baseline: Baseline) -> None:
        value, pin = self._values[position], self.judgement.pin
        for change in self._regressions:
            if recovery.has_recovered(baseline, value, change.before, change.size):
                self._end([change], position)
        if pin is None or (level := drift.present_level(baseline, value)) is None:
            return
        if self._drift:
            if drift.has_ended(baseline, value, pin.value):
                self._end_drift(position)
        elif drift.has_drifted(baseline, value, pin.value):
            size = self._change(level, pin.value)
            self._drift = LevelChange(
                "drift", pin.position, position, position, pin.value, level, size
            )
            self.judgement.changes.append(self._drift)

    def _end(self, changes: Sequence[LevelChange], position: int) -> None:
        for change in changes:
            change.undone = position
        self._regressions = [change for change in self._regressions if change.undone is None]
        if self._drift and self._drift.undone is not None:
            self._drift = None

    def _end_drift(self, position: int) -> None:
        if self._drift:
            self._end([self._drift], position)

    def _accept_as_usual(self, position: int) -> None:
        if self._pending:
            self._reject_pending()
        value, recent = self._values[position], self._recent
        if self.judgement.pin is None and len(latest := recent.latest_with(value)) == drift.RUNS:
            self.judgement.pin = PinAt(position, median(latest))
        recent.add(value)

    def _reject_pending(self) -> None:
        """Marks the pending values as outliers, because their change did not last.

        Those inside the band enter the baseline. Leaving them out would bias the level.
        """
        for position in self._pending:
            if position not in self._in_band:
                self._marks[position] = "stray"
        self._pending = [position for position in self._pending if position in self._in_band]
        self._accept_pending()

    def _accept_pending(self) -> None:
        """Adds the pending values to the baseline."""
        for position in self._pending:
            del self._marks[position]
            self._recent.add(self._values[position])
        self._pending, self._side, self._unconfirmed = [], 0, None
        self._in_band.clear()
