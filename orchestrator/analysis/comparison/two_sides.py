"""Compares two sets of stored results that were measured independently of each other."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from warpwatch.model.api.comparison import RowOutcome
from warpwatch.model.api.threshold import Threshold
from warpwatch_orchestrator.model.metric_rules import Rule, rule_for

from .conditions import Conditions, host_unsteadiness
from .intervals import SMALLEST, Estimate, noise_of, outcome_of, sigmas_for
from .measured_cells import CellPair, Reading
from .outliers import MovedValue, find_outliers, looks_like_noise
from .rows import JudgedRow, compared_row, metrics_of, uncompared_row

ReadConditions = Callable[[Sequence[CellPair]], Sequence[Conditions]]

_NOT_READ = Conditions()
_MAX_CELLS_FOR_THE_HOST = 100
_SIGMAS_IN_MARGIN = 1.96
# On a shared host, a few launch times are much farther off than Gaussian noise would put them.
_HOST_TAIL_FACTOR = 1.5
# By the mark that the slower side's own job put on its value.
_NOTES_BY_MARK = {
    "stray": "the slower value was an outlier: its re-runs did not repeat it",
    "machine": "the slower value was measured while the machine was slow",
}


@dataclass(slots=True)
class _Match:
    """A metric that both cells of a pair measured by the same method, and its outcome so far."""

    pair: CellPair
    metric: str
    a: Reading
    b: Reading
    estimate: Estimate
    outcome: RowOutcome = "same"
    note: str | None = None
    conditions: Conditions = _NOT_READ
    """They are read only if the outcome is not `same`."""

    @property
    def slower(self) -> Reading:
        return self.b if self.estimate.step > 0 else self.a

    def judge(self, sigmas: float, min_noise: float = 0) -> None:
        if min_noise > self.estimate.noise:
            self.estimate.noise = min_noise
        self.outcome, self.note = outcome_of(self.estimate, self.metric, sigmas)


def judge_pairs(
    pairs: Sequence[CellPair],
    thresholds: Sequence[Threshold],
    read_conditions: ReadConditions,
) -> list[JudgedRow]:
    """The rows of the comparison: one for each metric of each pair."""

    @cache
    def rule_of(metric: str, benchmark: str, better: str | None) -> Rule:
        return rule_for(metric, benchmark, thresholds, better)

    rows, matches = [], []
    for pair in pairs:
        benchmark = pair.cell.benchmark
        for metric, a, b in metrics_of(pair):
            if metric and a and b and a.method == b.method:
                before = a.value
                rule = rule_of(metric, benchmark, b.better).at(before)
                noise = math.hypot(noise_of(a, rule), noise_of(b, rule))
                estimate = Estimate(rule, before, b.value, noise)
                matches.append(_Match(pair, metric, a, b, estimate))
            else:
                rows.append(uncompared_row(pair, metric, a, b))
    sigmas = sigmas_for([match.estimate for match in matches])
    for match in matches:
        match.judge(sigmas)
    if any(match.outcome != "same" for match in matches):
        _widen_intervals(matches, sigmas, read_conditions)
    _make_doubtful_changes_unclear(matches)
    return rows + _compared_rows(matches, sigmas)


def _widen_intervals(
    matches: Sequence[_Match], sigmas: float, read_conditions: ReadConditions
) -> None:
    """Judges the changed values again, with the noise that these two runs themselves show."""
    # The sample does not depend on the outcomes, so that it is typical of the two runs.
    pairs = list({id(match.pair): match.pair for match in matches}.values())
    sample = pairs[:: math.ceil(len(pairs) / _MAX_CELLS_FOR_THE_HOST)]
    unsteadiness = host_unsteadiness(read_conditions(sample))
    changed = [match for match in matches if match.outcome != "same"]
    for match, conditions in zip(changed, read_conditions([m.pair for m in changed]), strict=True):
        match.conditions = conditions
        match.judge(sigmas, _sampling_noise(match))
        gpu_time = match.pair.cell.readings.get("gpu_time")
        has_changed = match.outcome != "same"
        if match.metric == "wall_time" and has_changed and gpu_time:
            share_on_host = 1 - gpu_time.value / max(match.slower.value, SMALLEST)
            match.judge(sigmas, _HOST_TAIL_FACTOR * unsteadiness * share_on_host)
            if match.outcome == "same":
                match.outcome, match.note = "unclear", "the host's speed varied too much to tell"


def _sampling_noise(match: _Match) -> float:
    """The standard deviation of the log change, from the two results' own margins."""
    return math.hypot(match.b.margin or 0, match.a.margin or 0) / _SIGMAS_IN_MARGIN


def _make_doubtful_changes_unclear(matches: Sequence[_Match]) -> None:
    moved = [match for match in matches if match.outcome in ("worse", "better")]
    with_worse_gpu_time = {
        id(match.pair) for match in moved if (match.metric, match.outcome) == ("gpu_time", "worse")
    }
    outliers = find_outliers(list(map(_move, moved)), Counter(match.metric for match in matches))
    for index, match in enumerate(moved):
        may_be_the_host = (
            match.outcome == "worse"
            and not match.b.was_rerun
            and id(match.pair) not in with_worse_gpu_time
        )
        if note := _NOTES_BY_MARK.get(match.slower.mark or ""):
            match.outcome, match.note = "unclear", note
        elif index in outliers:
            match.outcome, match.note = "unclear", "may be an outlier: no other value supports it"
        elif may_be_the_host and match.conditions.busy_host_explains(match.estimate):
            match.outcome, match.note = "unclear", "the code is the same, and the host was busy"


def _compared_rows(matches: Sequence[_Match], sigmas: float) -> list[JudgedRow]:
    """An unclear row passes if its code is the same, and its metric as a whole looks like noise."""
    estimates = defaultdict(list)
    for match in matches:
        estimates[match.metric].append(match.estimate)
    is_noise = cache(lambda metric: looks_like_noise(estimates[metric], sigmas))
    rows = []
    for match in matches:
        row = compared_row(
            match.pair, match.metric, match.estimate, sigmas, match.outcome, match.note
        )
        if row.verdict == "no verdict" and match.conditions.is_unchanged and is_noise(match.metric):
            row.verdict = "pass"
        rows.append(row)
    return rows


def _move(match: _Match) -> MovedValue:
    cell, step = match.pair.cell, match.estimate.step
    shape = (cell.benchmark, cell.canonical_params, cell.device)
    return MovedValue(
        shape, match.metric, step, "gpu_time" in cell.readings, match.slower.was_rerun
    )
