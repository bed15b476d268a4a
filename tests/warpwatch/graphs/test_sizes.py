import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from warpwatch.graphs.sizes import LIMIT, break_even, bucket_for, sizes_warning, too_many


def padded(sizes, buckets):
    return [tuple(bucket_for(extent, buckets) for extent in size) for size in sizes]


def test_eight_sizes_are_fine_and_nine_are_not():
    assert too_many(8, [(n,) for n in range(1, 9)]) is None
    found = too_many(9, [(n,) for n in (1, 2, 2, 4, 6, 8, 10, 12, 14, 16)])
    assert sizes_warning(found) == (
        "too many distinct sizes: 9, each with a graph of its own, past a limit of 8. "
        "Padding to buckets=[2, 4, 6, 8, 10, 12, 14, 16] would do, and adds 1%"
    )


@given(
    st.integers(1, 3).flatmap(
        lambda n: st.lists(
            st.tuples(*[st.integers(1, 5000)] * n), min_size=9, max_size=60, unique=True
        )
    )
)
def test_the_suggested_buckets_hold_every_size_within_the_limit(sizes):
    buckets = too_many(len(sizes), sizes).buckets
    assert {extent for size in padded(sizes, buckets) for extent in size} <= set(buckets)
    assert len(set(padded(sizes, buckets))) <= LIMIT


@given(st.lists(st.integers(1, 63), min_size=9, max_size=11, unique=True), st.integers(1, 9))
def test_no_other_buckets_pad_less(extents, repeats):
    sizes = [(extent,) for extent in extents + extents[:2] * repeats]
    *smaller, largest = sorted(extents)
    rivals = ([*some, largest] for some in itertools.combinations(smaller, LIMIT - 1))
    least = min(sum(map(sum, padded(sizes, buckets))) for buckets in rivals)
    found = too_many(len(extents), sizes)
    assert found.padding == pytest.approx(least / sum(map(sum, sizes)) - 1)


def test_thousands_of_sizes_get_aligned_buckets():
    buckets = too_many(10_000, [(n,) for n in range(1, 10_001)]).buckets
    assert (len(buckets), buckets[-1], {edge % 8 for edge in buckets}) == (8, 10_000, {0})


def test_padding_is_not_suggested_where_something_else_differs():
    assert sizes_warning(too_many(20, [()] * 20)).endswith("padding would not help")


@pytest.mark.parametrize(("graphed", "calls"), [(2.0, 25), (5.0, 100), (6.0, None), (9.0, None)])
def test_graphs_pay_once_the_savings_cover_their_cost(graphed, calls):
    assert break_even(up_front=12.5, eager=6.0, graphed=graphed, calls=8) == calls
