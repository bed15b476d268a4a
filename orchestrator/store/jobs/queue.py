"""The queue of a planned job's cells: workers claim cells, and each cell accepts one result."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from operator import itemgetter

from sqlalchemy import Connection, Engine, select
from sqlalchemy.exc import IntegrityError

from warpwatch.model.api.job import ACTIVE
from warpwatch.model.batch import DeviceInfo
from warpwatch.model.cell import Cache, Cell, Mode
from warpwatch.model.json_encoding import decode
from warpwatch.model.machine_code import MachineCode
from warpwatch_orchestrator.analysis import queue_rules
from warpwatch_orchestrator.analysis.trials.rounds import RoundResult
from warpwatch_orchestrator.analysis.waiting_groups import WaitingGroups
from warpwatch_orchestrator.model.claims import CellClaim, Delivery
from warpwatch_orchestrator.model.job import params_in_order
from warpwatch_orchestrator.model.job_benchmark import JobBenchmark
from warpwatch_orchestrator.store.kernels.stored_code import store_code
from warpwatch_orchestrator.store.service import owners
from warpwatch_orchestrator.store.sql.by_key import select_by_key
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.tables import cells, commits, job_cells, jobs

from . import command_cells, endings
from .acceptance import Acceptance, JobChanged
from .cell_states import IN_STATE, OF_JOB, change_state, read_cells
from .job_environments import JobEnvironments
from .round_results import add_round_results
from .rows import NO_ACTIVITY, LockedJob, lock_active, update_job

_TRIES_TO_ACCEPT = 5

# These statements are built once: they run very often, and building one costs more than running it.
_CELL_COLUMNS = cells.c["benchmark", "params", "mode", "cache", "variant"]
_READ_CLAIMS = (
    select(*job_cells.c["position", "group_start", "strikes"])
    .add_columns(*_CELL_COLUMNS)
    .join_from(job_cells, cells)
    .where(IN_STATE)
)
_READ_PLACES = (
    select(job_cells.c.position, job_cells.c.group_start, cells.c.last_card)
    .join_from(job_cells, cells)
    .where(IN_STATE)
)
_READ_ATTEMPTS = _READ_PLACES.add_columns(job_cells.c.attempt, job_cells.c.strikes)
_READ_CELLS = select(job_cells.c.position, *_CELL_COLUMNS).join(cells).where(OF_JOB)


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
        query = select(job_cells.c.worker, job_cells.c.position).where(IN_STATE)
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
            if position is None or not read_cells(
                connection, _READ_PLACES, self.id, "waiting", [position]
            ):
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
            request_of: dict[int, int] = {}
            for number, (device, count) in enumerate(requests):
                groups = self._waiting_groups(connection, device.model)
                request_of |= dict.fromkeys(groups.take(device.id, count), number)
            rows = read_cells(connection, _READ_CLAIMS, self.id, "waiting", request_of)
            if len(rows) < len(request_of):  # Another process has dropped cells.
                self._waiting.clear()
            for row in sorted(rows, key=itemgetter(0)):
                position, group, crash_score = row[:3]
                claim = CellClaim(self._cell(*row[3:]), group, crash_score)
                claims[request_of[position]][position] = claim
            positions = [position for claimed in claims for position in claimed]
            workers = [requests[request_of[position]][0].id for position in positions]
            change_state(connection, self.id, positions, "waiting", "claimed", worker=workers)
            if rows and job.status == "queued":
                now = datetime.now(UTC)
                update_job(connection, self.id, status="running", started_at=now, **NO_ACTIVITY)
        self.has_started |= bool(rows)
        return claims

    def accept(self, deliveries: Sequence[Delivery], *, reruns: bool = False) -> None:
        """Stores results in one transaction. Except for re-runs, a cell must still be claimed.

        Unless it has re-runs or commands' cells, it may run on a thread, beside any other call.
        """
        by_position = {p: delivery for delivery in deliveries for p in delivery.results}
        store = Acceptance.store_reruns if reruns else Acceptance.store_results
        for tries_left in reversed(range(_TRIES_TO_ACCEPT)):
            try:
                with write_transaction(self.database) as connection:
                    stored = Acceptance(connection, self.id, self.benchmarks, self._environments)
                    store(stored, by_position)
                break
            # Another transaction has changed some of the cells. The next try leaves those out.
            except (JobChanged, IntegrityError):
                if not tries_left:
                    raise
        self._environments.remember(stored.environment_ids)
        self.benchmarks.update(stored.new_benchmarks)
        self._command_of.update(stored.command_of)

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
        endings.finish(self.database, self.id, status, reason, owner=self._owner)

    @contextmanager
    def _owned_transaction(self) -> Iterator[tuple[Connection, LockedJob | None]]:
        """A transaction with the job's row locked. The job is None unless this process owns it."""
        try:
            with write_transaction(self.database) as connection:
                if not (job := lock_active(connection, self.id, self._owner)):
                    self._waiting.clear()
                yield connection, job
        except BaseException:
            self._waiting.clear()  # It may have changes that were rolled back.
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

    def _requeue(
        self,
        connection: Connection,
        positions: Iterable[int],
        scores: Mapping[int, int],
        *,
        is_new_attempt: bool,
    ) -> None:
        """Makes claimed cells wait again, and adds `scores` to their crash scores."""
        rows = read_cells(connection, _READ_ATTEMPTS, self.id, "claimed", set(positions))
        change_state(
            connection,
            self.id,
            [row.position for row in rows],
            "claimed",
            "waiting",
            attempt=[row.attempt + is_new_attempt for row in rows],
            strikes=[row.strikes + scores.get(row.position, 0) for row in rows],
        )
        for model, groups in self._waiting.items():
            groups.add(row[:3] for row in rows if self.is_for(model, row.position))
