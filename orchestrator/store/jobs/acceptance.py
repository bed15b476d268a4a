"""The transaction that stores a job's results, and makes each the one result of its cell.

It locks the job's row only for its last statements. So on PostgreSQL, cells can be claimed and
other results stored meanwhile. If the job or a cell has changed by then, all of it is rolled back.
"""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Connection, bindparam, func, select, update

from warpwatch.model.packed_result import pack
from warpwatch.model.result import has_failed
from warpwatch.model.stored_json import json_text
from warpwatch_orchestrator.model.claims import Delivery
from warpwatch_orchestrator.model.job_benchmark import JobBenchmark
from warpwatch_orchestrator.store.series.baselines import JOB_PLACE
from warpwatch_orchestrator.store.service import owners
from warpwatch_orchestrator.store.sql.by_key import AnyRow, select_by_key, update_by_key
from warpwatch_orchestrator.store.sql.tables import cells, commits, job_cells, jobs, results

from . import command_cells
from .cell_states import IN_STATE, change_state, read_cells
from .job_environments import EnvironmentKey, JobEnvironments
from .result_writer import Attempts, SeriesPlacement, insert_results
from .rows import lock_active, update_job

# These statements are built once: they run very often, and building one costs more than running it.
_IS_JOB = jobs.c.id == bindparam("job")
_READ_ENTRIES = (
    select(*job_cells.c["position", "cell_id", "attempt"])
    .add_columns(func.coalesce(cells.c.history_in, cells.c.id).label("holder"))
    .add_columns(*cells.c["benchmark", "variant", "last_card"])
    .join_from(job_cells, cells)
    # In one statement, so that a replaced dispatcher never reads the new owner's attempts.
    .where(IN_STATE, select(jobs.c.owner).where(_IS_JOB).scalar_subquery() == bindparam("owner"))
)
_READ_LAST_ATTEMPTS = (
    select(results.c.cell_id, func.max(results.c.attempt))
    .where(results.c.job_id == bindparam("job"))
    .group_by(results.c.cell_id)
)
_READ_PLACEMENT = (
    select(jobs.c.purpose, *JOB_PLACE).select_from(jobs.outerjoin(commits)).where(_IS_JOB)
)
_ADD_TO_COUNTS = (
    update(jobs)
    .where(_IS_JOB)
    .values(cells_done=jobs.c.cells_done + bindparam("done"))
    .values(cells_failed=jobs.c.cells_failed + bindparam("failed"))
    .values(cells_ok=jobs.c.cells_ok + bindparam("ok"))
)


class JobChanged(Exception):
    """The job ended or was adopted, or one of its cells changed, while results were written."""


