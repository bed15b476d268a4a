"""Measures the CPU time and space that the store needs for each cell of a large job.

The devices are simulated: they replay recorded results, and no Ray is involved. Cells are claimed
and results are stored in the transactions that the dispatcher would use for such a fleet.
"""

import pickle
import sys
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from postgresql import server_cpu_seconds
from recorded_results import real_results
from screen_time import database_url
from sqlalchemy import Engine, text

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.benchmark_info import Axis, BenchmarkInfo
from warpwatch.model.packed_result import PackedResult, pack
from warpwatch.specs.provenance import Provenance
from warpwatch_orchestrator import garbage_collection
from warpwatch_orchestrator.app.alerts.measured.confirmation import Confirmation
from warpwatch_orchestrator.app.alerts.measured.finish_job import finish_job
from warpwatch_orchestrator.app.alerts.measured.screen_job import screen_at_once
from warpwatch_orchestrator.dispatch.assignment import claim_size
from warpwatch_orchestrator.model.claims import Delivery
from warpwatch_orchestrator.spec.matrix import Matrix
from warpwatch_orchestrator.spec.request import Flags, assemble
from warpwatch_orchestrator.store.jobs.plans import create_job
from warpwatch_orchestrator.store.jobs.queue import JobQueue
from warpwatch_orchestrator.store.sql.database import open_database

_MODEL = "H100"
_RECORDED_UUID = "GPU-00000000-0000-0000-0000-000000000000"
_BENCHMARKS = 20
_RESULTS_PER_REPORT = 5
_NIGHTS = ("new cells", "cells that have series")


class _CpuTimes:
    """Adds up the CPU seconds of this process and of PostgreSQL, by stage."""

    def __init__(self, database: Engine) -> None:
        self._database = database
        self.own: dict[str, float] = defaultdict(float)
        self.server: dict[str, float] = defaultdict(float)

    @contextmanager
    def of(self, stage: str) -> Iterator[None]:
        server, own = server_cpu_seconds(self._database), time.process_time()
        yield
        self.own[stage] += time.process_time() - own
        self.server[stage] += server_cpu_seconds(self._database) - server


def _report(
    recorded: Sequence[PackedResult], device: DeviceInfo, positions: Sequence[int]
) -> bytes:
    """The pickled results of some cells. Each device's environment has its own UUID."""
    results = {}
    for position in positions:
        result = recorded[position % len(recorded)]
        environment = sys.intern(result.environment.replace(_RECORDED_UUID, device.id))
        results[position] = result._replace(environment=environment)
    return pickle.dumps(results)


def _queue_job(database: Engine, cells: int) -> JobQueue:
    request = assemble(["builtin:smoke"], Flags(modes=["eager"], project="storing"))
    axes = {"n": Axis(list(range(cells // _BENCHMARKS)))}
    benchmarks = [BenchmarkInfo(f"b{n}", "b.py", "", f"{n:016x}", axes) for n in range(_BENCHMARKS)]
    return create_job(database, request.spec, Matrix(request, benchmarks), [_MODEL], Provenance())


def _run_job(queue: JobQueue, devices: int, times: _CpuTimes) -> None:
    """In each pass the idle devices claim cells, and then every device sends one report."""
    recorded = [pack(result) for result in real_results()]
    fleet = [DeviceInfo(_MODEL, f"GPU-{number}", is_gpu=True) for number in range(devices)]
    held: dict[DeviceInfo, deque[int]] = {device: deque() for device in fleet}
    while not queue.is_measured():
        idle = [device for device in fleet if not held[device]]
        with times.of("claiming"):
            count = claim_size(queue.waiting(_MODEL), devices)
            claims = queue.claim_all([(device, count) for device in idle])
        for device, claimed in zip(idle, claims, strict=True):
            held[device].extend(claimed)
        reports = {}
        for device, positions in held.items():
            done = [positions.popleft() for _ in range(min(_RESULTS_PER_REPORT, len(positions)))]
            reports[device] = _report(recorded, device, done)
        with times.of("unpickling"):
            deliveries = [Delivery(pickle.loads(sent), d, {}) for d, sent in reports.items()]
        with times.of("storing"):
            queue.accept(deliveries)


def _measure(url: str, cells: int, devices: int) -> None:
    with open_database(url) as database:
        print(
            f"A job of {cells:,} cells on {devices:,} simulated devices, on "
            f"{database.dialect.name}. CPU time per cell in µs, as this process + PostgreSQL"
        )
        for night in _NIGHTS:
            times = _CpuTimes(database)
            with times.of("queueing"):
                queue = _queue_job(database, cells)
            _run_job(queue, devices, times)
            with times.of("screening"):
                screening = screen_at_once(database, queue.id)
            with times.of("finishing"):
                finish_job(database, Confirmation(database, screening), [])
                queue.end_if_over()
            print(f"  {night}")
            for stage, own in times.own.items():
                server = times.server[stage]
                print(f"    {stage:<11}{own / cells * 1e6:5.0f} + {server / cells * 1e6:3.0f}")
        if database.dialect.name == "postgresql":
            with database.connect() as connection:
                used = connection.scalar(text("SELECT pg_database_size(current_database())"))
            kilobytes = used / (cells * len(_NIGHTS)) / 1000
            print(f"  {kilobytes:.1f} kB per result, with its samples and indexes")


def main(kinds: Sequence[str], cells: int, devices: int) -> None:
    garbage_collection.collect_less_often()  # As the dispatcher does.
    for kind in kinds:
        with tempfile.TemporaryDirectory() as folder, database_url(kind, Path(folder)) as url:
            _measure(url, cells - cells % _BENCHMARKS, devices)
