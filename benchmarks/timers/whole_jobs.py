"""Measures whole jobs through Ray and SQLite: their speed, memory, and the effect of order."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import plain_loop
from harness import call_in_fork, print_table
from memory import MemoryLog

from warpwatch.model.json_values import canonical_json
from warpwatch.specs.provenance import Provenance
from warpwatch_orchestrator.app.jobs.plan import Plan, plan_locally
from warpwatch_orchestrator.dispatch.ray_connection import connect_to_ray, local_devices
from warpwatch_orchestrator.model.job import JobReport
from warpwatch_orchestrator.model.progress import Progress
from warpwatch_orchestrator.runtime.local_workers import start_workers
from warpwatch_orchestrator.settings import Settings, sqlite_url
from warpwatch_orchestrator.spec.request import Flags, assemble
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.store.results.result_queries import read_job_report
from warpwatch_orchestrator.store.sql.database import open_database
from warpwatch_workers.worker.file_lister import FileLister
from warpwatch_workers.worker.runner_pool import RunnerPool

_HERE = Path(__file__).parent
# A tracked job would be the baseline of the next, whose time would then include re-runs.
_AD_HOC = Provenance(untracked_because="it is a benchmark of warpwatch")
_RANGES = {  # Of `gpu_time`, in seconds.
    "all": (0, 1),
    "under 3 µs": (0, 3e-6),
    "3 to 10 µs": (3e-6, 1e-5),
    "10 µs and more": (1e-5, 1),
}

Run = Callable[[str, bool, Progress], tuple[JobReport, float]]
"""Takes a file, whether to reverse its cells, and a `Progress`. Returns a report and seconds."""


def main(parts: list[str]) -> None:
    settings, job_seconds = Settings(ray=None), None
    with closing(RunnerPool(os.environ)) as runners, tempfile.TemporaryDirectory() as folder:

        def plan(file: str) -> Plan:
            # The memory test uses a warm cache, because it is quicker and times do not matter.
            cache = ["warm" if file == "ten_thousand.py" else "cold"]
            request = assemble([str(_HERE / file)], Flags(cache=cache))
            return plan_locally(request, lambda: FileLister(runners), _AD_HOC)

        devices = local_devices(runners.get(), settings)
        with (
            open_database(sqlite_url(Path(folder, "timers.db"))) as database,
            connect_to_ray(settings, lambda: False) as fleet,
            start_workers(database, settings, fleet, devices, Spec(), 1, Progress()) as workers,
        ):

            def run(file: str, backwards: bool, progress: Progress) -> tuple[JobReport, float]:
                started = time.perf_counter()
                job = plan(file)
                if backwards:
                    _reverse(job)
                job_id = workers.run(job, progress)
                seconds = time.perf_counter() - started
                report = read_job_report(database, job_id)
                outcomes = Counter((result.status, *result.warnings) for result in report.results)
                print(f"\n{file}: {seconds:.1f} s, {dict(outcomes)}")
                return report, seconds

            if "matrix" in parts:
                job_seconds = _compare_orders(run)
            if "memory" in parts:
                run("ten_thousand.py", False, MemoryLog(devices[0]))
        matrix = plan("thousand.py").matrix
    if "loop" in parts:
        cells = [placed.cell for entry in matrix.entries for placed in matrix.cells(entry, None)]
        loop_seconds = call_in_fork(plain_loop.run, str(_HERE / "thousand.py"), os.getcwd(), cells)
        print(f"\nThe plain loop over the same {len(cells):,} cells: {loop_seconds:.1f} s")
        if job_seconds:
            print(f"That is {loop_seconds / job_seconds:.2f}× warpwatch's {job_seconds:.1f} s")


def _reverse(plan: Plan) -> None:
    entries = []
    for entry in reversed(plan.matrix.entries):
        axes = {name: values[::-1] for name, values in entry.axes.items()}
        entries.append(replace(entry, axes=axes, modes=entry.modes[::-1]))
    plan.matrix.entries = entries


def _compare_orders(run: Run) -> float:
    """Runs the matrix backwards and then forwards, and returns the second run's seconds.

    The first run also fills Triton's cache, for the second and for the plain loop.
    """
    backwards, _ = run("thousand.py", True, Progress())
    forwards, seconds = run("thousand.py", False, Progress())
    forward_times, backward_times = _gpu_times(forwards), _gpu_times(backwards)
    rows = []
    for title, (low, high) in _RANGES.items():
        gaps = [
            abs(backward_times[cell] / value - 1)
            for cell, value in forward_times.items()
            if low <= value < high
        ]
        shares = (
            f"{sum(gap <= limit for gap in gaps) / max(len(gaps), 1):.1%}" for limit in (0.01, 0.02)
        )
        rows.append([title, len(gaps), *shares, f"{max(gaps, default=0):.1%}"])
    header = ["cells", "count", "within 1%", "within 2%", "worst"]
    print_table("gpu_time, backwards against forwards", header, rows)
    return seconds


def _gpu_times(report: JobReport) -> dict[str, float]:
    return {
        canonical_json([r.benchmark, r.params, r.mode]): r.metrics["gpu_time"].value
        for r in report.results
    }
