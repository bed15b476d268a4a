"""Stores imported jobs and their results, many at a time.

It writes the same rows as `result_writer.py`, and finds cells, series, environments and kernel
names with the same functions. For speed, it passes whole columns straight to the driver.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import chain, compress
from typing import NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    TableValuedAlias,
    func,
    insert,
    literal,
    select,
    update,
)

from warpwatch.model.api.job import EXCLUDED
from warpwatch.model.cell_key import CellIdentity
from warpwatch.model.json_values import Json
from warpwatch.model.result import Better, Kernel
from warpwatch.model.stored_json import json_text
from warpwatch.repository.git import Commit
from warpwatch_orchestrator.formats.export_lines import JobFields
from warpwatch_orchestrator.store.jobs.rows import commit_id
from warpwatch_orchestrator.store.jobs.verdicts import IS_IMPORTED_HISTORY
from warpwatch_orchestrator.store.kernels import kernel_column
from warpwatch_orchestrator.store.projects.commit_order import store_commits
from warpwatch_orchestrator.store.projects.renames import link_to_holder, read_holders
from warpwatch_orchestrator.store.projects.shared_rows import (
    SeriesDescription,
    cell_row,
    environment_ids,
    find_or_insert,
    project_id,
    series_ids,
)
from warpwatch_orchestrator.store.series.baselines import JOB_PLACE
from warpwatch_orchestrator.store.sql import tables
from warpwatch_orchestrator.store.sql.bulk import among, chunks, insert_all, rows_among
from warpwatch_orchestrator.store.sql.columns import escape_text
from warpwatch_orchestrator.store.sql.new_ids import new_ids
from warpwatch_orchestrator.store.sql.raw_inserts import insert_columns, time_as_text

# Each cache of ids is emptied when it has this many entries, to bound memory.
_MAX_CACHED_IDS = 100_000
_JOB_COLUMNS = [column.name for column in fields(JobFields) if column.name != "project"]
_EMPTY_DETAILS: dict[str, Json] = {"checked": False, "disturbed": False, "worker": None}
_EMPTY_DETAILS |= {"warnings": "[]", "kernels": "[]", "triton_configs": "[]", "findings": "{}"}
# The fields that a value shares with its result, and then those of a `NewValue`.
_POINT_FIELDS = ["result_id", "cell_id", "purpose", "ordered_at", "depth", "measured_at"]
_POINT_FIELDS += ["metric", "unit", "better", "value", "margin", "method", "mark", "pin"]
_PIN_KEY = ("series_id", "method", "result_id")

NewValue = tuple[str, str, Better | None, float, float | None, str, str | None, float | None]
"""One value of a result: metric, unit, direction, value, margin, method, mark and pin."""


@dataclass(frozen=True)
class ResultDetails:
    """The parts of a result that most imported results lack."""

    warnings: Sequence[str] = ()
    samples: Mapping[str, Sequence[float]] = field(default_factory=dict)
    log: str = ""
    checked: bool = False
    disturbed: bool = False
    kernels: Sequence[Kernel] = ()
    triton_configs: Sequence[Json] = ()
    findings: Mapping[str, Json] = field(default_factory=dict)
    worker: str | None = None
    history_in: CellIdentity | None = None
    """For a renamed benchmark: the cell whose series take this result's values."""


class NewResult(NamedTuple):
    cell: CellIdentity
    """It may be a plain tuple with those fields."""
    position: int | None
    """The cell's position in its job. None for a re-run."""
    status: str
    reason: str | None
    timer: str | None
    measured_at: str
    """In the format of `time_as_text`."""
    environment: str
    """The environment's facts, as JSON."""
    values: Sequence[NewValue]
    details: ResultDetails | None = None
    attempt: int = 1
    purpose: str | None = None
    """None for the job's purpose."""


as_new_result = partial(tuple.__new__, NewResult)
"""The same as `NewResult._make`, but several times faster."""


@dataclass
class NewJob:
    fields: JobFields
    commit: Commit | None
    results: list[NewResult]
    merge_base: Commit | None = None
    is_judged: bool = True
    is_excluded: bool = False
    id: int = 0
    """Set by `BulkLoader.add_jobs`."""


