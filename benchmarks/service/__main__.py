"""The service's own costs.

    python benchmarks/service [storing] [cost] [scaling] [large] [screening]

It needs no GPU. It uses a new SQLite file, or the empty database that WARPWATCH_DB names.
`screening` generates stores of its own instead.
"""

import argparse
import os
import tempfile
from pathlib import Path

import screening
import serving
import storing

from warpwatch_orchestrator.settings import sqlite_url

PARTS = ("storing", "cost", "scaling", "large", "screening")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--keep", type=Path, help="a folder to keep screening's stores in")
    parser.add_argument("--on", choices=screening.DATABASES, help="screen on this database alone")
    given = parser.parse_args()
    parts = given.parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part {min(unknown)}. Choose from: {', '.join(PARTS)}.")
    with tempfile.TemporaryDirectory() as folder:
        url = os.environ.get("WARPWATCH_DB") or sqlite_url(Path(folder, "service.db"))
        if "storing" in parts:
            storing.main(url)
        if served := [part for part in parts if part not in ("storing", "screening")]:
            serving.main(url, Path(folder), served)
    if "screening" in parts:
        screening.main([given.on] if given.on else list(screening.DATABASES), given.keep)
