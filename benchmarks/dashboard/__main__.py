"""The API's speed behind the dashboard's pages, on generated PostgreSQL stores.

    python benchmarks/dashboard [SIZE...] [--keep FOLDER] [--rounds N] [-k TEXT]

It needs no GPU, but PostgreSQL's server programs, and about 30 GB for the `full` store. No value in
the stores was measured: they serve this benchmark, and `pages.py` beside it, alone.
"""

import argparse
from pathlib import Path

from queries import QUERIES, Timing, time_queries
from rich.console import Console
from rich.table import Table
from stores import SIZES, server

import warpwatch as ww

_TARGET_SECONDS, _TARGET_GROWTH = 0.2, 2


def _print(timings: dict[str, dict[str, Timing]], names: list[str]) -> None:
    smaller = [size for size in timings if size != "full" and "full" in timings]
    table = Table("ms: median, p95", *timings, *(f"full / {size}" for size in smaller), box=None)
    for name in names:
        own = [its[name] for its in timings.values()]
        growths = [timings["full"][name].p95 / timings[size][name].p95 for size in smaller]
        table.add_row(
            name,
            *(
                f"{t.median * 1e3:4.0f} {t.p95 * 1e3:4.0f}{' !' * (t.p95 >= _TARGET_SECONDS)}"
                for t in own
            ),
            *(f"{growth:.1f}×{' !' * (growth > _TARGET_GROWTH)}" for growth in growths),
        )
    Console(width=120).print(table, "! misses its target: under 200 ms at p95, and at most 2×.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sizes", nargs="*", help=f"{', '.join(SIZES)}. All by default")
    parser.add_argument("--keep", type=Path, help="a folder to keep the stores in, and re-use")
    parser.add_argument("--rounds", type=int, default=60, help="how often each query is timed")
    parser.add_argument("-k", default="", help="time only the queries whose names have this")
    given = parser.parse_args()
    if unknown := set(given.sizes) - set(SIZES):
        parser.error(f"unknown size {min(unknown)}. Choose from: {', '.join(SIZES)}.")
    if not (chosen := [name for name in QUERIES if given.k in name]) or given.rounds < 2:
        parser.error("-k must fit some query's name, and --rounds must be 2 or more.")
    found = {}
    for size in given.sizes or SIZES:
        with server(size, given.keep) as (url, token), ww.Client(url, token) as client:
            found[size] = time_queries(client, chosen, given.rounds)
    _print(found, chosen)
