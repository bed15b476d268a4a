"""How well, and how fast, changes are found.

    python benchmarks/detection [planted] [cudnn] [screening] [--runs N] [--keep FOLDER]

`planted` and `cudnn` need a GPU, and take about six minutes. `screening` needs none, and uses a new
SQLite file or the empty database that WARPWATCH_DB names.
"""

import argparse
import os
import tempfile
from pathlib import Path

PARTS = ("planted", "cudnn", "screening")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--runs", type=int, default=10, help="How many unchanged runs.")
    parser.add_argument("--keep", type=Path, help="A new folder, in which the stores are left.")
    given = parser.parse_args()
    if not set(parts := given.parts or PARTS) <= set(PARTS):
        parser.error(f"choose from: {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = (given.keep or Path(temporary)).absolute()
        if {"planted", "cudnn"} & set(parts):
            import gpu
        if "planted" in parts:
            gpu.unchanged_then_planted(gpu.Project(folder / "planted"), given.runs)
        if "cudnn" in parts:
            gpu.cudnn_switched_off(gpu.Project(folder / "cudnn"))
        if "screening" in parts:
            import screening

            screening.main(os.environ.get("WARPWATCH_DB") or f"sqlite:///{folder}/screening.db")
