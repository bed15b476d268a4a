"""Computes what a series' chart shows: times, noise bands, steps and environment changes."""

import math
from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from statistics import median

from warpwatch.model.api.alert import Difference
from warpwatch.model.api.job import BACKFILL_TRIALS
from warpwatch.model.api.series import Environment, Series, Step
from warpwatch.model.api.series_history import (
    EnvironmentChange,
    FailedResult,
    PlacedPoint,
    PlacedStep,
    SeriesHistory,
)
from warpwatch_orchestrator.analysis.detection.baseline import Baseline, baselines
from warpwatch_orchestrator.analysis.detection.change_points import change_points
from warpwatch_orchestrator.analysis.explanation import causes
from warpwatch_orchestrator.model.history import HISTORY_DEPTH, History
from warpwatch_orchestrator.model.metric_rules import RULES, Rule
from warpwatch_orchestrator.model.result_views import TimelineEntry


def assemble(
    series: Series,
    entries: Sequence[TimelineEntry],
    limit: int,
    value_baselines: Sequence[Baseline | None],
    steps: Sequence[Step],
    environments: Mapping[int, Environment],
) -> SeriesHistory:
    """The chart of the last `limit` entries. `value_baselines` are for those that have a value."""
    shown = entries[-limit:]
    at = {result: moment.isoformat() for result, moment in times_of(shown).items()}
    values = [entry for entry in shown if entry.value is not None]
    points = [
        _point(entry, at[entry.result], environments[entry.environment_id].id, baseline)
        for entry, baseline in zip(values, value_baselines, strict=True)
    ]
    placed = [PlacedStep(**vars(step), at=at[step.result]) for step in steps if step.result in at]
    failures = [
        FailedResult(
            at[e.result], e.status, e.reason, e.xfail, e.purpose, e.job, e.result, e.commit
        )
        for e in shown
        if e.value is None
    ]
    changes = [
        EnvironmentChange(at[entry.result], entry.job, entry.result, differences)
        for entry, differences in _environment_changes(entries, environments)
        if entry.result in at
    ]
    return SeriesHistory(series, points, placed, failures, changes, more=len(entries) > limit)


def times_of(entries: Sequence[TimelineEntry]) -> dict[int, datetime]:
    """Each result's position on the time axis. The times of tracked results never decrease.

    A result is placed at the time of its measurement, since commit times would pile up all the
    nights that measured one commit. The exception is a late run of an old commit, which would
    appear after newer commits. It is placed at its commit's time, together with its job's re-runs.
    So are a backfill's results. For a bisection's result, see `_time_of_good_end`.
    """
    moved: dict[int, datetime] = {}
    following = None
    tracked = [entry for entry in entries if entry.purpose == "tracked"]
    for entry in reversed(tracked):
        at = entry.measured_at
        if entry.trial in BACKFILL_TRIALS or (following is not None and at > following):
            at = moved[entry.job] = min(entry.ordered_at, following or at)
        following = at
    times = {entry.result: moved.get(entry.job, entry.measured_at) for entry in entries}
    for entry in entries:
        if entry.purpose == "bisect":
            times[entry.result] = _time_of_good_end(entry, tracked, times)
    return times


def _time_of_good_end(
    entry: TimelineEntry, tracked: Sequence[TimelineEntry], times: Mapping[int, datetime]
) -> datetime:
    """The position of the result with which a bisection begins. It measures old code, but late.

    It is that of a tracked run of the same commit, or else between the runs of the commits before
    and after. A bisection of a package's versions has one commit for its good and bad runs, so the
    environment, or else the value, decides which run it repeats.
    """

    def distance(run: TimelineEntry) -> tuple[bool, float]:
        if run.environment_id == entry.environment_id:
            return False, 0
        if run.value is None or entry.value is None:
            return True, 0 if run.value == entry.value else math.inf
        return True, abs(run.value - entry.value)

    if same_commit := [run for run in tracked if run.commit == entry.commit]:
        return times[min(reversed(same_commit), key=distance).result]
    place = (entry.ordered_at, entry.depth)
    earlier = [times[run.result] for run in tracked if (run.ordered_at, run.depth) <= place]
    later = [times[run.result] for run in tracked if (run.ordered_at, run.depth) > place]
    return min([max([entry.ordered_at, *earlier]), *later])


