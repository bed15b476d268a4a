from itertools import product

import pytest
from api_records import cell

from warpwatch_dashboard.viewmodels import grid
from warpwatch_dashboard.viewmodels.grid_axes import Axis, find_axes

SIZES = (64, 256, 1024)


def titles(all_params, beside=None):
    entries = grid.entries([cell(1, **params) for params in all_params], "wall_time")
    return [axis.title for axis in find_axes(entries, beside)]


@pytest.mark.parametrize(
    ("all_params", "expected"),
    [
        ([{"m": m, "k": k} for m, k in product((1, 2), SIZES)], ["k", "m"]),
        ([{"m": m, "k": k} for m, k in product(SIZES, SIZES) if k <= m], ["m", "k"]),
        ([{"m": m, "k": k * m, "n": m} for m, k in product(SIZES, (1, 2))], ["m, k, n"]),
        ([{"m": m, "n": m, "k": k} for m, k in product(SIZES, (1, 2))], ["m, n", "k"]),
        ([{"n": n} | more for n in SIZES for more in ({}, {"threads": 2})], ["n", "threads"]),
        ([{"provider": "a"}, *({"provider": "b", "block": n} for n in SIZES)], ["provider, block"]),
        ([{"provider": p, "n": n + p} for p, n in product((1, 2), SIZES)], ["n", "provider"]),
    ],
    ids=["full", "triangle", "shapes", "equal", "ragged", "a provider's own", "providers' sizes"],
)
def test_only_params_that_vary_together_form_one_axis(all_params, expected):
    assert titles(all_params) == expected


def test_a_param_that_follows_the_x_axis_does_not_split_a_curve_but_a_provider_does():
    all_params = [{"provider": p, "n": n + p, "bytes": 2 * n} for p, n in product((1, 2), SIZES)]
    assert titles(all_params, beside=Axis(("n",))) == ["provider"]
