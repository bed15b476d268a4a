"""The queries for judging a measured job: its cells' runs and re-runs, and their earlier runs."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import takewhile

from sqlalchemy import Connection, Engine, Text, exists, func, select, type_coerce

from warpwatch.model.batch import DURATION
from warpwatch.model.cell_key import CellKey
from warpwatch.model.json_values import Json
from warpwatch.model.result import FAILURES
from warpwatch.specs.commands import PREFIX
from warpwatch_orchestrator.model.history import CellRun, Place, Value
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.store.jobs.job_queries import IS_INCLUDED
from warpwatch_orchestrator.store.projects.cell_filter import CELL_KEY_COLUMNS
from warpwatch_orchestrator.store.series.baselines import (
    IS_IN_BASELINE,
    IS_TRACKED,
    LATEST_FIRST,
    is_before,
    is_of,
)
from warpwatch_orchestrator.store.sql.bulk import chunks, rows_among
from warpwatch_orchestrator.store.sql.row_mapping import from_row
from warpwatch_orchestrator.store.sql.tables import (
    cells,
    environments,
    job_cells,
    jobs,
    points,
    results,
    series,
)

HISTORY_CELL = func.coalesce(cells.c.history_in, cells.c.id)
"""The id of the cell that holds a cell's series: itself, unless its benchmark was renamed."""
_HAS_DIRECTION = series.c.better.is_not(None)
HAS_A_VALUE_IN_EVERY_RUN = series.c.metric.in_(["wall_time", DURATION]) | _HAS_DIRECTION
"""Selects the series that show when their cell last ran successfully."""
WAS_ATTEMPTED = results.c.status.in_(["ok", *FAILURES])
"""Selects the results that were not skipped or unsupported."""
ACCEPTED = job_cells.join(results, results.c.id == job_cells.c.result_id).join(
    cells, cells.c.id == job_cells.c.cell_id
)
"""Joins each of a job's cells to the one result that was accepted for it."""
RUN_COLUMNS = (
    *(results.c.id, cells.c.id, HISTORY_CELL),
    *results.c["worker", "status", "reason", "findings"],
)
"""The fields of a `CellRun`, in order."""

_RUNS_PER_BATCH = 1000
_MAX_EARLIER_RERUNS = 100


def runs_of_job(database: Engine, job: JobRecord) -> Iterator[dict[int, CellRun]]:
    """Yields the job's accepted runs by position, in batches."""
    query = select(job_cells.c.position, *RUN_COLUMNS).select_from(ACCEPTED)
    for first in range(0, job.cells, _RUNS_PER_BATCH):
        in_batch = job_cells.c.position.between(first, first + _RUNS_PER_BATCH - 1)
        with database.connect() as connection:
            rows = connection.execute(query.where(job_cells.c.job_id == job.id, in_batch)).all()
        yield {position: CellRun(*rest) for position, *rest in rows}


def accepted_results(connection: Connection, job_id: int) -> list[int]:
    query = select(job_cells.c.result_id).where(job_cells.c.job_id == job_id)
    return list(filter(None, connection.scalars(query)))


def workers_of(connection: Connection, job_id: int) -> dict[int, str | None]:
    """Returns, by position, the worker that measured each of the job's cells."""
    query = select(job_cells.c.position, job_cells.c.worker).where(job_cells.c.job_id == job_id)
    return {row.position: row.worker for row in connection.execute(query)}


def reruns_of_job(connection: Connection, job_id: int, after: int) -> list[CellRun]:
    """Returns the job's re-runs whose result id is above `after`, oldest first."""
    query = select(*RUN_COLUMNS).select_from(results.join(cells)).order_by(results.c.id)
    conditions = (
        results.c.job_id == job_id,
        results.c.purpose == "confirmation",
        results.c.id > after,
    )
    return [CellRun(*row) for row in connection.execute(query.where(*conditions))]


def values_of_earlier_reruns(
    connection: Connection, value: Value, job_id: int
) -> list[list[float]]:
    """Returns all the values of this series from each recent, earlier job that re-ran it."""
    reruns = select(results.c.job_id, results.c.cell_id).join(points).where(is_of(value))
    reruns = reruns.where(points.c.purpose == "confirmation", results.c.job_id < job_id)
    rows = connection.execute(reruns.order_by(*LATEST_FIRST).limit(_MAX_EARLIER_RERUNS)).all()
    query = select(results.c.job_id, points.c.value).join(points).where(is_of(value))
    query = query.where(results.c.job_id.in_({row.job_id for row in rows}))
    by_job = defaultdict(list)
    for row in connection.execute(query.where(results.c.cell_id.in_({r.cell_id for r in rows}))):
        by_job[row.job_id].append(row.value)
    return list(by_job.values())


