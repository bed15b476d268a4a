"""Reads and writes which codebase belongs to which project. `app/projects/` has the rules."""

from typing import Any

from sqlalchemy import Connection, insert, literal, select, update

from warpwatch.repository.codebase import Codebase
from warpwatch_orchestrator.model.project import DEFAULT_PROJECT, JobOrigin, KnownCodebase
from warpwatch_orchestrator.store.sql.row_mapping import from_row
from warpwatch_orchestrator.store.sql.tables import codebases, commits, jobs, projects, thresholds

from .shared_rows import project_id
from .visibility import is_visible


def read_codebases(connection: Connection) -> list[KnownCodebase]:
    query = select(codebases, projects.c.name).join(projects).order_by(codebases.c.id)
    rows = connection.execute(query.where(is_visible(connection, codebases.c.project_id)))
    return [KnownCodebase(row.id, row.name, Codebase(**row.identity)) for row in rows]


def insert_codebase(connection: Connection, project: str, codebase: Codebase) -> None:
    row = {"project_id": project_id(connection, project), "identity": codebase.as_json()}
    connection.execute(insert(codebases).values(row))


def update_codebase(connection: Connection, codebase_id: int, codebase: Codebase) -> None:
    row = update(codebases).filter_by(id=codebase_id)
    connection.execute(row.values(identity=codebase.as_json()))


def lock_default_project(connection: Connection) -> None:
    """Creates the default project if it is missing, and locks it until the transaction ends."""
    default = select(projects).filter_by(id=project_id(connection, DEFAULT_PROJECT))
    connection.execute(default.with_for_update(key_share=True))


def copy_default_thresholds(connection: Connection, project: str) -> None:
    """Creates `project` with a copy of the default project's thresholds."""
    names = ["benchmark", "metric", "percent"]
    copies = select(literal(project_id(connection, project)), *(thresholds.c[n] for n in names))
    copies = copies.where(thresholds.c.project_id == project_id(connection, DEFAULT_PROJECT))
    connection.execute(insert(thresholds).from_select(["project_id", *names], copies))


def latest_default_jobs(connection: Connection, limit: int) -> list[JobOrigin]:
    """Returns the default project's latest `limit` measured jobs and `limit` imported jobs.

    Each kind has its own limit, so that a large import does not hide the measured jobs.
    """
    columns = ("id", "purpose", "dirty", "imported", "spec", "benchmarks", "repository")
    query: Any = (
        select(*(jobs.c[name] for name in columns), commits.c.sha)
        .select_from(jobs.join(projects).outerjoin(commits, commits.c.id == jobs.c.commit_id))
        .where(projects.c.name == DEFAULT_PROJECT)
        .order_by(jobs.c.id.desc())
        .limit(limit)
    )
    kinds = (jobs.c.imported.is_(None), jobs.c.imported.is_not(None))
    rows = (row for kind in kinds for row in connection.execute(query.where(kind)))
    return [from_row(JobOrigin, row) for row in rows]
