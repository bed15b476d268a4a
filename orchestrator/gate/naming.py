"""What the names on the command line stand for."""

import re

from sqlalchemy import Connection

from warpwatch.errors import BadInput, NotFound, did_you_mean, unknown
from warpwatch_orchestrator.store import comparing
from warpwatch_orchestrator.store.job_reading import job_row

_CANDIDATES_SHOWN = 6


def latest_job(connection: Connection, project: str | None) -> int:
    if (latest := comparing.latest_job_of(connection, project)) is None:
        raise NotFound("no job is stored yet. Run one: warpwatch run builtin:smoke")
    return latest


def check_project(connection: Connection, project: str | None) -> None:
    if project is not None and project not in (known := comparing.project_names(connection)):
        raise NotFound(f"--project: {unknown('project', project, known)}")


def job_named(connection: Connection, name: str, project: str | None) -> int:
    if _is_id(name):
        return int(name)
    found = comparing.jobs_named(connection, name, project)
    if not found:
        raise NotFound(_unknown(connection, name, project))
    if len({named.job for named in found}) > 1:
        shown = [f"{n.kind} {n.name} in project {n.project} (job {n.job})" for n in found]
        more = ["..."] * (len(shown) > _CANDIDATES_SHOWN)
        flag = ", or add --project" if len({named.project for named in found}) > 1 else ""
        raise BadInput(
            f'"{name}" is ambiguous: {", ".join(shown[:_CANDIDATES_SHOWN] + more)}. '
            f"Give the job's id{flag}."
        )
    return found[0].job


def jobs_named(connection: Connection, a: str, b: str, project: str | None) -> tuple[int, int]:
    """A name that stands beside a job's id is looked for in that job's project."""
    if project is None and (ids := [name for name in (a, b) if _is_id(name)]):
        project = job_row(connection, int(ids[0])).project
    return job_named(connection, a, project), job_named(connection, b, project)


def job_of_variants(
    connection: Connection, a: str, b: str, project: str | None, job: int | None
) -> int | None:
    """The job that has both as variants. None if they are to be read as names of jobs."""
    if job is not None:
        known = comparing.variant_names(connection, job_row(connection, job).id)
        for name in (a, b):
            if name not in known:
                raise NotFound(f"job {job}: {unknown('variant', name, known)}")
        return job
    latest = latest_job(connection, project)
    if _is_id(a) or _is_id(b) or not {a, b} <= set(comparing.variant_names(connection, latest)):
        return None
    if all(comparing.jobs_named(connection, name, project) for name in (a, b)):
        raise BadInput(
            f'"{a}" and "{b}" are ambiguous: they are variants of job {latest}, and branches or '
            f"commits too. Add --job {latest} for the variants, or give two jobs' ids."
        )
    return latest


def _is_id(name: str) -> bool:
    return re.fullmatch("[0-9]+", name) is not None


def _unknown(connection: Connection, name: str, project: str | None) -> str:
    latest = latest_job(connection, project)
    variants = comparing.variant_names(connection, latest)
    if name in variants:
        return (
            f'"{name}" is a variant of job {latest}, and can only be compared with another of its '
            f"variants: {', '.join(variants)}."
        )
    guess = did_you_mean(name, [*comparing.branch_names(connection, project), *variants])
    where = f" in project {project}" if project else ""
    return (
        f'"{name}" is no branch or commit with a finished job{where}, and no variant of job '
        f"{latest}. {guess or 'Give the id of a job, or add --job ID for variants of another.'}"
    )
