"""Reads environments: what was recorded about the machine and the build behind each result."""

import json
from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, Engine, Text, exists, select, true, type_coerce

from warpwatch.model.api.series import Environment
from warpwatch.model.errors import NotFound
from warpwatch_orchestrator.store.sql.bulk import rows_among
from warpwatch_orchestrator.store.sql.pages import PageRequest, page_of
from warpwatch_orchestrator.store.sql.tables import environments, jobs, results

from .visibility import is_limited, is_visible


def list_environments(
    database: Engine, job_id: int | None, facts: dict[str, str], window: PageRequest
) -> tuple[list[Environment], int | None]:
    """One page of the environments that have all of `facts`, newest first, and the next cursor."""
    query = select(environments).where(_is_used_by_a_visible_job(database))
    if job_id is not None:
        used = select(results.c.environment_id).where(results.c.job_id == job_id)
        query = query.where(environments.c.id.in_(used))
    as_text = type_coerce(environments.c.facts, Text)
    for name, value in facts.items():
        pair = f"{json.dumps(name)}:{json.dumps(value)}"
        query = query.where(as_text.contains(pair, autoescape=True))
    with database.connect() as connection:
        rows, cursor = page_of(connection, query, environments.c.id, window, newest_first=True)
    return [Environment(row.digest, row.facts) for row in rows], cursor


def read_environment(database: Engine, digest: str) -> Environment:
    query = select(environments.c.facts).filter_by(digest=digest)
    with database.connect() as connection:
        facts = connection.scalar(query.where(_is_used_by_a_visible_job(database)))
    if facts is None:
        raise NotFound(f'there is no environment "{digest}".')
    return Environment(digest, facts)


def environments_by_id(connection: Connection, ids: Collection[int]) -> dict[int, Environment]:
    """The keys are the ids of rows. `Environment.id` is the digest, which the API shows."""
    rows = rows_among(connection, select(environments), environments.c.id, ids)
    return {row.id: Environment(row.digest, row.facts) for row in rows}


def _is_used_by_a_visible_job(database: Engine) -> ColumnElement[bool]:
    """Projects share the rows of `environments`, which name commits, hosts and extensions."""
    if not is_limited(database):
        return true()
    in_environment = select(results.c.job_id).where(results.c.environment_id == environments.c.id)
    in_environment = in_environment.correlate(environments)
    return exists().where(jobs.c.id.in_(in_environment), is_visible(database, jobs.c.project_id))
