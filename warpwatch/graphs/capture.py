"""Captures a call as a CUDA graph for the engine, and finds the cause of a failed capture."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from warpwatch.authoring.source_locations import location_of_error
from warpwatch.devices import cuda_driver
from warpwatch.devices.launch import Launch
from warpwatch.graphs.nodes import graph_of, nodes_of
from warpwatch.model.errors import Unsupported
from warpwatch.model.result import Metric
from warpwatch.ranks.agreement import on_all_ranks

from .capture_failures import EMPTY_GRAPH, CaptureProblem, problem_from_messages

_MAX_COPIES = 6
_COPIES_SECONDS = 0.002  # No more copies are captured after this time.


class CaptureFailed(RuntimeError):
    """A capture failed. If the captured call raised an error, that is the `__cause__`."""

    def __init__(
        self, message: str, *, capture_left_open: bool, problem: CaptureProblem | None = None
    ) -> None:
        super().__init__(message)
        self.capture_left_open = capture_left_open
        """True if torch could not end the capture.

        The process must then be replaced, because torch's allocator and random number generator
        still behave as if they were capturing.
        """
        self.problem = problem
        """The cause that a trace of the driver calls showed, if there was a trace."""


@dataclass(frozen=True)
class CapturedGraph:
    graph: torch.cuda.CUDAGraph
    output: Any
    """What the call returned during the capture. Each replay writes to these same tensors."""


def capture(call: Callable[[], Any], pool: Any = None) -> CapturedGraph:
    """Captures `call` on the current stream, or raises `CaptureFailed`.

    `torch.cuda.graph` is not used because it empties the allocator's cache, which is slow.
    """
    cuda_driver.synchronize()
    graph = torch.cuda.CUDAGraph()
    output, node_count = None, 0
    failure: Exception | None = None
    graph.capture_begin(pool)
    try:
        output = call()
        node_count = len(nodes_of(graph_of(torch.cuda.current_stream().cuda_stream)))
    except Exception as error:
        failure = error
    try:
        graph.capture_end()
    except Exception as error:
        failure = failure or error
        raise CaptureFailed(_first_line(failure), capture_left_open=True) from failure
    if isinstance(failure, torch.OutOfMemoryError | Unsupported):
        raise failure
    if failure:
        raise CaptureFailed(_first_line(failure), capture_left_open=False) from failure
    if not node_count:
        raise CaptureFailed(EMPTY_GRAPH, capture_left_open=False)
    return CapturedGraph(graph, output)


def capture_copies(call: Callable[[], Any], pool: Any = None) -> Callable[[], None]:
    """Captures `call` a few times if that is quick. Returns a function that replays each in turn.

    Where the driver places a graph in memory changes a small kernel's time by up to 3%, and the
    place depends on the graphs captured before. Using several copies averages that out.
    """
    deadline = time.perf_counter() + _COPIES_SECONDS
    graphs = [capture(call, pool).graph]
    while len(graphs) < _MAX_COPIES and on_all_ranks(time.perf_counter() < deadline):
        graphs.append(capture(call, graphs[0].pool()).graph)
    for graph in graphs[1:]:
        graph.replay()  # The first launch of a graph uploads it, and must not be timed.
    rotation = itertools.cycle(graphs)
    return lambda: next(rotation).replay()


def capture_problem_of(error: BaseException) -> CaptureProblem | None:
    """Returns the cause of a failed capture, or None if `error` is not about a capture.

    The capture may be warpwatch's, Inductor's or the benchmark's own.
    """
    # Ending a broken capture raises a second error, so search the whole chain, earliest first.
    chain = [error]
    while (cause := chain[0].__cause__ or chain[0].__context__) and cause not in chain:
        chain.insert(0, cause)
    problem = error.problem if isinstance(error, CaptureFailed) else None
    if problem is None and isinstance(error, RuntimeError) and not isinstance(error, Unsupported):
        problem = problem_from_messages(str(link).strip() for link in chain)
    if problem is None and isinstance(error, CaptureFailed):
        problem = CaptureProblem("unknown", str(error))
    if problem is None or problem.location:
        return problem
    return replace(problem, location=next(filter(None, map(location_of_error, chain)), None))


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@dataclass(frozen=True)
class GraphedCall:
    """A case whose calls replay CUDA graphs."""

    launch: Launch
    """What the timers call."""
    replay_with_outputs: Callable[[], Any]
    """Replays the graphs, and returns what the eager call would have returned."""
    outputs: Any = None
    """The tensors that a replay writes its outputs to, if a check may overwrite them."""
    metrics: dict[str, Metric] = field(default_factory=dict)
    is_compiled: bool = False