class _JobPlace(NamedTuple):
    """A job's project, and the `ordered_at` and `depth` by which its values are sorted."""

    project: int
    ordered_at: str
    depth: int


class BulkLoader:
    """Inserts jobs and results, and caches ids. Call it inside `import_transaction`."""

    def __init__(self) -> None:
        self._cells: dict[int, dict[CellIdentity, int]] = defaultdict(dict)
        """By project."""
        self._series: dict[tuple[int, str, str, str | None], int] = {}
        self._environments: dict[str, int] = {}
        self._import_id: int | None = None

    def add_jobs(self, connection: Connection, jobs: Sequence[NewJob]) -> None:
        """Inserts the jobs without their results, and sets their ids."""
        projects = {name: project_id(connection, name) for name in {j.fields.project for j in jobs}}
        bases = [commit_id(connection, projects[j.fields.project], j.merge_base) for j in jobs]
        commit_ids = _store_commits(connection, jobs, projects)
        rows = []
        job_ids = new_ids(connection, tables.jobs, len(jobs))
        for job, job_id, commit, base in zip(jobs, job_ids, commit_ids, bases, strict=True):
            job.id, self._import_id = job_id, self._import_id or job_id
            row = {name: getattr(job.fields, name) for name in _JOB_COLUMNS}
            row |= {"id": job_id, "project_id": projects[job.fields.project], "commit_id": commit}
            row |= {"import_id": self._import_id}
            row |= {"exclusion": "excluded" if job.is_excluded else None}
            rows.append(row | {"base_commit_id": base, "judged": job.is_judged})
        insert_all(connection, tables.jobs, rows)

    def add_results(self, connection: Connection, jobs: Sequence[NewJob]) -> None:
        """Inserts the results of jobs that have ids. A large job may be passed in several parts."""
        if not (results := [result for job in jobs for result in job.results]):
            return
        caches: list[dict[Json, int]] = [*self._cells.values(), self._series, self._environments]
        for cache in caches:
            if len(cache) > _MAX_CACHED_IDS:
                cache.clear()
        places = _places_in_history(connection, [job.id for job in jobs])
        cells_by_job = self._cell_ids(connection, [(places[j.id].project, j.results) for j in jobs])
        cell_ids = list(chain.from_iterable(cells_by_job))
        # Not cached, because a join may happen between two transactions.
        holders = read_holders(connection, set(cell_ids))
        ids = new_ids(connection, tables.results, len(results))
        job_ids, purposes = [], []
        points: list[tuple[Json, ...]] = []
        next_ids = iter(ids)
        for job, job_cells in zip(jobs, cells_by_job, strict=True):
            _, ordered_at, depth = places[job.id]
            job_ids += [job.id] * len(job.results)
            for result, cell_id, result_id in zip(job.results, job_cells, next_ids, strict=False):
                cell_id, purpose = (
                    holders.get(cell_id, cell_id),
                    result.purpose or job.fields.purpose,
                )
                is_kept = not job.is_excluded or purpose == "confirmation"
                purposes.append(purpose if is_kept else EXCLUDED)
                purpose = EXCLUDED if job.is_excluded else purpose
                shared = (result_id, cell_id, purpose, ordered_at, depth, result.measured_at)
                for value in result.values:
                    points.append(shared + value)
        by_field = dict(zip(NewResult._fields, zip(*results, strict=True), strict=True))
        details, attempts = by_field["details"], by_field["attempt"]
        insert_columns(
            connection,
            tables.results,
            id=ids,
            job_id=job_ids,
            cell_id=cell_ids,
            environment_id=self._environment_ids(connection, by_field["environment"]),
            attempt=attempts,
            purpose=purposes,
            status=by_field["status"],
            reason=[reason and escape_text(reason) for reason in by_field["reason"]],
            timer=by_field["timer"],
            measured_at=by_field["measured_at"],
            **_detail_columns(connection, details),
        )
        positions = by_field["position"]
        _add_job_cells(
            connection, positions, job_id=job_ids, cell_id=cell_ids, attempt=attempts, result_id=ids
        )
        attachments = [
            {"result_id": result_id, "samples": detail.samples, "log": detail.log}
            for result_id, detail in zip(ids, details, strict=True)
            if detail and (detail.samples or detail.log)
        ]
        insert_all(connection, tables.attachments, attachments)
        if points:
            self._add_points(connection, points)

    def _add_points(self, connection: Connection, points: list[tuple[Json, ...]]) -> None:
        """Inserts the values and their pins. Each point has the fields in `_POINT_FIELDS`."""
        columns = dict(zip(_POINT_FIELDS, zip(*points, strict=True), strict=True))
        keys = list(zip(*map(columns.pop, ("cell_id", "metric", "unit", "better")), strict=True))
        if missing := [
            SeriesDescription(*key) for key in dict.fromkeys(keys) if key not in self._series
        ]:
            self._series.update(series_ids(connection, missing).items())
        columns["series_id"] = tuple(map(self._series.__getitem__, keys))
        pinned = ((i, value) for i, value in enumerate(columns.pop("pin")) if value is not None)
        pins = [{name: columns[name][i] for name in _PIN_KEY} | {"value": v} for i, v in pinned]
        insert_columns(connection, tables.points, **columns)
        insert_all(connection, tables.pins, pins, skip_existing=True)

    def _cell_ids(
        self, connection: Connection, by_project: Sequence[tuple[int, list[NewResult]]]
    ) -> list[list[int]]:
        """The ids of the cells of each list of results."""
        if not any(result.details for _, results in by_project for result in results):
            with suppress(KeyError):  # After the first job, nearly every cell is cached.
                return self._cached_cell_ids(by_project)
        self._find_cells(connection, by_project)
        return self._cached_cell_ids(by_project)

    def _cached_cell_ids(
        self, by_project: Sequence[tuple[int, list[NewResult]]]
    ) -> list[list[int]]:
        caches = ((self._cells[project], results) for project, results in by_project)
        return [[cached[result.cell] for result in results] for cached, results in caches]

    def _find_cells(
        self, connection: Connection, by_project: Sequence[tuple[int, list[NewResult]]]
    ) -> None:
        """Caches the id of each result's cell, and links renamed cells to their new cells."""
        missing: dict[tuple[int, CellIdentity], None] = {}  # An ordered set.
        renames = {}
        for project, results in by_project:
            cached = self._cells[project]
            for result in results:
                if result.cell not in cached:
                    missing[project, result.cell] = None
                if result.details and (new_cell := result.details.history_in):
                    missing[project, new_cell] = None
                    renames[project, result.cell] = new_cell
        rows = [cell_row(project, CellIdentity(*cell)) for project, cell in missing]
        ids = find_or_insert(connection, tables.cells, ["digest"], rows)
        for (project, cell), cell_id in zip(missing, ids, strict=True):
            self._cells[project][cell] = cell_id
        for (project, old_cell), new_cell in renames.items():
            cached = self._cells[project]
            link_to_holder(connection, cached[old_cell], cached[new_cell])

    def _environment_ids(self, connection: Connection, texts: Sequence[str]) -> list[int]:
        missing = [text for text in dict.fromkeys(texts) if text not in self._environments]
        ids = environment_ids(connection, list(map(json.loads, missing)))
        self._environments.update(zip(missing, ids, strict=True))
        return list(map(self._environments.__getitem__, texts))


