"""Checks that a call still does its work after it has been timed, and on new inputs.

The first check cannot see a cached answer, because its inputs are those of the timed calls. So this
one changes the inputs in place, keeps all other state that the timed calls left, and compares the
call with the reference again.

A mismatch alone proves nothing. Set-up may have derived a value from an input, such as a saved
forward pass, or the reference may have its own copy of some state. So each way of leaving work out
has its own test below, and a mismatch that passes all of them is accepted.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from warpwatch.authoring.case import Case
from warpwatch.devices.launch import SEED, eager_launch, seed_all
from warpwatch.ranks.agreement import (
    on_all_ranks,
    on_any_rank,
    problem_on_any_rank,
    was_raised_on_all_ranks,
)

from .call_outputs import CallOutputs
from .new_inputs import floating_inputs, load_fresh, rescale
from .output_comparison import find_mismatch
from .reference import ReferenceCheck
from .snapshot import Snapshot, storage_address
from .tensor_discovery import discover_state
from .threads import python_threads
from .tolerance import Implausible, Tolerance, WrongResult, find_difference, select_elements
from .unwritten_memory import poisoned_allocations

_RESCALE_SEED = 3
# Rounding can break a tie the other way, so fewer wrong elements than this are not evidence.
_MIN_SHARE, _MIN_COUNT = 0.01, 8
_FAR_OFF_RTOL = 0.05


class LaterCallsCheck:
    """Run it after the timed calls. `first` is the check that passed before them.

    `set_up` returns the case again with new tensors, or is None if that is not possible.
    """

    def __init__(
        self, first: ReferenceCheck, set_up: Callable[[], Case] | None, device: torch.device
    ) -> None:
        self._first, self._pair, self._set_up, self._device = first, first.pair, set_up, device

    def run(self) -> list[str]:
        """Returns warnings, or raises `WrongResult` or `Implausible`. It changes no tensor."""
        try:
            with self._pair.preserved() as state:
                self._check(state)
        except (WrongResult, Implausible):
            raise
        except Exception as error:  # For example, a matrix is no longer positive definite.
            if not was_raised_on_all_ranks():
                raise
            return [f"not checked on new inputs, which raised {type(error).__name__}"]
        return []

    def _check(self, after_timing: Snapshot) -> None:
        pair, buffers = self._pair, self._first.result_buffers
        written = [t for t in pair.inputs.values() if pair.start.has_changed(t)] + buffers
        written_storages = set(map(storage_address, written))
        read_only = [t for t in pair.inputs.values() if storage_address(t) not in written_storages]
        if buffers:
            pair.start.restore(only=buffers)
            after_timing = pair.snapshot()
        rescaled = floating_inputs(read_only)
        if has_rescaled := on_any_rank(rescaled):
            seed_all(_RESCALE_SEED)
            rescale(rescaled)
        elif on_any_rank(read_only) and self._set_up:
            load_fresh(pair.call_state, self._set_up)
            after_timing.restore(only=written)
        with_new_inputs = pair.snapshot()
        new, new_expected = self._run_both(with_new_inputs)
        if not self._mismatch(new, new_expected):
            return
        self._check_from_the_start()
        old, old_expected = self._run_both(after_timing)
        if self._mismatch(old, old_expected):
            self._check_that_buffers_are_written(old, old_expected)
            return
        with_new_inputs.restore()
        # A backward pass reads what its forward pass saved, and not the inputs.
        if not any(tensor.grad_fn for tensor in pair.inputs.values()):
            self._check_that_outputs_change(old, new, new_expected)
        far_off = replace(pair.tolerance, floor=_FAR_OFF_RTOL, outliers=_MIN_SHARE)
        if has_rescaled and (mismatch := self._mismatch(new, new_expected, far_off)):
            self._check_against_a_first_call(rescaled, mismatch)

    def _run_both(self, state: Snapshot) -> tuple[CallOutputs, CallOutputs]:
        call = self._pair.call
        with poisoned_allocations(self._device):
            actual = self._pair.run_call(state, replace(call, call=lambda: _call_alone(call.call)))
        expected = self._pair.run_reference(state)
        state.restore()
        return actual, expected

    def _mismatch(
        self, actual: CallOutputs, expected: CallOutputs, tolerance: Tolerance | None = None
    ) -> str | None:
        tolerance = tolerance or self._pair.tolerance
        return problem_on_any_rank(find_mismatch(actual, expected, self._pair.inputs, tolerance))

    def _check_from_the_start(self) -> None:
        """Repeats the first check. Only state outside the tensors, such as a counter, differs."""
        pair = self._pair
        before = pair.reference_state()
        created_later = [t for t in before.tensors.values() if not pair.start.holds(t)]
        unchanged = Snapshot(created_later)
        pair.run_reference(pair.start)
        has_counters = pair.reference_state().numbers != before.numbers
        has_tensors = any(t.is_leaf and unchanged.has_changed(t) for t in created_later)
        if on_any_rank(has_counters or has_tensors):
            return  # The reference has such state too, and it has had fewer calls.
        try:
            self._first.run()
        except WrongResult as error:
            raise WrongResult(f"it was right at first, but after the timed calls {error}") from None

    def _check_that_buffers_are_written(self, actual: CallOutputs, expected: CallOutputs) -> None:
        """Finds a call that exits early because of a flag in one of its tensors."""
        buffers = set(map(id, self._first.result_buffers))
        for path, tensor in self._pair.inputs.items():
            if id(tensor) in buffers:
                after = actual.written.get(path, tensor)
                if count := self._count_left_over(after, tensor, expected):
                    raise WrongResult(
                        f"after the timed calls, it leaves {count:,} of {tensor.numel():,} "
                        f"elements of {path} unwritten. It skips work that it has done once"
                    )

    def _check_that_outputs_change(
        self, old: CallOutputs, new: CallOutputs, expected: CallOutputs
    ) -> None:
        """Finds a call that gives the answer for its earlier inputs."""
        old_outputs = old.returned | old.written
        for path, tensor in (new.returned | new.written).items():
            if path in old_outputs and (
                count := self._count_left_over(tensor, old_outputs[path], expected)
            ):
                raise WrongResult(
                    f"when its inputs change in place, {count:,} of {tensor.numel():,} elements "
                    f"of {path} keep their old values. It returns a cached answer"
                )

    def _count_left_over(
        self, tensor: torch.Tensor, old: torch.Tensor, expected: CallOutputs
    ) -> int:
        """Counts the wrong elements that equal `old`. It is 0 if others are wrong too."""
        if tensor.shape != old.shape or not tensor.numel():
            return 0
        old = old.to(tensor.device)
        is_old = (tensor == old) | ((tensor != tensor) & (old != old))  # NaN differs from itself.
        tolerance, counts = self._pair.tolerance, []
        for answer in _answers_like(tensor, expected):
            left_over, others = (
                find_difference(
                    select_elements(tensor, mask), select_elements(answer, mask), tolerance
                )
                for mask in (is_old, ~is_old)
            )
            count = left_over.count if left_over else 0
            if not others or others.count <= _MIN_SHARE * count:
                counts.append(count)
        fewest = min(_MIN_COUNT, tensor.numel()) if tensor.is_floating_point() else _MIN_COUNT
        count = min(counts, default=0)
        return count if count >= max(fewest, _MIN_SHARE * tensor.numel()) else 0

    def _check_against_a_first_call(self, rescaled: list[torch.Tensor], mismatch: str) -> None:
        """Finds a call that keeps a part of its work. It is right if its inputs change earlier."""
        if not self._set_up:
            return
        self._pair.restore()
        changed = set(map(id, rescaled))
        paths = [path for path, tensor in self._pair.inputs.items() if id(tensor) in changed]
        seed_all(SEED)
        case = self._set_up()
        tensors = discover_state(case).tensors
        seed_all(_RESCALE_SEED)
        rescale(tensors[path] for path in paths if path in tensors)
        check, is_right = ReferenceCheck(case, self._device), False
        eager_launch(case).once()
        with suppress(WrongResult):
            check.run()
            is_right = True
        if is_right and on_all_ranks(tensors.keys() >= set(paths)):
            raise WrongResult(
                f"when its inputs change in place, {mismatch}. It reuses work from an earlier "
                "call. If that work is not to be timed, do it in the set-up"
            )


def _call_alone(call: Callable[[], Any]) -> Any:
    """Makes the call. Raises `Implausible` if it leaves a new thread running."""
    before = python_threads()
    output = call()
    if python_threads() - before:
        raise Implausible("each call returns while a thread that it started is still running")
    return output


def _answers_like(tensor: torch.Tensor, expected: CallOutputs) -> Iterator[torch.Tensor]:
    for answer in (expected.returned or expected.written).values():
        if answer.shape == tensor.shape:
            yield answer.to(tensor.device)
