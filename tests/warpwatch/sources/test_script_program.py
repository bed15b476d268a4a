"""Running a script: its timers, its failures and its files."""

import json
import os
import re
import subprocess
import sys
import textwrap
import threading
from contextlib import closing

import pytest

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.errors import BadInput
from warpwatch.model.source_options import OwnTimer, SourceOptions
from warpwatch.specs.targets import Target
from warpwatch_workers.worker.device_lock import DeviceLock
from warpwatch_workers.worker.discovery import discover_benchmarks
from warpwatch_workers.worker.file_lister import FileLister
from warpwatch_workers.worker.runner_pool import RunnerPool
from warpwatch_workers.workspaces.workspaces import Workspace

HEADER = """\
import json, os, sys, time
import torch
from triton.testing import do_bench
def wait():
    time.sleep(0.003)
"""


@pytest.fixture
def script(write):
    return lambda text, name="bench.py": write(name, HEADER + textwrap.dedent(text))


def statuses(results):
    return {name.removeprefix("bench.py::"): result.status for name, result in results.items()}


def printed(results):
    """Returns the JSON on the last line of the script's own report."""
    return json.loads(list(results.values())[-1].log.splitlines()[-1])


def seconds_of(results):
    return [result.metrics["wall_time"].value for result in results.values()]


def test_do_bench_returns_our_times_in_the_form_that_was_asked_for(cpu, script):
    file = script("""
        import triton
        def run(**options):
            return triton.testing.do_bench(wait, **options)
        if __name__ == "__main__":
            print("a heading")
            median = run(return_mode="median")
            low, middle, high = run(quantiles=[0, 0.5, 1])
            every = run(return_mode="all")
            print(json.dumps([sys.argv[1:], median, [low, middle, high], every]))
    """)
    results = cpu.run(file, options=SourceOptions(args=["--size", "a b"]))
    arguments, median, quantiles, every = printed(results)
    first, second, third = (result.samples["wall_time"] for result in results.values())
    assert arguments == ["--size", "a b"] and "a heading" in list(results.values())[-1].log
    assert median == pytest.approx(seconds_of(results)[0] * 1e3) and median > 3
    assert quantiles[::2] == pytest.approx([min(second) * 1e3, max(second) * 1e3])
    assert every == pytest.approx([seconds * 1e3 for seconds in third]) and len(first) > 3


def test_gradients_are_cleared_before_each_call(cpu, script):
    file = script("""
        x = torch.ones(4, requires_grad=True)
        y = (x * x).sum()
        do_bench(lambda: y.backward(retain_graph=True), grad_to_none=[x])
        print(x.grad.tolist())
    """)
    assert printed(cpu.run(file)) == [2.0] * 4


def test_a_torch_timer_runs_its_setup_once_with_its_threads(cpu, script):
    file = script("""
        from torch.utils import benchmark
        seen = []
        timer = benchmark.Timer(
            "count += 1; wait(); seen.append((count, torch.get_num_threads()))",
            setup="from __main__ import wait\\ncount = 0",
            globals={"seen": seen},
            label="Waiting",
            num_threads=3,
        )
        measurement = timer.timeit(50)
        benchmark.Compare([benchmark.Timer("pass", description="d").blocked_autorange()]).print()
        print(json.dumps([measurement.median, measurement.number_per_run, seen[:2]]))
    """)
    results = cpu.run(file)
    assert list(results) == ["bench.py::Waiting", "bench.py::call d"]
    assert printed(results) == [pytest.approx(seconds_of(results)[0]), 50, [[1, 3], [2, 3]]]


def test_inductors_timers_are_replaced(cpu, script):
    file = script("""
        from torch._inductor.runtime.benchmarking import benchmarker
        from torch._inductor.utils import do_bench_using_profiling
        profiled = do_bench_using_profiling(wait)
        on_gpu = benchmarker.benchmark_gpu(wait, return_mode="median")
        general = benchmarker.benchmark(time.sleep, (0.003,), device="cpu")
        print(json.dumps([on_gpu, general, profiled]))
    """)
    results = cpu.run(file)
    assert printed(results)[:2] == pytest.approx([s * 1e3 for s in seconds_of(results)[1:]])
    assert printed(results)[2] > 3


