"""Helpers that lock and update a job's row, and that record the commit that it measures."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, exists, select, update

from warpwatch.model.api.job import ACTIVE
from warpwatch.repository.git import Commit
from warpwatch.specs.provenance import Provenance, Purpose
from warpwatch_orchestrator.store.projects.commit_order import store_commits
from warpwatch_orchestrator.store.projects.tags import commits_of_tags, record_tags
from warpwatch_orchestrator.store.sql.tables import jobs, submissions

IS_LOCAL = ~exists().where(submissions.c.job_id == jobs.c.id)
"""Selects the jobs that were not submitted to a server, such as those of `warpwatch run`."""
NO_ACTIVITY = dict.fromkeys(("note", "queue_position", "waiting"))
"""The values that clear what a job is shown as doing, or as waiting for."""

# The purpose of each kind of trial job, and why it is not tracked.
_PURPOSE_BY_TRIAL: dict[str | None, tuple[Purpose, str | None]] = {
    "a": ("ad hoc", "it is the A of a comparison"),
    "b": ("ad hoc", "it is the B of a comparison"),
    "bisect": ("bisect", "it is a bisection"),
    "search": ("bisect", "it is a backfill's search for a step"),
}


class LockedJob(NamedTuple):
    """The columns that `lock_active` reads."""

    status: str
    owner: str | None
    project_id: int
    purpose: str
    trial: str | None
    """A `TrialKind`, or None for an ordinary job."""
    against: int | None
    """For side B of a comparison, the id of side A's job."""


_LOCK: Any = select(*jobs.c[LockedJob._fields]).where(jobs.c.id == bindparam("job"))
# FOR NO KEY UPDATE: it excludes other writers, but lets rows that refer to the job be inserted.
_LOCK = _LOCK.with_for_update(key_share=True)


def lock_active(connection: Connection, job_id: int, owner: str | None = None) -> LockedJob | None:
    """Locks the job's row until the transaction ends, and returns it.

    Returns None if the job is over, or if `owner` is given and another dispatcher has the job.
    """
    row = connection.execute(_LOCK, {"job": job_id}).first()
    if row is None or row.status not in ACTIVE:
        return None
    return LockedJob(*row) if owner is None or owner == row.owner else None


def update_job(connection: Connection, job_id: int, **values: object) -> None:
    """Sets columns of the job's row."""
    connection.execute(update(jobs).where(jobs.c.id == job_id).values(**values))


def commit_id(connection: Connection, project_id: int, commit: Commit | None) -> int | None:
    """Returns the id of the commit's row, after adding it if the project lacks it."""
    if commit is None:
        return None
    return store_commits(connection, project_id, [(commit, datetime.now(UTC))]).ids[commit.sha]


def provenance_columns(
    connection: Connection, project_id: int, provenance: Provenance, trial: str | None = None
) -> dict[str, Any]:
    """Returns the columns that say which code a job measures, and stores its commits and tags."""
    record_tags(connection, project_id, provenance.tags)
    given = provenance.commit
    commit = commits_of_tags(connection, project_id, [given]).get(given, given)
    purpose, untracked_because = _PURPOSE_BY_TRIAL.get(
        trial, (provenance.purpose, provenance.untracked_because)
    )
    # A side of a comparison may be a tracked commit. That has no merge base, so use the commit.
    base = provenance.merge_base if provenance.untracked_because else commit
    has_base = purpose == "ad hoc" and base is not None and base.committed_at is not None
    return {
        "purpose": purpose,
        "untracked_because": untracked_because,
        "commit_id": commit_id(connection, project_id, commit),
        "base_commit_id": commit_id(connection, project_id, base) if has_base else None,
        "branch": provenance.branch,
        "dirty": provenance.dirty,
    }
