from api_records import CELL_KEY, record

from warpwatch.model.cell_key import CellKey
from warpwatch_dashboard.viewmodels.short_names import benchmark_in_a_menu, short_names


def test_names_have_only_what_differs():
    found = [record(CellKey, CELL_KEY | {"params": {"n": n, "m": 0}}) for n in (1, 2, "2")]
    assert short_names(found) == ["n=1", "n=2 (2)", "n=2 (3)"]
    assert short_names(found[:1]) == ["mm n=1 m=0 eager"]


def test_a_menu_shows_what_a_script_times_before_its_file():
    assert benchmark_in_a_menu("benchmarks/norm.py::run::full") == "run::full · benchmarks/norm.py"
    assert benchmark_in_a_menu("smoke.softmax") == "smoke.softmax"


def test_a_file_that_all_cells_share_is_left_out():
    cells = [
        CellKey(f"norm.py::{name}", {"n": n}, "eager", "cold", "default", "CPU")
        for name, n in (("full", 1), ("half", 2))
    ]
    assert short_names(cells) == ["full n=1", "half n=2"]


def test_an_axis_that_only_repeats_the_benchmark_goes_last():
    cells = [
        CellKey(name, {"pass": name, "n": n}, "eager", "cold", "default", "CPU")
        for name, n in [("fwd", 1), ("fwd", 2), ("bwd", 1)]
    ]
    assert short_names(cells) == ["fwd n=1 pass=fwd", "fwd n=2 pass=fwd", "bwd n=1 pass=bwd"]
