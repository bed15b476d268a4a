"""`TimedCall`, the form in which an adapter hands over a call that a file wants to time."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from warpwatch.authoring.case import Case
from warpwatch.sources.identity.call_identity import CallDescription

MILLISECONDS = 1e3
_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "all": list,
}


@dataclass(frozen=True)
class CallOutcome:
    """What became of a timed call."""

    seconds: Sequence[float]
    """The samples. A call that failed or was left out has one made-up value."""
    is_measured: bool = True
    output: Any = None
    """What the call returned, if `TimedCall.needs_output` is set."""


@dataclass(frozen=True)
class TimedCall:
    """One use of a timer, in terms that are the same for all timers."""

    set_up: Callable[[], Case]
    """Returns the call. It runs only if the call is going to be made."""
    answer: Callable[[CallOutcome], Any]
    """Returns what the real timer would have returned."""
    description: CallDescription = field(default_factory=CallDescription)
    needs_output: bool = False
    """True if the timer returns the call's output, so that the call cannot be left out."""
    context: Callable[[], AbstractContextManager[object]] = nullcontext
    """The settings that the timer applies while it makes the call."""


def case_of(
    function: Callable[..., Any],
    args: Sequence[Any] | None = None,
    kwargs: dict[str, Any] | None = None,
    grad_to_none: Iterable[torch.Tensor] | None = None,
) -> Case:
    """Returns the case for `function(*args, **kwargs)`."""
    with_gradients = [] if grad_to_none is None else list(grad_to_none)

    def clear_gradients() -> None:
        for tensor in with_gradients:
            tensor.grad = None

    call = partial(function, **kwargs) if kwargs else function
    return Case(call, tuple(args or ()), reset=clear_gradients if with_gradients else None)


def in_milliseconds(
    outcome: CallOutcome, return_mode: str, quantiles: Sequence[float] | None = None
) -> Any:
    """Summarises the samples as Triton's `quantiles` and `return_mode` arguments ask."""
    times = [seconds * MILLISECONDS for seconds in outcome.seconds]
    if quantiles is None:
        return _SUMMARIES[return_mode](times)
    # The script may have set another default device.
    samples, fractions = (
        torch.tensor(values, dtype=torch.float64, device="cpu") for values in (times, quantiles)
    )
    values = samples.quantile(fractions).tolist()
    return values[0] if len(values) == 1 else values
