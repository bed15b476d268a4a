"""Reads and writes schedules. `app/schedules.py` has the rules."""

from datetime import datetime

from sqlalchemy import Connection, Engine, delete, func, insert, select, update

from warpwatch_orchestrator.model.schedule import ScheduleRecord
from warpwatch_orchestrator.store.projects.visibility import is_limited, visible_projects
from warpwatch_orchestrator.store.sql.row_mapping import from_row
from warpwatch_orchestrator.store.sql.tables import jobs, projects, schedules, tokens

_SCHEDULES = (
    select(schedules, jobs.c.status.label("last_job_status"))
    .add_columns(projects.c.name.label("last_job_project"))
    .select_from(schedules.outerjoin(jobs).outerjoin(projects))
    .order_by(schedules.c.name)
)


def read_schedules(connection: Connection, due_at: datetime | None = None) -> list[ScheduleRecord]:
    """Returns the visible schedules, or only those whose next slot is not after `due_at`."""
    query = _SCHEDULES.where(schedules.c.next_at <= due_at) if due_at else _SCHEDULES
    stored = (from_row(ScheduleRecord, row) for row in connection.execute(query))
    return [schedule for schedule in stored if _is_visible(connection, schedule)]


def find_schedule(connection: Connection, name: str) -> ScheduleRecord | None:
    row = connection.execute(_SCHEDULES.where(schedules.c.name == name)).first()
    stored = from_row(ScheduleRecord, row) if row else None
    return stored if stored and _is_visible(connection, stored) else None


def names_in_use(connection: Connection) -> list[str]:
    """The names of all schedules, visible or not. Do not show them."""
    return list(connection.scalars(select(schedules.c.name)))


def count_skipping(database: Engine) -> int:
    """Returns how many schedules skipped their last slot."""
    query = select(func.count()).where(schedules.c.last_skipped_because.is_not(None))
    with database.connect() as connection:
        return connection.execute(query).scalar_one()


def insert_schedule(connection: Connection, name: str, **columns: object) -> None:
    connection.execute(insert(schedules).values(name=name, **columns))


def update_schedule(connection: Connection, name: str, **columns: object) -> None:
    connection.execute(update(schedules).filter_by(name=name).values(**columns))


def delete_schedule(connection: Connection, name: str) -> None:
    connection.execute(delete(schedules).filter_by(name=name))


def read_prunable(connection: Connection) -> list[ScheduleRecord]:
    """Returns the schedules that came from a file, and that the caller's next file replaces.

    A token for all projects has another file than a team has, so it leaves the team's schedules.
    """
    applied = [schedule for schedule in read_schedules(connection) if schedule.applied]
    if is_limited(connection):
        return applied
    of_teams = set(connection.scalars(select(tokens.c.name).where(tokens.c.limited)))
    return [schedule for schedule in applied if schedule.changed_by not in of_teams]


def _is_visible(connection: Connection, schedule: ScheduleRecord) -> bool:
    names = visible_projects(connection)
    return names is None or schedule.project in names
