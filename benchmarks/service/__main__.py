"""Measures the overhead of the service: storing, dispatching and screening.

    python benchmarks/service [storing] [cost] [scaling] [large] [screening]

It needs no GPU. It uses a new SQLite file, or the empty database that WARPWATCH_DB names.
`storing` and `screening` instead make a store for each kind of database.
"""

import argparse
import os
import tempfile
from pathlib import Path

import screen_time
import server_jobs
import store_cost

from warpwatch_orchestrator.settings import sqlite_url

PARTS = ("storing", "cost", "scaling", "large", "screening")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--keep", type=Path, help="a folder to keep screening's stores in")
    parser.add_argument("--on", choices=screen_time.DATABASES, help="store or screen only on this")
    parser.add_argument("--cells", type=int, default=100_000, help="the size of storing's job")
    parser.add_argument("--devices", type=int, default=1000, help="the size of storing's fleet")
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part {min(unknown)}. Choose from: {', '.join(PARTS)}.")
    with tempfile.TemporaryDirectory() as folder:
        url = os.environ.get("WARPWATCH_DB") or sqlite_url(Path(folder, "service.db"))
        if server_parts := [part for part in parts if part in server_jobs.PARTS]:
            server_jobs.main(url, server_parts)
    kinds = [arguments.on] if arguments.on else list(screen_time.DATABASES)
    if "storing" in parts:
        store_cost.main(kinds, arguments.cells, arguments.devices)
    if "screening" in parts:
        screen_time.main(kinds, arguments.keep)
