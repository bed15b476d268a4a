"""Reads the values and failures of one series' cell, in history order."""

import json
from collections.abc import Sequence
from functools import lru_cache

from sqlalchemy import ColumnElement, Connection, Text, or_, select, type_coerce

from warpwatch.model.api.series import Environment
from warpwatch.model.result import FAILURES
from warpwatch_orchestrator.model.result_views import TimelineEntry
from warpwatch_orchestrator.store.sql.bulk import among, rows_among
from warpwatch_orchestrator.store.sql.tables import (
    cells,
    commits,
    environments,
    jobs,
    points,
    results,
    series,
)

from .baselines import HISTORY_ORDER, IS_NOT_EXCLUDED, JOB_PLACE, LATEST_FIRST

# In the order of the fields of `TimelineEntry`, from `result` to `trial`.
_RESULT_COLUMNS = (
    *results.c["id", "job_id", "purpose", "environment_id"],
    *(commits.c.sha, commits.c.subject, results.c.status, results.c.timer, commits.c.committed_at),
    jobs.c.trial,
)
_WITH_COMMITS = results.join(jobs).outerjoin(commits, commits.c.id == jobs.c.commit_id)
# The series of one chart were mostly measured in the same environments, one for each commit.
_parse_facts = lru_cache(maxsize=1024)(json.loads)


def latest_entries(connection: Connection, series_id: int, limit: int) -> list[TimelineEntry]:
    """The latest results, oldest first: of every purpose, and under every name of the cell."""
    holder = select(series.c.cell_id).where(series.c.id == series_id).scalar_subquery()
    cell_ids = select(cells.c.id).where(or_(cells.c.id == holder, cells.c.history_in == holder))
    of_cell = among(connection, results.c.cell_id, connection.scalars(cell_ids).all())
    entries = _values(connection, series_id, of_cell, limit) + _failures(connection, of_cell, limit)
    return sorted(entries)[-limit:]


def environments_of(
    connection: Connection, entries: Sequence[TimelineEntry]
) -> dict[int, Environment]:
    """By the id of the row. Their `facts` are shared between requests, so do not change them."""
    query = select(
        environments.c.id, environments.c.digest, type_coerce(environments.c.facts, Text)
    )
    rows = rows_among(connection, query, environments.c.id, {e.environment_id for e in entries})
    return {row_id: Environment(digest, _parse_facts(facts)) for row_id, digest, facts in rows}


def _values(
    connection: Connection, series_id: int, of_cell: ColumnElement[bool], limit: int
) -> list[TimelineEntry]:
    # Two index ranges are read and matched here. A join would read a page of `results` per value.
    values = points.c["value", "margin", "method", "mark"]
    latest = select(points.c.result_id, *HISTORY_ORDER, *values).filter_by(series_id=series_id)
    latest = latest.where(IS_NOT_EXCLUDED)
    if not (rows := connection.execute(latest.order_by(*LATEST_FIRST).limit(limit)).all()):
        return []
    ids = {row.result_id for row in rows}
    query = select(*_RESULT_COLUMNS).select_from(_WITH_COMMITS)
    in_range = connection.execute(query.where(of_cell, results.c.id >= min(ids))).all()
    by_id = {row.id: row for row in in_range}
    # The remaining results belong to a cell that has since taken over another cell's history.
    by_id |= {r.id: r for r in rows_among(connection, query, results.c.id, ids - by_id.keys())}
    return [
        TimelineEntry(ordered_at, depth, measured_at, *by_id[result_id], *value_columns)
        for result_id, ordered_at, depth, measured_at, *value_columns in rows
    ]


def _failures(
    connection: Connection, of_cell: ColumnElement[bool], limit: int
) -> list[TimelineEntry]:
    place = (*JOB_PLACE, results.c.measured_at)
    query = (
        select(*place, *_RESULT_COLUMNS, results.c.reason, results.c.findings)
        .select_from(_WITH_COMMITS)
        .where(of_cell, results.c.status.in_(sorted(FAILURES)), jobs.c.exclusion.is_(None))
        .order_by(*(column.desc() for column in place))
    )
    return [
        TimelineEntry(*columns)._replace(reason=reason, xfail=findings.get("xfail"))
        for *columns, reason, findings in connection.execute(query.limit(limit)).all()
    ]
