"""Lists, renames and deletes projects."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import (
    Connection,
    Engine,
    Select,
    and_,
    bindparam,
    delete,
    exists,
    func,
    select,
    type_coerce,
    update,
)

from warpwatch.model.api.alert import NEEDS_ATTENTION
from warpwatch.model.api.corrections import ProjectDeletion, StoredProject
from warpwatch.model.api.job import ACTIVE
from warpwatch.model.errors import NotFound
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.model.project import DEFAULT_PROJECT
from warpwatch_orchestrator.store.projects.visibility import is_visible
from warpwatch_orchestrator.store.service.notification_targets import delete_targets
from warpwatch_orchestrator.store.sql.bulk import among, chunks
from warpwatch_orchestrator.store.sql.columns import JsonText
from warpwatch_orchestrator.store.sql.database import judge_transaction
from warpwatch_orchestrator.store.sql.tables import (
    alerts,
    cells,
    jobs,
    projects,
    results,
    schedules,
    series,
    submissions,
)

from .cascade import delete_with_dependents, references_to
from .exclusions import set_states
from .job_deletion import delete_jobs, delete_unused_uploads

_ALERTS_PER_TRANSACTION = 50
# Choosing a job's project creates the row of `default` as a lock, also after it has been renamed.
_IS_UNUSED_DEFAULT = and_(
    projects.c.name == DEFAULT_PROJECT,
    *(~exists().where(column == projects.c.id) for column in references_to(projects)),
)


def list_projects(database: Engine) -> list[StoredProject]:
    """The visible projects, by name."""
    own_jobs = jobs.c.project_id == projects.c.id
    is_open = alerts.c.state.in_(NEEDS_ATTENTION) & alerts.c.tracked
    counts: list[Select[Any]] = [
        select(func.count()).where(own_jobs),
        select(jobs.c.created_at).where(own_jobs).order_by(jobs.c.id.desc()).limit(1),
        select(func.count()).where(alerts.c.project_id == projects.c.id, is_open),
    ]
    query = select(projects.c.name, *(count.scalar_subquery() for count in counts))
    query = query.where(is_visible(database, projects.c.id))
    with database.connect() as connection:
        rows = sorted(map(tuple, connection.execute(query.where(~_IS_UNUSED_DEFAULT))))
    return [StoredProject(name, count, _as_text(at), alerted) for name, count, at, alerted in rows]


def require_project(connection: Connection, name: str) -> int:
    """The project's id. Raises `NotFound`, with a message that names no other project."""
    if project_id := connection.scalar(select(projects.c.id).filter_by(name=name)):
        return int(project_id)
    raise NotFound(f'there is no project "{name}". `warpwatch projects` lists them.')


def delete_unused_default(connection: Connection) -> None:
    if unused := connection.scalar(select(projects.c.id).where(_IS_UNUSED_DEFAULT)):
        delete_with_dependents(connection, projects, projects.c.id == unused)


def active_jobs(connection: Connection, project_id: int) -> Sequence[int]:
    query = select(jobs.c.id).filter_by(project_id=project_id).where(jobs.c.status.in_(ACTIVE))
    return connection.scalars(query.order_by(jobs.c.id)).all()


def count_contents(connection: Connection, name: str) -> ProjectDeletion:
    own = require_project(connection, name)
    counts = (
        connection.execute(select(func.count()).select_from(rows).where(owner == own)).scalar_one()
        for rows, owner in (
            (jobs, jobs.c.project_id),
            (results.join(jobs), jobs.c.project_id),
            (series.join(cells), cells.c.project_id),
            (alerts, alerts.c.project_id),
        )
    )
    job_count, result_count, series_count, alert_count = counts
    names = list(_schedules_of(connection, name))
    return ProjectDeletion(name, job_count, result_count, series_count, alert_count, names)


def rename(connection: Connection, project_id: int, old: str, new: str) -> list[str]:
    """Renames the project, also in every stored spec. Returns the names of its schedules."""
    named, own = {"project": new}, jobs.c.project_id == project_id
    requests = _schedules_of(connection, old)
    for name, request in requests.items():
        # A git source that names no project finds it by its codebase.
        if "project" in request or not request.get("source"):
            renamed = type_coerce(request | named, JsonText)
            connection.execute(update(schedules).filter_by(name=name).values(request=renamed))
    set_spec = update(jobs).where(jobs.c.id == bindparam("job"))
    set_request = update(submissions).where(submissions.c.job_id == bindparam("job"))
    set_request = set_request.values(request=bindparam("renamed", type_=JsonText))
    stored = select(
        jobs.c.id, jobs.c.spec, type_coerce(submissions.c.request, JsonText).label("sent")
    )
    stored = stored.select_from(jobs.outerjoin(submissions))
    for ids in chunks(connection.scalars(select(jobs.c.id).where(own)).all()):
        rows = connection.execute(stored.where(among(connection, jobs.c.id, ids))).all()
        connection.execute(set_spec, [{"job": row.id, "spec": row.spec | named} for row in rows])
        if sent := [
            {"job": row.id, "renamed": row.sent | named}
            for row in rows
            if row.sent and ("project" in row.sent or not row.sent.get("source"))
        ]:
            connection.execute(set_request, sent)
    connection.execute(update(projects).filter_by(id=project_id).values(name=new))
    return list(requests)


def delete_schedules(connection: Connection, project: str) -> None:
    names = list(_schedules_of(connection, project))
    connection.execute(delete(schedules).where(schedules.c.name.in_(names)))


def delete_history(database: Engine, project_id: int) -> None:
    """Deletes the project's alerts and finished jobs, in short transactions."""
    with database.connect() as connection:
        alert_ids = connection.scalars(select(alerts.c.id).filter_by(project_id=project_id)).all()
        ended = (
            select(jobs.c.id).filter_by(project_id=project_id).where(jobs.c.status.not_in(ACTIVE))
        )
        job_ids = sorted(connection.scalars(ended))
    for ids in chunks(alert_ids, _ALERTS_PER_TRANSACTION):
        with judge_transaction(database) as connection:
            delete_with_dependents(connection, alerts, among(connection, alerts.c.id, ids))
    for ids in chunks(job_ids):  # From now on, nothing judges them or takes them for a baseline.
        with judge_transaction(database) as connection:
            set_states(connection, ids, "deleting")
    delete_jobs(database, job_ids)


def delete_rest(connection: Connection, project_id: int) -> None:
    """Deletes the project's row, and all that still refers to it."""
    delete_targets(connection, project_id)  # The outbox refers to them without a foreign key.
    delete_with_dependents(connection, projects, projects.c.id == project_id)
    delete_unused_uploads(connection)


def _schedules_of(connection: Connection, project: str) -> dict[str, Json]:
    """The requests of the project's schedules by name, with their secrets still encrypted."""
    query = select(schedules.c.name, type_coerce(schedules.c.request, JsonText), projects.c.name)
    query = query.select_from(schedules.outerjoin(jobs).outerjoin(projects))
    return {
        name: request
        for name, request, of_last_job in connection.execute(query.order_by(schedules.c.name))
        if (request.get("project") or of_last_job or DEFAULT_PROJECT) == project
    }


def _as_text(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None
