import re
import subprocess
import sys

import pytest

import warpwatch as ww
from warpwatch.authoring.definition import registered_benchmarks
from warpwatch.model.errors import BadInput


def sized(n):
    return lambda: n


def test_importing_warpwatch_needs_only_the_standard_library():
    script = (
        "import sys; before = set(sys.modules); import warpwatch; "
        "loaded = {name.split('.')[0] for name in set(sys.modules) - before}; "
        "print(sorted(loaded - sys.stdlib_module_names))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['warpwatch']\n"


def test_a_decorated_function_is_still_the_function():
    assert ww.benchmark(axes={"n": [1]})(sized) is sized


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"axes": {"mode": [1]}}, 'no axis may be called "mode"'),
        ({"axes": {"n": 5}}, "needs a list of values, such as [5]"),
        ({"axes": {"n": "abc"}}, "needs a list of values"),
        ({"axes": {"n": []}}, "has none"),
        ({"axes": {"n": range(10**12)}}, "1 to 100,000 values"),
        ({"axes": {"n": [(1, 2), [1, 2]]}}, "has (1,2) twice"),
        ({"axes": {"m": [1]}}, "do not match its axes (m)"),
        ({"axes": {"n": [1]}, "modes": ["cudagraphs"]}, 'Did you mean "cudagraph"?'),
        ({"axes": {"n": [1]}, "versus": "torch"}, 'needs an axis called "provider"'),
        ({"axes": {"n": [1]}, "name": "two\nlines"}, "printable"),
    ],
)
def test_a_bad_declaration_names_its_cause(options, complaint):
    with pytest.raises(BadInput, match=re.escape(complaint)):
        ww.benchmark(**options)(sized)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"fn": 3}, "do not call it"),
        ({"fn": len, "args": "x"}, "args=(x,)"),
        ({"fn": len, "reference": 1}, "reference must be a function"),
        ({"fn": len, "flops": float("nan")}, "finite number"),
        ({"fn": len, "rtol": -1}, "0 or more"),
    ],
)
def test_a_bad_case_names_its_cause(options, complaint):
    with pytest.raises((TypeError, ValueError), match=re.escape(complaint)):
        ww.Case(**options)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        *(({"gpus": bad}, "a whole number from 1 to 64") for bad in (0, 65, [2, 2.5], True, "2")),
        ({"gpus": []}, "has none"),
        ({"gpus": [2, 2]}, "has 2 twice"),
        ({"gpus": 2, "axes": {"gpus": [2]}}, "remove that from axes"),
        ({"gpus": 2, "axes": {"rank": [8]}}, 'Rename the axis "rank"'),
    ],
)
def test_a_bad_number_of_gpus_names_its_cause(options, complaint):
    with pytest.raises(BadInput, match=re.escape(complaint)):
        ww.benchmark(**options)(lambda **axes: int)


def test_only_a_benchmark_with_gpus_gets_a_rank():
    def set_up(gpus, rank, world_size):
        return lambda: (gpus, rank, world_size)

    with pytest.raises(BadInput, match="add gpus= to"):
        ww.benchmark(axes={"gpus": [4]})(set_up)
    ww.benchmark(axes={"gpus": ["all"], "rank": [16], "world_size": [0]})(set_up)
    ordinary = registered_benchmarks.pop()
    params = {name: values[0] for name, values in ordinary.axes.items()}
    assert (ordinary.has_ranks, ordinary.set_up(params, None).fn()) == (False, ("all", 16, 0))
    ww.benchmark(gpus=range(2, 5, 2))(set_up)
    with_ranks = registered_benchmarks.pop()
    assert with_ranks.axes == {"gpus": [2, 4]}
    assert with_ranks.set_up({"gpus": 4}, None, rank=3).fn() == (4, 3, 4)
