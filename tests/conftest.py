"""Settings and fixtures for all tests. `cpu` and `gpu` run benchmarks through a real worker."""

import gc
import itertools
import os
import shutil
import subprocess
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

from warpwatch.model.batch import Batch, SourceFile
from warpwatch.model.benchmark_info import Variant
from warpwatch.model.cell import Cell
from warpwatch.model.source_options import SourceOptions
from warpwatch_orchestrator import garbage_collection
from warpwatch_workers.worker.device_worker import Worker

garbage_collection.collect_less_often()
# Idle OpenMP threads would spin, and take the cores from the test that runs beside theirs.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

PRELUDE = "import os, sys, time, torch\nimport warpwatch as ww\n"
SKIPS_ALLOWED_IN_CI = ("only root can", "needs root", "tests/gpu has this test", "KUBERAY_CRD")
# These files run first, so that the parallel test processes finish at about the same time.
LONGEST_FILES = {
    *("test_alerts_of_a_run", "test_commands", "test_compile_modes", "test_declared", "test_demo"),
    *("test_fleet", "test_models", "test_packaging", "test_processes", "test_serve", "test_suites"),
    *("test_pages", "test_visits", "test_trials", "test_bisect_command", "test_api"),
    *("test_backfill_command", "test_commands_of_a_spec", "test_tutorial", "test_queue"),
    *("test_blame", "test_built_code", "test_preloading", "test_visitor", "test_explain_command"),
    *("test_several_hosts", "test_shared_cluster"),
}


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in LONGEST_FILES)
    needing = [item for item in items if item.get_closest_marker("gpu")]
    if needing and not has_gpu():
        for item in needing:
            item.add_marker(
                pytest.mark.skip(reason="needs an NVIDIA GPU and a CUDA build of torch")
            )


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection visits all the imported modules again.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, a skipped test fails, unless CI may lack its hardware, privileges or file."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        reason = report.longrepr[-1]
        if not any(excuse in reason for excuse in SKIPS_ALLOWED_IN_CI):
            report.outcome, report.longrepr = "failed", f"CI must run this test. {reason}"
    return report


def has_gpu():
    import torch

    found = shutil.which("nvidia-smi") and subprocess.run(["nvidia-smi", "-L"], capture_output=True)
    return bool(torch.version.cuda and found and b"GPU 0" in found.stdout)


@pytest.fixture
def write(tmp_path):
    """Writes a file in the test's folder. If the text has a benchmark, `PRELUDE` is added."""

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(text).lstrip("\n")
        path.write_text(PRELUDE + text if "@ww." in text else text)
        return path

    return write


class Bench:
    """Runs benchmarks in a real worker, runner and child processes, without Ray or a store."""

    def __init__(self, gpu):
        self.worker = Worker(0, 1, gpu, None, os.environ.get("PYTEST_XDIST_WORKER", "tests"))
        self.device, _ = self.worker.describe()
        self._batch_numbers = itertools.count(1)

    def listings(self, source, directory=None, env=None, options=None):
        folder = str(directory or folder_of(source))
        file = SourceFile(str(source), folder, None, options or SourceOptions())
        return self.worker._runners.get(env).listings(file, 60)

    def batch(
        self,
        source,
        modes=("eager",),
        caches=("cold",),
        timeout=60,
        compile_timeout=120,
        options=None,
        only=lambda cell: True,
        **variant,
    ):
        listings = self.listings(source, env=variant.get("env"), options=options)
        cells = [
            Cell(found.name, params, mode, cache, "default")
            for found in listings
            for params in found.cells or all_params(found.axes)
            for mode in modes
            if mode in (found.modes or modes)
            for cache in caches
        ]
        limits = (timeout, compile_timeout)
        cells = dict(enumerate(filter(only, cells)))
        batch = Batch(str(source), folder_of(source), Variant(**variant), cells, *limits)
        return replace(batch, options=listings[0].options)

    def start(self, batch):
        """Returns the batch's number. As with a dispatcher, no two batches have the same one."""
        number = next(self._batch_numbers)
        self.worker.start(batch, number=number)
        return number

    def run_batch(self, batch):
        results = {}
        while left := {p: cell for p, cell in batch.cells.items() if p not in results}:
            self.start(replace(batch, cells=left))
            while True:
                report = self.worker.next_report()
                assert not results.keys() & report.results.keys()
                results |= report.results
                if report.done:
                    break
        return results

    def run(self, source, **options):
        """Returns results by a name such as "add 8". The mode and cache are added if they vary."""
        batch = self.batch(source, **options)
        results = self.run_batch(batch)
        varying = [key for key in ("mode", "cache") if len(options.get(key + "s", "x")) > 1]
        return {
            " ".join(
                [
                    cell.benchmark,
                    *map(str, cell.params.values()),
                    *(getattr(cell, k) for k in varying),
                ]
            ): results[p]
            for p, cell in batch.cells.items()
        }


def all_params(axes):
    combinations = itertools.product(*(axis.values for axis in axes.values()))
    return [dict(zip(axes, values, strict=True)) for values in combinations]


def folder_of(source):
    return str(source.parent) if isinstance(source, Path) else os.getcwd()


@pytest.fixture(scope="session")
def cpu():
    bench = Bench(gpu=False)
    yield bench
    bench.worker.close()


@pytest.fixture(scope="session")
def gpu():
    bench = Bench(gpu=True)
    yield bench
    bench.worker.close()
