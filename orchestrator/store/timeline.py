"""What befell one series' cell, in the order of history: its values, and its failures."""

import json
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, Text, func, or_, select, type_coerce

from warpwatch.records import FAILURES
from warpwatch_orchestrator.detection.baseline import Mark
from warpwatch_orchestrator.store.baselines import LATEST_FIRST, Place
from warpwatch_orchestrator.store.bulk import among
from warpwatch_orchestrator.store.tables import cells, commits, jobs, points, results, series


class Entry(NamedTuple):
    """One result. They sort in the order of history."""

    ordered_at: datetime
    depth: int
    measured_at: datetime
    result: int
    job: int
    purpose: str
    environment_id: int
    commit: str | None
    subject: str | None
    status: str
    timer: str | None
    value: float | None = None
    margin: float | None = None
    method: str = ""
    mark: Mark | None = None
    reason: str | None = None
    xfail: str | None = None

    @property
    def place(self) -> Place:
        return Place(self.ordered_at, self.depth, self.measured_at)


_OF_RESULT = (
    *(results.c.id, results.c.job_id, results.c.purpose, results.c.environment_id),
    *(commits.c.sha, commits.c.subject, results.c.status, results.c.timer),
)
_ITS_COMMIT = commits.c.id == jobs.c.commit_id


def latest_values(connection: Connection, series_id: int, limit: int) -> list[Entry]:
    """Oldest first, of every purpose."""
    latest = select(points).where(points.c.series_id == series_id)
    own = latest.order_by(*LATEST_FIRST, points.c.result_id.desc()).limit(limit).subquery()
    query = (
        select(own.c.ordered_at, own.c.depth, own.c.measured_at, *_OF_RESULT)
        .add_columns(own.c.value, own.c.margin, own.c.method, own.c.mark)
        .select_from(own.join(results, results.c.id == own.c.result_id).join(jobs))
        .outerjoin(commits, _ITS_COMMIT)
    )
    return sorted(Entry(*row) for row in connection.execute(query).all())


def latest_failures(connection: Connection, series_id: int, limit: int) -> list[Entry]:
    """Oldest first, under any name that the cell has had."""
    home = select(series.c.cell_id).where(series.c.id == series_id).scalar_subquery()
    family = select(cells.c.id).where(or_(cells.c.id == home, cells.c.history_in == home))
    place = (
        func.coalesce(commits.c.committed_at, jobs.c.created_at),
        func.coalesce(commits.c.depth, 0),
        results.c.measured_at,
    )
    query = (
        select(*place, *_OF_RESULT, results.c.reason, type_coerce(results.c.findings, Text))
        .select_from(results.join(jobs).outerjoin(commits, _ITS_COMMIT))
        .where(among(connection, results.c.cell_id, connection.scalars(family).all()))
        .where(results.c.status.in_(sorted(FAILURES)))
        .order_by(*(column.desc() for column in place))
    )
    return sorted(
        Entry(*known)._replace(reason=reason, xfail=json.loads(findings).get("xfail"))
        for *known, reason, findings in connection.execute(query.limit(limit))
    )
