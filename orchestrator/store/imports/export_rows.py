"""Reads finished jobs and their results for an export, a thousand results at a time."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime

from sqlalchemy import Connection, Engine, RowMapping, Select, select

from warpwatch.model.api.job import ACTIVE, EXCLUDED
from warpwatch.model.cell_key import CellIdentity
from warpwatch.model.json_values import Json
from warpwatch.model.result import Kernel
from warpwatch_orchestrator.analysis.summaries.job_value import rates_of
from warpwatch_orchestrator.formats.export_lines import ExportChunk, JobFields, JobLine, ResultLine
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.store.jobs.job_queries import IS_INCLUDED, read_job_record
from warpwatch_orchestrator.store.kernels import kernel_column
from warpwatch_orchestrator.store.kernels.stored_code import read_code
from warpwatch_orchestrator.store.projects.cell_filter import CELL_KEY_COLUMNS
from warpwatch_orchestrator.store.projects.environments import environments_by_id
from warpwatch_orchestrator.store.projects.tags import is_commit_named, tags_by_commit
from warpwatch_orchestrator.store.projects.visibility import is_visible
from warpwatch_orchestrator.store.results.rerun_values import read_job_values
from warpwatch_orchestrator.store.sql.bulk import among, chunks
from warpwatch_orchestrator.store.sql.pages import equal_where_given
from warpwatch_orchestrator.store.sql.tables import (
    attachments,
    cells,
    commits,
    fingerprints,
    job_cells,
    jobs,
    pins,
    points,
    projects,
    results,
    series,
)

_CHUNK_SIZE = 1000
_OPTIONAL_COLUMNS = ["reason", "timer", "worker", "checked", "disturbed", "warnings"]
_OPTIONAL_COLUMNS += ["triton_configs", "findings", "samples", "log"]
_OPTIONAL_METRIC_KEYS = ("margin", "better", "method", "mark", "pin")
_RESULTS = select(results, *CELL_KEY_COLUMNS).join(cells)
_SAME_SERIES = (pins.c.series_id == points.c.series_id) & (pins.c.method == points.c.method)
_POINTS = (
    select(points, series.c.metric, series.c.unit, series.c.better, series.c.cell_id)
    .add_columns(pins.c.value.label("pin"))
    .select_from(points.join(series))
    .outerjoin(pins, _SAME_SERIES & (pins.c.result_id == points.c.result_id))
)


@dataclass(frozen=True)
class ExportScope:
    """Which results to export. A field that is None does not narrow the export."""

    project: str | None = None
    job: int | None = None
    since: datetime | None = None
    benchmark: str | None = None
    commit: str | None = None
    """A prefix of the commit's hash, or a tag."""


def has_commit(connection: Connection, name: str, project: str | None) -> bool:
    query = _commits_named(connection, name, project)
    return connection.scalar(query.limit(1)) is not None


def read_chunks(
    database: Engine, scope: ExportScope, *, with_attachments: bool
) -> Iterator[ExportChunk]:
    """Yields the finished jobs in order. No connection is held while the caller writes a chunk."""
    in_scope = equal_where_given((projects.c.name, scope.project), (jobs.c.id, scope.job))
    in_scope.append(is_visible(database, jobs.c.project_id))
    in_scope += [jobs.c.created_at >= scope.since] if scope.since else []
    # Only the format with attachments can say that a job is excluded. A job that is named is given.
    in_scope += [] if with_attachments or scope.job else [IS_INCLUDED]
    in_scope.append(jobs.c.exclusion.is_distinct_from("deleting"))
    query = select(jobs.c.id).join(projects).where(jobs.c.status.not_in(ACTIVE), *in_scope)
    of_benchmark = equal_where_given((cells.c.benchmark, scope.benchmark))
    with database.connect() as connection:
        if scope.commit:
            named = _commits_named(connection, scope.commit, scope.project)
            query = query.where(jobs.c.commit_id.in_(named.correlate(None)))
        job_ids = connection.scalars(query.order_by(jobs.c.id)).all()
    code_read = set[str]()
    for job_id in job_ids:
        with database.connect() as connection:
            job = _job_line(connection, read_job_record(connection, job_id))
            wanted = select(results.c.id).join(cells).where(results.c.job_id == job_id)
            ids = sorted(connection.scalars(wanted.where(*of_benchmark)))
            accepted = select(job_cells.c.result_id, job_cells.c.position).filter_by(job_id=job_id)
            positions = {row.result_id: row.position for row in connection.execute(accepted)}
        batches = list(chunks(ids, _CHUNK_SIZE))
        if not batches and not scope.benchmark:
            batches = [[]]  # A job without results is exported too, as one empty chunk.
        for batch in batches:
            with database.connect() as connection:
                lines, environments = _result_lines(connection, batch, positions, with_attachments)
                new = _code_hashes(lines.values()) - code_read if with_attachments else set()
                code = read_code(connection, sorted(new))
                # An export with attachments has each re-run as a line of its own.
                job_values = {} if with_attachments else read_job_values(connection, batch)
            for line in lines.values():
                if with_attachments and line["purpose"] == EXCLUDED:
                    line["purpose"] = job.purpose
            code_read |= new
            yield ExportChunk(job_id, job, lines, environments, code, job_values)