def baselines_along(
    entries: Sequence[TimelineEntry], earlier: Mapping[str, History], rule: Rule
) -> list[Baseline | None]:
    """For each entry, the baseline of the tracked values that came before its job.

    `earlier` holds the values before the first entry, for each method that the entries use.
    """
    values = {method: array("d", past.values) for method, past in earlier.items()}
    marks = {method: dict(past.marks) for method, past in earlier.items()}
    histories: dict[tuple[int, str], History] = {}
    for entry in entries:
        past, marked = values[entry.method], marks[entry.method]
        if (entry.job, entry.method) not in histories:
            first = max(len(past) - HISTORY_DEPTH, 0)
            recent = {index - first: mark for index, mark in marked.items() if index >= first}
            histories[entry.job, entry.method] = History(past[first:], recent)
        if entry.purpose == "tracked" and entry.mark != "machine" and entry.value is not None:
            if entry.mark:
                marked[len(past)] = entry.mark
            past.append(entry.value)
    baseline_of = dict(
        zip(histories, baselines(list(histories.values()), [rule] * len(histories)), strict=True)
    )
    return [baseline_of[entry.job, entry.method] for entry in entries]


def find_steps(
    values: Mapping[int, float], metric: str, confirmed: Collection[int] = ()
) -> dict[int, tuple[float, float]]:
    """The levels before and after each step, keyed by the first result of the new level.

    `values` maps results to their values, oldest first. The results in `confirmed` are known to
    start a level, however few values it has.
    """
    offset = RULES[metric].offset if metric in RULES else 0
    results = [result for result, value in values.items() if value + offset > 0]
    kept = [values[result] for result in results]
    known = [index for index, result in enumerate(results) if index and result in confirmed]
    detected = (
        first + cut
        for first, end in pairwise([0, *known, len(kept)])
        for cut in change_points([value + offset for value in kept[first:end]])
    )
    if not (starts := sorted([*known, *detected])):
        return {}
    levels = [median(kept[start:end]) for start, end in pairwise([0, *starts, len(kept)])]
    return {results[start]: pair for start, pair in zip(starts, pairwise(levels), strict=True)}


def _point(
    entry: TimelineEntry, at: str, environment: str, baseline: Baseline | None
) -> PlacedPoint:
    assert entry.value is not None
    low, high = baseline.band if baseline else (None, math.inf)
    return PlacedPoint(
        entry.value,
        entry.margin,
        entry.purpose,
        entry.commit,
        entry.committed_at.isoformat() if entry.committed_at else None,
        entry.measured_at.isoformat(),
        entry.timer,
        environment,
        entry.job,
        entry.result,
        entry.mark,
        at=at,
        subject=entry.subject or None,
        level=baseline.level if baseline else None,
        low=low,
        high=high if math.isfinite(high) else None,
    )


def _environment_changes(
    entries: Sequence[TimelineEntry], environments: Mapping[int, Environment]
) -> Iterator[tuple[TimelineEntry, list[Difference]]]:
    """Each tracked entry whose environment differs from the previous one's, and the differences."""
    previous = None
    for entry in entries:
        facts = environments[entry.environment_id].facts
        if entry.purpose != "tracked" or causes.UNBUILT in facts:
            continue
        # A process that died reported only a part of its environment.
        has_died = entry.status in causes.CRASH_STATUSES
        if previous is not None:
            if has_died:
                facts = causes.fill_in_after_crash(previous, facts)
            # Usually only the commit has changed, and this test is much quicker than the full one.
            is_same = previous | {"git_commit": facts.get("git_commit")} == facts
            if not is_same and (differences := causes.of_environment(previous, facts)):
                yield entry, differences
        if previous is not None or not has_died:
            previous = facts
