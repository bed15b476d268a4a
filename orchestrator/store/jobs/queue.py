"""The queue of a planned job's cells: workers claim cells, and each cell accepts one result."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Engine, Row, bindparam, func, select, update

from warpwatch.model.api.job import ACTIVE
from warpwatch.model.batch import FILES_HASH, DeviceInfo
from warpwatch.model.cell import Cell
from warpwatch.model.json_encoding import decode
from warpwatch.model.json_values import json_digest
from warpwatch.model.machine_code import MachineCode
from warpwatch.model.result import has_failed
from warpwatch_orchestrator.analysis import queue_rules
from warpwatch_orchestrator.analysis.trials.rounds import RoundResult
from warpwatch_orchestrator.model.claims import CellClaim, Delivery
from warpwatch_orchestrator.model.job import params_in_order
from warpwatch_orchestrator.model.job_benchmark import JobBenchmark
from warpwatch_orchestrator.store.kernels.stored_code import store_code
from warpwatch_orchestrator.store.series.baselines import JOB_PLACE
from warpwatch_orchestrator.store.service import owners
from warpwatch_orchestrator.store.sql.bulk import chunks
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.tables import cells, commits, job_cells, jobs, results
from warpwatch_workers.workspaces.requirements import versions_of

from . import command_cells, endings
from .result_writer import Attempt, SeriesPlacement, insert_results
from .round_results import add_round_results
from .rows import NO_ACTIVITY, lock_active, update_job

# These statements are built once: they run very often, and building one costs more than running it.
_SELECTED = (
    job_cells.c.job_id == bindparam("job"),
    job_cells.c.position.in_(bindparam("positions", expanding=True)),
)
_READ_ENTRIES = (
    select(job_cells, cells.c.benchmark, cells.c.variant, cells.c.last_card, cells.c.history_in)
    .join(cells)
    .where(*_SELECTED)
)
_READ_CELLS = select(job_cells.c.position, cells).join(cells).where(*_SELECTED)
_RESULT_OF_ATTEMPT = select(results.c.id).where(
    *(results.c[name] == job_cells.c[name] for name in ("job_id", "cell_id", "attempt"))
)
_MARK_DONE = (
    update(job_cells)
    .where(*_SELECTED)
    .values(state="done", result_id=_RESULT_OF_ATTEMPT.scalar_subquery())
)
_SET_LAST_DEVICE = (
    update(cells)
    .where(cells.c.id.in_(bindparam("ids", expanding=True)))
    .values(last_card=bindparam("device_id"))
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
        self.has_started = row.status != "queued"
        self.trial: str | None = row.trial
        self._git = {"git_commit": row.sha, "git_branch": row.branch, "git_dirty": row.dirty}
        self._packages = {
            variant: {"packages": versions_of(pip)} for variant, pip in (row.packages or {}).items()
        }

    def adopt(self) -> None:
        """Takes the job over from its last dispatcher, and requeues the cells that were claimed."""
        query = select(job_cells.c.worker, job_cells.c.position).where(*self._in_state("claimed"))
        query = query.order_by(job_cells.c.worker, job_cells.c.position)
        with write_transaction(self.database) as connection:
            if not lock_active(connection, self.id):
                return
            update_job(connection, self.id, owner=self._owner)
            for _, rows in itertools.groupby(connection.execute(query).all(), lambda r: r.worker):
                positions = [row.position for row in rows]
                blamed = queue_rules.cells_to_blame(positions)
                self._requeue(connection, positions, blamed, queue_rules.DISPATCHER_DEATH_SCORE)

    def is_for(self, model: str, position: int) -> bool:
        """True if the cell at `position` runs on that device model."""
        first, end = self.spans.get(model, (0, 0))
        # A cell that a command reported is in no span. It runs where its command does.
        return first <= self._command_of.get(position, position) < end

    def waiting(self, model: str) -> int:
        """Counts the unclaimed cells of one device model."""
        query = select(func.count()).where(*self._waiting_for(model))
        with self.database.connect() as connection:
            return connection.execute(query).scalar_one()

    def is_measured(self) -> bool:
        """True if no cell is waiting or claimed."""
        with self.database.connect() as connection:
            return not endings.has_cells_left(connection, self.id)

    def cells_at(self, positions: Iterable[int]) -> dict[int, Cell]:
        """Reads cells without claiming them, for re-runs."""
        with self.database.connect() as connection:
            return {
                row.position: self._cell(row)
                for chunk in chunks(positions)
                for row in connection.execute(_READ_CELLS, {"job": self.id, "positions": chunk})
            }

    def claim(self, device: DeviceInfo, count: int) -> dict[int, CellClaim]:
        """Claims about `count` cells, in whole groups. A device prefers cells that it ran last."""
        query = select(job_cells.c.group_start).join(cells).where(*self._waiting_for(device.model))
        preferences = (
            query.where(cells.c.last_card == device.id).order_by(job_cells.c.position),
            query.where(cells.c.last_card.is_(None)).order_by(job_cells.c.position),
            # Take other devices' cells from the end, which those devices would reach last.
            query.order_by(job_cells.c.position.desc()),
        )
        with write_transaction(self.database) as connection:
            if not (job := lock_active(connection, self.id, self._owner)):
                return {}
            groups: list[int] = []
            for preferred in preferences:
                if len(groups) < count:
                    groups += connection.scalars(preferred.limit(count - len(groups)))
            if not groups:
                return {}
            if job.status == "queued":
                now = datetime.now(UTC)
                update_job(connection, self.id, status="running", started_at=now, **NO_ACTIVITY)
            claimed = self._claim_groups(connection, groups, device)
        self.has_started = True
        return claimed

    def accept(self, deliveries: Sequence[Delivery], *, reruns: bool = False) -> None:
        """Stores results in one transaction. Except for re-runs, a cell must still be claimed."""
        store = self._store_reruns if reruns else self._store_results
        by_position = {p: delivery for delivery in deliveries for p in delivery.results}
        with write_transaction(self.database) as connection:
            if lock_active(connection, self.id, self._owner):
                for positions in chunks(by_position):
                    store(connection, {p: by_position[p] for p in positions})

    def accept_round_results(self, round_results: Sequence[RoundResult]) -> None:
        with write_transaction(self.database) as connection:
            if lock_active(connection, self.id, self._owner):
                add_round_results(connection, self.id, round_results)

    def accept_machine_code(self, by_hash: Mapping[str, MachineCode]) -> None:
        with write_transaction(self.database) as connection:
            store_code(connection, by_hash)

    def release(self, positions: Iterable[int]) -> None:
        """Requeues cells that were not run, or were interrupted. This is not a new attempt."""
        with write_transaction(self.database) as connection:
            if lock_active(connection, self.id, self._owner):
                self._update_claimed(connection, positions, state="waiting")

    def requeue_lost(self, positions: Iterable[int], blamed: Iterable[int], score: int) -> None:
        """Requeues the cells of a dead worker, and adds `score` to the crash score of `blamed`."""
        with write_transaction(self.database) as connection:
            if lock_active(connection, self.id, self._owner):
                self._requeue(connection, positions, blamed, score)

    def end_if_over(self) -> bool:
        """Ends the job if no cell is left. Returns True if this process is finished with it."""
        with write_transaction(self.database) as connection:
            is_owned = lock_active(connection, self.id, self._owner)
            return not is_owned or endings.end_if_over(connection, self.id)

    def finish(self, status: endings.EarlyStatus, reason: str) -> None:
        """See `endings.finish`."""
        endings.finish(self.database, self.id, status, reason)

    def _claim_groups(
        self, connection: Connection, groups: list[int], device: DeviceInfo
    ) -> dict[int, CellClaim]:
        claim = update(job_cells).values(state="claimed", worker=device.id).returning(job_cells)
        claim = claim.where(
            *self._in_state("waiting"),
            job_cells.c.position >= min(groups),
            job_cells.c.group_start.in_(set(groups)),
        )
        entries = {row.cell_id: row for row in connection.execute(claim)}
        claimed = {}
        for ids in chunks(entries):
            for row in connection.execute(select(cells).where(cells.c.id.in_(ids))):
                entry, cell = entries[row.id], self._cell(row)
                claimed[entry.position] = CellClaim(cell, entry.group_start, entry.strikes)
        return dict(sorted(claimed.items()))

    def _cell(self, row: Row[Any]) -> Cell:
        params = params_in_order(row.params, self.benchmarks[row.benchmark].axes)
        return Cell(row.benchmark, params, row.mode, row.cache, row.variant)

    def _store_results(self, connection: Connection, deliveries: Mapping[int, Delivery]) -> None:
        entries = connection.execute(_READ_ENTRIES, {"job": self.id, "positions": list(deliveries)})
        if not (rows := [row for row in entries if row.state == "claimed"]):
            return
        attempts = [self._attempt(row, row.attempt, deliveries[row.position]) for row in rows]
        insert_results(connection, self.id, self._placement(connection), attempts)
        connection.execute(_MARK_DONE, {"job": self.id, "positions": [r.position for r in rows]})
        cells_by_new_device = defaultdict(list)
        for row in rows:
            if (device_id := deliveries[row.position].device.id) != row.last_card:
                cells_by_new_device[device_id].append(row.cell_id)
        for device_id, ids in cells_by_new_device.items():
            connection.execute(_SET_LAST_DEVICE, {"ids": ids, "device_id": device_id})
        failed = sum(has_failed(attempt.result) for attempt in attempts)
        ok = sum(attempt.result.status == "ok" for attempt in attempts)
        counts = {"done": len(rows), "failed": failed, "ok": ok}
        connection.execute(_ADD_TO_COUNTS, {"job": self.id, **counts})
        for row in rows:
            if deliveries[row.position].command_cells:
                self._store_command_cells(connection, row, deliveries[row.position])

    def _store_command_cells(
        self, connection: Connection, command: Row[Any], delivery: Delivery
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
        for chunk in chunks(positions):
            self._store_results(connection, dict.fromkeys(chunk, reported))

    def _store_reruns(self, connection: Connection, deliveries: Mapping[int, Delivery]) -> None:
        selected = {"job": self.id, "positions": list(deliveries)}
        rows = connection.execute(_READ_ENTRIES, selected).all()
        query = select(results.c.cell_id, func.max(results.c.attempt)).group_by(results.c.cell_id)
        cell_ids = [row.cell_id for row in rows]
        query = query.filter_by(job_id=self.id).where(results.c.cell_id.in_(cell_ids))
        last_attempt = dict(connection.execute(query).all())
        attempts = [
            self._attempt(r, last_attempt[r.cell_id] + 1, deliveries[r.position]) for r in rows
        ]
        placement = replace(self._placement(connection), purpose="confirmation")
        insert_results(connection, self.id, placement, attempts)

    def _placement(self, connection: Connection) -> SeriesPlacement:
        """The place of the job's values. Not cached: storing another commit can change it."""
        query = select(jobs.c.purpose, *JOB_PLACE).select_from(jobs.outerjoin(commits))
        return SeriesPlacement(*connection.execute(query.where(jobs.c.id == self.id)).one())

    def _attempt(self, row: Row[Any], number: int, delivery: Delivery) -> Attempt:
        """Adds the job's commit, source hash and packages to the result's environment."""
        result = delivery.results[row.position]
        source_hash = self.benchmarks[row.benchmark].source_hash
        if files_hash := result.environment.get(FILES_HASH):
            source_hash = json_digest([source_hash, files_hash], 16)
        environment = {**(result.environment or delivery.machine), **self._git}
        environment |= {"source_hash": source_hash, **self._packages.get(row.variant, {})}
        environment.pop(FILES_HASH, None)
        result = replace(result, environment=environment)
        return Attempt(row.cell_id, number, result, delivery.device.id, row.history_in)

    def _requeue(
        self, connection: Connection, positions: Iterable[int], blamed: Iterable[int], score: int
    ) -> None:
        self._update_claimed(connection, blamed, strikes=job_cells.c.strikes + score)
        self._update_claimed(
            connection, positions, state="waiting", attempt=job_cells.c.attempt + 1
        )

    def _update_claimed(
        self, connection: Connection, positions: Iterable[int], **values: object
    ) -> None:
        statement = update(job_cells).where(*self._in_state("claimed")).values(**values)
        for chunk in chunks(positions):
            connection.execute(statement.where(job_cells.c.position.in_(chunk)))

    def _in_state(self, state: str) -> list[ColumnElement[bool]]:
        return [job_cells.c.job_id == self.id, job_cells.c.state == state]

    def _waiting_for(self, model: str) -> list[ColumnElement[bool]]:
        return [*self._in_state("waiting"), endings.within(self.spans.get(model, (0, 0)))]