def test_flashinfers_and_fbgemms_timers_are_replaced(cpu, script, write):
    write("flashinfer/__init__.py", "")
    write("flashinfer/testing/__init__.py", "from .utils import bench_gpu_time")
    write("flashinfer/testing/utils.py", "def bench_gpu_time(fn, input_args=()): 1 / 0")
    write(
        "bench_utils.py",
        "def benchmark_torch_function(f, args, flush_gpu_cache_size_mb=40, name=''): 1 / 0",
    )
    file = script("""
        from bench_utils import benchmark_torch_function
        from flashinfer.testing import bench_gpu_time
        times = bench_gpu_time(time.sleep, input_args=(0.003,))
        seconds, output = benchmark_torch_function(lambda n: wait() or n + 1, (4,), name="inc")
        assert output == 5
        print(json.dumps([times, seconds]))
    """)
    results = cpu.run(file)
    assert statuses(results) == {"time.sleep": "ok", "inc": "ok"}
    times, seconds = printed(results)
    assert times == pytest.approx(
        [s * 1e3 for s in results["bench.py::time.sleep"].samples["wall_time"]]
    )
    assert 0.003 < seconds < 1


def test_a_spec_names_the_projects_own_timers(cpu, script, write):
    write("tools/timing.py", "def time_us(label, func, *args): 1 / 0")
    file = script("""
        from tools.timing import time_us
        def measure(repeats, work):
            return {"calls": len([work() for _ in range(repeats)])}
        print(json.dumps([time_us("a", time.sleep, 0.003), measure(2, work=wait)]))
    """)
    timers = [OwnTimer("tools.timing.time_us", "func", "us"), OwnTimer("measure", "work")]
    results = cpu.run(file, options=SourceOptions(timers=timers))
    assert statuses(results) == {"time.sleep": "ok", "wait": "ok"}
    assert printed(results) == [pytest.approx(seconds_of(results)[0] * 1e6), {"calls": 2}]
    with pytest.raises(BadInput, match=r'measure: unknown parameter "works". Did you mean "work"'):
        cpu.listings(file, options=SourceOptions(timers=[OwnTimer("measure", "works")]))


def test_the_timers_of_autotuners_and_of_timed_calls_stay_real(cpu, script, write):
    timer = "torch.utils.benchmark.Timer('pass').timeit(1)"
    write("kernels/autotuner.py", f"import torch.utils.benchmark\ndef tune(): return {timer}")
    file = script("""
        from kernels.autotuner import tune
        from torch.utils.benchmark import Timer
        tune()
        do_bench(lambda: Timer("pass").timeit(1))
    """)
    assert statuses(cpu.run(file)) == {"Timer.timeit": "ok"}


def test_a_crash_a_hang_and_an_error_each_cost_one_cell(cpu, script):
    file = script("""
        calls = {
            "first": list,
            "crash": lambda: os.kill(os.getpid(), 11),
            "hang": lambda: time.sleep(60),
            "error": lambda: 1 / 0,
            "last": list,
        }
        for name, call in calls.items():
            print(name, int(1 / do_bench(call)))
    """)
    results = cpu.run(file, timeout=2, compile_timeout=2)
    expected = ["ok", "crashed", "timeout", "error", "ok"]
    assert list(statuses(results).values()) == expected
    assert "first 9" not in "".join(result.log for result in results.values())


