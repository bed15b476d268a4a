"""Every change of a job's or a cell's state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from sqlalchemy import ColumnElement, Connection, Engine, bindparam, func, insert, select, update

from warpwatch.records import Cell, Device, Json, Result, Variant, canonical, digest
from warpwatch_orchestrator.jobs.matrix import Matrix
from warpwatch_orchestrator.jobs.provenance import Provenance
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.store import owners
from warpwatch_orchestrator.store.chunking import chunks
from warpwatch_orchestrator.store.columns import params_in_order
from warpwatch_orchestrator.store.database import writing
from warpwatch_orchestrator.store.interning import intern
from warpwatch_orchestrator.store.recording import Attempt, Standing, record
from warpwatch_orchestrator.store.tables import cells, commits, job_cells, jobs, projects


@dataclass(frozen=True)
class JobBenchmark:
    """What a job remembers of each of its benchmarks."""

    source: str
    source_hash: str
    axes: list[str]
    versus: Json
    variants: dict[str, Variant]
    """Its own, for a job that names none."""


def create_job(
    database: Engine, spec: Spec, matrix: Matrix, models: Sequence[str], provenance: Provenance
) -> "JobLedger":
    """Stores a running job, with all its cells waiting."""
    now = datetime.now(UTC)
    benchmarks = {
        found.name: JobBenchmark(
            found.source, found.source_hash, list(found.axes), found.versus, found.variants
        )
        for found in (entry.listing for entry in matrix.entries)
    }
    with writing(database) as connection:
        (project_id,) = intern(connection, projects, ["name"], [{"name": spec.project}])
        commit_id, standing = None, Standing(provenance.purpose, now, 0)
        if commit := provenance.commit:
            row = {
                **vars(commit),
                "project_id": project_id,
                "committed_at": commit.committed_at or now,
            }
            (commit_id,) = intern(connection, commits, ["sha", "project_id"], [row])
            known = connection.execute(select(commits).where(commits.c.id == commit_id)).one()
            standing = Standing(provenance.purpose, known.committed_at, known.depth)
        job = insert(jobs).values(
            project_id=project_id,
            status="running",
            purpose=provenance.purpose,
            untracked_because=provenance.untracked_because,
            commit_id=commit_id,
            branch=provenance.branch,
            dirty=provenance.dirty,
            spec=spec.without_secrets(),
            benchmarks={name: vars(found) for name, found in benchmarks.items()},
            owner=owners.this_process(),
            created_at=now,
        )
        job_id = connection.execute(job.returning(jobs.c.id)).scalar_one()
        _enqueue(connection, job_id, project_id, matrix, models)
    return JobLedger(database, job_id, benchmarks, provenance, standing)


def _enqueue(
    connection: Connection, job_id: int, project_id: int, matrix: Matrix, models: Sequence[str]
) -> None:
    placed = enumerate(
        (model, found)
        for model in models
        for entry in matrix.entries
        for found in matrix.cells(entry, model)
    )
    group_start = 0
    for chunk in chunks(placed):
        identities = [
            {
                **vars(found.cell),
                "params": canonical(found.cell.params),
                "device": model,
                "project_id": project_id,
            }
            for _, (model, found) in chunk
        ]
        rows = [{**identity, "digest": digest(identity, 32)} for identity in identities]
        queue = []
        for (position, (_, found)), cell_id in zip(
            chunk, intern(connection, cells, ["digest"], rows), strict=True
        ):
            group_start = position if found.starts_group else group_start
            queue.append({"position": position, "cell_id": cell_id, "group_start": group_start})
        connection.execute(
            insert(job_cells).values(job_id=job_id, state="waiting", attempt=1), queue
        )


def close_abandoned_jobs(database: Engine) -> None:
    """Fails the jobs whose dispatching process was killed. Their results stand."""
    with database.connect() as connection:
        running = connection.execute(
            select(jobs.c.id, jobs.c.owner).where(jobs.c.status == "running")
        ).all()
    for job_id, owner in running:
        if owner and owners.has_died(owner):
            _finish(database, job_id, "failed", "the process that ran it was killed")


def _finish(database: Engine, job_id: int, status: str, reason: str) -> None:
    with writing(database) as connection:
        unfinished = (job_cells.c.job_id == job_id, job_cells.c.state.in_(("waiting", "claimed")))
        dropped = connection.execute(
            update(job_cells).where(*unfinished).values(state="dropped")
        ).rowcount
        connection.execute(
            update(jobs)
            .where(jobs.c.id == job_id, jobs.c.status == "running")
            .values(status=status if dropped else "done", reason=reason if dropped else None)
            .values(finished_at=datetime.now(UTC), owner=None)
        )


@dataclass(frozen=True)
class JobLedger:
    _database: Engine
    id: int
    benchmarks: dict[str, JobBenchmark]
    _provenance: Provenance
    _standing: Standing

    def waiting(self, model: str) -> int:
        query = (
            select(func.count()).select_from(job_cells.join(cells)).where(*self._waiting_for(model))
        )
        with self._database.connect() as connection:
            return connection.execute(query).scalar_one()

    def claim(self, device: Device, count: int) -> dict[int, Cell]:
        """About `count` cells, in whole groups. A card first takes those that it measured last."""
        candidates = (
            select(job_cells.c.group_start).join(cells).where(*self._waiting_for(device.model))
        )
        first = candidates.order_by(job_cells.c.position)
        preferences = (
            first.where(cells.c.last_card == device.id),
            first.where(cells.c.last_card.is_(None)),
            # Another card's, from the end, which that card would reach last.
            candidates.order_by(job_cells.c.position.desc()),
        )
        with writing(self._database) as connection:
            groups: list[int] = []
            for query in preferences:
                if len(groups) < count:
                    groups += connection.scalars(query.limit(count - len(groups)))
            if not groups:
                return {}
            mine = (
                *self._in_state("waiting"),
                job_cells.c.position >= min(groups),
                job_cells.c.group_start.in_(set(groups)),
            )
            claim = update(job_cells).where(*mine).values(state="claimed")
            taken = {
                row.cell_id: row.position for row in connection.execute(claim.returning(job_cells))
            }
            claimed = {}
            for ids in chunks(taken):
                for row in connection.execute(select(cells).where(cells.c.id.in_(ids))):
                    params = params_in_order(row.params, self.benchmarks[row.benchmark].axes)
                    claimed[taken[row.id]] = Cell(
                        row.benchmark, params, row.mode, row.cache, row.variant
                    )
        return dict(sorted(claimed.items()))

    def accept(
        self, results: Mapping[int, Result], device: Device, machine: Mapping[str, Json]
    ) -> None:
        """Stores results in one transaction. A cell that is not claimed takes none."""
        query = select(job_cells, cells.c.benchmark).join(cells).with_for_update(of=job_cells)
        with writing(self._database) as connection:
            rows = connection.execute(query.where(*self._claimed(list(results)))).all()
            if not rows:
                return
            attempts = [
                Attempt(
                    row.cell_id,
                    row.attempt,
                    self._completed(results[row.position], row.benchmark, machine),
                )
                for row in rows
            ]
            ids = record(connection, self.id, self._standing, attempts)
            connection.execute(
                update(job_cells)
                .where(job_cells.c.job_id == self.id, job_cells.c.position == bindparam("at"))
                .values(state="done", result_id=bindparam("accepted")),
                [
                    {"at": row.position, "accepted": result_id}
                    for row, result_id in zip(rows, ids, strict=True)
                ],
            )
            moved = (
                cells.c.id.in_([row.cell_id for row in rows]),
                cells.c.last_card.is_distinct_from(device.id),
            )
            connection.execute(update(cells).where(*moved).values(last_card=device.id))

    def count_lost_attempt(self, positions: Sequence[int]) -> None:
        with writing(self._database) as connection:
            lost = update(job_cells).where(*self._claimed(positions))
            connection.execute(lost.values(attempt=job_cells.c.attempt + 1))

    def release(self, positions: Sequence[int]) -> None:
        with writing(self._database) as connection:
            connection.execute(
                update(job_cells).where(*self._claimed(positions)).values(state="waiting")
            )

    def finish(self, otherwise: Literal["failed", "cancelled"], reason: str) -> None:
        """The job is `done` if every cell has a result."""
        _finish(self._database, self.id, otherwise, reason)

    def _completed(self, result: Result, benchmark: str, machine: Mapping[str, Json]) -> Result:
        """Adds to its environment what only the job knows."""
        provenance = self._provenance
        source = {
            "git_commit": provenance.commit and provenance.commit.sha,
            "git_branch": provenance.branch,
            "git_dirty": provenance.dirty,
            "source_hash": self.benchmarks[benchmark].source_hash,
        }
        return replace(result, environment={**(result.environment or machine), **source})

    def _in_state(self, state: str) -> list[ColumnElement[bool]]:
        return [job_cells.c.job_id == self.id, job_cells.c.state == state]

    def _claimed(self, positions: Sequence[int]) -> list[ColumnElement[bool]]:
        return [*self._in_state("claimed"), job_cells.c.position.in_(positions)]

    def _waiting_for(self, model: str) -> list[ColumnElement[bool]]:
        return [*self._in_state("waiting"), cells.c.device == model]
