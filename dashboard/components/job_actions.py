"""The buttons that cancel or re-run a job, and those that run or pause a schedule."""

import streamlit as st

from warpwatch.client.typed_client import TypedClient
from warpwatch.model.api.job import ACTIVE, StoredJob
from warpwatch.model.api.schedule import StoredSchedule
from warpwatch_dashboard.session import actions


def go_to_new_job(job: StoredJob) -> actions.Done:
    """Returns the outcome of an action that queued `job`. It opens the job's page."""
    query = {"job": str(job.id)}
    return actions.Done(f"Job {job.id} has been queued.", lambda: st.query_params.from_dict(query))


def job_buttons(job_id: int, job: StoredJob) -> None:
    def cancel(client: TypedClient) -> str:
        return f"Job {job_id} is {client.cancel(job_id).status}."

    if job.status in ACTIVE:
        actions.button("Cancel", "submit", cancel)
    elif not (job.trial or job.imported):
        actions.button("Re-run", "submit", lambda client: go_to_new_job(client.rerun(job_id)))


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