def read_fingerprints(database: Engine) -> Iterator[list[int]]:
    """Yields the fingerprints of all imported results, a page at a time."""
    column = fingerprints.c.value
    query = first_page = select(column).order_by(column).limit(10 * _CHUNK_SIZE)
    while True:
        with database.connect() as connection:
            if not (page := list(connection.scalars(query))):
                return
        yield page
        query = first_page.where(column > page[-1])


def _commits_named(connection: Connection, name: str, project: str | None) -> Select[int]:
    query = select(commits.c.id).join(projects).where(is_commit_named(connection, name, project))
    query = query.where(is_visible(connection, projects.c.id))
    return query.where(*equal_where_given((projects.c.name, project)))


def _job_line(connection: Connection, job: JobRecord) -> JobLine:
    tags = tags_by_commit(connection, job.project, [job.sha, job.merge_base])

    def commit(sha: str | None, prefix: str) -> Json:
        names = ("committed_at", "depth", "subject", "ordered_at")
        values: dict[str, Json] = {"sha": sha, "tags": tags[sha]} | {
            name: getattr(job, prefix + name) for name in names
        }
        values["ancestors"] = (getattr(job, f"{prefix}ancestors") or "").split()
        return values if sha else None

    columns = {field.name: getattr(job, field.name) for field in fields(JobFields)}
    columns["excluded"] = job.is_excluded
    return JobLine(
        **columns, commit=commit(job.sha, ""), merge_base=commit(job.merge_base, "base_")
    )


def _result_lines(
    connection: Connection, ids: Sequence[int], positions: dict[int, int], with_attachments: bool
) -> tuple[dict[int, ResultLine], dict[str, Json]]:
    """Returns the lines of those results by id, and the environments that they name."""
    query = _RESULTS.where(among(connection, results.c.id, ids)).order_by(results.c.id)
    if with_attachments:
        query = query.add_columns(attachments.c.samples, attachments.c.log).outerjoin(attachments)
    rows = connection.execute(query).mappings().all()
    points_by_result = defaultdict(list)
    point_rows = connection.execute(
        _POINTS.where(among(connection, points.c.result_id, ids))
    ).mappings()
    for point in sorted(point_rows, key=lambda point: point["series_id"]):
        points_by_result[point["result_id"]].append(point)
    environments = environments_by_id(connection, {row["environment_id"] for row in rows})
    kernels = kernel_column.from_columns(connection, [row["kernels"] for row in rows])
    lines: dict[int, Json] = {}
    for row, its_kernels in zip(rows, kernels, strict=True):
        line, values = _cell(row), points_by_result[row["id"]]
        line |= {name: row[name] for name in ("status", "purpose", "attempt", "measured_at")}
        line["environment"] = environments[row["environment_id"]].id
        if row["id"] in positions:
            line["position"] = positions[row["id"]]
        optional = {name: row.get(name) for name in _OPTIONAL_COLUMNS}
        optional["kernels"] = [kernel.as_list() for kernel in its_kernels]
        optional["metrics"] = _metrics(values)
        if values and values[0]["cell_id"] != row["cell_id"]:
            renamed_to = connection.execute(select(cells).filter_by(id=values[0]["cell_id"]))
            optional["history_in"] = _cell(renamed_to.mappings().one())
        lines[row["id"]] = line | {name: value for name, value in optional.items() if value}
    return lines, {environment.id: environment.facts for environment in environments.values()}


def _code_hashes(lines: Iterable[ResultLine]) -> set[str]:
    kernels = (Kernel.from_list(*item) for line in lines for item in line.get("kernels", ()))
    return {kernel.code for kernel in kernels if kernel.code}


def _cell(row: RowMapping) -> dict[str, Json]:
    key = {name: row[name] for name in CellIdentity._fields}
    return key | {"params": json.loads(row["params"])}


def _metrics(values: Sequence[RowMapping]) -> dict[str, Json]:
    metrics = {point["metric"]: _metric(point) for point in values}
    if marked := {point["metric"] for point in values if point["mark"] == "stray"}:
        for name in marked.union(*(rates_of(time, metrics) for time in marked)):
            metrics[name]["outlier"] = True
    return metrics


def _metric(point: RowMapping) -> dict[str, Json]:
    present = (name for name in _OPTIONAL_METRIC_KEYS if point[name] not in (None, ""))
    return {name: point[name] for name in ("value", "unit", *present)}
