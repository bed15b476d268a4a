"""A slow installed package is imported once for many children, unless that could change a cell."""

import itertools
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from processes import Command, Repository

from tests.conftest import Bench
from warpwatch.model.batch import SourceFile
from warpwatch_workers.worker.file_lister import FileLister

HEAVY = """
import os, time
with open(os.path.join(os.path.dirname(__file__), "imports.log"), "a") as log:
    print("heavy", file=log)
time.sleep(0.6)
SETTING = os.environ.get("HEAVY_SETTING", "usual")
"""
BENCH = """
import heavy

@ww.benchmark(modes=["eager"])
def show():
    print(heavy.SETTING)
    return int
"""
SCRIPT = """
from heavy import Timer

Timer("pass").timeit(1)
"""


@pytest.fixture
def packages(write):
    return write("env/site-packages/heavy.py", HEAVY).parent


@pytest.fixture
def bench(packages, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(packages), prepend=os.pathsep)
    bench = Bench(gpu=False)
    yield bench
    bench.worker.close()


def count_imports(packages):
    return len((packages / "imports.log").read_text().split())


def discovered(bench, file):
    (listing,) = bench.listings(file)
    return replace(bench.batch(file), slow_imports=listing.slow_imports)


def measure(bench, batch):
    (result,) = bench.run_batch(batch).values()
    assert result.status == "ok", result
    return result.log.strip()


def test_a_comparison_imports_it_three_times(write, packages, tmp_path):
    repository = Repository(tmp_path / "kernels")
    a = repository.commit({"bench.py": write("bench.py", BENCH).read_text()})
    b = repository.commit({"README": ""})
    warpwatch = Command(repository.folder)
    options = ("--threshold", "100", "--format", "json")
    done = warpwatch("compare", a, b, "bench.py", *options, PYTHONPATH=str(packages))
    assert '"verdict": "pass"' in done.stdout
    assert count_imports(packages) == 3


def test_a_timer_that_the_package_imports_by_name_is_still_replaced(bench, write, packages):
    with (packages / "heavy.py").open("a") as file:
        file.write("from torch.utils.benchmark import Timer\n")
    batch = discovered(bench, write("project/script.py", SCRIPT))
    assert batch.slow_imports == ["heavy:Timer"]
    before = count_imports(packages)
    for _ in range(3):
        measure(bench, batch)
    assert count_imports(packages) == before + 1


def test_another_commit_gets_its_own_variables_and_modules(bench, write):
    batch = discovered(bench, write("a/bench.py", BENCH))
    assert (batch.slow_imports, measure(bench, batch)) == (["heavy"], "usual")
    sets_variable = write("b/bench.py", 'os.environ["HEAVY_SETTING"] = "fast"\n' + BENCH)
    assert discovered(bench, sets_variable).slow_imports == []
    assert measure(bench, replace(batch, source=str(sets_variable))) == "fast"
    write("c/heavy.py", 'SETTING = "own"')
    shadows = replace(batch, source=str(write("c/bench.py", BENCH)), slow_imports=["heavy:SETTING"])
    assert measure(bench, shadows) == "own"


def test_an_edited_package_is_imported_again(bench, write, packages):
    batch = discovered(bench, write("project/bench.py", BENCH))
    assert measure(bench, batch) == "usual"
    (packages / "heavy.py").write_text('SETTING = "upgraded"')
    assert measure(bench, batch) == "upgraded"


@pytest.mark.parametrize(
    "text",
    [
        "import torch; torch.set_num_threads(2); torch.ones(2**20).sum()",
        "import threading; threading.Thread(target=time.sleep, args=(99,), daemon=True).start()",
        "import sys; 'bench' in sys.modules or os._exit(1)",
    ],
    ids=["OpenMP's threads", "a Python thread", "a crash"],
)
def test_a_package_that_is_unfit_for_a_fork_is_left_to_the_child(bench, write, packages, text):
    with (packages / "heavy.py").open("a") as file:
        file.write(text + "\nSETTING = os.getpid()\n")
    source = BENCH.replace("heavy.SETTING", "heavy.SETTING == os.getpid()")
    assert measure(bench, discovered(bench, write("project/bench.py", source))) == "True"


def test_the_threads_that_pinning_a_runner_starts_do_not_count():
    code = """if True:
        import torch
        from warpwatch.runner.preloading import preload
        torch.set_num_threads(2)
        print(bool(preload(["colorsys"], 60)))
    """
    assert subprocess.check_output([sys.executable, "-c", code]) == b"True\n"


@pytest.fixture
def listed(bench, write):
    """Lists the next commit of bench.py, and returns its benchmark's name and slow imports."""
    lister, commits = FileLister(bench.worker._runners), itertools.count()

    def listed(text, **other_files):
        file = write(f"{next(commits)}/bench.py", text)
        for name, contents in other_files.items():
            file.with_name(f"{name}.py").write_text(contents)
        (found,) = lister.listings(SourceFile(str(file), str(file.parent)), 60, None)
        return found.name, found.slow_imports

    return listed


def test_listing_many_commits_imports_it_twice(listed, write, packages):
    write("env/site-packages/light.py", "")
    texts = [BENCH, BENCH, BENCH + "import light", BENCH]
    assert [listed(text) for text in texts] == [("show", ["heavy"])] * 4
    assert count_imports(packages) == 2


def test_a_commit_is_listed_as_it_would_be_by_itself(listed):
    named = "import sys\n{}\n@ww.benchmark(name={})\ndef show(): return int"
    usual = named.format("import heavy", "heavy.SETTING")
    without = named.format("", "str('heavy' in sys.modules)")
    sets_variable = 'os.environ["HEAVY_SETTING"] = "fast"\n' + usual
    for text, files, name in [
        (without, {}, "False"),
        (sets_variable, {}, "fast"),
        (usual, {"heavy": "SETTING = 'own'"}, "own"),
    ]:
        assert listed(usual) == ("usual", ["heavy"])
        assert listed(text, **files) == (name, [])
