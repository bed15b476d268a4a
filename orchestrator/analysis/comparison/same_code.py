"""The rules of `--changed-only`: which cells ran the same code, and when they need no rounds."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median

from warpwatch.model.api.result import StoredResult


def group_unchanged(results: Iterable[tuple[int, StoredResult, StoredResult]]) -> dict[int, int]:
    """Takes each cell's position with its results in A and B, and finds those with the same code.

    For each of those, it returns the position of the first one of its benchmark that launches
    kernels of the same names. That cell gets at least one round for all of them, because only a
    round shows whether both sides have loaded one binary by mistake.
    """
    firsts: dict[tuple[str, str, frozenset[str]], int] = {}
    return {
        position: firsts.setdefault(
            (b.benchmark, b.variant, frozenset(kernel.name for kernel in b.kernels)), position
        )
        for position, a, b in results
        if (work := _work_of(a)) and work == _work_of(b)
    }


def _work_of(result: StoredResult) -> Counter[tuple[object, ...]] | None:
    """Returns None unless the code of every kernel is known."""
    if any(kernel.lacks_code for kernel in result.kernels):
        return None
    return Counter((k.name, k.count, k.launches_hash, k.arguments_hash) for k in result.kernels)


def values_agree(steps: Sequence[float], floor: float) -> bool:
    """True if a metric of a cell with the same code needs no further round.

    `steps` has the log change of the first values, and then that of each round so far. `floor` is
    the metric's threshold. So a difference that was noise usually costs one round.
    """
    threshold = math.log1p(floor)
    return abs(median(steps)) <= threshold and steps[-1] <= threshold
