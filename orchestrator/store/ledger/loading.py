"""Storing jobs that were run elsewhere, many at a time."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, select, update

from warpwatch.git import Commit
from warpwatch.records import Json, digest
from warpwatch_orchestrator.store import tables
from warpwatch_orchestrator.store.bulk import among, insert_all
from warpwatch_orchestrator.store.chunking import chunks
from warpwatch_orchestrator.store.columns import as_document, as_packed, as_prose
from warpwatch_orchestrator.store.interning import Identity, cell_row, intern, project_id
from warpwatch_orchestrator.store.raw import as_moment, load, new_ids
from warpwatch_orchestrator.store.series_ids import Wanted, series_ids

# Each cache of ids is emptied when it has this many, so that memory stays flat.
_MOST_REMEMBERED = 100_000
_RESULT = "id job_id cell_id environment_id attempt purpose status reason timer measured_at"
_DETAIL = "warnings checked disturbed kernels triton_configs findings worker"
_NO_DETAIL = ("[]", False, False, "[]", "[]", "{}", None)
_POINT = "result_id series_id value margin purpose ordered_at depth measured_at method mark"
_JOB = "id project_id commit_id"


class Value(NamedTuple):
    metric: str
    unit: str
    better: str | None
    value: float
    margin: float | None = None
    method: str = ""
    mark: str | None = None
    pin: float | None = None


@dataclass(frozen=True)
class Detail:
    """What few results of other tools have."""

    warnings: Sequence[str] = ()
    samples: Mapping[str, Sequence[float]] = field(default_factory=dict)
    log: str = ""
    checked: bool = False
    disturbed: bool = False
    kernels: Sequence[tuple[str, int, float]] = ()
    triton_configs: Sequence[Json] = ()
    findings: Mapping[str, Json] = field(default_factory=dict)
    worker: str | None = None
    history_in: Identity | None = None


class NewResult(NamedTuple):
    cell: Identity
    position: int | None
    """None for a re-run."""
    status: str
    reason: str | None
    timer: str | None
    measured_at: str
    """As `as_moment` gives it."""
    environment: str
    """As JSON."""
    values: Sequence[Value]
    detail: Detail | None = None
    attempt: int = 1
    purpose: str | None = None
    """Where it is not its job's."""


@dataclass
class NewJob:
    project: str
    commit: Commit | None
    columns: dict[str, Any]
    """Of `jobs`, with `created_at` and `purpose` among them. All jobs of a load have the same."""
    results: list[NewResult]
    id: int = 0


class Loader:
    """Its methods are called in transactions that `importing` has opened."""

    def __init__(self) -> None:
        self._cells: dict[tuple[int, Identity], int] = {}
        self._series: dict[tuple[int, str, str, str | None], int] = {}
        self._environments: dict[str, int] = {}

    def add_jobs(self, connection: Connection, jobs: Sequence[NewJob]) -> None:
        """Gives them their ids."""
        projects = {name: project_id(connection, name) for name in {job.project for job in jobs}}
        commit_ids, rows = _commit_ids(connection, jobs, projects), []
        for job, job_id, commit_id in zip(
            jobs, new_ids(connection, tables.jobs, len(jobs)), commit_ids, strict=True
        ):
            job.id, keys = job_id, (job_id, projects[job.project], commit_id)
            rows.append(dict(zip(_JOB.split(), keys, strict=True)) | job.columns)
        insert_all(connection, tables.jobs, rows)

    def add_results(self, connection: Connection, jobs: Sequence[NewJob]) -> None:
        """Of jobs that have their ids. A large job's may come a part at a time."""
        for cache in (self._cells, self._series, self._environments):
            if len(cache) > _MOST_REMEMBERED:
                cache.clear()
        places = _places(connection, [job.id for job in jobs])
        found = [(job, places[job.id], result) for job in jobs for result in job.results]
        self._find_cells(connection, ((place[0], result) for _, place, result in found))
        self._find_environments(connection, {result.environment for *_, result in found})
        kernels = _kernel_ids(connection, [r.detail for *_, r in found if r.detail])
        results, queue, values, attachments = [], [], [], []
        for result_id, (job, (project, ordered_at, depth), result) in zip(
            new_ids(connection, tables.results, len(found)), found, strict=True
        ):
            cell, position, status, reason, timer, at, facts, its, detail, attempt, purpose = result
            home = cell_id = self._cells[project, cell]
            purpose = purpose or job.columns["purpose"]
            results.append(
                (result_id, job.id, cell_id, self._environments[facts], attempt, purpose, status)
                + (reason and as_prose(reason), timer, at)
                + (_columns(detail, kernels) if detail else _NO_DETAIL)
            )
            if position is not None:
                queue.append((job.id, position, cell_id, position, "done", attempt, result_id))
            if detail:
                home = self._cells[project, detail.history_in or cell]
                if detail.samples or detail.log:
                    attachments.append(
                        (result_id, as_packed(detail.samples), as_packed(detail.log))
                    )
            values += [(result_id, home, v, (purpose, ordered_at, depth, at)) for v in its]
        load(connection, tables.results, f"{_RESULT} {_DETAIL}", results)
        load(
            connection,
            tables.job_cells,
            "job_id position cell_id group_start state attempt result_id",
            queue,
        )
        load(connection, tables.attachments, "result_id samples log", attachments)
        self._add_points(connection, values)

    def _add_points(
        self, connection: Connection, values: Sequence[tuple[int, int, Value, tuple[Json, ...]]]
    ) -> None:
        known, keys = self._series, [(home, *value[:3]) for _, home, value, _ in values]
        if missing := [Wanted(*key) for key in dict.fromkeys(keys) if key not in known]:
            known.update(series_ids(connection, missing).items())
        points, pins = [], []
        for key, (result_id, _, value, place) in zip(keys, values, strict=True):
            points.append((result_id, known[key], value[3], value[4], *place, value[5], value[6]))
            if value.pin is not None:
                pin = {"method": value.method, "value": value.pin, "result_id": result_id}
                pins.append(pin | {"series_id": known[key]})
        load(connection, tables.points, _POINT, points)
        insert_all(connection, tables.pins, pins, unless_there=True)

    def _find_cells(self, connection: Connection, found: Iterable[tuple[int, NewResult]]) -> None:
        wanted, heirs = dict[tuple[int, Identity], None](), {}
        for project, result in found:
            wanted[project, result.cell] = None
            if result.detail and (heir := result.detail.history_in):
                wanted[project, heir], heirs[project, result.cell] = None, (project, heir)
        missing = [key for key in wanted if key not in self._cells]
        ids = intern(connection, tables.cells, ["digest"], [cell_row(*key) for key in missing])
        self._cells.update(zip(missing, ids, strict=True))
        for former, holder in heirs.items():
            those = update(tables.cells).filter_by(id=self._cells[former], history_in=None)
            connection.execute(those.values(history_in=self._cells[holder]))

    def _find_environments(self, connection: Connection, written: Collection[str]) -> None:
        missing = {text: json.loads(text) for text in written if text not in self._environments}
        rows = [{"digest": digest(facts, 12), "facts": facts} for facts in missing.values()]
        ids = intern(connection, tables.environments, ["digest"], rows)
        self._environments.update(zip(missing, ids, strict=True))


