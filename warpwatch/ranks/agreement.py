"""Lets the ranks of a cell make each decision together.

A call, its reference and its set-up may all communicate. If one rank made one call more than the
others, it would wait for ever. So every decision that changes the number of calls goes through a
function here, which all ranks call at the same point and which gives all the same answer.

The values pass through the runner, and not through `torch.distributed`, so they never mix with a
benchmark's own messages. In a process that is not one of several ranks, the functions use only the
process's own value.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from warpwatch.model.json_values import Json
from warpwatch.model.labels import ranks_label

from .start_barrier import StartBarrier

T = TypeVar("T")
Number = TypeVar("Number", int, float)


@dataclass(frozen=True)
class _Membership:
    rank: int
    barrier: StartBarrier
    ask_runner: Callable[[Json], Json]


_membership: _Membership | None = None


def join_ranks(rank: int, barrier: StartBarrier, ask_runner: Callable[[Json], Json]) -> None:
    """Makes this process one of several ranks. `runner/rank_group.py` answers `ask_runner`."""
    global _membership
    _membership = _Membership(rank, barrier, ask_runner)


def has_other_ranks() -> bool:
    return _membership is not None


def of_each_rank(value: T) -> list[T]:
    """Returns every rank's `value`, which must be JSON, in the order of the ranks."""
    if _membership is None:
        return [value]
    return list(_membership.ask_runner({"event": "agree", "step": _step(), "value": value}))


def on_any_rank(condition: object) -> bool:
    return any(of_each_rank(bool(condition)))


def on_all_ranks(condition: object) -> bool:
    return all(of_each_rank(bool(condition)))


def max_over_ranks(value: Number) -> Number:
    return max(of_each_rank(value))


def min_over_ranks(value: Number) -> Number:
    return min(of_each_rank(value))


def common_to_ranks(names: Sequence[str]) -> list[str]:
    """Returns the names that every rank has, in the order of rank 0."""
    first, *others = of_each_rank(list(names))
    common = set(first).intersection(*others)
    return [name for name in first if name in common]


def problem_on_any_rank(problem: str | None) -> str | None:
    """Returns the problem of the first rank that has one, with the name of that rank."""
    if _membership is None:
        return problem
    problems = of_each_rank(problem)
    if not (first := next(filter(None, problems), None)):
        return None
    ranks = [rank for rank, other in enumerate(problems) if other == first]
    return f"on {ranks_label(ranks)}, {first}"


@contextmanager
def raised_together(kind: type[Exception]) -> Iterator[None]:
    """If the block raises `kind` on any rank, raises it on all. The block must not communicate."""
    if _membership is None:
        yield
        return
    problem = None
    try:
        yield
    except kind as error:
        problem = str(error)
    if problem := problem_on_any_rank(problem):
        raise kind(problem)


def was_raised_on_all_ranks() -> bool:
    """Call it in an `except` block before going on. If it is False, raise the error again.

    After an error on only some ranks, the others may be waiting in a call that these have left.
    """
    if _membership is None:
        return True
    message = {"event": "agree", "step": _step(), "value": None, "has_raised": True}
    return _membership.ask_runner(message) is not None


def start_together(synchronize: Callable[[], None] | None = None) -> None:
    """Waits for the other ranks. If there are any, it first waits for the device."""
    if _membership is not None:
        if synchronize:
            synchronize()
        _membership.barrier.wait(_membership.rank)


def _step() -> str:
    """Names the function that is asking, so that the runner notices ranks that are out of step."""
    frame = sys._getframe(1)
    while frame.f_globals["__name__"] in (__name__, "contextlib") and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_qualname
