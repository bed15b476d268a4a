"""Files for `triton.testing.perf_report`, under a real runner on the CPU."""

import pytest

from warpwatch.model.errors import BadInput

pytest.importorskip("triton")

OPENING = """
import time, torch, triton
from triton.testing import Benchmark, do_bench, perf_report

def config(name="plot", x_names=("n",), x_vals=(1,), lines=("a",), ylabel="ms", **args):
    names = [line.upper() for line in lines]
    return Benchmark(list(x_names), list(x_vals), "impl", lines, names, name, args, ylabel=ylabel)
"""


@pytest.fixture
def plots(write):
    return lambda text: write("plots.py", OPENING + text)


def test_x_values_and_lines_are_axes_and_our_timer_stands_in_for_do_bench(cpu, plots):
    file = plots("""
@perf_report(config("copy", x_vals=[2, 4], lines=["a", "b"], ylabel="GB/s", size=1e6))
def bench(n, impl, size):
    def call():
        assert not torch.is_grad_enabled()
        time.sleep(n / 1000)
    with torch.no_grad():
        ms, low, high = triton.testing.do_bench(call, quantiles=[0.5, 0.2, 0.8])
    return size / ms / 1e6, size / high / 1e6, size / low / 1e6

bench.run(print_data=True, show_plots=True, save_path=".")
""")
    (listing,) = cpu.listings(file)
    assert {name: axis.values for name, axis in listing.axes.items()} == {
        "n": [2, 4],
        "provider": ["A", "B"],
    }
    assert (listing.default_modes, listing.versus) == (["eager"], "A")
    metrics = cpu.run(file)["copy 4 B"].metrics
    assert metrics["wall_time"].value >= 0.004
    assert metrics["bandwidth"].value == pytest.approx(1e6 / metrics["wall_time"].value)
    assert metrics["bandwidth"].better is None
    assert [path.name for path in file.parent.iterdir()] == ["plots.py"]


def test_a_function_that_times_itself_is_taken_at_its_word(cpu, plots):
    file = plots("""
own = config("own", lines=["a", "nan", "bad"], ylabel="Time (us)")

@perf_report([own, config("bare", ylabel="")])
def bench(n, impl):
    if impl == "bad":
        try:
            return do_bench(lambda: 1 / 0)
        except Exception:
            return 1.0
    return 5 if impl == "a" else float("nan")
""")
    results = cpu.run(file)
    assert vars(results["own 1 A"].metrics["time"]) == {
        "value": 5e-6,
        "unit": "s",
        "margin": None,
        "better": "lower",
    }
    assert [results[f"own 1 {line}"].status for line in ("NAN", "BAD")] == ["skipped", "error"]
    assert "raises no alerts" in results["bare 1 A"].warnings[0]


def test_plots_that_only_a_script_makes_are_found_with_their_arguments(cpu, plots):
    file = plots("""
def main():
    @perf_report(config(x_names=["m", "mode"], x_vals=[(1, 2), (3, 4), 5]))
    def bench(m, mode, impl, dtype):
        return m * dtype.itemsize
    for dtype in (torch.float16, torch.float32):
        bench.run(print_data=True, dtype=dtype)

if __name__ == "__main__":
    main()
    raise SystemExit(0)
""")
    first, second = cpu.listings(file)
    assert (first.name, second.name) == ("plot dtype=float16", "plot dtype=float32")
    assert list(first.axes) == ["m", "mode_", "provider"]
    assert [(cell["m"], cell["mode_"]) for cell in first.cells] == [(1, 2), (3, 4), (5, 5)]
    assert cpu.run(file)["plot dtype=float32 3 4 A"].metrics["time"].value == 0.012


def test_an_imported_modules_plots_are_not_the_files(cpu, plots, write):
    write("other.py", OPENING + "perf_report(config('theirs'))(lambda n, impl: 1).run()")
    file = plots("import other\nperf_report(config('ours'))(lambda n, impl: 1)")
    assert [listing.name for listing in cpu.listings(file)] == ["ours"]


def test_a_plot_that_triton_could_not_run_is_refused(cpu, plots):
    file = plots("perf_report(config(x_vals=[(1, 2)]))(lambda n, impl: 1)")
    with pytest.raises(BadInput, match='plot "plot": it needs x_vals'):
        cpu.listings(file)


def test_a_script_may_parse_flags_keep_its_table_and_return_what_is_no_time(cpu, plots):
    file = plots("""
@perf_report([config("memory", ylabel="Memory (MB)", scale=None), config("each", scale=0.1)])
def bench(n, impl, scale):
    ms = do_bench(int)
    return ms * scale if scale else args.size

bench.run(return_df=True)[0].to_csv("table.csv")
if __name__ == "__main__":
    import argparse
    args = argparse.Namespace(size=100)
""")
    memory, each = (result.metrics for result in cpu.run(file).values())
    assert (memory["memory"].value, memory["memory"].better) == (1e8, "lower")
    assert each["time"].value == pytest.approx(each["wall_time"].value / 10)
