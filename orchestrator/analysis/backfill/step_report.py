"""Groups the readings of a backfill's searches into the steps that it reports."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from warpwatch.model.api.backfill import BackfillStep, MovedSeries
from warpwatch.model.units import magnitude
from warpwatch_orchestrator.model.backfill import Reading, SeriesName
from warpwatch_orchestrator.model.metric_rules import rank_of, usual_rule
from warpwatch_orchestrator.spec.backfill import CommitSpec


def group_steps(
    readings: Sequence[Reading], commits: Sequence[CommitSpec], indices: Mapping[str, int]
) -> list[BackfillStep]:
    """Returns a step for each commit or range and each direction, oldest first."""
    groups: dict[tuple[int, int, bool], dict[SeriesName, Reading]] = defaultdict(dict)
    for reading in (reading for reading in readings if reading.is_step):
        moved = _moved(reading)
        is_better = usual_rule(moved.metric, reading.better).change(moved.after, moved.before) < 0
        groups[indices[reading.last], indices[reading.first], is_better][reading.name] = reading
    steps = []
    for (last, first, is_better), group in sorted(groups.items()):
        cells = sorted(map(_moved, group.values()), key=_worst_first)
        cause = commits[last] if last - first == 1 else None
        steps.append(
            BackfillStep(
                **vars(cells[0]),
                kind="improvement" if is_better else "regression",
                commit=cause.sha if cause else None,
                subject=cause.subject if cause else None,
                author=cause.author if cause else None,
                good=commits[first].sha,
                bad=commits[last].sha,
                commits=last - first,
                is_gradual=any(reading.outcome == "gradual" for reading in group.values()),
                cells=cells,
            )
        )
    return steps


def _worst_first(moved: MovedSeries) -> tuple[object, ...]:
    return rank_of(moved.metric), -magnitude(moved.change)


def _moved(reading: Reading) -> MovedSeries:
    before, after = reading.before, reading.after
    assert before is not None and after is not None
    return MovedSeries(
        **reading.key_fields(),
        metric=reading.metric,
        unit=reading.unit,
        before=before,
        after=after,
        change=after / before - 1 if before else None,
        rounds=reading.rounds,
    )