def baseline_runs(connection: Connection, value: Value, place: Place, count: int) -> list[CellRun]:
    """Returns the latest `count` runs at the series' present level before `place`, newest first.

    If `place` is before all of the series' history, as for an old branch, it is ignored.
    """
    query = select(points.c.mark, *RUN_COLUMNS).select_from(points.join(results).join(cells))
    query = query.where(is_of(value), IS_TRACKED, IS_IN_BASELINE).order_by(*LATEST_FIRST)
    rows = connection.execute(query.where(is_before(place)).limit(count)).all()
    rows = rows or connection.execute(query.limit(count)).all()
    after_start = len(list(takewhile(lambda row: row.mark is None, rows)))
    # The one marked value that can follow is the `start` of the level, which belongs to it.
    return [CellRun(*columns) for _, *columns in rows[: after_start + 1]]


def environment_of(connection: Connection, result_id: int) -> dict[str, Json]:
    query = select(environments.c.facts).join(results).where(results.c.id == result_id)
    return dict(connection.execute(query).scalar_one())


def last_good_results(
    connection: Connection, cell_ids: Collection[int], place: Place | None
) -> dict[int, int]:
    """Returns each cell's latest successful tracked result. With `place`, the latest before it."""
    latest = select(points.c.result_id).where(points.c.series_id == series.c.id, IS_TRACKED)
    latest = (latest.where(is_before(place)) if place else latest).order_by(*LATEST_FIRST).limit(1)
    query = select(series.c.cell_id, latest.scalar_subquery()).where(HAS_A_VALUE_IN_EVERY_RUN)
    rows = rows_among(connection, query, series.c.cell_id, cell_ids)
    return {cell_id: result_id for cell_id, result_id in rows if result_id}


def attempted_cells(connection: Connection, job_id: int, names: Collection[str]) -> list[CellKey]:
    """Returns the job's cells of the named benchmarks, without skipped and unsupported ones."""
    query = select(*CELL_KEY_COLUMNS).select_from(ACCEPTED)
    query = query.where(job_cells.c.job_id == job_id, WAS_ATTEMPTED)
    return [
        from_row(CellKey, row) for row in rows_among(connection, query, cells.c.benchmark, names)
    ]


def shapes(connection: Connection, cell_ids: Collection[int]) -> dict[int, tuple[str, ...]]:
    """Returns each cell's shape: its key without the mode and the cache state."""
    query = select(cells.c.id, cells.c.benchmark, cells.c.params, cells.c.variant, cells.c.device)
    return {row[0]: tuple(row[1:]) for row in rows_among(connection, query, cells.c.id, cell_ids)}


def earlier_job(connection: Connection, job: JobRecord, back: int) -> int | None:
    """Returns the `back`-th finished job before `job` that has its schedule, or else its spec."""
    is_similar = jobs.c.schedule == job.schedule
    if job.schedule is None:
        spec = type_coerce(jobs.c.spec, Text)
        is_similar = spec == connection.scalar(select(spec).where(jobs.c.id == job.id))
    query = select(jobs.c.id).filter_by(project_id=job.project_id, status="done", purpose="tracked")
    query = query.where(is_similar, IS_INCLUDED, jobs.c.id < job.id).order_by(jobs.c.id.desc())
    job_id: int | None = connection.scalar(query.offset(back - 1).limit(1))
    return job_id


def cells_missing_since(
    connection: Connection, job_id: int, present: Collection[int], broken: Collection[int]
) -> dict[int, int]:
    """Returns the cells that ran in that job and in no later tracked job, each with that result.

    Cells in `present` are left out. So are the cells of a command whose own cell is in `broken`,
    because the command's failure is reported instead.
    """
    of_job = job_cells.c.job_id == job_id
    commands = select(job_cells.c.position, cells.c.id).join(cells)
    command_rows = connection.execute(commands.where(of_job, cells.c.benchmark.startswith(PREFIX)))
    failed_commands = [position for position, cell_id in command_rows if cell_id in broken]
    query = select(HISTORY_CELL, results.c.id).select_from(ACCEPTED)
    query = query.where(job_cells.c.group_start.not_in(failed_commands))
    ran = connection.execute(query.where(of_job, results.c.status == "ok"))
    missing = {cell_id: result_id for cell_id, result_id in ran if cell_id not in present}
    later = exists().where(results.c.cell_id == cells.c.id, results.c.job_id > job_id)
    later = later.where(results.c.purpose == "tracked", WAS_ATTEMPTED)
    for ids in chunks(list(missing)):
        in_chunk = cells.c.id.in_(ids) | cells.c.history_in.in_(ids)
        for cell_id in connection.scalars(select(HISTORY_CELL).where(in_chunk, later)):
            missing.pop(cell_id, None)
    return missing
