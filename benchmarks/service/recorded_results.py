"""Loads results that were recorded on an H100, and stores them as jobs."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Engine

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.benchmark_info import Axis, BenchmarkInfo
from warpwatch.model.json_encoding import decode
from warpwatch.model.result import Result
from warpwatch.specs.provenance import Provenance
from warpwatch_orchestrator.model.claims import Delivery
from warpwatch_orchestrator.spec.matrix import Matrix
from warpwatch_orchestrator.spec.request import Flags, assemble
from warpwatch_orchestrator.store.jobs.plans import create_job

_NIGHTLY = Path(__file__).parents[2] / "tests" / "fixtures" / "nightly-h100.json"
_SAMPLES = 100
_ADDED_WHEN_STORED = ("git_commit", "git_branch", "git_dirty", "source_hash")
_GPU = DeviceInfo("H100", "GPU-0", is_gpu=True)


def real_results() -> list[Result]:
    """Returns the `ok` results. The file has no samples, so a typical number are generated."""
    nightly = json.loads(_NIGHTLY.read_text())
    results = []
    for row in nightly["results"]:
        if row["status"] != "ok":
            continue
        stored = nightly["environments"][row["environment"]]
        facts = {name: fact for name, fact in stored.items() if name not in _ADDED_WHEN_STORED}
        result = decode(Result, row | {"environment": facts})
        samples = {
            name: [result.metrics[name].value * (1 + n * 1e-4) for n in range(_SAMPLES)]
            for name in ("gpu_time", "wall_time")
        }
        results.append(replace(result, samples=samples))
    return results


def store_job(
    database: Engine, project: str, cells: int, results: Iterator[Result], per_transaction: int
) -> int:
    """Stores a finished job whose cells take the next `results`, and returns its id."""
    request = assemble(["builtin:smoke"], Flags(modes=["eager"], project=project))
    matrix = Matrix(request, [BenchmarkInfo("b", "b.py", "", "", {"n": Axis(list(range(cells)))})])
    queue = create_job(database, request.spec, matrix, [_GPU.model], Provenance())
    while claims := list(queue.claim(_GPU, 1000)):
        for first in range(0, len(claims), per_transaction):
            batch = dict(zip(claims[first : first + per_transaction], results, strict=False))
            queue.accept([Delivery(batch, _GPU, {})])
    queue.end_if_over()
    return queue.id
