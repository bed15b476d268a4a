"""Comparing a call's answer with its reference."""

from dataclasses import replace
from functools import partial

import torch

from warpwatch.checks.answers import Answer, Tensors, answer, tolerance_for
from warpwatch.checks.reach import is_plain, outputs, reach
from warpwatch.checks.state import POISON, Snapshot, overwrite_freed, raw
from warpwatch.checks.tolerance import TF32_RTOL, Tolerance, WrongResult, difference
from warpwatch.definition import Case
from warpwatch.engine.launch import accepts, eager


class ReferenceCheck:
    """The call and its reference each start from what set-up left, so either may work in place.

    Create it before the first call.
    """

    def __init__(self, case: Case, device: torch.device) -> None:
        assert case.reference is not None
        reference = case.reference
        if accepts(reference, len(case.args)) or not accepts(reference, 0):
            reference = partial(reference, *case.args)
        self._case, self._device = case, device
        self._launch = eager(case)
        self._reference = replace(self._launch, call=reference)
        self._own = reach(case).tensors
        self._all = [*self._own.values(), *reach(Case(reference)).tensors.values()]
        self._without_gradient = [t for t in self._all if t.is_leaf and t.grad is None]
        self._start = Snapshot(self._all)
        self._tolerance = tolerance_for(case, self._own)
        self._output_sizes: list[int] = []

    def rehearse(self) -> None:
        """The first call, which is not judged: autotuning runs a kernel many times over."""
        returned = filter(is_plain, outputs(self._launch.once()).values())
        self._output_sizes = [
            t.untyped_storage().nbytes() for t in returned if not self._start.holds(t)
        ]

    def run(self) -> None:
        """Raises `WrongResult`. The case is left as set-up made it."""
        try:
            # The call goes first, so that it cannot pick up what the reference left in memory.
            overwrite_freed(self._output_sizes, self._device)
            actual, expected = self._answer(of_reference=False), self._answer(of_reference=True)
            if actual.in_own_memory and self._poison_ready_answers(expected):
                actual = self._answer(of_reference=False)
            self._start.restore()
            if complaint := self._complaint(actual, expected, self._tolerance):
                raise WrongResult(complaint + self._hint(actual, expected))
        finally:
            self._forget_gradients()

    def _answer(self, *, of_reference: bool) -> Answer:
        self._forget_gradients()
        launch = self._reference if of_reference else self._launch
        return answer(launch, self._start, lambda: reach(self._case).tensors)

    def _forget_gradients(self) -> None:
        for tensor in self._without_gradient:
            tensor.grad = None

    def _poison_ready_answers(self, expected: Answer) -> bool:
        """Spoils output buffers that held the answer before the call, and says if there were any.

        `torch.empty` can return the block in which the previous provider left its result.
        """
        poisoned = False
        for tensor in self._own.values():
            self._start.restore()
            if not tensor.is_floating_point() or all(
                difference(tensor, wanted, self._tolerance) for wanted in expected.returned.values()
            ):
                continue
            intact = self._start
            raw(tensor).fill_(POISON)
            self._start = Snapshot(self._all)
            if _returned_complaint(
                self._answer(of_reference=True).returned, expected.returned, self._tolerance
            ):
                self._start = intact  # The reference reads it, so it is an input.
            else:
                poisoned = True
        return poisoned

    def _complaint(self, actual: Answer, expected: Answer, tolerance: Tolerance) -> str | None:
        wanted = expected.returned or expected.written
        if not wanted:
            raise ValueError("the reference returned no tensor and changed none of the call's.")
        for path, tensor in wanted.items():
            if tensor.is_floating_point() and tensor.numel() and bool(tensor.float().isnan().all()):
                return f"the reference's {path} is all NaN, so nothing can be checked"
        if not expected.returned:
            left = {path: actual.written.get(path, self._own.get(path)) for path in wanted}
            return _returned_complaint(
                {p: t for p, t in left.items() if t is not None}, wanted, tolerance
            )
        if actual.returned:
            return _returned_complaint(actual.returned, wanted, tolerance)
        return _written_complaint(actual.written, wanted, tolerance)

    def _hint(self, actual: Answer, expected: Answer) -> str:
        if self._device.type != "cuda" or self._case.rtol is not None:
            return ""
        if self._complaint(actual, expected, replace(self._tolerance, floor=TF32_RTOL)):
            return ""
        return f". It is as close as TF32 gets; if that is meant, set rtol={TF32_RTOL}"


def _returned_complaint(actual: Tensors, expected: Tensors, tolerance: Tolerance) -> str | None:
    """A reference may leave outputs out: the last ones, or any by giving None in their place."""
    if not expected.keys() <= actual.keys():
        if len(actual) < len(expected):
            missing = next(path for path in expected if path not in actual)
            return f"the reference has {missing}, and the call does not"
        expected = dict(zip(actual, expected.values(), strict=False))
    for path, wanted in expected.items():
        if found := difference(actual[path], wanted, tolerance):
            return f"{path} {found}"
    return None


def _written_complaint(written: Tensors, expected: Tensors, tolerance: Tolerance) -> str | None:
    """For a call that returns nothing: each expected tensor must be among those it wrote."""
    for wanted in expected.values():
        found = {
            p: difference(t, wanted, tolerance)
            for p, t in written.items()
            if t.shape == wanted.shape
        }
        if not found:
            return f"the call returned no tensor, and wrote to none of shape {tuple(wanted.shape)}"
        if all(found.values()):
            return " ".join(map(str, next(iter(found.items()))))
    return None
