"""Checks the explanations of planted slowdowns, and measures what machine code costs and saves."""

import shutil
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from testbed import TABLE_HEADER, Testbed, print_row

from warpwatch.model.api.job import ACTIVE
from warpwatch.model.json_values import Json, canonical_json

_HERE = Path(__file__).parent
_THOUSAND_CELLS = _HERE.parent / "timers" / "thousand.py"
# For each benchmark of `causes.py`, the words that name its cause.
_CAUSES = {
    "register_spills": "now spills",
    "lost_vectorisation": "128-bit loads",
    "lost_tensor_cores": "no longer uses tensor cores",
    "num_warps": "warps instead of",
    "autotune_config": "the autotuner chose another config",
    "bank_conflicts": "bank conflicts",
    "ptx_fallback": "now runs from PTX",
    "extra_copy": "An extra copy",
    "library_algorithm": "Another kernel runs",
    "other_argument": "scalar arguments differ",
    "other_data": "identical code",
}


def explain_planted_causes(testbed: Testbed) -> None:
    """Only an alert's worst cell is profiled, so the bank conflicts have a project of their own."""
    shutil.copy(_HERE / "causes.cu", testbed.folder)
    file = Path(shutil.copy(_HERE / "causes.py", testbed.folder))
    others = [f"{file}::{name}" for name in _CAUSES if name != "bank_conflicts"]
    specs: list[Json] = [
        {"project": "causes", "benchmarks": others, "modes": ["eager"], "confirm_seconds": 0},
        {"project": "conflicts", "benchmarks": [f"{file}::bank_conflicts"], "modes": ["eager"]},
    ]
    print(TABLE_HEADER, flush=True)

    def result_ids(title: str) -> dict[str, int]:
        jobs = [testbed.commit_and_run(title, spec).job_id for spec in specs]
        return {r["benchmark"]: r["id"] for job in jobs for r in testbed.client.results(job)}

    before = result_ids("unchanged")
    file.write_text(file.read_text().replace("IS_PLANTED = False", "IS_PLANTED = True"))
    after = result_ids("planted")
    print("\n| planted | named | first sentence | notes |\n|---|---|---|---|")
    for name, words in _CAUSES.items():
        diff = testbed.client.explain_results(before[name], after[name])
        first = diff["sentences"][0]
        print_row(name, "yes" if words in first else "NO", first, " ".join(diff["notes"]))


class _TimedJob(NamedTuple):
    seconds: float
    metrics_by_cell: dict[str, Json]


def cost_of_recording(testbed: Testbed) -> None:
    """Runs 1,000 cells twice with machine code and twice without, after filling Triton's cache.

    The order is without, with, with, without, so a steady drift of the host affects both alike.
    Two runs with the same setting show how large a difference is only noise.
    """
    file = str(shutil.copy(_THOUSAND_CELLS, testbed.folder))

    def run(project: str, *, records_code: bool, **keys: Json) -> _TimedJob:
        # Both settings have a variable, because a variant with none would share the default runner.
        env = {"WARPWATCH_NO_MACHINE_CODE": "0" if records_code else "1"}
        spec = {"project": project, "benchmarks": [file], "variants": {"default": {"env": env}}}
        began = time.monotonic()
        job = testbed.commit_and_run(project, spec | keys).job_id
        seconds, results = time.monotonic() - began, testbed.client.results(job, status="ok")
        metrics = {
            canonical_json([r["benchmark"], r["params"], r["mode"]]): r["metrics"] for r in results
        }
        return _TimedJob(seconds, metrics)

    print(TABLE_HEADER, flush=True)
    run("warm-up", records_code=True, modes=["eager"])
    run("start-other-runner", records_code=False, benchmarks=[f"{file}::relax"])
    without_1, with_1 = run("without-1", records_code=False), run("with-1", records_code=True)
    with_2, without_2 = run("with-2", records_code=True), run("without-2", records_code=False)
    print("\n| change | the job's time | median gpu_time | median wall_time |\n|---|---|---|---|")
    _print_changes("recording, first pair", without_1, with_1)
    _print_changes("recording, second pair", without_2, with_2)
    _print_changes("noise, with recording", with_1, with_2)
    _print_changes("noise, without recording", without_1, without_2)


def _print_changes(title: str, before: _TimedJob, after: _TimedJob) -> None:
    old, new = before.metrics_by_cell, after.metrics_by_cell
    ratios = [after.seconds / before.seconds]
    for metric in ("gpu_time", "wall_time"):
        cells = old.keys() & new.keys()
        ratios.append(median(new[c][metric]["value"] / old[c][metric]["value"] for c in cells))
    print_row(title, *(f"{ratio - 1:+.2%}" for ratio in ratios))


def compare_changed_only(testbed: Testbed, max_seconds: float | None) -> None:
    """Compares 5% more work in one kernel among 1,000 other cells, with and without the option.

    A comparison whose rounds reach `max_seconds` has `unclear` rows, and its time is a lower bound.
    """
    others = shutil.copy(_THOUSAND_CELLS, testbed.folder)
    file = testbed.folder / "one_kernel.py"
    # The other file has a benchmark of that name too.
    text = (_HERE / "kernels.py").read_text().replace("def relax(", "def changed(")
    original = testbed.commit({file: text})
    slower = testbed.commit({file: text.replace("constexpr(400)", "constexpr(420)")})
    spec = {"project": "changed-only", "benchmarks": [f"{file}::changed", others]}
    print("\n| --changed-only | verdict | rows | seconds |\n|---|---|---|---|")
    for is_changed_only in (True, False):
        began, client = time.monotonic(), testbed.client
        job = client.submit_comparison(
            original, slower, spec, seconds=max_seconds, changed_only=is_changed_only
        )
        _print_rounds(testbed, job["id"], began)
        comparison = client.compare(job["id"])
        counts = {outcome: count for outcome, count in comparison["counts"].items() if count}
        print_row(is_changed_only, comparison["verdict"], counts, round(time.monotonic() - began))


def _print_rounds(testbed: Testbed, job_id: int, began: float) -> None:
    """Waits for a job. Prints when each round starts, and how many cells it has, on stderr."""
    note = None
    while (job := testbed.client.job(job_id))["status"] in ACTIVE:
        if job["note"] and job["note"] != note:
            note = job["note"]
            print(f"{time.monotonic() - began:.0f} s: {note}", file=sys.stderr, flush=True)
        time.sleep(0.5)
