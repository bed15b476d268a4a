"""Resolves a side of a comparison that is named by a git tag. See `side_names.py` for the rest."""

from sqlalchemy import Connection

from warpwatch.model.labels import TAG_PREFIX, commit_label
from warpwatch_orchestrator.store.projects.tags import find_tag
from warpwatch_orchestrator.store.results.comparison_inputs import JobPart, NamedJob, jobs_named


def jobs_of_tag(connection: Connection, name: str, project: str | None) -> list[NamedJob]:
    """For each project that has the tag, the job that its commit stands for, if there is one."""
    found = []
    for tag in find_tag(connection, name, project):
        jobs = [
            named.job
            for sha in tag.commit_ids
            for named in jobs_named(connection, sha, tag.project)
            if (named.kind, named.name) == ("commit", sha)
        ]
        if jobs:
            found.append(NamedJob("tag", name, tag.project, max(jobs)))
    return found


def explain_unmeasured_tag(connection: Connection, name: str, project: str) -> str | None:
    """The error message for a name that refers to no job, if it is one of the project's tags."""
    for tag in find_tag(connection, name, project):
        return (
            f'the tag "{name.removeprefix(TAG_PREFIX)}" is on the commit {commit_label(tag.sha)}, '
            f"which has no finished job in project {project}. To measure it now, add a TARGET."
        )
    return None


def note_on_hidden_tag(connection: Connection, name: str, part: JobPart) -> str | None:
    """Says so if `name`, which was taken as `part`, is also a tag that means something else."""
    job = part.job
    for tag in find_tag(connection, name, job.project):
        if part.variant or part.device:
            meaning = "a variant" if part.variant else "a device model"
        elif job.sha in tag.commit_ids:
            return None
        elif name == str(job.id):
            meaning = "a job's id"
        else:
            meaning = "a branch" if name == job.branch else "the start of a commit's hash"
        return (
            f'"{name}" is ambiguous. It is taken as {meaning}, but is also a tag. For the tag, '
            f"write {TAG_PREFIX}{name}"
        )
    return None
