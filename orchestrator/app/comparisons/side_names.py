"""Resolves the names A and B of a comparison into jobs, variants or device models."""

import re
from collections.abc import Callable, Collection, Iterable

from sqlalchemy import Connection

from warpwatch.model.device_names import device_matches
from warpwatch.model.errors import BadInput, NotFound, describe_unknown, did_you_mean
from warpwatch.model.labels import TAG_PREFIX
from warpwatch.repository.codebase import Codebase
from warpwatch_orchestrator.app.projects.project_choice import find_project
from warpwatch_orchestrator.model.job import JobRecord
from warpwatch_orchestrator.store.jobs import job_queries
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.projects.shared_rows import project_names
from warpwatch_orchestrator.store.projects.tags import find_tag, suggest_tag
from warpwatch_orchestrator.store.results import comparison_inputs
from warpwatch_orchestrator.store.results.comparison_inputs import JobPart, jobs_named, names_in_job

from . import tag_names

_CANDIDATES_SHOWN = 6

ProjectForAdvice = Callable[[], str | None]
"""Calls `project_for_advice`, whose queries only an error needs."""


def project_to_search(
    connection: Connection, project: str | None, names: Iterable[str], codebase: Codebase | None
) -> str | None:
    """The project in which to look for `names`. None means all projects.

    Without `project`, the caller's codebase settles an ambiguity: its project is chosen if that
    project has all the names, and another project has one of them too.
    """
    if project is not None:
        if project not in (projects_stored := project_names(connection)):
            raise NotFound(f"--project: {describe_unknown('project', project, projects_stored)}")
        return project
    if codebase is None:
        return None
    projects_by_name = [_projects_with(connection, name) for name in names]
    if not any(len(projects) > 1 for projects in projects_by_name):
        return None
    project = find_project(connection, codebase)
    return project if all(project in projects for projects in projects_by_name) else None


def project_for_advice(
    connection: Connection, project: str | None, names: Iterable[str], codebase: Codebase | None
) -> str | None:
    """The project whose tags an error may suggest. None if it is not clear which one is meant."""
    if project is not None:
        return project
    for candidates in (
        {found for name in names for found in _projects_with(connection, name)},
        project_names(connection),
    ):
        if len(candidates) == 1:
            return min(candidates)
    return find_project(connection, codebase) if codebase else None


def latest_job(connection: Connection, project: str | None) -> int:
    if (latest := job_queries.latest_job(connection, project, with_excluded=False)) is None:
        raise NotFound("no job is stored yet. Run one: warpwatch run builtin:smoke")
    return latest


def job_named(
    connection: Connection, name: str, project: str | None, advise: ProjectForAdvice
) -> JobRecord:
    """The job that `name` refers to: a job's id, a branch, the start of a hash, or else a tag."""
    if _is_id(name):
        return _job_with_id(connection, name, advise)
    matches = jobs_named(connection, name, project)
    taken = {named.project for named in matches}
    matches += [
        n for n in tag_names.jobs_of_tag(connection, name, project) if n.project not in taken
    ]
    if not matches:
        raise NotFound(_explain_unknown(connection, name, project, project or advise()))
    if len({named.job for named in matches}) > 1:
        shown = [f"{n.kind} {n.name} in project {n.project} (job {n.job})" for n in matches]
        if len(shown) > _CANDIDATES_SHOWN:
            shown[_CANDIDATES_SHOWN:] = ["..."]
        flag = ", or add --project" if len({named.project for named in matches}) > 1 else ""
        raise BadInput(f'"{name}" is ambiguous: {", ".join(shown)}. Give the job\'s id{flag}.')
    return read_job_record(connection, matches[0].job)


def parts_named(
    connection: Connection,
    a: str,
    b: str,
    project: str | None,
    job: int | None,
    advise: ProjectForAdvice,
) -> list[JobPart]:
    """The two sides. The names are tried as variants, then as jobs, and then as device models."""
    if job is not None:
        return _parts_of_job(connection, a, b, read_job_record(connection, job))
    if ids := [name for name in (a, b) if _is_id(name)]:
        # When one side is a job's id, the other side is looked up in that job's project.
        project = project or _job_with_id(connection, ids[0], advise).project
    elif parts := _variants_or_models(connection, a, b, project):
        return parts
    return [JobPart(job_named(connection, name, project, advise)) for name in (a, b)]


def _projects_with(connection: Connection, name: str) -> set[str]:
    """The projects that have a branch, commit or tag of that name."""
    named = {job.project for job in jobs_named(connection, name, None)}
    return named if _is_id(name) else named | {t.project for t in find_tag(connection, name, None)}