def test_one_cell_runs_without_the_other_calls_or_the_rest_of_the_script(cpu, script, tmp_path):
    log = tmp_path.parent / f"{tmp_path.name}.log"
    file = script(f"""
        for n in (1, 2, 3):
            os.system(f"echo set-up {{n}} >> {log}")
            do_bench(lambda: print("call", n, file=open({str(log)!r}, "a")))
    """)
    assert len(cpu.batch(file).cells) == 3
    assert log.read_text().splitlines() == ["set-up 1", "set-up 2", "set-up 3"]
    cpu.run(file, only=lambda cell: cell.params == {"n": 2})
    assert set(log.read_text().splitlines()[6:]) == {"set-up 1", "set-up 2", "call 2"}


def test_a_param_that_changes_between_runs_is_named(cpu, script):
    (result,) = cpu.run(script("for pid in [str(os.getpid())]: do_bench(list)")).values()
    assert result.status == "error" and re.search(r"had pid=\d+.*`drop`", result.reason)


def test_reports_are_whole_if_the_script_leaves_them_open_or_writes_them_at_exit(
    cpu, script, tmp_path
):
    file = script(
        """
        import atexit, subprocess
        report, rows = open("../times.out", "a"), []
        atexit.register(lambda: print(rows, file=open("../last", "a")))
        for n in (1, 2):
            rows.append(do_bench(wait) > 3)
            print(n, rows[-1], file=report)
        open("../input.dat", "w").write("for another program")
        assert subprocess.check_output(["cat", "../input.dat"]) == b"for another program"
        """,
        "project/bench.py",
    )
    assert set(statuses(cpu.run(file)).values()) == {"ok"}
    assert (tmp_path / "times.out").read_text() == "1 True\n2 True\n"
    assert (tmp_path / "last").read_text() == "[True, True]\n"


def test_a_script_that_needs_the_effects_of_its_calls_gets_them(cpu, script):
    file = script("""
        for n in (1, 2, 3):
            out = torch.zeros(1)
            do_bench(lambda: os.abort() if n == 1 else out.fill_(n))
            assert n == 1 or out == n
    """)
    assert list(statuses(cpu.run(file)).values()) == ["crashed", "ok", "ok"]
    assert list(statuses(cpu.run(file, only=lambda c: c.params == {"n": 3})).values()) == ["ok"]


def test_a_script_that_stops_halfway_keeps_its_cells_and_fails(cpu, script):
    results = cpu.run(script("for n in (1, 0, 2):\n    x = 1 / n\n    do_bench(lambda: x)"))
    assert statuses(results) == {"x 1": "ok", "bench.py": "error"}
    assert "after 1 timed call: bench.py:7: ZeroDivisionError" in results["bench.py"].reason


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wait()", r"bench.py: .*(?s:.*)do_bench.*Timer(?s:.*)timers:(?s:.*)`commands`"),
        ("import absent", rf"bench.py:6: No module named 'absent'.*{sys.executable}"),
        ("def (", "bench.py:6: syntax error"),
        ("torch.ones(1, device='cuda')", "bench.py:6: it needs a GPU"),
        ("sys.exit('no data')", "exits with the message: no data"),
        ("os.abort()", "bench.py:6: killed by SIGABRT"),
        (
            "import argparse\np = argparse.ArgumentParser()\np.add_argument('n')\np.parse_args()",
            "exits with status 2.*arguments are required: n",
        ),
    ],
)
def test_a_script_that_times_nothing_is_refused_with_the_cause(cpu, script, text, message):
    with pytest.raises(BadInput, match=message):
        cpu.listings(script(text))


def test_a_file_that_declares_benchmarks_through_a_helper_is_not_a_script(cpu, write):
    write("factory.py", "import warpwatch as w\ndef make(): w.benchmark(name='made')(lambda: list)")
    assert statuses(cpu.run(write("bench.py", "import factory\nfactory.make()"))) == {"made": "ok"}


def test_a_script_that_only_mentions_other_styles_is_still_a_script(cpu, script):
    file = script("'Has no perf_report, and no import of warpwatch.'\ndo_bench(list)")
    assert statuses(cpu.run(file)) == {"list": "ok"}


