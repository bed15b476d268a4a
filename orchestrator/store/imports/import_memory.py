"""What imports must know, besides the fingerprints, to tell which results a project already has.

A fingerprint does not say which result it is of, so it can be neither renamed nor deleted. Instead,
a project has an import key, which stands for its name in fingerprints and moves with it. And a
deleted result leaves a digest behind, which lets one result like it in again.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, func, select

from warpwatch.model.cell_key import CellIdentity
from warpwatch_orchestrator.store.projects.cell_filter import CELL_KEY_COLUMNS
from warpwatch_orchestrator.store.sql.bulk import among, chunks, insert_all, rows_among
from warpwatch_orchestrator.store.sql.raw_inserts import time_as_text
from warpwatch_orchestrator.store.sql.tables import (
    cells,
    commits,
    deleted_results,
    import_keys,
    jobs,
    points,
    projects,
    results,
)

_DELETED_PER_LINE = 10_000


class DeletedResult(NamedTuple):
    digest: int
    measured_at: str


class StoredImport(NamedTuple):
    """What identifies a stored result that another tool measured."""

    project_id: int
    cell: CellIdentity
    commit: str | None
    status: str
    values: list[float]
    measured_at: str


def import_key(connection: Connection, project: str) -> str:
    return connection.scalar(select(import_keys.c.key).filter_by(project=project)) or project


def move_import_key(connection: Connection, old: str, new: str | None) -> None:
    """Gives the key of the project `old` to `new`. A later project called `old` starts afresh."""
    keys = {old: secrets.token_hex(16)} | ({new: import_key(connection, old)} if new else {})
    connection.execute(delete(import_keys).where(import_keys.c.project.in_(keys)))
    insert_all(connection, import_keys, [{"project": p, "key": key} for p, key in keys.items()])


def read_stored_imports(connection: Connection, result_ids: Sequence[int]) -> list[StoredImport]:
    """Those of the results that another tool measured."""
    query = (
        select(results.c.id, cells.c.project_id, commits.c.sha, *results.c["status", "measured_at"])
        .add_columns(*CELL_KEY_COLUMNS)
        .select_from(results.join(cells).join(jobs, jobs.c.id == results.c.job_id))
        .outerjoin(commits, commits.c.id == jobs.c.commit_id)
        .where(func.coalesce(jobs.c.imported, "warpwatch") != "warpwatch")
    )
    rows = connection.execute(query.where(among(connection, results.c.id, result_ids))).all()
    values, numbers = defaultdict(list), select(points.c.result_id, points.c.value)
    for result, value in rows_among(connection, numbers, points.c.result_id, (r.id for r in rows)):
        values[result].append(value)
    return [
        StoredImport(project, CellIdentity(*cell), sha, status, values[result], time_as_text(at))
        for result, project, sha, status, at, *cell in rows
    ]


def add_deleted(connection: Connection, project: int, deleted: Collection[DeletedResult]) -> None:
    rows = [{"project_id": project, **item._asdict()} for item in deleted]
    insert_all(connection, deleted_results, rows, skip_existing=True)


def project_with_deletions(connection: Connection, project: str) -> int | None:
    """The project's id, if imported results have been deleted from it."""
    has_any = exists().where(deleted_results.c.project_id == projects.c.id)
    found: int | None = connection.scalar(
        select(projects.c.id).filter_by(name=project).where(has_any)
    )
    return found


def find_deleted(
    connection: Connection, project: int, digests: Collection[int]
) -> dict[int, list[str]]:
    """The times of the deleted results that have each digest."""
    query = select(*deleted_results.c["digest", "measured_at"]).filter_by(project_id=project)
    times = defaultdict(list)
    for digest, measured_at in rows_among(connection, query, deleted_results.c.digest, digests):
        times[digest].append(measured_at)
    return times


def remove_deleted(connection: Connection, project: int, deleted: Sequence[DeletedResult]) -> None:
    one = delete(deleted_results).filter_by(
        project_id=project, digest=bindparam("hash"), measured_at=bindparam("at")
    )
    if deleted:
        connection.execute(one, [{"hash": digest, "at": at} for digest, at in deleted])


def export_lines(connection: Connection) -> Iterator[dict[str, object]]:
    """The `import_memory` lines of a complete export. Most projects need none."""
    deleted = select(*deleted_results.c["digest", "measured_at"])
    for own, name in connection.execute(select(projects.c.id, projects.c.name)).all():
        key, rows = (
            import_key(connection, name),
            connection.execute(deleted.filter_by(project_id=own)),
        )
        for some in list(chunks(map(list, rows), _DELETED_PER_LINE)) or [[]]:
            if some or key != name:
                yield {"import_memory": {"project": name, "key": key, "deleted": some}}


def projects_with_jobs(connection: Connection) -> set[str]:
    has_jobs = exists().where(jobs.c.project_id == projects.c.id)
    return set(connection.scalars(select(projects.c.name).where(has_jobs)))


def adopt_key(connection: Connection, project: str, key: str) -> bool:
    """Gives a restored project the key of its export. Returns False if another project has it."""
    if import_key(connection, project) == key:
        return True
    if connection.scalar(select(import_keys.c.project).filter_by(key=key)):
        return False
    if key != project and import_key(connection, key) == key:  # It is the project's former name.
        if connection.scalar(select(projects.c.id).filter_by(name=key)):
            return False
        move_import_key(connection, key, None)
    connection.execute(delete(import_keys).filter_by(project=project))
    insert_all(connection, import_keys, [{"project": project, "key": key}])
    return True


def results_in_projects_with_deletions(
    connection: Connection, job_ids: Collection[int]
) -> list[int]:
    has_any = exists().where(deleted_results.c.project_id == jobs.c.project_id)
    ids = [
        row.id
        for row in rows_among(connection, select(jobs.c.id).where(has_any), jobs.c.id, job_ids)
    ]
    return [row.id for row in rows_among(connection, select(results.c.id), results.c.job_id, ids)]
