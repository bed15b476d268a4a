"""Measures the dispatcher with a large fleet of simulated devices, on real Ray and PostgreSQL.

    python benchmarks/service/large_fleet.py [--devices N] [--jobs N] [--cells N]

This process is the dispatcher. Each run submits all its jobs at once, for separate projects. The
first run has new cells, and the later ones add to their series. The last has a slowdown to confirm.
Ray, PostgreSQL and the simulated devices share this machine's cores with the dispatcher.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from postgresql import postgresql, server_cpu_seconds
from sqlalchemy import Engine, func, select

from warpwatch.model.api.job import ACTIVE
from warpwatch_orchestrator import garbage_collection
from warpwatch_orchestrator.app.submit import Sender, submit
from warpwatch_orchestrator.spec.submission import Submission
from warpwatch_orchestrator.store.service.leases import Lease
from warpwatch_orchestrator.store.sql.database import open_database
from warpwatch_orchestrator.store.sql.tables import jobs, results
from warpwatch_workers.cluster.embedded_ray import embedded_ray

if TYPE_CHECKING:
    from simulated_fleet import SimulatedCluster

_IDLE_SECONDS = 20
_CELLS_PER_SECOND = 3
# Faster than the dispatcher can store, so that it is the limit.
_FLAT_OUT_CELLS_PER_SECOND = 20


class _Service:
    """The real dispatcher's loop, which this class turns."""

    def __init__(self, database: Engine, cluster: "SimulatedCluster") -> None:
        from warpwatch_orchestrator.dispatch.allocator import SharingLimits
        from warpwatch_orchestrator.dispatch.dispatcher import Dispatcher
        from warpwatch_orchestrator.dispatch.server_loop import ServerLoop

        self.database, self.cluster = database, cluster
        self._lease = Lease(database, 60)
        self._lease.try_acquire()
        self.dispatcher = Dispatcher(database, cluster, SharingLimits(idle_seconds=math.inf))
        self._loop = ServerLoop(database, self.dispatcher, cluster.slots)
        self.longest_step = 0.0

    def run_until(self, is_done: Callable[[], bool]) -> None:
        """Checks `is_done` once a second, and renews the lease as often, like a real dispatcher."""
        while not is_done():
            self._lease.renew()
            until = time.monotonic() + 1
            while (began := time.monotonic()) < until:
                self._loop.step()
                self.longest_step = max(self.longest_step, time.monotonic() - began)

    def release_devices(self) -> None:
        allocator = self.dispatcher.allocator
        assert allocator is not None
        allocator.limits = replace(allocator.limits, idle_seconds=0)
        self.run_until(lambda: not allocator.holdings.held)


def _measure_idle(service: _Service, label: str) -> None:
    settled_at = time.monotonic() + 3
    service.run_until(lambda: time.monotonic() > settled_at)
    began, cpu_began = time.monotonic(), time.process_time()
    service.run_until(lambda: time.monotonic() > began + _IDLE_SECONDS)
    share = (time.process_time() - cpu_began) / (time.monotonic() - began)
    print(f"Idle, {label}: the dispatcher uses {share:.1%} of a core", flush=True)


def _measure_jobs(
    service: _Service, count: int, cells: int, rate: float, label: str, slow_cells: int = 0
) -> None:
    database = service.database
    service.cluster.configure(cells, rate, slow_cells)
    service.longest_step = 0
    spec = {"benchmarks": ["builtin:gemm"], "modes": ["eager"]}
    submissions = (Submission.model_validate(spec | {"project": f"p{n}"}) for n in range(count))
    ids = [submit(database, request, Sender("benchmark", count))[0] for request in submissions]
    began, own, server = time.monotonic(), time.process_time(), server_cpu_seconds(database)
    progress = select(func.sum(jobs.c.cells_done), func.count().filter(jobs.c.status.in_(ACTIVE)))
    stored: list[tuple[float, int]] = []

    def are_over() -> bool:
        with database.connect() as connection:
            done, active = connection.execute(progress.where(jobs.c.id.in_(ids))).one()
        stored.append((time.monotonic() - began, done))
        return not active

    service.run_until(are_over)
    own, server = time.process_time() - own, server_cpu_seconds(database) - server
    total = count * cells
    with database.connect() as connection:
        of_jobs = select(func.count()).where(results.c.job_id.in_(ids))
        found = connection.scalar(of_jobs.where(results.c.purpose != "confirmation"))
        reruns = connection.scalar(of_jobs.where(results.c.purpose == "confirmation"))
        endings = select(jobs.c.status, jobs.c.judged, jobs.c.verdict.is_not_distinct_from("fail"))
        endings = endings.where(jobs.c.id.in_(ids))
        outcomes = set(map(tuple, connection.execute(endings)))
    assert (found, outcomes) == (total, {("done", True, bool(slow_cells))}), (found, outcomes)

    start, end = (next(at for at in stored if at[1] >= share * total) for share in (0.1, 0.9))
    steady, seconds = (end[1] - start[1]) / (end[0] - start[0] or math.nan), stored[-1][0]
    linear = rate * len(service.dispatcher.workers)
    print(
        f"{label}:\n"
        f"  from 10% to 90% stored: {steady:,.0f} a second, {steady / linear:.0%} of linear\n"
        f"  from submitting to the last verdict: {seconds:.0f} s, {total / seconds:,.0f} a second\n"
        f"  CPU time for a cell: {own / total * 1e6:.0f} µs in the dispatcher, "
        f"{server / total * 1e6:.0f} µs in PostgreSQL\n"
        f"  {reruns:,} re-runs; the dispatcher's longest step took {service.longest_step:.1f} s",
        flush=True,
    )


def main(devices: int, count: int, cells: int) -> None:
    garbage_collection.collect_less_often()  # As the dispatcher does.
    print(f"{devices:,} simulated devices, and {count} jobs of {cells:,} cells", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # Under root, PostgreSQL runs as another user.
        with postgresql(Path(folder, "db")) as url, open_database(url) as database, embedded_ray(1):
            from simulated_fleet import SimulatedCluster  # It imports Ray.

            service = _Service(database, SimulatedCluster(devices))
            for rate, label in (
                (_CELLS_PER_SECOND, "new cells"),
                (_CELLS_PER_SECOND, "cells that have series"),
                (_FLAT_OUT_CELLS_PER_SECOND, "cells that have series"),
            ):
                _measure_jobs(service, count, cells, rate, f"{rate} cells a second each, {label}")
            label = f"{_CELLS_PER_SECOND} cells a second each, a tenth of them slower"
            _measure_jobs(service, count, cells, _CELLS_PER_SECOND, label, slow_cells=cells // 10)
            _measure_idle(service, "holding the devices")
            service.release_devices()
            _measure_idle(service, "after releasing them")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--devices", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--cells", type=int, default=100_000, help="in each job")
    arguments = parser.parse_args()
    main(arguments.devices, arguments.jobs, arguments.cells)
