"""The use cases of `jobs exclude`, `jobs include` and `jobs delete`.

Each first stores the jobs' new state, and then does the work in short transactions. If it is
interrupted, the next correction in the project finishes that work.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from sqlalchemy import Connection, Engine

from warpwatch.model.api.corrections import Correction, JobDeletion, JobSelection
from warpwatch.model.errors import Conflict
from warpwatch.model.units import show_count
from warpwatch_orchestrator.analysis.explanation import causes
from warpwatch_orchestrator.app.imports.deleted_results import remember_deletion
from warpwatch_orchestrator.model.job import Exclusion
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.store.alerts import alert_writer
from warpwatch_orchestrator.store.alerts.alert_queries import alerts_by_id
from warpwatch_orchestrator.store.corrections import exclusions, job_deletion, undo
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record
from warpwatch_orchestrator.store.service import audit_log
from warpwatch_orchestrator.store.sql.database import judge_transaction

from .recompute import finish_changes

_Verb = Literal["excluded", "included", "deleted"]


def exclude_jobs(
    database: Engine,
    job_id: int,
    by: str,
    destinations: Sequence[Destination],
    *,
    whole_import: bool,
) -> Correction:
    """Takes a job, or all jobs of its import, out of the history. An excluded job stays so."""
    return _correct(database, job_id, "excluded", by, destinations, whole_import)


def include_jobs(
    database: Engine,
    job_id: int,
    by: str,
    destinations: Sequence[Destination],
    *,
    whole_import: bool,
) -> Correction:
    """Undoes `exclude_jobs`."""
    return _correct(database, job_id, "included", by, destinations, whole_import)


def preview_deletion(database: Engine, job_id: int, *, whole_import: bool) -> JobDeletion:
    """Returns what `delete_jobs` would remove, or raises the error that it would raise."""
    with database.connect() as connection:
        _, chosen = _select(connection, job_id, "deleted", whole_import)
        return JobDeletion(
            **vars(chosen),
            series=job_deletion.count_own_series(connection, chosen.jobs),
            alerts=job_deletion.count_standing_alerts(connection, chosen.jobs),
        )


def delete_jobs(
    database: Engine,
    job_id: int,
    by: str,
    destinations: Sequence[Destination],
    *,
    whole_import: bool,
) -> Correction:
    """Excludes a job, or all jobs of its import, and then deletes what was excluded."""
    done = _correct(database, job_id, "deleted", by, destinations, whole_import)
    with judge_transaction(database) as connection:
        project_id = read_job_record(connection, job_id).project_id
        states = exclusions.read_states(connection, done.jobs)
        if not set(states.values()) <= {"excluded", "deleting"}:
            raise Conflict(f"{done.label}: someone has just included it. Nothing was deleted.")
        if "excluded" in states.values():
            summary = f"deleted {done.label}, with {show_count(done.results, 'result')}"
            audit_log.record(connection, by, "job", summary, project_id)
        exclusions.set_states(connection, done.jobs, "deleting")
        undo.forget(connection, project_id)
        _forget_bisections(connection, done.jobs)
    # The named job goes last, so that an interrupted command can be repeated.
    job_deletion.delete_jobs(
        database, sorted(done.jobs, key=lambda i: i != job_id), remember_deletion
    )
    with database.connect() as connection:
        return replace(done, alerts=alerts_by_id(connection, [alert.id for alert in done.alerts]))


def _correct(
    database: Engine,
    job_id: int,
    verb: _Verb,
    by: str,
    destinations: Sequence[Destination],
    whole_import: bool,
) -> Correction:
    with database.connect() as connection:
        project_id, chosen = _select(connection, job_id, verb, whole_import)
    changed: list[int] = []
    has_begun = False
    while not has_begun:
        with judge_transaction(database) as connection:
            if has_begun := not exclusions.changing_jobs(connection, project_id):
                _begin(connection, project_id, chosen, verb, by)
        note = f"{by} {verb} {chosen.label}" if has_begun else "jobs were excluded or included"
        changed += finish_changes(database, project_id, note, destinations)
    with database.connect() as connection:
        return Correction(**vars(chosen), alerts=alerts_by_id(connection, sorted(set(changed))))


def _select(
    connection: Connection, job_id: int, verb: _Verb, whole_import: bool
) -> tuple[int, JobSelection]:
    """Returns the project's id, and the jobs that the request means."""
    job = read_job_record(connection, job_id)
    of_import = exclusions.jobs_of_import(connection, job)
    if whole_import and not job.imported:
        raise Conflict(f"job {job_id} was not imported, so it has no import.")
    if whole_import and not of_import:
        raise Conflict(
            f"job {job_id} was imported by an earlier warpwatch, which did not record the jobs of "
            "an import. Name each job by itself."
        )
    job_ids = of_import if whole_import else exclusions.both_sides(connection, job)
    if active := exclusions.first_active(connection, job_ids):
        raise Conflict(
            f"job {active} has not ended, so it cannot be {verb}. Wait for it, or cancel it."
        )
    if verb == "deleted" and (bisection := job_deletion.active_bisection(connection, set(job_ids))):
        raise Conflict(
            f"job {bisection} is bisecting an alert of job {job_id}. Wait for it, or cancel it."
        )
    results = exclusions.count_results(connection, job_ids)
    rest = len(set(of_import) - set(job_ids))
    return job.project_id, JobSelection(job.project, job_ids, results, rest)


def _begin(
    connection: Connection, project_id: int, chosen: JobSelection, verb: _Verb, by: str
) -> None:
    """Marks those of the jobs that are not yet as they should be."""
    states, is_including = exclusions.read_states(connection, chosen.jobs), verb == "included"
    if is_including and (going := [i for i, state in states.items() if state == "deleting"]):
        raise Conflict(
            f"job {going[0]} is partly deleted. To finish: warpwatch jobs delete {going[0]}"
        )
    if not (job_ids := [i for i, state in states.items() if (state is not None) == is_including]):
        return
    undo.forget(connection, project_id, unless_of=job_ids if is_including else ())
    state: Exclusion = "including" if is_including else "excluding"
    exclusions.set_states(connection, job_ids, state)
    exclusions.note_correction(connection, project_id)
    summary = f"excluded {chosen.label}, to delete it" if verb == "deleted" else None
    audit_log.record(connection, by, "job", summary or f"{verb} {chosen.label}", project_id)


def _forget_bisections(connection: Connection, job_ids: Sequence[int]) -> None:
    """Removes the answers of those jobs from the alerts that they bisected."""
    for alert in alerts_by_id(
        connection, sorted(job_deletion.bisected_alerts(connection, job_ids))
    ):
        if (bisection := alert.explanation.bisection) and bisection.job in job_ids:
            explanation = replace(alert.explanation, bisection=None)
            cause = causes.likely_cause(explanation)
            alert_writer.update_alert(connection, alert.id, explanation=explanation, cause=cause)
