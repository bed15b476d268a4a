"""The queue of a planned job's cells: workers claim cells, and each cell accepts one result."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Engine, Row, bindparam, func, select, update

from warpwatch.model.api.job import ACTIVE
from warpwatch.model.batch import DeviceInfo
from warpwatch.model.cell import Cache, Cell, Mode
from warpwatch.model.json_encoding import decode
from warpwatch.model.machine_code import MachineCode
from warpwatch.model.packed_result import pack
from warpwatch.model.result import has_failed
from warpwatch.model.stored_json import json_text
from warpwatch_orchestrator.analysis import queue_rules
from warpwatch_orchestrator.analysis.trials.rounds import RoundResult
from warpwatch_orchestrator.analysis.waiting_groups import WaitingGroups
from warpwatch_orchestrator.model.claims import CellClaim, Delivery
from warpwatch_orchestrator.model.job import params_in_order
from warpwatch_orchestrator.model.job_benchmark import JobBenchmark
from warpwatch_orchestrator.store.kernels.stored_code import store_code
from warpwatch_orchestrator.store.series.baselines import JOB_PLACE
from warpwatch_orchestrator.store.service import owners
from warpwatch_orchestrator.store.sql.by_key import Query, Scalar, select_by_key, update_by_key
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.tables import cells, commits, job_cells, jobs, results

from . import command_cells, endings
from .job_environments import JobEnvironments
from .result_writer import Attempts, SeriesPlacement, insert_results
from .round_results import add_round_results
from .rows import NO_ACTIVITY, LockedJob, lock_active, update_job

_Row = Row[*tuple[Any, ...]]

# These statements are built once: they run very often, and building one costs more than running it.
_CELL_COLUMNS = cells.c["benchmark", "params", "mode", "cache", "variant"]
_OF_JOB = job_cells.c.job_id == bindparam("job")
_IN_STATE = _OF_JOB & (job_cells.c.state == bindparam("state"))
_READ_CLAIMS = (
    select(*job_cells.c["position", "group_start", "strikes"])
    .add_columns(*_CELL_COLUMNS)
    .join_from(job_cells, cells)
    .where(_IN_STATE)
)
_READ_PLACES = (
    select(job_cells.c.position, job_cells.c.group_start, cells.c.last_card)
    .join_from(job_cells, cells)
    .where(_IN_STATE)
)
_READ_ATTEMPTS = _READ_PLACES.add_columns(job_cells.c.attempt, job_cells.c.strikes)
_READ_CELLS = select(job_cells.c.position, *_CELL_COLUMNS).join(cells).where(_OF_JOB)
_READ_ENTRIES = (
    select(*job_cells.c["position", "cell_id", "attempt"])
    .add_columns(func.coalesce(cells.c.history_in, cells.c.id).label("holder"))
    .add_columns(*cells.c["benchmark", "variant", "last_card"])
    .join_from(job_cells, cells)
    .where(_IN_STATE)
)
_READ_LAST_ATTEMPTS = (
    select(results.c.cell_id, func.max(results.c.attempt))
    .where(results.c.job_id == bindparam("job"))
    .group_by(results.c.cell_id)
)
_READ_PLACEMENT = (
    select(jobs.c.purpose, *JOB_PLACE)
    .select_from(jobs.outerjoin(commits))
    .where(jobs.c.id == bindparam("job"))
)
_ADD_TO_COUNTS = (
    update(jobs)
    .where(jobs.c.id == bindparam("job"))
    .values(cells_done=jobs.c.cells_done + bindparam("done"))
    .values(cells_failed=jobs.c.cells_failed + bindparam("failed"))
    .values(cells_ok=jobs.c.cells_ok + bindparam("ok"))
)


def owned_job_ids(database: Engine) -> set[int]:
    """Returns the jobs that this process owns, and that are not over."""
    is_owned = jobs.c.status.in_(ACTIVE) & (jobs.c.owner == owners.this_process())
    with database.connect() as connection:
        return set(connection.scalars(select(jobs.c.id).where(is_owned)))


class JobQueue:
    """One job's rows in `job_cells`. A cell is identified by its position in the job.

    A write does nothing if the job is over, or if another process has adopted it.
    """

    def __init__(self, database: Engine, job_id: int) -> None:
        self.database, self.id, self._owner = database, job_id, owners.this_process()
        query = select(jobs, commits.c.sha).outerjoin(commits, commits.c.id == jobs.c.commit_id)
        with database.connect() as connection:
            row = connection.execute(query.where(jobs.c.id == job_id)).one()
            self.spans: dict[str, list[int]] = row.models or {}
            """For each device model, its first position and the position after its last."""
            planned = max((end for _, end in self.spans.values()), default=0)
            self._command_of = command_cells.read_command_positions(connection, job_id, planned)
        self.benchmarks = decode(dict[str, JobBenchmark], row.benchmarks)
        """Updated in place when a command reports new benchmarks."""
        self._waiting: dict[str, WaitingGroups] = {}
        """By device model. It only proposes cells: each is checked in SQL when it is claimed."""
        self.has_started = row.status != "queued"
        self.trial: str | None = row.trial
        git = {"git_commit": row.sha, "git_branch": row.branch, "git_dirty": row.dirty}
        self._environments = JobEnvironments(git, row.packages or {})

    def adopt(self) -> None:
        """Takes the job over from its last dispatcher, and requeues the cells that were claimed."""
        query = select(job_cells.c.worker, job_cells.c.position).where(_IN_STATE)
        claimed = {"job": self.id, "state": "claimed"}
        query = query.order_by(job_cells.c.worker, job_cells.c.position)
        with write_transaction(self.database) as connection:
            if not lock_active(connection, self.id):
                return
            update_job(connection, self.id, owner=self._owner)
            rows, blamed = connection.execute(query, claimed).all(), []
            for _, of_worker in itertools.groupby(rows, lambda row: row.worker):
                blamed += queue_rules.cells_to_blame([row.position for row in of_worker])
            scores = dict.fromkeys(blamed, queue_rules.DISPATCHER_DEATH_SCORE)
            self._requeue(connection, [row.position for row in rows], scores, is_new_attempt=True)

    def is_for(self, model: str, position: int) -> bool:
        """True if the cell at `position` runs on that device model."""
        first, end = self.spans.get(model, (0, 0))
        # A cell that a command reported is in no span. It runs where its command does.
        return first <= self._command_of.get(position, position) < end

    def waiting(self, model: str) -> int:
        """Counts the unclaimed cells of one device model."""
        with self.database.connect() as connection:
            # Another process can drop a model's cells, but only all of them. So one cell tells.
            position = self._waiting[model].any_position() if model in self._waiting else None
            if position is None or not self._read(connection, _READ_PLACES, "waiting", [position]):
                self._waiting.pop(model, None)
            return self._waiting_groups(connection, model).cell_count

    def is_measured(self) -> bool:
        """True if no cell is waiting or claimed."""
        with self.database.connect() as connection:
            return not endings.has_cells_left(connection, self.id)

    def cells_at(self, positions: Iterable[int]) -> dict[int, Cell]:
        """Reads cells without claiming them, for re-runs."""
        with self.database.connect() as connection:
            key = job_cells.c.position
            rows = select_by_key(connection, _READ_CELLS, key, sorted(set(positions)), job=self.id)
        return {row.position: self._cell(*row[1:]) for row in rows}

    def claim(self, device: DeviceInfo, count: int) -> dict[int, CellClaim]:
        """`claim_all` for one device."""
        return self.claim_all([(device, count)])[0]

    def claim_all(self, requests: Sequence[tuple[DeviceInfo, int]]) -> list[dict[int, CellClaim]]:
        """Claims about the given number of cells for each device, in one transaction.

        Returns each request's cells by position. `WaitingGroups.take` says which cells they are.
        """
        claims: list[dict[int, CellClaim]] = [{} for _ in requests]
        with self._owned_transaction() as (connection, job):
            if not job:
                return claims
            request_of = {
                position: number
                for number, (device, count) in enumerate(requests)
                for position in self._waiting_groups(connection, device.model).take(
                    device.id, count
                )
            }
            rows = self._read(connection, _READ_CLAIMS, "waiting", request_of)
            if len(rows) < len(request_of):  # Another process has dropped cells.
                self._waiting.clear()
            for row in sorted(rows, key=itemgetter(0)):
                position, group, crash_score = row[:3]
                claim = CellClaim(self._cell(*row[3:]), group, crash_score)
                claims[request_of[position]][position] = claim
            positions = [position for claimed in claims for position in claimed]
            workers = [requests[request_of[position]][0].id for position in positions]
            self._change_state(connection, positions, "waiting", "claimed", worker=workers)
            if rows and job.status == "queued":
                now = datetime.now(UTC)
                update_job(connection, self.id, status="running", started_at=now, **NO_ACTIVITY)
        self.has_started |= bool(rows)
        return claims

    def accept(self, deliveries: Sequence[Delivery], *, reruns: bool = False) -> None:
        """Stores results in one transaction. Except for re-runs, a cell must still be claimed."""
        store = self._store_reruns if reruns else self._store_results
        by_position = {p: delivery for delivery in deliveries for p in delivery.results}
        with self._owned_transaction() as (connection, job):
            if job:
                store(connection, by_position)

    def accept_round_results(self, round_results: Sequence[RoundResult]) -> None:
        with self._owned_transaction() as (connection, job):
            if job:
                add_round_results(connection, self.id, round_results)

    def accept_machine_code(self, by_hash: Mapping[str, MachineCode]) -> None:
        with write_transaction(self.database) as connection:
            store_code(connection, by_hash)

    def release(self, positions: Iterable[int]) -> None:
        """Requeues cells that were not run, or were interrupted. This is not a new attempt."""
        with self._owned_transaction() as (connection, job):
            if job:
                self._requeue(connection, positions, {}, is_new_attempt=False)

    def requeue_lost(self, positions: Iterable[int], blamed: Iterable[int], score: int) -> None:
        """Requeues the cells of a dead worker, and adds `score` to the crash score of `blamed`."""
        with self._owned_transaction() as (connection, job):
            if job:
                scores = dict.fromkeys(blamed, score)
                self._requeue(connection, positions, scores, is_new_attempt=True)

    def end_if_over(self) -> bool:
        """Ends the job if no cell is left. Returns True if this process is finished with it."""
        with self._owned_transaction() as (connection, job):
            return not job or endings.end_if_over(connection, self.id)

    def finish(self, status: endings.EarlyStatus, reason: str) -> None:
        """See `endings.finish`."""
        endings.finish(self.database, self.id, status, reason)

    @contextmanager
    def _owned_transaction(self) -> Iterator[tuple[Connection, LockedJob | None]]:
        """A transaction with the job's row locked. The job is None unless this process owns it."""
        try:
            with write_transaction(self.database) as connection:
                if not (job := lock_active(connection, self.id, self._owner)):
                    self._waiting.clear()
                yield connection, job
        except BaseException:
            # Both may have changes that were rolled back.
            self._waiting.clear()
            self._environments.forget()
            raise

    def _waiting_groups(self, connection: Connection, model: str) -> WaitingGroups:
        if model not in self._waiting:
            query = _READ_PLACES.where(endings.within(self.spans.get(model, (0, 0))))
            rows = connection.execute(query, {"job": self.id, "state": "waiting"}).all()
            self._waiting[model] = WaitingGroups()
            self._waiting[model].add(rows)
        return self._waiting[model]

    def _cell(self, benchmark: str, params: str, mode: Mode, cache: Cache, variant: str) -> Cell:
        in_order = params_in_order(params, self.benchmarks[benchmark].axes)
        return Cell(benchmark, in_order, mode, cache, variant)

    def _store_results(self, connection: Connection, deliveries: Mapping[int, Delivery]) -> None:
        if not (rows := self._read(connection, _READ_ENTRIES, "claimed", sorted(deliveries))):
            return
        attempts = self._attempts(connection, rows, deliveries)
        ids = insert_results(connection, self.id, self._placement(connection), attempts)
        positions = [row.position for row in rows]
        self._change_state(connection, positions, "claimed", "done", result_id=ids)
        ran_on = zip(attempts.cell_ids, attempts.workers, rows, strict=True)
        # Sorted, so that two transactions take their locks in the same order.
        if moved := sorted(
            (cell, worker) for cell, worker, row in ran_on if worker != row.last_card
        ):
            cell_ids, workers = zip(*moved, strict=True)
            update_by_key(connection, cells, {"id": cell_ids}, last_card=workers)
        failed = sum(map(has_failed, attempts.results))
        ok = sum(result.status == "ok" for result in attempts.results)
        counts = {"done": len(rows), "failed": failed, "ok": ok}
        connection.execute(_ADD_TO_COUNTS, {"job": self.id, **counts})
        for position, row in zip(positions, rows, strict=True):
            if deliveries[position].command_cells:
                self._store_command_cells(connection, row, deliveries[position])

    def _store_command_cells(
        self, connection: Connection, command: _Row, delivery: Delivery
    ) -> None:
        """Adds the cells that a command reported to the job, and stores their results."""
        new_cells, new_results = zip(*delivery.command_cells, strict=True)
        self.benchmarks.update(
            command_cells.benchmarks_of(new_cells, self.benchmarks, command.benchmark)
        )
        update_job(connection, self.id, benchmarks=self.benchmarks)
        positions = command_cells.add(
            connection, self.id, command.position, delivery.device, new_cells
        )
        self._command_of |= dict.fromkeys(positions, command.position)
        by_position = dict(zip(positions, new_results, strict=True))
        reported = Delivery(by_position, delivery.device, delivery.machine)
        self._store_results(connection, dict.fromkeys(positions, reported))

    def _store_reruns(self, connection: Connection, deliveries: Mapping[int, Delivery]) -> None:
        if not (rows := self._read(connection, _READ_ENTRIES, "done", sorted(deliveries))):
            return
        attempts = self._attempts(connection, rows, deliveries)
        found = select_by_key(
            connection, _READ_LAST_ATTEMPTS, results.c.cell_id, attempts.cell_ids, job=self.id
        )
        last = {row[0]: row[1] for row in found}
        attempts = attempts._replace(numbers=[last[cell_id] + 1 for cell_id in attempts.cell_ids])
        placement = replace(self._placement(connection), purpose="confirmation")
        insert_results(connection, self.id, placement, attempts)

    def _placement(self, connection: Connection) -> SeriesPlacement:
        """The place of the job's values. Not cached: storing another commit can change it."""
        return SeriesPlacement(*connection.execute(_READ_PLACEMENT, {"job": self.id}).one())

    def _attempts(
        self, connection: Connection, entries: Sequence[_Row], deliveries: Mapping[int, Delivery]
    ) -> Attempts:
        """Pairs the rows of `_READ_ENTRIES` with their results, and stores new environments."""
        positions, cell_ids, numbers, holders, benchmarks, variants, _ = zip(*entries, strict=True)
        packed, environments, workers = [], [], []
        for position, benchmark, variant in zip(positions, benchmarks, variants, strict=True):
            delivery = deliveries[position]
            packed.append(result := pack(delivery.results[position]))
            facts = (
                json_text(delivery.machine) if result.environment == "{}" else result.environment
            )
            environments.append((facts, self.benchmarks[benchmark].source_hash, variant))
            workers.append(delivery.device.id)
        environment_ids = self._environments.ids(connection, environments)
        return Attempts(packed, cell_ids, holders, numbers, environment_ids, workers)

    def _requeue(
        self,
        connection: Connection,
        positions: Iterable[int],
        scores: Mapping[int, int],
        *,
        is_new_attempt: bool,
    ) -> None:
        """Makes claimed cells wait again, and adds `scores` to their crash scores."""
        rows = self._read(connection, _READ_ATTEMPTS, "claimed", set(positions))
        self._change_state(
            connection,
            [row.position for row in rows],
            "claimed",
            "waiting",
            attempt=[row.attempt + is_new_attempt for row in rows],
            strikes=[row.strikes + scores.get(row.position, 0) for row in rows],
        )
        for model, groups in self._waiting.items():
            groups.add(row[:3] for row in rows if self.is_for(model, row.position))

    def _read(
        self, connection: Connection, query: Query, state: str, positions: Collection[int]
    ) -> Sequence[_Row]:
        """The rows of `query` for those of the cells that are in `state`."""
        key = job_cells.c.position
        return select_by_key(connection, query, key, positions, job=self.id, state=state)

    def _change_state(
        self,
        connection: Connection,
        positions: Sequence[int],
        old: str,
        new: str,
        **columns: Sequence[Scalar],
    ) -> None:
        count = len(positions)
        where: dict[str, Sequence[Scalar]] = {"job_id": [self.id] * count, "position": positions}
        where["state"] = [old] * count
        update_by_key(connection, job_cells, where, state=[new] * count, **columns)
