"""Finds the gaps between a backfill's samples that still have to be searched for steps.

Commits are indices in the range. A size is the absolute value of a log change.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median

from warpwatch.model.api.threshold import Threshold
from warpwatch_orchestrator.model.backfill import (
    CellMetric,
    Gap,
    Reading,
    SeriesName,
    SuspectedStep,
)
from warpwatch_orchestrator.model.metric_rules import RULES, rank_of, rule_for

# These depend on the state of caches more than on the commit.
_NOT_SEARCHED = ("compile_time", "capture_time")
SEARCHED_METRICS = [metric for metric in RULES if metric not in _NOT_SEARCHED]

# Two single values must differ by the threshold plus this many times the assumed noise. On a GPU,
# a search costs more, and a launch-bound `wall_time` follows the speed of the host.
_SIGMAS, _SIGMAS_ON_A_GPU = 1, {"gpu_time": 4, "wall_time": 6}


@dataclass
class SampledSeries:
    """One series, with its value at each sampled commit where its cell ran."""

    series: CellMetric
    values: dict[int, float] = field(default_factory=dict)


def open_gaps(
    sampled: Mapping[SeriesName, SampledSeries],
    readings: Sequence[Reading],
    indices: Mapping[str, int],
    thresholds: Sequence[Threshold],
    metric: str | None = None,
) -> list[Gap]:
    """Returns the gaps with a change that `readings` neither explain nor rule out, largest first.

    `indices` has each commit's index by its hash. If `metric` is given, only its series count.
    """
    by_name = defaultdict(list)
    for reading in readings:
        by_name[reading.name].append(reading)
    histories = {
        name: _History(one, by_name[name], indices, thresholds, (name[0], "gpu_time") in sampled)
        for name, one in sampled.items()
        if name[1] not in _NOT_SEARCHED
    }
    suspects: dict[tuple[int, int], list[SuspectedStep]] = defaultdict(list)
    for (cell, name), history in histories.items():
        if metric not in (None, name):
            continue
        of_gpu = histories.get((cell, "gpu_time")) if name == "wall_time" and not metric else None
        for ends in pairwise(sorted(sampled[cell, name].values)):
            whole = history.suspect(*ends)
            if whole and not (of_gpu and of_gpu.explains(whole, *ends)):
                for part in history.parts_without_steps(*ends):
                    suspect = history.suspect(*part)
                    if suspect and not history.rules_out(suspect, part):
                        suspects[part].append(suspect)
    gaps = [Gap(*ends, sorted(some, key=_urgency)) for ends, some in suspects.items()]
    return sorted(gaps, key=lambda gap: _urgency(gap.suspects[0]))


def _urgency(suspect: SuspectedStep) -> tuple[object, ...]:
    return rank_of(suspect.metric), -abs(suspect.change), repr(suspect.name)


class _History:
    """All that is known about one series in the range."""

    def __init__(
        self,
        sampled: SampledSeries,
        readings: Sequence[Reading],
        indices: Mapping[str, int],
        thresholds: Sequence[Threshold],
        is_on_gpu: bool,
    ) -> None:
        series = sampled.series
        floor = rule_for(series.metric, series.benchmark, thresholds, series.better).floor
        self._template = SuspectedStep(
            **vars(series), before=0, after=0, threshold=floor, is_on_gpu=is_on_gpu
        )
        medians = defaultdict(list)
        for reading in readings:
            for sha, level in ((reading.first, reading.before), (reading.last, reading.after)):
                if level is not None:
                    medians[indices[sha]].append(level)
        # A sample may have been an outlier, so a search's medians replace it.
        self._levels = sampled.values | {index: median(some) for index, some in medians.items()}
        spans = [(reading, (indices[reading.first], indices[reading.last])) for reading in readings]
        self._steps = sorted(span for reading, span in spans if reading.is_step)
        self._ruled_out = {(span, r.suspected_worse) for r, span in spans if r.outcome == "same"}

    def suspect(self, first: int, last: int) -> SuspectedStep | None:
        """Returns the change between two commits, or None if it is too small to be searched."""
        suspect = replace(self._template, before=self._levels[first], after=self._levels[last])
        rule = suspect.rule
        if min(suspect.before, suspect.after) + rule.offset <= 0:
            return None
        sigmas = _SIGMAS_ON_A_GPU.get(suspect.metric, _SIGMAS) if suspect.is_on_gpu else _SIGMAS
        is_large = abs(suspect.change) > math.log1p(rule.floor) + sigmas * rule.prior
        return suspect if is_large else None

    def explains(self, wall_time: SuspectedStep, first: int, last: int) -> bool:
        """True if this series, a `gpu_time`, moved over half as far as its cell's `wall_time`."""
        if not {first, last} <= self._levels.keys():
            return False
        move = self._levels[last] - self._levels[first]
        return move / (wall_time.after - wall_time.before) > 0.5

    def rules_out(self, suspect: SuspectedStep, span: tuple[int, int]) -> bool:
        """True if a search has already tested that change."""
        # An outlier can make a slowdown look like a speed-up, so each direction gets a search. But
        # the one round that rules out a GPU cell's `wall_time` is no reason to suspect the other.
        is_one_enough = suspect.is_on_gpu and suspect.metric == "wall_time"
        directions = (True, False) if is_one_enough else (suspect.change > 0,)
        return any((span, is_worse) in self._ruled_out for is_worse in directions)

    def parts_without_steps(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        """Yields the parts of a gap that lie between its known steps."""
        inside = [(start, end) for start, end in self._steps if start < last and end > first]
        for start, end in [*inside, (last, last)]:
            if first < start:
                yield first, start
            first = max(first, end)
