"""Compares timers on single kernels: their cost, their readings and their repeatability."""

import importlib.util
import os
import statistics
import sys
from collections.abc import Callable

import kernels
import timer_adapters
from harness import call_in_fork, print_table

from warpwatch.model.batch import Batch
from warpwatch.model.benchmark_info import Variant
from warpwatch.model.cell import Cell
from warpwatch.model.result import Result
from warpwatch_workers.worker.device_worker import Worker
from warpwatch_workers.worker.runner_process import RunnerProcess

PROCESSES = 8
_MIN_SECONDS_IN_SUMMARY = 3e-6


def print_machine() -> None:
    with RunnerProcess(os.environ) as runner:
        facts = runner.describe()["environments"][0]
    if not facts["gpu"]:
        sys.exit("These benchmarks need an NVIDIA GPU and a CUDA build of torch.")
    print(
        ", ".join(f"{name} {facts[name]}" for name in ("gpu", "driver", "torch", "triton", "cpu"))
    )


def print_cost_and_readings() -> None:
    timers = [
        timer_adapters.warpwatch,
        timer_adapters.do_bench,
        timer_adapters.do_bench_cudagraph,
        timer_adapters.inductor,
    ]
    if importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bench"):
        timers.append(timer_adapters.nvbench)
    else:
        print("nvbench is left out: the cuda-bench package is not installed.")
    names, repeats = [*kernels.KERNELS, *kernels.WAITS], 3
    readings = {timer.__name__: call_in_fork(timer, names, repeats) for timer in timers}

    def cost(name: str, timer: str) -> str:
        seconds = readings[timer][name].cost
        if timer == "warpwatch":
            return f"{seconds * 1e3:.1f}"
        return f"{seconds * 1e3:.1f} ({seconds / readings['warpwatch'][name].cost:.1f}×)"

    def microseconds(name: str, timer: str) -> str:
        return f"{readings[timer][name].value * 1e6:.2f}"

    print_table(
        "Milliseconds spent on one reading (and as a multiple of warpwatch's)",
        ["kernel", *readings],
        ([name, *(cost(name, timer) for timer in readings)] for name in kernels.KERNELS),
    )
    print_table(
        "Each timer's reading, in microseconds",
        ["kernel", *readings],
        ([name, *(microseconds(name, timer) for timer in readings)] for name in names),
    )


def print_repeatability() -> None:
    names = list(kernels.KERNELS)
    runs = {"warpwatch": [_in_a_new_runner(names) for _ in range(PROCESSES)]}
    for timer in (timer_adapters.do_bench, timer_adapters.do_bench_cudagraph):
        runs[timer.__name__] = [_in_a_fork(timer, names) for _ in range(PROCESSES)]

    def variation(timer: str, name: str) -> float:
        values = [run[name] for run in runs[timer]]
        return statistics.stdev(values) / statistics.mean(values)

    rows = [[name, *(f"{variation(timer, name):.2%}" for timer in runs)] for name in names]
    long_enough = [name for name in names if runs["warpwatch"][0][name] >= _MIN_SECONDS_IN_SUMMARY]
    for title, reduce in (("median", statistics.median), ("worst", max)):
        reduced = (reduce([variation(timer, name) for name in long_enough]) for timer in runs)
        rows.append([f"{title}, 3 µs and more", *(f"{value:.2%}" for value in reduced)])
    print_table(f"CV between {PROCESSES} processes", ["kernel", *runs], rows)


def _in_a_fork(timer: Callable[..., timer_adapters.Readings], names: list[str]) -> dict[str, float]:
    return {name: reading.value for name, reading in call_in_fork(timer, names, 1).items()}


def _in_a_new_runner(names: list[str]) -> dict[str, float]:
    """Measures each kernel as a job does: through a worker, with a new interpreter."""
    cells = {
        i: Cell("kernel", {"name": name}, "eager", "cold", "default")
        for i, name in enumerate(names)
    }
    worker = Worker(0, 1, gpu=True, environ=None)
    results: dict[int, Result] = {}
    try:
        worker.describe()
        worker.start(
            Batch(kernels.__file__, os.getcwd(), Variant(), cells, timeout=60, compile_timeout=300)
        )
        while not (report := worker.next_report()).done:
            results |= report.results
        results |= report.results
    finally:
        worker.close()
    return {name: results[index].metrics["gpu_time"].value for index, name in enumerate(names)}
