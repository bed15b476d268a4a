"""The service's own costs.

    python benchmarks/service [storing] [cost] [scaling] [large] [screening]

It needs no GPU. It uses a new SQLite file, or the empty database that WARPWATCH_DB names.
"""

import os
import sys
import tempfile
from pathlib import Path

import screening
import serving
import storing

from warpwatch_orchestrator.settings import sqlite_url

PARTS = ("storing", "cost", "scaling", "large", "screening")

if __name__ == "__main__":
    parts = sys.argv[1:] or PARTS
    if unknown := set(parts) - set(PARTS):
        sys.exit(f"unknown part {min(unknown)}. Choose from: {', '.join(PARTS)}.")
    with tempfile.TemporaryDirectory() as folder:
        url = os.environ.get("WARPWATCH_DB") or sqlite_url(Path(folder, "service.db"))
        if "storing" in parts:
            storing.main(url)
        if served := [part for part in parts if part not in ("storing", "screening")]:
            serving.main(url, Path(folder), served)
        if "screening" in parts:
            screening.main(url)
