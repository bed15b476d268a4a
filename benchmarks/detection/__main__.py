"""Alerts on a real GPU: none when nothing changes, and the right ones when something does.

    python benchmarks/detection [planted] [cudnn] [--runs N] [--keep FOLDER]

It takes about seven minutes.
"""

import argparse
import tempfile
from pathlib import Path

import experiments
from lab import open_lab

PARTS = ("planted", "cudnn")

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
