"""Checks that alerts, comparisons and bisection find planted changes, and report nothing else.

    python benchmarks/detection [planted] [cudnn] [compare] [bisect] [--runs N] [--keep FOLDER]

These parts need a GPU, and take about 15 minutes together. The others run only if they are
named. Those of the first line need a GPU, and `explain` needs nvcc and ncu too:

    python benchmarks/detection explain recording changed-only [--max-seconds N]
    python benchmarks/detection busy-branches busy-in-turn [--comparisons N]
"""

import argparse
import tempfile
from pathlib import Path

import alert_experiments
import busy_host
import explanation_experiments
import trial_experiments
from testbed import open_testbed

GPU_PARTS = ("planted", "cudnn", "compare", "bisect")
OTHER_PARTS = ("explain", "recording", "changed-only", "busy-branches", "busy-in-turn")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--runs", type=int, default=10, help="the number of unchanged runs")
    parser.add_argument(
        "--comparisons", type=int, default=100, help="the number of comparisons on a busy CPU"
    )
    parser.add_argument(
        "--max-seconds", type=float, help="the time limit for the rounds of `changed-only`"
    )
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the store")
    arguments = parser.parse_args()
    parts = arguments.parts or GPU_PARTS
    if not set(parts) <= {*GPU_PARTS, *OTHER_PARTS}:
        parser.error(f"choose from: {', '.join(GPU_PARTS + OTHER_PARTS)}")
    if arguments.runs < 1:
        parser.error("--runs must be 1 or more.")
    with (
        tempfile.TemporaryDirectory() as temporary,
        open_testbed((arguments.keep or Path(temporary)).absolute()) as testbed,
    ):
        if "cudnn" in parts:
            alert_experiments.cudnn_v8_disabled(testbed)
        if "planted" in parts:
            alert_experiments.unchanged_then_planted(testbed, arguments.runs)
        if "compare" in parts:
            trial_experiments.compare_one_percent(testbed, repeats=3)
        if "bisect" in parts:
            trial_experiments.bisect_five_percent(testbed)
        if "explain" in parts:
            explanation_experiments.explain_planted_causes(testbed)
        if "recording" in parts:
            explanation_experiments.cost_of_recording(testbed)
        if "changed-only" in parts:
            explanation_experiments.compare_changed_only(testbed, arguments.max_seconds)
        if "busy-branches" in parts:
            busy_host.unchanged_branches(testbed, arguments.comparisons)
        if "busy-in-turn" in parts:
            busy_host.unchanged_in_rounds(testbed, arguments.comparisons)
