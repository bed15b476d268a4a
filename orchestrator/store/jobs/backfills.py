"""The queries of a backfill: the stored jobs at its commits, their values and their readings."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, select

from warpwatch.model.api.job import BACKFILL_TRIALS
from warpwatch.model.api.series import Series
from warpwatch.model.cell_key import CellKey
from warpwatch.model.json_encoding import as_json, decode
from warpwatch.model.json_values import Json, json_digest
from warpwatch.specs.uploads import Files
from warpwatch_orchestrator.model.backfill import CellMetric, Reading, SeriesName
from warpwatch_orchestrator.model.history import MarkedValue, Place
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.model.metric_rules import RULES
from warpwatch_orchestrator.store.projects.cell_filter import CELL_KEY_COLUMNS
from warpwatch_orchestrator.store.series.baselines import HISTORY_ORDER, IS_TRACKED
from warpwatch_orchestrator.store.sql.bulk import rows_among
from warpwatch_orchestrator.store.sql.row_mapping import from_row
from warpwatch_orchestrator.store.sql.tables import (
    cells,
    commits,
    job_cells,
    jobs,
    points,
    projects,
    results,
    series,
)

from .job_queries import IS_INCLUDED, read_job_record
from .rows import update_job

_JOB_IDS = select(jobs.c.id).select_from(jobs.join(projects)).where(IS_INCLUDED)
_VALUES = (
    select(*CELL_KEY_COLUMNS, *series.c["metric", "unit", "better"], points.c.value)
    .select_from(job_cells.join(cells))
    .join(points, points.c.result_id == job_cells.c.result_id)
    .join(series, series.c.id == points.c.series_id)
    .where(series.c.metric.in_(list(RULES)) | series.c.better.is_not(None))
)


def read_backfill_jobs(connection: Connection, project: str, shas: Collection[str]) -> list[int]:
    """Returns the ids of the jobs that any backfill has had at those commits."""
    query = _JOB_IDS.add_columns(jobs.c.spec).where(jobs.c.trial.in_(BACKFILL_TRIALS))
    rows = connection.execute(query.where(projects.c.name == project))
    # The spec names the commit even if the job ended before it was fetched.
    return [row.id for row in rows if row.spec["source"]["ref"] in shas]


def read_ordinary_jobs(connection: Connection, project: str, shas: Collection[str]) -> list[int]:
    """Returns the ids of the finished tracked jobs of `run` and `submit` at those commits."""
    query = _JOB_IDS.join_from(jobs, commits, commits.c.id == jobs.c.commit_id).where(
        projects.c.name == project,
        jobs.c.purpose == "tracked",
        jobs.c.status == "done",
        jobs.c.cells_ok > 0,
        jobs.c.trial.is_(None),
        jobs.c.imported.is_(None),
    )
    return [row.id for row in rows_among(connection, query, commits.c.sha, shas)]


def read_jobs(connection: Connection, job_ids: Collection[int]) -> list[JobRecord]:
    return [read_job_record(connection, job_id) for job_id in sorted(job_ids)]


def read_cells(connection: Connection, job_id: int) -> list[tuple[CellKey, bool]]:
    """Returns each of the job's cells, and whether it has a result."""
    query = select(*CELL_KEY_COLUMNS, job_cells.c.result_id).select_from(job_cells.join(cells))
    rows: Any = connection.execute(query.where(job_cells.c.job_id == job_id))
    return [(from_row(CellKey, row), row.result_id is not None) for row in rows]


def read_first_reason(connection: Connection, job_id: int) -> str | None:
    """Returns the reason of the job's first result that has one."""
    query = select(results.c.reason).where(results.c.job_id == job_id, results.c.status != "ok")
    reason: str | None = connection.scalar(query.order_by(results.c.id).limit(1))
    return reason


def read_watched_values(connection: Connection, job_id: int) -> Iterator[tuple[CellMetric, float]]:
    """Yields the values of the job's accepted results, for the metrics that can raise alerts."""
    for row in connection.execute(_VALUES.where(job_cells.c.job_id == job_id)):
        yield _series_of(row), row.value


def _series_of(row: Any) -> CellMetric:
    return from_row(CellMetric, row)


def save_readings(connection: Connection, job_id: int, readings: Sequence[Reading]) -> None:
    update_job(connection, job_id, answer={"readings": as_json(readings)})


def readings_in(answer: Json) -> list[Reading]:
    """Returns the readings in a search's `answer`. A search that has not ended has none."""
    return decode(list[Reading], (answer or {}).get("readings", []))


def save_added_files(connection: Connection, job_id: int, files: Files) -> None:
    digests = {name: _digest(entry) for name, entry in files.items()}
    update_job(connection, job_id, answer={"added_files": digests})


def ran_other_files(job: JobRecord, files: Files) -> bool:
    """True if a file that was added to the job's checkout has other contents in `files`."""
    added = (job.answer or {}).get("added_files", {})
    return any(_digest(files[name]) != added[name] for name in added.keys() & files.keys())


def _digest(entry: Json) -> str:
    return json_digest(entry, 16)


def read_backfilled_results(connection: Connection, result_ids: Collection[int]) -> set[int]:
    """Returns those of the results that a backfill measured."""
    query = select(results.c.id).join(jobs).where(jobs.c.trial == "backfill")
    return {row.id for row in rows_among(connection, query, results.c.id, result_ids)}


def read_samples_at(
    connection: Connection, project_id: int, sha: str
) -> dict[SeriesName, MarkedValue]:
    """Returns the latest value that a backfill has added to each series' history at that commit."""
    query = _VALUES.add_columns(*points.c["result_id", "series_id", "method", "mark"])
    query = query.add_columns(*HISTORY_ORDER).join(jobs, jobs.c.id == job_cells.c.job_id)
    query = query.join(commits, commits.c.id == jobs.c.commit_id).where(commits.c.sha == sha)
    query = query.where(jobs.c.project_id == project_id, jobs.c.trial == "backfill", IS_TRACKED)
    return {
        _series_of(row).name: MarkedValue(
            row.result_id, row.series_id, row.method, row.value, row.mark, Place(*row[-3:])
        )
        for row in connection.execute(query.order_by(points.c.result_id))
    }


def read_step_results(connection: Connection, wanted: Series) -> set[int]:
    """Returns the series' first tracked result at each commit where a backfill confirmed a step."""
    searches = select(jobs.c.answer).join(projects).where(projects.c.name == wanted.project)
    shas = {
        reading.last
        for answer in connection.scalars(searches.where(jobs.c.trial == "search", IS_INCLUDED))
        for reading in readings_in(answer)
        if reading.is_step and reading.name == (wanted.identity, wanted.metric)
    }
    query = select(commits.c.sha, points.c.result_id).select_from(points.join(results).join(jobs))
    query = query.join(commits, commits.c.id == jobs.c.commit_id)
    query = query.where(points.c.series_id == wanted.id, IS_TRACKED)
    rows = rows_among(connection, query.order_by(points.c.result_id.desc()), commits.c.sha, shas)
    return set({row.sha: row.result_id for row in rows}.values())
