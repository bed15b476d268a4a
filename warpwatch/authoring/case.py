"""`Case` and `Skip`: what a benchmark's set-up function returns or raises."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

MAX_CALLS = 10_000


class Skip(Exception):
    """Raise it in set-up, with a reason, to leave a cell out. A skipped cell is not a failure."""


@dataclass(frozen=True)
class Case:
    """One call to time, `fn(*args)`, and how to check its result.

    Attributes:
        reference: Returns the correct result for the same `args`.
        rtol, atol: Replace the default tolerance of the output's dtype.
        reset: Restores state before each call. It is not timed.
        flops, bytes: The work in one call, from which throughput and bandwidth are computed. In a
            cell with ranks, it is the work of one rank.
        bus_bytes: The bytes that one rank sends to the others in one call, for bus bandwidth.
        calls: Instead of `args`: the arguments of each call in a stream that is timed as a whole.
        buckets: The sizes to which the dimensions that differ between `calls` are zero-padded.
    """

    fn: Callable[..., Any]
    args: Sequence[Any] = ()
    _: KW_ONLY
    reference: Callable[..., Any] | None = None
    rtol: float | None = None
    atol: float | None = None
    reset: Callable[..., Any] | None = None
    flops: float | None = None
    bytes: float | None = None
    bus_bytes: float | None = None
    calls: Sequence[Sequence[Any]] | None = None
    buckets: Sequence[int] | None = None

    def __post_init__(self) -> None:
        for name in ("fn", "reference", "reset"):
            value = getattr(self, name)
            is_omitted = value is None and name != "fn"
            if not (callable(value) or is_omitted):
                raise TypeError(
                    f"Case: {name} must be a function, not a {type(value).__name__}. "
                    "Pass the function itself; do not call it."
                )
        if not isinstance(self.args, tuple | list):
            raise TypeError("Case: args must be a tuple. For one argument, write args=(x,).")
        for name in ("rtol", "atol", "flops", "bytes", "bus_bytes"):
            value = getattr(self, name)
            is_valid = isinstance(value, numbers.Real) and 0 <= float(value) < math.inf
            if value is not None and not is_valid:
                raise ValueError(f"Case: {name} must be a finite number, 0 or more, not {value!r}.")
        if self.calls is not None or self.buckets is not None:
            self._check_stream()

    def _check_stream(self) -> None:
        calls, buckets = self.calls, self.buckets
        if not isinstance(calls, tuple | list) or not all(
            isinstance(call, tuple | list) for call in calls
        ):
            raise TypeError("Case: calls must be a list of tuples, as in calls=[(x,) for x in xs].")
        if self.args:
            raise TypeError(
                "Case: give args or calls, not both. Repeat a shared tensor in each call."
            )
        if not 0 < len(calls) <= MAX_CALLS:
            raise ValueError(f"Case: calls needs 1 to {MAX_CALLS:,} entries, not {len(calls):,}.")
        if buckets is not None and not (
            isinstance(buckets, tuple | list | range)
            and all(isinstance(size, int) and size > 0 for size in buckets)
        ):
            raise TypeError("Case: buckets must be a list of sizes, such as [64, 128, 256].")


def as_case(value: object) -> Case:
    """Returns `value` as a `Case`. A bare function becomes a case with no arguments."""
    if isinstance(value, Case):
        return value
    if callable(value):
        return Case(value)
    description = "None" if value is None else f"a {type(value).__name__}"
    raise TypeError(f"expected a ww.Case or a function to time, and got {description}.")
