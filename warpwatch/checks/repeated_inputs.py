"""Checks that a call is not faster merely because the timed calls all have the same inputs.

A cache that compares its inputs with the last ones always gives the right answer. Only its time
shows that it did no work.
"""

import random
from collections.abc import Callable, Iterable
from dataclasses import replace
from time import perf_counter

import torch

from warpwatch.devices.launch import Launch
from warpwatch.model.units import show_quantity
from warpwatch.ranks.agreement import (
    max_over_ranks,
    on_any_rank,
    start_together,
    was_raised_on_all_ranks,
)

from .new_inputs import floating_inputs, rescale
from .snapshot import Snapshot, wait_for_gpu
from .tolerance import Implausible

TimeCall = Callable[[Launch], float]
"""Returns the median seconds of a few calls."""

_SLOWER_FACTOR = 2
_CONTROL_FACTOR = 0.75
# On a busy host, one round can show a large difference by chance. All of these must show it.
_ROUNDS = 12


def check_time_on_new_inputs(
    launch: Launch, tensors: Iterable[torch.Tensor], usual: float, time: TimeCall, noise: float
) -> None:
    """Raises `Implausible` if calls take much longer when their inputs are new each time.

    Args:
        tensors: The case's own tensors. They are restored afterwards.
        usual: The seconds that the timed calls took.
        noise: A difference of up to this many seconds is not evidence.

    In a cell with ranks, `usual` and `time` must give the slowest rank's seconds on all ranks.
    """

    def is_much_slower(seconds: float, other: float) -> bool:
        return seconds > _SLOWER_FACTOR * other + noise

    def after(prepare: Callable[[], None]) -> Launch:
        def reset() -> None:
            prepare()
            if launch.reset:
                launch.reset()

        return replace(launch, reset=reset)

    def change_inputs(factor: float | None = None) -> None:
        original.restore(only=inputs)
        rescale(inputs, factor or factors.uniform(0.5, 1))

    if not on_any_rank(inputs := floating_inputs(own_tensors := list(tensors))):
        return
    original, factors = Snapshot(own_tensors), random.Random(0)
    try:
        change_inputs()
        before_call = Snapshot(inputs)
        start_together()
        started = perf_counter()
        launch.once()
        wait_for_gpu()
        if not is_much_slower(max_over_ranks(perf_counter() - started), usual):
            return  # For a long call, the host's clock is precise enough.
        # What a call writes is its state. Sorting in place is honestly quicker the second time.
        inputs = [tensor for tensor in inputs if not before_call.has_changed(tensor)]
        if not (on_any_rank(inputs) and is_much_slower(time(after(change_inputs)), usual)):
            return
        for _ in range(_ROUNDS):
            # The control writes its inputs in the same way, so the caches are in the same state.
            on_same = time(after(lambda: change_inputs(_CONTROL_FACTOR)))
            on_new = time(after(change_inputs))
            if not is_much_slower(on_new, on_same):
                return
    except Exception:
        if not was_raised_on_all_ranks():
            raise
        return  # The new inputs are not valid for this call. The check of its outputs says so.
    finally:
        original.restore()
    raise Implausible(
        f"it takes {show_quantity(on_same, 's')} if its inputs stay the same, and "
        f"{show_quantity(on_new, 's')} if they change. The timed calls reuse earlier work"
    )
