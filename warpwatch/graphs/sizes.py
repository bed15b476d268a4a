"""Graphs for inputs of many sizes: when there are too many, and when they pay."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Sequence

from warpwatch.records import Sizes

Size = tuple[int, ...]
"""One call's extent in each dimension that differs between calls."""

LIMIT = 8
"""Inductor's own `cudagraph_dynamic_shape_warn_limit`."""
TOO_MANY = "too many distinct sizes"

_ALIGNMENT = 8
_ALIGNED_FROM = 64
_MOST_CANDIDATES = 200


def bucket_for(extent: int, buckets: Sequence[int]) -> int:
    """The smallest that holds it. An extent past the largest is left as it is."""
    index = bisect.bisect_left(buckets, extent)
    return buckets[index] if index < len(buckets) else extent


def too_many(graphs: int, sizes: Sequence[Size]) -> Sizes | None:
    """None within the limit. `sizes` has an entry for each call, so common ones weigh more."""
    if graphs <= LIMIT:
        return None
    extents = Counter(extent for size in sizes for extent in size)
    # More graphs than sizes means that something else varies too, which padding will not remove.
    allowed = LIMIT // math.ceil(graphs / max(len(set(sizes)), 1))
    for count in range(allowed if extents else 0, 0, -1):
        buckets = _least_padding(extents, count)
        padded = [tuple(bucket_for(extent, buckets) for extent in size) for size in sizes]
        if len(set(padded)) <= allowed:
            added = sum(map(sum, padded)) / max(sum(map(sum, sizes)), 1) - 1
            return Sizes(graphs, buckets, added)
    return Sizes(graphs, [], 0.0)


def sizes_warning(sizes: Sizes) -> str:
    text = f"{TOO_MANY}: {sizes.distinct:,}, each with a graph of its own, past a limit of {LIMIT}."
    if not sizes.buckets:
        return f"{text} They differ in more than shape, so padding would not help"
    return f"{text} Padding to buckets={sizes.buckets} would do, and adds {sizes.padding:.0%}"


def break_even(up_front: float, eager: float, graphed: float, calls: int) -> int | None:
    """After how many calls the time saved covers `up_front`. Both times are for `calls`."""
    saved = (eager - graphed) / calls
    return max(math.ceil(up_front / saved), 1) if saved > 0 else None


def _least_padding(extents: Counter[int], count: int) -> list[int]:
    """At most `count` buckets, with the least total of padded extents."""
    step = _ALIGNMENT if max(extents) >= _ALIGNED_FROM else 1
    edges = sorted({math.ceil(extent / step) * step for extent in extents})
    edges = edges[:: -math.ceil(len(edges) / _MOST_CANDIDATES)][::-1]
    held = Counter[int]()
    for extent, calls in extents.items():
        held[bucket_for(extent, edges)] += calls
    upto = list(itertools.accumulate(held[edge] for edge in edges))
    # For each edge, the cheapest way to hold all up to it with a last bucket there.
    best = [(calls * edge, [edge]) for calls, edge in zip(upto, edges, strict=True)]
    for _ in range(count - 1):
        best = [
            min(
                [best[last]]
                + [
                    (cost + (upto[last] - upto[before]) * edge, [*buckets, edge])
                    for before, (cost, buckets) in enumerate(best[:last])
                ]
            )
            for last, edge in enumerate(edges)
        ]
    return best[-1][1]