def add_fingerprints(connection: Connection, values: Collection[int]) -> set[int]:
    """Stores the fingerprints, and returns those that were stored already."""
    table, column, ordered = tables.fingerprints, tables.fingerprints.c.value, sorted(set(values))
    if connection.dialect.name == "sqlite":
        listed = _listed(ordered)
        existing = set(connection.scalars(select(column).join(listed, listed.c.value == column)))
        statement = (
            insert(table).prefix_with("OR IGNORE").from_select([column], select(listed.c.value))
        )
        connection.execute(statement)
    else:
        existing = set(connection.scalars(select(column).where(among(connection, column, ordered))))
        insert_columns(connection, table, value=[v for v in ordered if v not in existing])
    return existing


def _listed(values: Sequence[int | None]) -> TableValuedAlias:
    """For SQLite: a table with each `value`, and its index as `key`. It is bound as one text."""
    return func.json_each(json.dumps(values)).table_valued("key", "value")


def count_equal_jobs(connection: Connection, job: NewJob, last_id: int) -> int:
    """Counts the jobs up to `last_id` with the same project, time, size, commit and benchmarks."""
    jobs, commits, wanted = tables.jobs, tables.commits, job.fields
    joined = jobs.join(tables.projects).outerjoin(commits, commits.c.id == jobs.c.commit_id)
    query = select(jobs.c.benchmarks, commits.c.sha).select_from(joined)
    query = query.where(tables.projects.c.name == wanted.project, jobs.c.cells == wanted.cells)
    query = query.where(jobs.c.created_at == wanted.created_at, jobs.c.id <= last_id)
    key = (wanted.benchmarks.keys(), job.commit and job.commit.sha)
    return sum((row.benchmarks.keys(), row.sha) == key for row in connection.execute(query))