def _job_with_id(connection: Connection, name: str, advise: ProjectForAdvice) -> JobRecord:
    try:
        return read_job_record(connection, int(name))
    except NotFound:
        if not ((project := advise()) and find_tag(connection, name, project)):
            raise
        raise NotFound(
            f"there is no job {name}. A number is taken as a job's id. For the tag, write "
            f"{TAG_PREFIX}{name}"
        ) from None


def _variants_or_models(
    connection: Connection, a: str, b: str, project: str | None
) -> list[JobPart]:
    """Two variants of the latest job, or two device models. Empty if the names are neither."""
    latest = read_job_record(connection, latest_job(connection, project))
    are_jobs = all(jobs_named(connection, name, project) for name in (a, b))
    if {a, b} <= set(names_in_job(connection, latest.id, "variant")):
        if are_jobs:
            raise BadInput(
                f'"{a}" and "{b}" are ambiguous: they are variants of job {latest.id}, and '
                f"branches or commits too. Add --job {latest.id} for the variants, or give two "
                "jobs' ids."
            )
        return [JobPart(latest, variant=name) for name in (a, b)]
    if are_jobs:
        return []
    jobs = comparison_inputs.latest_jobs_by_model(connection, latest.project)
    models = _two_models(a, b, jobs)
    return [JobPart(read_job_record(connection, jobs[model]), device=model) for model in models]


def _parts_of_job(connection: Connection, a: str, b: str, job: JobRecord) -> list[JobPart]:
    """Two variants, or two device models, of one job."""
    variants = names_in_job(connection, job.id, "variant")
    if not (not_variants := [name for name in (a, b) if name not in variants]):
        return [JobPart(job, variant=name) for name in (a, b)]
    devices = names_in_job(connection, job.id, "device")
    if models := _two_models(a, b, devices):
        return [JobPart(job, device=model) for model in models]
    not_models = [name for name in (a, b) if not _matching_models(name, devices)]
    if len(not_variants) == 2 and len(not_models) == 1:
        raise NotFound(f"job {job.id}: {describe_unknown('device model', not_models[0], devices)}")
    raise NotFound(f"job {job.id}: {describe_unknown('variant', not_variants[0], variants)}")


def _two_models(a: str, b: str, devices: Collection[str]) -> list[str]:
    """The device models that the names match. Empty unless both names match one."""
    matches = [_matching_models(name, devices) for name in (a, b)]
    if not all(matches):
        return []
    for name, models in zip((a, b), matches, strict=True):
        if len(models) > 1:
            raise BadInput(
                f'"{name}" is ambiguous: it matches {", ".join(models)}. Give more of the name.'
            )
    if matches[0] == matches[1]:
        raise BadInput(f"A and B are both {matches[0][0]}. Give two device models, or two jobs.")
    return [models[0] for models in matches]


def _matching_models(name: str, models: Collection[str]) -> list[str]:
    return [name] if name in models else sorted(m for m in models if device_matches(name, m))


def _is_id(name: str) -> bool:
    """True for a number. 40 digits are a whole commit hash that happens to have no letter."""
    return re.fullmatch("[0-9]+", name) is not None and len(name) != 40


def _explain_unknown(
    connection: Connection, name: str, project: str | None, tags_of: str | None
) -> str:
    """The error message for a name that refers to no job. `tags_of` is a project."""
    if tags_of and (message := tag_names.explain_unmeasured_tag(connection, name, tags_of)):
        return message
    latest = latest_job(connection, project)
    variants = names_in_job(connection, latest, "variant")
    if name in variants:
        return (
            f'"{name}" is a variant of job {latest}, and can only be compared with another of its '
            f"variants: {', '.join(variants)}."
        )
    models = comparison_inputs.latest_jobs_by_model(
        connection, read_job_record(connection, latest).project
    )
    if _matching_models(name, models):
        return (
            f'"{name}" is a device model, and can only be compared with another that has a '
            f"finished job: {', '.join(sorted(models))}."
        )
    guess = did_you_mean(name, [*comparison_inputs.branch_names(connection, project), *variants])
    guess = guess or (tags_of and suggest_tag(connection, name, tags_of))
    where = f" in project {project}" if project else ""
    return (
        f'"{name}" is not a branch or commit with a finished job{where}, not the tag of such a '
        f"commit, and not a variant of the latest job, {latest}. "
        f"{guess or 'Give the id of a job, or add --job ID for the variants of another job.'} "
        "To measure two refs or variants now, add a TARGET."
    )
