"""Checks a call's outputs against those of its reference function."""

from dataclasses import replace

import torch

from warpwatch.authoring.case import Case
from warpwatch.ranks.agreement import (
    common_to_ranks,
    on_all_ranks,
    on_any_rank,
    problem_on_any_rank,
)

from .call_and_reference import CallAndReference
from .call_outputs import CallOutputs
from .output_comparison import compare_by_path, find_mismatch, find_warnings
from .snapshot import Snapshot, copy_tensor
from .tolerance import TF32_RTOL, WrongResult, describe_difference
from .unwritten_memory import poisoned_allocations

_ROUNDING_RTOL = 0.1  # A larger error cannot be explained by rounding.


class ReferenceCheck:
    """Runs the call and its reference from the state that set-up left, so both may work in place.

    Create it before the first call, and run it afterwards. The first call itself is not checked,
    because autotuning runs a kernel many times on the same arguments.
    """

    def __init__(self, case: Case, device: torch.device) -> None:
        self.pair, self._device = CallAndReference(case), device
        self.result_buffers: list[torch.Tensor] = []
        """The case's own tensors in which the call left its answer. `run` finds them."""

    def run(self) -> list[str]:
        """Returns warnings, or raises `WrongResult`. Then restores the state that set-up left."""
        try:
            return self._compare(self.pair.start)
        finally:
            self.pair.restore()

    def _compare(self, start: Snapshot) -> list[str]:
        # The call runs first, so that it cannot find the reference's result in reused memory.
        with poisoned_allocations(self._device):
            actual = self.pair.run_call(start)
        expected = self.pair.run_reference(start)
        # One rank alone may have nothing to change, as the source of a broadcast has.
        changed_nothing = on_all_ranks(actual.changed_nothing)
        if changed_nothing and (cleared := self._with_outputs_cleared(start, expected)):
            start = cleared
            actual = self.pair.run_call(start)
            expected = self.pair.run_reference(start)
        if not on_any_rank(expected.returned or expected.written):
            raise ValueError("the reference returned no tensor and changed none of the call's.")
        start.restore()
        if on_any_rank(find_mismatch(actual, expected, self.pair.inputs, self.pair.tolerance)):
            # The call has run twice by now. A reference that creates its state on first use needs a
            # second run too.
            expected = self.pair.run_reference(start)
            start.restore()
            mismatch = find_mismatch(actual, expected, self.pair.inputs, self.pair.tolerance)
            if problem := problem_on_any_rank(mismatch and mismatch + self._hint(actual, expected)):
                raise WrongResult(problem)
        answers = (expected.returned or expected.written).values()
        self.result_buffers = [
            self.pair.inputs[path]
            for path, tensor in actual.written.items()
            if path in self.pair.inputs
            and any(not describe_difference(tensor, a, self.pair.tolerance) for a in answers)
        ]
        return find_warnings(actual, expected, self.pair.inputs)

    def _with_outputs_cleared(self, start: Snapshot, expected: CallOutputs) -> Snapshot | None:
        """Returns a start state in which no output buffer holds the right result yet.

        A buffer that several cells share still holds what the previous provider wrote, so a call
        that does nothing would pass. A tensor counts as an output buffer if overwriting it does not
        change the reference's result. Returns None if there is no such buffer.
        """
        if on_any_rank(expected.written and not expected.returned):
            return None
        cleared = None
        for path in common_to_ranks(list(self.pair.inputs)):
            (cleared or start).restore()
            tensor, wanted = self.pair.inputs[path], expected.returned.values()
            differences = (describe_difference(tensor, one, self.pair.tolerance) for one in wanted)
            if on_all_ranks(wanted and all(differences)):
                continue  # It does not hold any of the expected results.
            old_contents = copy_tensor(tensor)
            tensor.data.zero_()  # Zero and one are valid values even if the tensor holds indices.
            if not start.has_changed(tensor):
                tensor.data.fill_(1)
            candidate = self.pair.snapshot()
            rerun = self.pair.run_reference(candidate)
            if expected.returned:
                is_output = not compare_by_path(
                    rerun.returned, expected.returned, self.pair.tolerance
                )
            else:
                is_output = path in rerun.written and not describe_difference(
                    rerun.written[path], old_contents, self.pair.tolerance
                )
            if on_all_ranks(is_output):
                cleared = candidate
        return cleared

    def _hint(self, actual: CallOutputs, expected: CallOutputs) -> str:
        """Returns advice to add to the error if a looser tolerance would have passed."""

        def passes_with(floor: float) -> bool:
            tolerance = replace(self.pair.tolerance, floor=floor)
            return not find_mismatch(actual, expected, self.pair.inputs, tolerance)

        if self._device.type == "cuda" and passes_with(TF32_RTOL):
            return (
                f". The error is within TF32's precision. If TF32 is intended, set rtol={TF32_RTOL}"
            )
        if passes_with(_ROUNDING_RTOL):
            return ". If that is only rounding, set the case's rtol or atol"
        return ""