def test_a_script_is_discovered_only_while_no_job_measures_on_its_gpu(script, tmp_path):
    file = script("for gpu in [os.environ['CUDA_VISIBLE_DEVICES']]: do_bench(list)")
    device = DeviceInfo("H100", f"GPU-{tmp_path.name}-{os.getpid()}", is_gpu=True)
    lock, released = DeviceLock(device.id), []
    assert lock.try_acquire()
    with closing(RunnerPool(os.environ)) as runners:
        runners.get().describe()
        lister = FileLister(runners)
        threading.Timer(1, lambda: (released.append(True), lock.release())).start()
        where = (Workspace(None, None), str(tmp_path), 60)
        _, found = discover_benchmarks([Target(str(file))], lister, *where, lambda: device)
    assert released and next(iter(found.values()))[0].cells == [{"gpu": device.id}]


def test_a_project_imports_from_src_and_knows_its_version(cpu, script, write):
    write("pyproject.toml", "[project]\nname = 'my-kernels'\nversion = '1.2'")
    write("src/my_kernels/__init__.py", "def run(): pass")
    file = script(
        """
        from importlib.metadata import version
        import my_kernels
        do_bench(my_kernels.run)
        print(json.dumps(version("my_kernels")))
        """,
        "benchmarks/bench.py",
    )
    assert printed(cpu.run(file)) == "1.2"


def test_a_project_with_no_project_file_imports_from_the_working_directory(
    cpu, script, write, tmp_path
):
    write("src/kernels.py", "def run(): pass")
    file = script("import kernels\ndo_bench(kernels.run)", "benchmarks/bench.py")
    assert [found.name for found in cpu.listings(file, tmp_path)] == ["bench.py::kernels.run"]


def test_the_files_that_a_script_writes_leave_the_checkout_clean(cpu, script, write, tmp_path):
    outside = tmp_path / "outside.csv"
    tracked, old_plot = write("repo/data.csv", "old\n"), write("repo/plots/old.png", "old")
    write("repo/.gitignore", "*.txt"), write("repo/build/r.csv", "old")
    file = script(
        f"""
        import pathlib, shutil
        import pandas as pd
        shutil.rmtree("plots")
        os.mkdir("plots")
        os.makedirs("results/today")
        os.symlink("results/today", "latest")
        os.truncate("build/r.csv", 0), os.chmod("data.csv", 0o755)
        for n in (1, 2):
            ms = do_bench(wait)
            for name in ("data.csv", "ignored.txt", {str(outside)!r}):
                with open(name, "a") as report:
                    print(n, ms > 3, file=report)
        pd.DataFrame([ms]).to_csv("results/today/new.csv")
        torch.save(torch.ones(1), "results/x.pt")
        pathlib.Path("plots/new.tmp").write_text("new")
        os.replace("plots/new.tmp", "plots/new.png")
        assert torch.load("results/x.pt") == 1 and os.path.isfile("results/today/new.csv")
        print(json.dumps([open("data.csv").read(), os.listdir("plots")]), file=sys.stderr)
        """,
        "repo/bench.py",
    )

    def git(*arguments):
        identity = ("-c", "user.name=a", "-c", "user.email=a@b")
        return subprocess.check_output(["git", "-C", file.parent, *identity, *arguments], text=True)

    git("init", "-q"), git("add", "."), git("commit", "-qm", "first")
    log = list(cpu.run(file).values())[-1].log
    assert json.dumps(["old\n1 True\n2 True\n", ["new.png"]]) in log
    assert "warpwatch did not keep data.csv" in log
    cpu.run(file, only=lambda cell: cell.params == {"n": 2})
    assert git("status", "--porcelain") == "" and not (file.parent / "results").exists()
    assert (tracked.read_text(), old_plot.read_text()) == ("old\n", "old")
    assert outside.read_text() == (file.parent / "ignored.txt").read_text() == "1 True\n2 True\n"
