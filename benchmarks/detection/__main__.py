"""Alerts, A against B and bisection on a real GPU, with and without a planted change.

    python benchmarks/detection [planted] [cudnn] [compare] [bisect] [--runs N] [--keep FOLDER]

It takes about twelve minutes.
"""

import argparse
import tempfile
from pathlib import Path

import experiments
import trials
from lab import open_lab

PARTS = ("planted", "cudnn", "compare", "bisect")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--runs", type=int, default=10, help="How many unchanged runs.")
    parser.add_argument("--keep", type=Path, help="A new folder, in which the store is left.")
    given = parser.parse_args()
    if not set(parts := given.parts or PARTS) <= set(PARTS):
        parser.error(f"choose from: {', '.join(PARTS)}")
    with (
        tempfile.TemporaryDirectory() as temporary,
        open_lab((given.keep or Path(temporary)).absolute()) as lab,
    ):
        if "cudnn" in parts:
            experiments.cudnn_switched_off(lab)
        if "planted" in parts:
            experiments.unchanged_then_planted(lab, range(given.runs))
        if "compare" in parts:
            trials.one_percent(lab, repeats=3)
        if "bisect" in parts:
            trials.five_percent(lab)
