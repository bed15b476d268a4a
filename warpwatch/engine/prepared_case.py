"""Turns a case into something that can be launched in one mode: compiled, captured or eager."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from warpwatch.authoring.case import Case
from warpwatch.checks.tensor_discovery import discover_state
from warpwatch.devices.launch import Launch, eager_launch
from warpwatch.graphs.capture import GraphedCall, capture, capture_copies
from warpwatch.model.cell import COMPILED_MODES, Mode, uses_graphs
from warpwatch.model.errors import BadInput, Unsupported
from warpwatch.model.labels import ranks_label
from warpwatch.ranks.agreement import of_each_rank

from .call_streams import CallStream, GraphsPerSize, as_one_call, run_all

# Inductor warms a graph up in one call and records it in the next. It may record it again after it
# has seen which outputs stay alive.
_CALLS_TO_RECORD = 4


def check_mode(mode: Mode, device: torch.device) -> None:
    """Raises `Unsupported` if the mode cannot run on this device."""
    if uses_graphs(mode) and device.type != "cuda":
        raise Unsupported("CUDA graphs need a GPU")


def check_ranks_are_alike(case: Case) -> None:
    """Raises `BadInput` if the ranks' cases differ in a way that changes the number of calls."""
    for name in ("reference", "reset", "calls", "buckets"):
        is_given = of_each_rank(bool(getattr(case, name)))
        if any(is_given) and not all(is_given):
            lacking = ranks_label([rank for rank, given in enumerate(is_given) if not given])
            raise BadInput(f"the case has no `{name}` on {lacking}. Give it to every rank, or none")


class PreparedCase:
    """A case in one mode. Call `warm_up`, then `capture_graphs` or `final_launch`."""

    def __init__(self, case: Case, mode: Mode) -> None:
        self._mode, self._fn = mode, case.fn
        self.plain_case = as_one_call(case)
        """The case as a single call, neither compiled nor padded."""
        self.initial_state = discover_state(self.plain_case)
        self.stream = None if case.calls is None else CallStream(case)
        fn = _compiled(case.fn, mode) if mode in COMPILED_MODES else case.fn
        self.checked_case = replace(self.plain_case, fn=fn)
        """The case that is compared with the reference: compiled and padded, but not captured."""
        self.launch = eager_launch(self.checked_case)
        """What is timed, unless `capture_graphs` returns a replacement."""
        if self.stream:
            steps = self.stream.steps(fn)
            self.checked_case = replace(self.plain_case, fn=partial(self.stream.outputs, steps))
            self.launch = replace(self.launch, call=partial(run_all, steps))
            # With no reference, check that padding does not change the outputs.
            if self.stream.buckets and not case.reference and mode not in COMPILED_MODES:
                self.checked_case = replace(self.checked_case, reference=self.plain_case.fn)

    def unpadded_launch(self) -> Launch:
        """Returns a stream's calls in eager mode, the baseline for `break_even`."""
        assert self.stream
        steps = [self.stream.bind(self._fn, leaves) for leaves in self.stream.leaves]
        return replace(self.launch, call=partial(run_all, steps))

    def warm_up(self) -> None:
        """Makes the first calls, in which compiling and autotuning happen."""
        if self.stream and (self.stream.buckets or self._mode == "cudagraph"):
            if self.launch.reset:
                self.launch.reset()
            self.stream.learn_from(eager_launch(self.plain_case).call)
        for _ in range(_CALLS_TO_RECORD if self._mode == "compile-cudagraph" else 1):
            self.launch.once()

    def capture_graphs(self, pool: Any = None) -> GraphedCall | None:
        """Returns the call as CUDA graphs, or None in a mode that has no graphs."""
        if self._mode == "compile-cudagraph":
            return GraphedCall(self.launch, eager_launch(self.checked_case).call, is_compiled=True)
        if self._mode != "cudagraph":
            return None
        if self.launch.reset:
            self.launch.reset()
        if self.stream:
            graphs = GraphsPerSize(self.stream, self._fn)
            launch = replace(self.launch, call=partial(run_all, graphs.steps))
            replay = partial(self.stream.outputs, graphs.steps)
            return GraphedCall(launch, replay, graphs.outputs, graphs.metrics)
        captured = capture(self.launch.call, pool)

        def replay_once() -> Any:
            captured.graph.replay()
            return captured.output

        launch = replace(self.launch, call=captured.graph.replay)
        return GraphedCall(launch, replay_once, captured.output)

    def final_launch(self, pool: Any = None) -> Launch:
        """Returns what the second pass times. That pass does not need the outputs."""
        # `capture_copies` replays the copies without calling `reset` in between.
        if self._mode == "cudagraph" and not self.stream and not self.launch.reset:
            return Launch(capture_copies(self.launch.call, pool))
        graphed = self.capture_graphs(pool)
        return graphed.launch if graphed else self.launch


def _compiled(fn: Callable[..., Any], mode: Mode) -> Callable[..., Any]:
    if mode == "compile":
        return torch.compile(fn)
    compiled = torch.compile(fn, mode="reduce-overhead")

    def step(*args: Any) -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        return compiled(*args)

    return step
