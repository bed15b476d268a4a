"""Finds where CUDA graphs made a job's cells faster, and where they could not be used."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from warpwatch.model.api.graph_summary import FailedCapture, SpeedUps
from warpwatch.model.cell import MODE_WITHOUT_GRAPHS
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.model.result_views import BriefResult

_NOTABLE_SPEED_UP = 1.05


class TimedPair(NamedTuple):
    """One cell without graphs and with them, and the two wall times."""

    plain: BriefResult
    graphed: BriefResult
    before: float
    after: float
    speed_up: float


def direction(speed_up: float) -> int:
    """1 if the ratio is a notable speed-up, -1 if it is a notable slowdown, and otherwise 0."""
    if speed_up >= _NOTABLE_SPEED_UP:
        return 1
    return -1 if speed_up <= 1 / _NOTABLE_SPEED_UP else 0


def plain_counterparts(results: Sequence[BriefResult]) -> dict[BriefResult, BriefResult]:
    """Maps each result with graphs to the same cell's result without them, if the job has one."""
    by_cell: dict[tuple[str | None, ...], BriefResult] = {r.cell: r for r in results}
    return {
        graphed: plain
        for graphed in results
        if (mode := MODE_WITHOUT_GRAPHS.get(graphed.cell.mode or ""))
        and (plain := by_cell.get(graphed.shape_in(mode)))
    }


def timed_pairs(
    counterparts: Mapping[BriefResult, BriefResult], metrics: Mapping[int, Mapping[str, float]]
) -> list[TimedPair]:
    """The pairs that have a wall time on both sides, largest speed-up first."""
    times = {result: values["wall_time"] for result, values in metrics.items()}
    pairs = [
        TimedPair(plain, graphed, before, after, before / after)
        for graphed, plain in counterparts.items()
        if (before := times.get(plain.result)) and (after := times.get(graphed.result))
    ]
    return sorted(pairs, key=lambda pair: -pair.speed_up)


def speed_ups_by_benchmark(pairs: Sequence[TimedPair]) -> list[SpeedUps]:
    ratios = defaultdict(list)
    for pair in pairs:
        ratios[pair.graphed.cell.benchmark].append(pair.speed_up)
    speed_ups = (SpeedUps(name, len(r), median(r), min(r), max(r)) for name, r in ratios.items())
    return sorted(speed_ups, key=lambda benchmark: -benchmark.median)


def is_graph_failure(result: BriefResult, plain: BriefResult | None) -> bool:
    """True if the capture failed, or if the result is wrong only with graphs.

    A capture can fail in any mode, because a benchmark's own set-up may capture a graph.
    """
    if result.status == "wrong_result" and result.cell.mode in MODE_WITHOUT_GRAPHS:
        return plain is None or plain.status != "wrong_result"
    return result.status == "capture_failed"


def failed_capture(job: JobRecord, result: BriefResult) -> FailedCapture:
    cause = result.finding("capture_failure")
    return FailedCapture(
        **result.api_fields(job),
        status=result.status,
        reason=result.reason,
        xfail=result.finding("xfail"),
        **(vars(cause) if cause else {}),
    )
