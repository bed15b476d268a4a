"""Measures the API queries that the dashboard makes, on generated PostgreSQL stores.

    python benchmarks/dashboard [SIZE...] [--keep FOLDER] [--rounds N] [-k TEXT]

It needs PostgreSQL's server programs, and about 30 GB of disk for the `full` store, but no GPU.
The values in the stores are generated. `pages.py` uses the same stores.
"""

import sys

from queries import QUERIES, time_queries
from report import parse_arguments, print_timings
from stores import serve_store

import warpwatch as ww

_OF_WHOLE_JOBS = ("compare jobs", "compare models", "compare with the baseline")


def _target_seconds(name: str) -> float:
    return 0.5 if name in _OF_WHOLE_JOBS else 0.2


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, default_rounds=60, min_rounds=2)
    names = [name for name in QUERIES if arguments.k in name]
    if not names:
        sys.exit(f'no query has "{arguments.k}" in its name.')
    timings = {}
    for size in arguments.sizes:
        with serve_store(size, arguments.keep) as (url, token), ww.Client(url, token) as client:
            timings[size] = time_queries(client, names, arguments.rounds)
    print_timings("ms: median, p95", timings, _target_seconds, growth_of="high")
