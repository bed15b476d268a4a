"""Capturing a call as a CUDA graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from warpwatch.engine import driver


class CaptureFailed(RuntimeError):
    """Its `__cause__`, if any, is what the call raised."""

    def __init__(self, message: str, *, spoils_process: bool) -> None:
        super().__init__(message)
        self.spoils_process = spoils_process
        """torch could not end the capture, so its allocator and generator are left inside it."""


@dataclass(frozen=True)
class Captured:
    graph: torch.cuda.CUDAGraph
    output: Any
    """What the call returned. Each replay writes to these same tensors."""


def capture(call: Callable[[], Any], pool: Any = None) -> Captured:
    """Captures on the current stream. `torch.cuda.graph` would also collect garbage, slowly."""
    driver.synchronize()
    graph = torch.cuda.CUDAGraph()
    output, nodes = None, 0
    failure: Exception | None = None
    graph.capture_begin(pool)
    try:
        output = call()
        nodes = driver.captured_nodes(torch.cuda.current_stream().cuda_stream)
    except Exception as error:
        failure = error
    try:
        graph.capture_end()
    except Exception as error:
        failure = failure or error
        raise CaptureFailed(_first_line(failure), spoils_process=True) from failure
    if isinstance(failure, torch.OutOfMemoryError):
        raise failure
    if failure:
        raise CaptureFailed(_first_line(failure), spoils_process=False) from failure
    if not nodes:
        raise CaptureFailed(
            "the graph is empty: the call launched nothing on the capturing stream. "
            "Launch on torch.cuda.current_stream()",
            spoils_process=False,
        )
    return Captured(graph, output)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