def _store_commits(
    connection: Connection, jobs: Sequence[NewJob], projects: Mapping[str, int]
) -> list[int | None]:
    """Stores the jobs' commits, and returns the id of each job's commit."""
    by_project = defaultdict(list)
    for job in jobs:
        if job.commit:
            by_project[job.fields.project].append((job.commit, job.fields.created_at))
    stored = {name: store_commits(connection, projects[name], c) for name, c in by_project.items()}
    for moved in chunks(id_ for commits in stored.values() for id_ in commits.moved):
        # These commits have a new place in history, so their series must be judged again.
        of_moved = update(tables.jobs).where(
            tables.jobs.c.commit_id.in_(moved), IS_IMPORTED_HISTORY
        )
        connection.execute(of_moved.values(judged=False))
    return [stored[j.fields.project].ids[j.commit.sha] if j.commit else None for j in jobs]


def _places_in_history(connection: Connection, job_ids: Sequence[int]) -> dict[int, _JobPlace]:
    jobs, commits = tables.jobs, tables.commits
    query = select(jobs.c.id, jobs.c.project_id, *JOB_PLACE).select_from(jobs.outerjoin(commits))
    rows = rows_among(connection, query, jobs.c.id, job_ids)
    return {
        job_id: _JobPlace(project, time_as_text(at), depth) for job_id, project, at, depth in rows
    }


def _add_job_cells(
    connection: Connection, positions: Sequence[int | None], **columns: Sequence[int]
) -> None:
    """Makes each result the accepted result of its cell, unless it is a re-run.

    The results must be stored already. In SQLite, their ids are consecutive.
    """
    if connection.dialect.name == "sqlite":  # One statement is twice as fast as one for each row.
        listed, results = _listed(positions), tables.results.c
        position, first_id = listed.c.value, columns["result_id"][0]
        copied: dict[str, ColumnElement[int]] = {
            "job_id": results.job_id,
            "cell_id": results.cell_id,
            "attempt": results.attempt,
        }
        copied |= {"result_id": results.id, "position": position, "group_start": position}
        rows = select(*copied.values(), literal("done")).where(position.is_not(None))
        rows = rows.join_from(listed, tables.results, results.id == listed.c.key + first_id)
        connection.execute(insert(tables.job_cells).from_select([*copied, "state"], rows))
        return
    is_accepted = [position is not None for position in positions]
    all_rows = columns | {"position": positions, "group_start": positions}
    accepted = {name: list(compress(values, is_accepted)) for name, values in all_rows.items()}
    insert_columns(connection, tables.job_cells, **accepted, state=["done"] * sum(is_accepted))


def _detail_columns(
    connection: Connection, details: Sequence[ResultDetails | None]
) -> dict[str, list[Json]]:
    """The columns of `results` that hold each result's details."""
    present = {index: detail for index, detail in enumerate(details) if detail}
    all_kernels = kernel_column.to_columns(connection, [one.kernels for one in present.values()])
    columns = {name: [empty] * len(details) for name, empty in _EMPTY_DETAILS.items()}
    for (index, detail), kernels in zip(present.items(), all_kernels, strict=True):
        for name, column in columns.items():
            value = kernels if name == "kernels" else getattr(detail, name)
            if value:
                column[index] = value if isinstance(value, bool | str) else json_text(value)
    return columns
