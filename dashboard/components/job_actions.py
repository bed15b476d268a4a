"""The buttons that cancel, re-run, exclude or delete a job, and run or pause a schedule."""

from collections import Counter

import streamlit as st

from warpwatch.client.typed_client import TypedClient
from warpwatch.model.api.corrections import Correction
from warpwatch.model.api.job import ACTIVE, StoredJob
from warpwatch.model.api.schedule import StoredSchedule
from warpwatch.model.units import show_count
from warpwatch_dashboard.session import actions
from warpwatch_dashboard.session.visitor import api

from . import deletion, pickers

_EXCLUDE_HELP = "Take it out of every baseline, chart and comparison. Include undoes this."
_IMPORT_HELP = "Exclude, include or delete all the jobs that this job's import made."


def go_to_new_job(job: StoredJob) -> actions.Done:
    """Returns the outcome of an action that queued `job`. It opens the job's page."""
    query = {"job": str(job.id)}
    return actions.Done(f"Job {job.id} has been queued.", lambda: st.query_params.from_dict(query))


def job_buttons(job_id: int, job: StoredJob) -> None:
    def cancel(client: TypedClient) -> str:
        return f"Job {job_id} is {client.cancel(job_id).status}."

    def exclude(client: TypedClient) -> str:
        return _summary("Excluded", client.exclude_job(job_id, whole_import=whole_import))

    def include(client: TypedClient) -> str:
        return _summary("Included", client.include_job(job_id, whole_import=whole_import))

    def delete(client: TypedClient) -> actions.Done:
        done = client.delete_job(job_id, whole_import=whole_import)
        return actions.Done(_summary("Deleted", done), st.query_params.clear)

    def consequences() -> list[str]:
        return api().preview_job_deletion(job_id, whole_import=whole_import).consequences

    with pickers.controls():
        if job.status in ACTIVE:
            actions.button("Cancel", "submit", cancel)
            return
        if not (job.trial or job.imported):
            actions.button("Re-run", "submit", lambda client: go_to_new_job(client.rerun(job_id)))
        if job.excluded:
            actions.button("Include", "report", include, "Put it back, with its alerts.")
        else:
            actions.button("Exclude", "report", exclude, _EXCLUDE_HELP)
        deletion.ask_button("Delete", ("job", job_id))
        key = f"whole import of job {job_id}"
        whole_import = bool(job.imported) and st.checkbox(
            "Whole import", key=key, help=_IMPORT_HELP
        )
    deletion.confirmation(("job", job_id), consequences, delete)


def _summary(verb: str, done: Correction) -> str:
    states = Counter(alert.state for alert in done.alerts)
    changes = [f"{show_count(count, 'alert')} now {state}" for state, count in states.items()]
    return f"{verb} {done.label}. {', '.join(changes) or 'No alert has changed'}."


def schedule_buttons(schedule: StoredSchedule) -> None:
    name, is_paused = schedule.name, schedule.paused

    def pause_or_resume(client: TypedClient) -> str:
        if is_paused:
            client.resume_schedule(name)
            return f"Schedule {name} is resumed."
        client.pause_schedule(name)
        return f"Schedule {name} is paused."

    actions.button("Run now", "submit", lambda client: go_to_new_job(client.fire_schedule(name)))
    actions.button("Resume" if is_paused else "Pause", "submit", pause_or_resume)