def seen_before(connection: Connection, prints: Collection[int]) -> set[int]:
    """Of those fingerprints. The others count as seen from now on."""
    column = tables.fingerprints.c.value
    queries = (select(column).where(among(connection, column, some)) for some in chunks(prints))
    seen = {value for query in queries for value in connection.scalars(query)}
    load(connection, tables.fingerprints, "value", [(v,) for v in sorted(set(prints) - seen)])
    return seen


def has_job(connection: Connection, project: str, created_at: datetime, cells: int) -> bool:
    jobs = tables.jobs
    query = select(jobs.c.id).join(tables.projects).where(tables.projects.c.name == project)
    return bool(
        connection.scalar(
            query.where(jobs.c.created_at == created_at, jobs.c.cells == cells).limit(1)
        )
    )


def _commit_ids(
    connection: Connection, jobs: Sequence[NewJob], projects: Mapping[str, int]
) -> list[int | None]:
    rows = [
        vars(job.commit)
        | {"project_id": projects[job.project]}
        | {"committed_at": job.commit.committed_at or job.columns["created_at"]}
        for job in reversed(jobs)  # Of two rows for one commit, the last is kept.
        if job.commit
    ]
    ids = intern(connection, tables.commits, ["sha", "project_id"], rows)
    return [ids.pop() if job.commit else None for job in jobs]


def _places(connection: Connection, job_ids: Sequence[int]) -> dict[int, tuple[int, str, int]]:
    """Each job's project, and where its values go in the order of history."""
    jobs, commits = tables.jobs, tables.commits
    query = select(jobs.c.id, jobs.c.project_id, jobs.c.created_at, commits.c.committed_at)
    query = query.add_columns(commits.c.depth).outerjoin(commits, commits.c.id == jobs.c.commit_id)
    return {
        row.id: (row.project_id, as_moment(row.committed_at or row.created_at), row.depth or 0)
        for ids in chunks(job_ids)
        for row in connection.execute(query.where(among(connection, jobs.c.id, ids)))
    }


def _kernel_ids(connection: Connection, details: Sequence[Detail]) -> dict[str, int]:
    names = list({name for detail in details for name, _, _ in detail.kernels})
    rows = [{"digest": digest(name, 32), "name": name} for name in names]
    return dict(zip(names, intern(connection, tables.kernel_names, ["digest"], rows), strict=True))


def _columns(detail: Detail, kernel_ids: Mapping[str, int]) -> tuple[Json, ...]:
    kernels = [[kernel_ids[name], count, time] for name, count, time in detail.kernels]
    documents = (detail.warnings, kernels, detail.triton_configs)
    warnings, *lists = (as_document(found) if found else "[]" for found in documents)
    findings = as_document(detail.findings) if detail.findings else "{}"
    return (warnings, detail.checked, detail.disturbed, *lists, findings, detail.worker)
