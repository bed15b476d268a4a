"""Checks that replaying a CUDA graph gives the same outputs as the eager call, on new inputs.

The replay is compared with the eager call and not with the reference. Set-up may have derived state
from the inputs that cannot be refreshed, such as a saved forward pass, and only the call uses that
same state.
"""

from collections.abc import Callable
from dataclasses import replace

from warpwatch.authoring.case import Case
from warpwatch.devices.launch import eager_launch
from warpwatch.graphs.capture import GraphedCall
from warpwatch.ranks.agreement import on_any_rank

from .call_outputs import CallOutputs, Tensors, run_and_collect, tolerance_for
from .magnified_rounding import is_rounding
from .new_inputs import change_by_rounding, load_fresh, rescale
from .snapshot import POISON, Snapshot, storage_bytes
from .tensor_discovery import CaseState, discover_state, flatten_outputs, is_plain
from .tolerance import Difference, Tolerance, WrongResult, find_difference

# Compiled code rounds differently from eager code, and the reference check covers its precision.
# This check only looks for stale outputs, which are far off.
_COMPILED_RTOL = 0.1
_COMPILED_OUTLIERS = 0.25
# Atomics reorder sums, and rounding can break a tie. So a replay may differ in this many times the
# elements in which two eager calls differ, or in this share of those that it writes.
_TIMES_NOISE = 4
_ROUNDING_SHARE = 0.001
# If two eager calls differ in more than this share, a replay cannot be judged.
_UNREPEATABLE_SHARE = 0.05


class WrongReplay(WrongResult):
    """A graph's replay gave other outputs than the eager call."""


def check_replay(
    case: Case, initial_state: CaseState, graphed: GraphedCall, set_up: Callable[[], Case] | None
) -> str | None:
    """Raises `WrongReplay` if the outputs differ. Returns a warning if it cannot tell, else None.

    The case's tensors are restored afterwards.

    Args:
        initial_state: The tensors of the case as set-up created them.
        set_up: Sets the case up again, for new inputs. If it is None, the inputs are rescaled.
    """
    state = discover_state(case)
    tensors = state.tensors
    all_tensors = [*tensors.values(), *initial_state.tensors.values()]
    original = Snapshot(all_tensors)
    try:
        if not (set_up and load_fresh(initial_state, set_up)):
            rescale(initial_state.tensors.values())
        start, launch = Snapshot(all_tensors, state.generators), eager_launch(case)
        # The graph runs first, so that it cannot read what the eager call left in a buffer.
        actual = _replay(case, graphed, start, tensors)
        expected = run_and_collect(launch, start, lambda: discover_state(case).tensors)
        start.restore()
        tolerance = tolerance_for(case, tensors)
        if graphed.is_compiled:
            tolerance = replace(
                tolerance, rtol=max(case.rtol or 0, _COMPILED_RTOL), outliers=_COMPILED_OUTLIERS
            )
        if not on_any_rank(differences := _differences(actual, expected, tensors, tolerance)):
            return None
        if graphed.is_compiled and on_any_rank(expected.is_random):
            return "replay was not checked: compiled code draws other random numbers than eager"
        repeated = run_and_collect(launch, start, lambda: discover_state(case).tensors)
        start.restore()
        between_eager_calls = _differences(repeated, expected, tensors, tolerance)
        unrepeatable, too_many = None, []
        for path, difference in differences.items():
            noise = between_eager_calls[path].count if path in between_eager_calls else 0
            written = _count_written(path, expected, tensors)
            if noise > _UNREPEATABLE_SHARE * written:
                unrepeatable = unrepeatable or path
            elif difference.count > max(_TIMES_NOISE * noise, _ROUNDING_SHARE * written):
                too_many.append(path)
        del repeated
        is_suspect = on_any_rank(too_many)
        if is_suspect and (wrong := _beyond_rounding(too_many, case, start, expected, actual)):
            raise WrongReplay(
                f"on fresh inputs the graph's {wrong} {differences[wrong].text}. Some of the "
                "call's work, or a value that it computes on the host, is missing from the capture"
            )
    finally:
        original.restore()
    if unrepeatable:
        return f"replay was not checked: {unrepeatable} differs between two eager calls"
    return None


def _beyond_rounding(
    paths: list[str], case: Case, start: Snapshot, expected: CallOutputs, actual: CallOutputs
) -> str | None:
    """Returns the first tensor that differs by more than rounding the inputs would change it."""
    state = discover_state(case)
    tensors = {path: tensor for path, tensor in state.tensors.items() if start.holds(tensor)}
    change_by_rounding(tensors.values())
    nearby_start = Snapshot(tensors.values(), state.generators)
    nearby = run_and_collect(eager_launch(case), nearby_start, lambda: discover_state(case).tensors)
    start.restore()
    after = [tensors | call.written | call.returned for call in (expected, actual, nearby)]
    elements = sum(tensor.numel() for tensor in (expected.returned | expected.written).values())
    for path in paths:
        eager, replayed, repeated = (call.get(path) for call in after)
        if not is_rounding(tensors.get(path), eager, replayed, repeated, elements):
            return path
    return None


def _count_written(path: str, outputs: CallOutputs, before: Tensors) -> int:
    """Counts the elements that the call produced. It may have updated only a part of a tensor."""
    after = (outputs.returned | outputs.written)[path]
    if path in outputs.returned or path not in before or before[path].shape != after.shape:
        return after.numel()
    return int((after != before[path].to(after.device)).count_nonzero())


def _replay(case: Case, graphed: GraphedCall, start: Snapshot, tensors: Tensors) -> CallOutputs:
    """Replays with the graph's output tensors set to NaN, so that unwritten outputs show."""
    allocated = [
        t for t in flatten_outputs(graphed.outputs).values() if is_plain(t) and not start.holds(t)
    ]
    unpoisoned = Snapshot(t for t in allocated if t.is_cuda)
    for tensor in filter(unpoisoned.holds, allocated):
        storage_bytes(tensor).fill_(POISON)
    try:
        launch = replace(eager_launch(case), call=graphed.replay_with_outputs)
        return run_and_collect(launch, start, lambda: tensors)
    finally:
        unpoisoned.restore()


def _differences(
    actual: CallOutputs, expected: CallOutputs, unchanged: Tensors, tolerance: Tolerance
) -> dict[str, Difference]:
    actual_tensors = unchanged | actual.written | actual.returned
    pairs = (expected.returned | expected.written).items()
    differences = {
        path: find_difference(actual_tensors[path], wanted, tolerance)
        for path, wanted in pairs
        if path in actual_tensors
    }
    return {path: difference for path, difference in differences.items() if difference}
