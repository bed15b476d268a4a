"""Scripts and pytest files in specs and on the command line."""

import pytest

from warpwatch.model.batch import SourceFile
from warpwatch.model.errors import BadInput
from warpwatch.model.source_options import OwnTimer, SourceOptions
from warpwatch.sources.program import listed_benchmark
from warpwatch_orchestrator.spec.catalog import collect_benchmarks
from warpwatch_orchestrator.spec.matrix import Matrix
from warpwatch_orchestrator.spec.request import Flags, assemble


@pytest.fixture(autouse=True)
def project(write, tmp_path, monkeypatch):
    write("bench.py", "print()")
    write("suite/ops_test.py", "def test_add(benchmark): pass")
    write("suite/tool.py", "print()")
    write("native.py", "@ww.benchmark\ndef f(): pass")
    monkeypatch.chdir(tmp_path)


def test_arguments_after_two_dashes_go_to_scripts_and_to_pytest(tmp_path):
    request = assemble(["bench.py", "suite", "--", "-k", "x.yaml"], Flags())
    assert [(target.source, target.options) for target in request.targets] == [
        (str(tmp_path / "bench.py"), SourceOptions("script", ["-k", "x.yaml"])),
        (str(tmp_path / "suite/ops_test.py"), SourceOptions("pytest", ["-k", "x.yaml"])),
    ]
    for target in ("native.py", "builtin:smoke"):
        with pytest.raises(BadInput, match="after `--`"):
            assemble([target, "--", "-x"], Flags())


def test_a_specs_entry_keeps_its_options_and_its_arguments_as_typed(write):
    entry = "{script: ../bench.py, args: [--n, 1.50, true], drop: eps, timers: [%s]}"
    write("specs/a.yaml", f"benchmarks: [{entry % '{function: u.t, callable: f, unit: us}'}]")
    request = assemble(["specs/a.yaml"], Flags())
    timers = [OwnTimer("u.t", "f", "us")]
    options = SourceOptions("script", ["--n", "1.50", "true"], timers=timers, drop=["eps"])
    assert [target.options for target in request.targets] == [options]
    (sent,) = request.draft().body(shares_disk=False)["benchmarks"]
    assert (sent["script"], sent["args"]) == ("bench.py", options.args)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{scrip: bench.py}", r'benchmarks\[0\]: unknown key "scrip". Did you mean "script"'),
        ("{args: [a]}", r"benchmarks\[0\]: give either `script: PATH` or `pytest: PATH`"),
        ("{script: bench.py, args: --n 3}", r"benchmarks\[0\].args: expected a list"),
        ("{script: bench.py, timers: [{function: f}]}", r'timers\[0\]: "callable" is missing'),
        ("{script: bench.py, timers: [{function: f, calable: g}]}", 'Did you mean "callable"'),
        ("{script: bench.py, rename: {a: mode}}", 'no param may be called "mode"'),
        ("{pytest: suite, add: [n]}", "apply only to a script"),
        ("{script: suite}", "`script` needs a file"),
        ("{script: absent.py}", "absent.py: no such file"),
    ],
)
def test_a_bad_entry_is_refused_with_its_place(write, entry, message):
    write("a.yaml", f"benchmarks: [{entry}]")
    with pytest.raises(BadInput, match=message):
        assemble(["a.yaml"], Flags())


def cells_of(target, **flags):
    request = assemble([target], Flags(**flags))
    file = SourceFile(request.targets[0].source, ".", options=SourceOptions("script"))
    listed = {
        "run::forward": [{"n": 1, "dtype": "float16"}, {"n": 2}],
        "run::backward": [{"n": 3, "dtype": "bfloat16"}],
        "other": [{"n": 1}],
    }
    found = [listed_benchmark(file, f"bench.py::{n}", "", "", c) for n, c in listed.items()]
    matrix = Matrix(request, collect_benchmarks(request, {request.targets[0].key: found}))
    placed = (cell for entry in matrix.entries for cell, _ in matrix.cells(entry, None))
    return [f"{cell.benchmark.rpartition('::')[2]} {cell.params['n']}" for cell in placed]


def test_names_and_axes_select_among_the_calls_that_a_script_makes(write):
    assert cells_of("bench.py::run") == ["forward 1", "forward 2", "backward 3"]
    assert cells_of("bench.py::bench.py::other") == cells_of("bench.py::other") == ["other 1"]
    assert cells_of("bench.py", axes=["n=2,3"]) == ["forward 2", "backward 3"]
    assert cells_of("bench.py::run", axes=["dtype=fp16"]) == ["forward 1"]
    write("a.yaml", "benchmarks: bench.py::run\nexclude: [{dtype: float16}]")
    assert cells_of("a.yaml") == ["forward 2", "backward 3"]
    with pytest.raises(BadInput, match='unknown value "4"'):
        cells_of("bench.py", axes=["n=4"])
