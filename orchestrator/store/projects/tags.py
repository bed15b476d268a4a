"""Stores each project's git tags, and finds a commit's tags or a tag's commit.

A tag is stored even if no job has measured its commit. An imported commit may be stored under an
abbreviated hash, so a tag belongs to every stored commit whose hash is the start of its own.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, exists, func, or_, select, update

from warpwatch.model.errors import did_you_mean
from warpwatch.model.labels import MIN_HASH_LENGTH, TAG_PREFIX
from warpwatch.repository.git import Commit
from warpwatch.repository.tags import TagTargets
from warpwatch_orchestrator.store.sql.bulk import insert_all, rows_among
from warpwatch_orchestrator.store.sql.pages import equal_where_given
from warpwatch_orchestrator.store.sql.tables import commits, projects, tags

from .visibility import is_visible

MAX_TAGS_OF_A_COMMIT = 100
_ABBREVIATED_HASH = re.compile(f"[0-9a-f]{{{MIN_HASH_LENGTH},39}}")


class SeenTag(NamedTuple):
    """The commit that a tag pointed to at some time."""

    at: datetime
    sha: str


class StoredTag(NamedTuple):
    project: str
    sha: str
    commit_ids: dict[str, int]
    """The stored commits that have this tag, by hash. Empty if no job has run at its commit."""


def record_tags(connection: Connection, project_id: int, targets: TagTargets) -> None:
    """Stores the tags that a repository has now."""
    now = datetime.now(UTC)
    seen = {name: SeenTag(now, sha) for name, sha in targets.items()}
    record_seen_tags(connection, project_id, seen)


def record_seen_tags(connection: Connection, project_id: int, seen: Mapping[str, SeenTag]) -> None:
    """Adds tags, and moves those that were stored earlier with another commit.

    No tag is removed, because a clone need not have all of them.
    """
    query = select(tags).filter_by(project_id=project_id)
    stored = {row.name: row for row in rows_among(connection, query, tags.c.name, seen)}
    new, moved = [], []
    # Sorted, so that two transactions take their locks in the same order.
    for name, (at, sha) in sorted(seen.items()):
        if (old := stored.get(name)) is None:
            new.append({"project_id": project_id, "name": name, "sha": sha, "seen_at": at})
        elif not _stands_for(sha, old.sha) and (at > old.seen_at or _stands_for(old.sha, sha)):
            moved.append({"tag": name, "sha": sha, "seen_at": at})
    insert_all(connection, tags, new, skip_existing=True)
    if moved:
        one_tag = update(tags).filter_by(project_id=project_id, name=bindparam("tag"))
        connection.execute(one_tag, moved)


def tags_by_commit(
    connection: Connection, project: str, shas: Iterable[str | None]
) -> dict[str | None, list[str]]:
    """The tags of each of those commits, shortest first. Any other key gives an empty list."""
    by_length = defaultdict(set)
    for sha in filter(None, shas):
        by_length[len(sha) if _ABBREVIATED_HASH.fullmatch(sha) else None].add(sha)
    found: dict[str | None, list[str]] = defaultdict(list)
    for length, wanted in by_length.items():
        key = func.substr(tags.c.sha, 1, length, type_=tags.c.sha.type) if length else tags.c.sha
        query = select(key, tags.c.name).join(projects).where(projects.c.name == project)
        for sha, name in rows_among(connection, query.select_from(tags), key, wanted):
            found[sha].append(name)
    for names in found.values():
        names[:] = sorted(names, key=lambda name: (len(name), name))[:MAX_TAGS_OF_A_COMMIT]
    return found


def tags_in_projects(
    connection: Connection, wanted: Iterable[tuple[str, str | None]]
) -> dict[str, dict[str | None, list[str]]]:
    """`tags_by_commit` for each project, given pairs of a project and a commit."""
    by_project = defaultdict(set)
    for project, sha in wanted:
        by_project[project].add(sha)
    return {name: tags_by_commit(connection, name, shas) for name, shas in by_project.items()}


def find_tag(connection: Connection, name: str, project: str | None) -> list[StoredTag]:
    """The tag in `project`, or in each project that has it. `name` may start with `refs/tags/`."""
    query = select(projects.c.id, projects.c.name, tags.c.sha).join_from(projects, tags)
    query = query.where(*equal_where_given((projects.c.name, project))).order_by(projects.c.name)
    query = query.where(is_visible(connection, projects.c.id))
    found = []
    for row in connection.execute(query.where(tags.c.name == name.removeprefix(TAG_PREFIX))).all():
        stored = select(commits.c.sha, commits.c.id).filter_by(project_id=row.id)
        rows = connection.execute(stored.where(commits.c.sha.in_(_abbreviations(row.sha))))
        found.append(StoredTag(row.name, row.sha, {commit.sha: commit.id for commit in rows}))
    return found


def suggest_tag(connection: Connection, name: str, project: str) -> str | None:
    """Returns a sentence that suggests the project's most similar tag, if any is similar."""
    query = select(tags.c.name).join(projects).where(projects.c.name == project)
    query = query.where(is_visible(connection, projects.c.id))
    return did_you_mean(name.removeprefix(TAG_PREFIX), connection.scalars(query))


def is_commit_named(connection: Connection, name: str, project: str | None) -> ColumnElement[bool]:
    """Selects the commits whose hash starts with `name`. In a project that has none: its tag's."""
    has_prefix = commits.c.sha.startswith(name, autoescape=True)
    tagged: list[int] = []
    for tag in find_tag(connection, name, project):
        of_project = select(commits.c.id).join(projects).where(projects.c.name == tag.project)
        if connection.scalar(of_project.where(has_prefix).limit(1)) is None:
            tagged += tag.commit_ids.values()
    return or_(has_prefix, commits.c.id.in_(tagged)) if tagged else has_prefix


def commits_of_tags(
    connection: Connection, project_id: int, given: Iterable[Commit | None]
) -> dict[Commit | None, Commit]:
    """For each commit that is given by the name of a stored tag: that tag's commit.

    A name that is already stored as a commit stays that commit.
    """
    unresolved = {commit for commit in given if commit and not commit.ordered_at}
    is_a_commit = exists().where(commits.c.project_id == project_id, commits.c.sha == tags.c.name)
    query = select(tags.c.name, tags.c.sha).filter_by(project_id=project_id).where(~is_a_commit)
    names = {commit: commit.sha.removeprefix(TAG_PREFIX) for commit in unresolved}
    shas = {row.name: row.sha for row in rows_among(connection, query, tags.c.name, names.values())}
    return {
        commit: Commit(shas[name], commit.committed_at, commit.depth, commit.subject)
        for commit, name in names.items()
        if name in shas
    }


def tags_any_commit(
    connection: Connection, project_id: int, targets: TagTargets, incoming: Collection[str]
) -> bool:
    """True if one of the tags is on a commit of the project, or on one of those `incoming`."""
    known = {*connection.scalars(select(commits.c.sha).filter_by(project_id=project_id)), *incoming}
    lengths = {len(sha) for sha in known if _ABBREVIATED_HASH.fullmatch(sha)}
    return any(sha[:end] in known for end in (None, *lengths) for sha in targets.values())


def _abbreviations(sha: str) -> list[str]:
    """The names under which the commit may be stored."""
    return [sha[:end] for end in range(1, len(sha) + 1) if _stands_for(sha[:end], sha)]


def _stands_for(name: str, sha: str) -> bool:
    return name == sha or (sha.startswith(name) and _ABBREVIATED_HASH.fullmatch(name) is not None)
