"""Running a pytest file with warpwatch's `benchmark` fixture."""

import sys

import pytest

from warpwatch.model.errors import BadInput
from warpwatch.model.source_options import SourceOptions

CONFTEST = """
import pytest
def pytest_addoption(parser):
    parser.addoption("--scale", type=int, default=1)
def pytest_benchmark_update_json(config, benchmarks, output_json):
    pass
@pytest.fixture(scope="module")
def scale(request):
    print("module set-up")
    return request.config.getoption("scale")
"""


def test_tests_are_named_by_their_node_ids_and_parametrize_gives_the_axes(cpu, write):
    write("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '--benchmark-sort name -n 2 -x'")
    write("conftest.py", CONFTEST)
    text = """
        import pytest, torch
        class TestOps:
            @pytest.mark.parametrize("dtype", [torch.float16])
            @pytest.mark.parametrize("mode, shape", [("a", (1, 2)), ("b", (3, 4))])
            def test_add(self, benchmark, dtype, mode, shape, scale):
                assert benchmark(lambda a, b: a + b, 1, b=scale) == 4
        @pytest.mark.parametrize("make", [lambda: 1], ids=["one"])
        def test_other(benchmark, make):
            benchmark(make)
        def test_without_the_fixture():
            assert False
    """
    file, twin = write("a/ops_test.py", text), write("b/ops_test.py", text)
    added, other = cpu.listings(file)
    assert (added.name, added.place) == ("a/ops_test.py::TestOps::test_add", "ops_test.py:3")
    assert added.cells[1] == {"mode_": "b", "shape": [3, 4], "dtype": "float16"}
    assert other.cells == [{"make": "1", "id": "one"}]
    assert cpu.listings(twin)[0].name == "b/ops_test.py::TestOps::test_add"

    results = list(cpu.run(file, options=SourceOptions(args=["--scale=3", "-k", "add"])).values())
    assert [(result.status, result.log) for result in results] == [
        ("ok", "module set-up\n"),
        ("ok", ""),
    ]
    assert [path.name for path in file.parent.parent.iterdir() if path.name[0] in "._"] == []


def test_a_cases_params_do_not_depend_on_the_other_cases(cpu, write):
    text = """
        import pytest, torch
        CASES = [pytest.param(torch.ones(2), id="ones"), torch.ones(3), {}]
        @pytest.mark.parametrize("x", CASES[::-1])
        def test_sum(request, x):
            request.getfixturevalue("benchmark")(x.sum)
    """
    (before,) = cpu.listings(write("test_x.py", text.format("")))
    assert before.cells == [{"x": [3, "float32"]}, {"x": [2, "float32"], "id": "ones"}]
    more = "pytest.param(torch.zeros(2), id='zeros'), object(), object()"
    (after,) = cpu.listings(write("test_x.py", text.format(more)))
    assert after.cells[-2:] == before.cells and after.cells[:2] == [{"id": "x0"}, {"id": "x1"}]
    assert before.note is None and "give them `ids`" in after.note


def test_each_outcome_of_a_test_gives_a_status(cpu, write):
    file = write(
        "test_outcomes.py",
        """
        import os, pytest
        @pytest.fixture
        def broken():
            raise OSError("no data")
        def test_wrong(benchmark):
            assert benchmark(lambda: 1) == 2
        def test_crash(benchmark):
            benchmark(os.abort)
        def test_error(benchmark, broken):
            pass
        @pytest.mark.skipif(True, reason="too old")
        def test_skip(benchmark):
            pass
        @pytest.mark.xfail(reason="known")
        def test_xfail(benchmark):
            benchmark(lambda: 1 / 0)
        @pytest.mark.xfail(reason="known")
        def test_xpass(benchmark):
            benchmark(list)
        def test_swallowed(benchmark):
            with pytest.raises(ZeroDivisionError):
                benchmark(lambda: 1 / 0)
        def test_once(benchmark):
            benchmark.pedantic([1].pop, rounds=1)
        def test_unused(benchmark):
            pass
        """,
    )
    results = {name.partition("test_outcomes.py::test_")[2]: r for name, r in cpu.run(file).items()}
    assert {name: (result.status, result.xfail) for name, result in results.items()} == {
        "wrong": ("wrong_result", None),
        "crash": ("crashed", None),
        "error": ("error", None),
        "skip": ("skipped", None),
        "xfail": ("error", "known"),
        "xpass": ("ok", None),
        "swallowed": ("error", None),
        "once": ("error", None),
        "unused": ("skipped", None),
    }
    assert results["wrong"].reason == "assert 1 == 2 (at test_outcomes.py:6)"
    assert (results["wrong"].metrics, results["skip"].reason) == ({}, "too old")
    assert "give `pedantic` a `setup`" in results["once"].reason
    assert "known" in results["xpass"].warnings[0]


def test_pedantic_sets_up_each_call_untimed_and_the_test_gets_its_statistics(cpu, write):
    file = write(
        "test_pedantic.py",
        """
        import pytest, time
        @pytest.mark.benchmark(group="lists", min_rounds=3)
        def test_pop(benchmark):
            counts = {"up": 0, "down": 0}
            def setup():
                counts["up"] += 1
                time.sleep(0.01)
                return ([7],), {}
            def teardown(items):
                counts["down"] += 1
            assert benchmark.pedantic(list.pop, setup=setup, teardown=teardown, rounds=2) == 7
            assert counts["up"] == counts["down"] > 2
            benchmark.extra_info["median"] = benchmark.stats["median"]
            assert benchmark.stats.stats.min > 0
        """,
    )
    (result,) = cpu.run(file).values()
    seconds = result.metrics["wall_time"].value
    assert result.extra_info == {"group": "lists", "median": str(seconds)} and seconds < 0.01


@pytest.mark.parametrize(
    ("test", "conftest", "args", "message"),
    [
        ("import absent", "", [], rf"test_x.py:1: No module named 'absent'.*{sys.executable}"),
        ("", "import absent", [], "conftest.py:1: No module named 'absent'"),
        ("def (", "", [], "test_x.py:1: syntax error"),
        ("", "", ["--scael"], "unrecognized arguments: --scael"),
    ],
)
def test_a_file_that_pytest_cannot_collect_is_refused(cpu, write, test, conftest, args, message):
    write("conftest.py", conftest)
    file = write("test_x.py", f"{test or 'pass'}\ndef test_x(benchmark): pass")
    with pytest.raises(BadInput, match=message):
        cpu.listings(file, options=SourceOptions(args=args))


def test_a_file_that_is_ignored_or_skipped_as_a_whole_has_no_benchmarks(cpu, write):
    file = write("test_x.py", "import absent\ndef test_x(benchmark): pass")
    assert cpu.listings(file, options=SourceOptions(args=["--ignore", "test_x.py"])) == []
    file = write(
        "test_x.py", "import pytest\npytest.importorskip('absent')\ndef test_x(benchmark): 0"
    )
    assert cpu.listings(file) == []
