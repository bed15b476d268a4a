"""What the store costs a cell, on results that an H100 gave."""

import itertools
import json
import time
from dataclasses import replace
from pathlib import Path

from sqlalchemy import text

from warpwatch.provenance import Provenance
from warpwatch.records import Axis, Device, Listing, Result
from warpwatch.wire import decode
from warpwatch_orchestrator.jobs.matrix import Matrix
from warpwatch_orchestrator.spec.request import Flags, assemble
from warpwatch_orchestrator.store.database import open_database
from warpwatch_orchestrator.store.ledger.planning import create_job
from warpwatch_orchestrator.store.ledger.queue import Delivery

_NIGHTLY = Path(__file__).parents[2] / "tests" / "fixtures" / "nightly-h100.json"
_CELLS = 5000
_SAMPLES = 100
# Results are stored once a second, and a GPU finishes about this many cells in one.
_A_SECOND = 25


def _real_results() -> list[Result]:
    """The fixture has no samples, so each time is given as many as a real one has."""
    nightly = json.loads(_NIGHTLY.read_text())
    rows = (row for row in nightly["results"] if row["status"] == "ok")
    found = [
        decode(Result, r | {"environment": nightly["environments"][r["environment"]]}) for r in rows
    ]
    return [
        replace(
            result,
            samples={
                name: [result.metrics[name].value * (1 + n * 1e-4) for n in range(_SAMPLES)]
                for name in ("gpu_time", "wall_time")
            },
        )
        for result in found
    ]


def main(url: str) -> None:
    results, card = itertools.cycle(_real_results()), Device("H100", "GPU-0", is_gpu=True)
    print(f"Queueing, claiming and storing {_CELLS:,} real results, ms a cell on the clock")
    with open_database(url) as database:
        for workers in (1, 8):
            request = assemble(
                ["builtin:smoke"], Flags(modes=["eager"], project=f"storing {workers}")
            )
            matrix = Matrix(
                request, [Listing("b", "b.py", "", "", {"n": Axis(list(range(_CELLS)))})]
            )
            seconds = []
            for _ in ("new series", "known series"):
                began = time.perf_counter()
                ledger = create_job(database, request.spec, matrix, [card.model], Provenance())
                while claims := list(ledger.claim(card, 1000)):
                    size = _A_SECOND * workers
                    for first in range(0, len(claims), size):
                        some = dict(zip(claims[first : first + size], results, strict=False))
                        ledger.accept([Delivery(some, card, {})])
                ledger.end_if_over()
                seconds.append((time.perf_counter() - began) / _CELLS * 1000)
            print(
                f"  {size} a transaction: {seconds[0]:.2f} the first night, {seconds[1]:.2f} after"
            )
        if database.dialect.name == "postgresql":
            with database.connect() as connection:
                used = connection.scalar(text("SELECT pg_database_size(current_database())"))
            print(f"  {used / (4 * _CELLS) / 1000:.1f} kB a result, with its samples and indexes")