class Acceptance:
    """One such transaction. Its attributes have what the queue should keep once it commits."""

    def __init__(
        self,
        connection: Connection,
        job_id: int,
        benchmarks: Mapping[str, JobBenchmark],
        environments: JobEnvironments,
    ) -> None:
        self._connection, self._id, self._owner = connection, job_id, owners.this_process()
        self._environments = environments
        self.environment_ids: dict[EnvironmentKey, int] = {}
        self.new_benchmarks: dict[str, JobBenchmark] = {}
        """The benchmarks that commands reported."""
        self._benchmarks = ChainMap(self.new_benchmarks, dict(benchmarks))
        self.command_of: dict[int, int] = {}
        """For each cell that a command reported, the command's position."""

    def store_results(self, deliveries: Mapping[int, Delivery]) -> None:
        """Stores the results of the cells that are still claimed. `deliveries` is by position."""
        connection = self._connection
        if not (rows := self._read_entries("claimed", deliveries)):
            return
        attempts = self._attempts(rows, deliveries)
        ids = insert_results(connection, self._id, self._placement(), attempts)
        ran_on = zip(attempts.cell_ids, attempts.workers, rows, strict=True)
        if moved := [(cell, worker) for cell, worker, row in ran_on if worker != row.last_card]:
            # Sorted, so that two transactions take their locks in the same order.
            cell_ids, workers = zip(*sorted(moved), strict=True)
            update_by_key(connection, cells, {"id": cell_ids}, last_card=workers)
        positions = [row.position for row in rows]
        failed = sum(map(has_failed, attempts.results))
        ok = sum(result.status == "ok" for result in attempts.results)
        if not lock_active(connection, self._id, self._owner):
            raise JobChanged
        done = change_state(connection, self._id, positions, "claimed", "done", result_id=ids)
        if done != len(positions):
            raise JobChanged
        counts = {"done": done, "failed": failed, "ok": ok}
        connection.execute(_ADD_TO_COUNTS, {"job": self._id, **counts})
        for position, row in zip(positions, rows, strict=True):
            if deliveries[position].command_cells:
                self._store_command_cells(row, deliveries[position])

    def store_reruns(self, deliveries: Mapping[int, Delivery]) -> None:
        """Stores each result as the next attempt at its cell."""
        if not lock_active(self._connection, self._id, self._owner):
            return
        if not (rows := self._read_entries("done", deliveries)):
            return
        attempts, key = self._attempts(rows, deliveries), results.c.cell_id
        found = select_by_key(
            self._connection, _READ_LAST_ATTEMPTS, key, attempts.cell_ids, job=self._id
        )
        last = {row[0]: row[1] for row in found}
        attempts = attempts._replace(numbers=[last[cell_id] + 1 for cell_id in attempts.cell_ids])
        placement = replace(self._placement(), purpose="confirmation")
        insert_results(self._connection, self._id, placement, attempts)

    def _store_command_cells(self, command: AnyRow, delivery: Delivery) -> None:
        """Adds the cells that a command reported to the job, and stores their results."""
        new_cells, new_results = zip(*delivery.command_cells, strict=True)
        self.new_benchmarks.update(
            command_cells.benchmarks_of(new_cells, self._benchmarks, command.benchmark)
        )
        update_job(self._connection, self._id, benchmarks=dict(self._benchmarks))
        positions = command_cells.add(
            self._connection, self._id, command.position, delivery.device, new_cells
        )
        self.command_of |= dict.fromkeys(positions, command.position)
        by_position = dict(zip(positions, new_results, strict=True))
        reported = Delivery(by_position, delivery.device, delivery.machine)
        self.store_results(dict.fromkeys(positions, reported))

    def _read_entries(self, state: str, positions: Iterable[int]) -> Sequence[AnyRow]:
        return read_cells(
            self._connection, _READ_ENTRIES, self._id, state, sorted(positions), owner=self._owner
        )

    def _placement(self) -> SeriesPlacement:
        """The place of the job's values. Not cached: storing another commit can change it."""
        return SeriesPlacement(*self._connection.execute(_READ_PLACEMENT, {"job": self._id}).one())

    def _attempts(self, entries: Sequence[AnyRow], deliveries: Mapping[int, Delivery]) -> Attempts:
        """Pairs the rows of `_READ_ENTRIES` with their results, and stores new environments."""
        positions, cell_ids, numbers, holders, benchmarks, variants, _ = zip(*entries, strict=True)
        source_hashes = {name: self._benchmarks[name].source_hash for name in set(benchmarks)}
        packed, keys, workers = [], [], []
        for position, benchmark, variant in zip(positions, benchmarks, variants, strict=True):
            delivery = deliveries[position]
            packed.append(result := pack(delivery.results[position]))
            facts = result.environment if result.environment != "{}" else None
            keys.append((facts or json_text(delivery.machine), source_hashes[benchmark], variant))
            workers.append(delivery.device.id)
        self.environment_ids |= self._environments.ids(self._connection, keys)
        environment_ids = [self.environment_ids[key] for key in keys]
        return Attempts(packed, cell_ids, holders, numbers, environment_ids, workers)
