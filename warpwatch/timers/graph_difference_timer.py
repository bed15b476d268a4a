"""Measures `gpu_time` as the difference between two CUDA graphs: the best method after CUPTI."""

from collections.abc import Callable
from typing import Any

from warpwatch.graphs.capture import capture
from warpwatch.ranks.agreement import start_together

from .events_timer import EVENT_RULE, time_with_events
from .stopping_rules import sample
from .timer import Timer, Timing, TimingRequest

_GRAPH_SECONDS = 0.001  # A graph repeats the call until it lasts about this long.
_MAX_REPEATS = 16


class GraphDifferenceTimer(Timer):
    """Times a graph of N × (flush, call), and subtracts the time of a graph of N × flush."""

    label = "graph differences"

    def supports(self, request: TimingRequest) -> bool:
        return request.capturable is not None

    def time(self, request: TimingRequest) -> Timing:
        gpu, call = self.gpu, request.capturable
        assert call is not None
        repeats = max(1, min(_MAX_REPEATS, int(_GRAPH_SECONDS / request.wall_time)))
        prepare = gpu.flush_cache if request.cache == "cold" else gpu.mark_begin

        def repeat(*steps: Callable[[], Any]) -> None:
            for step in steps * repeats:
                step()

        with_calls = capture(lambda: repeat(prepare, call)).graph
        without_calls = capture(lambda: repeat(prepare)).graph

        def draw_one() -> float:
            start_together()
            total = time_with_events(gpu, with_calls.replay, prepare)
            overhead = time_with_events(gpu, without_calls.replay, prepare)
            return max((total - overhead) / repeats, 0.0)

        return sample(lambda count: [draw_one() for _ in range(count)], EVENT_RULE)


TIMER = GraphDifferenceTimer
