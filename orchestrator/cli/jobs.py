"""`warpwatch results`, and `warpwatch jobs`: the commands that show or change jobs."""

from typing import Annotated

from warpwatch.model.api.job import ACTIVE

from .backends import open_any_server, open_backend, open_server
from .command_group import command_group
from .confirmation import Yes, confirm_deletion
from .job_output import print_queued, print_report, wait_and_exit
from .options import (
    AsJson,
    Details,
    JobId,
    OnlyProject,
    Priority,
    Text,
    Wait,
    filter_option,
    one_of,
    option,
)
from .output import present

app = command_group("jobs", "List, watch, cancel, re-run, exclude or delete jobs.")

_STATUS = option(
    "--status STATUS",
    "Only this status: queued, running, done, failed or cancelled.",
    callback=one_of("status", (*ACTIVE, "done", "failed", "cancelled")),
)
WholeImport = Annotated[bool, option("--whole-import", "All the jobs of this job's import.")]


def results(
    job_id: Annotated[int | None, option("--job ID", "The job's id. Default: the latest.")] = None,
    details: Details = False,
    as_json: AsJson = False,
) -> None:
    """Print the results of a stored job.

    They are read from the server at WARPWATCH_URL if that is set, or else from the local database.
    """
    with open_backend() as backend:
        print_report(backend.job_report(job_id, details=details), details=details, as_json=as_json)


@app.callback()
@app.command("list")
def list_jobs(
    project: OnlyProject = None,
    status: Annotated[Text, _STATUS] = None,
    schedule: Annotated[
        Text, filter_option("--schedule NAME", "Only the jobs of this schedule.")
    ] = None,
    limit: Annotated[int, option("--limit N", "List at most N.", min=1)] = 20,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first. If no server has been set up, those of the local database."""
    from warpwatch_orchestrator.render.lists import print_jobs

    filters = {"project": project, "status": status, "schedule": schedule}
    with open_any_server() as backend:
        jobs = backend.list_jobs(limit, **filters)
    present(as_json, {"jobs": jobs}, lambda: print_jobs(jobs))


@app.command()
def show(job_id: JobId, details: Details = False, as_json: AsJson = False) -> None:
    """Show a job and the results that it has so far."""
    with open_any_server() as backend:
        print_report(backend.job_report(job_id, details=details), details=details, as_json=as_json)


@app.command()
def watch(job_id: JobId, details: Details = False, as_json: AsJson = False) -> None:
    """Wait for a job to end, and print its results.

    Ctrl-C stops waiting and leaves the job running.
    """
    with open_server() as server:
        wait_and_exit(
            server, server.job(job_id), details=details, as_json=as_json, cancel_on_interrupt=False
        )


@app.command()
def cancel(job_id: JobId, as_json: AsJson = False) -> None:
    """Cancel a job. The results that it has stored are kept."""
    with open_server() as server:
        job = server.cancel(job_id)
    present(as_json, {"job": job}, f"Job {job_id} is {job.status}.")


@app.command()
def rerun(
    job_id: JobId,
    priority: Priority = None,
    wait: Wait = False,
    details: Details = False,
    as_json: AsJson = False,
) -> None:
    """Queue a job again, with the same files or commit.

    The new job has the old job's priority, unless --priority is given.
    """
    with open_server() as server:
        job = server.rerun(job_id, priority=priority)
        if wait:
            wait_and_exit(server, job, details=details, as_json=as_json)
    print_queued(job, as_json=as_json)


@app.command()
def exclude(job_id: JobId, whole_import: WholeImport = False, as_json: AsJson = False) -> None:
    """Take a job out of every baseline, chart and comparison.

    Baselines and alerts are recomputed. The job stays listed, and `jobs include` puts it back. Like
    `include` and `delete`, this uses the server at WARPWATCH_URL if that is set, and otherwise the
    local database.
    """
    from warpwatch_orchestrator.render.corrections import print_correction

    with open_backend() as backend:
        done = backend.exclude_job(job_id, whole_import=whole_import)
    present(as_json, done, lambda: print_correction(done, "Excluded"))


@app.command()
def include(job_id: JobId, whole_import: WholeImport = False, as_json: AsJson = False) -> None:
    """Put an excluded job back, with its alerts."""
    from warpwatch_orchestrator.render.corrections import print_correction

    with open_backend() as backend:
        done = backend.include_job(job_id, whole_import=whole_import)
    present(as_json, done, lambda: print_correction(done, "Included"))


@app.command()
def delete(
    job_id: JobId, whole_import: WholeImport = False, yes: Yes = False, as_json: AsJson = False
) -> None:
    """Delete a job and its results for good. It says what will go, and asks first.

    Baselines and alerts are recomputed. A deleted import can be imported again.
    """
    from warpwatch_orchestrator.render.corrections import print_correction

    with open_backend() as backend:
        if not yes:
            preview = backend.preview_job_deletion(job_id, whole_import=whole_import)
            confirm_deletion(preview.consequences)
        done = backend.delete_job(job_id, whole_import=whole_import)
    present(as_json, done, lambda: print_correction(done, "Deleted"))
