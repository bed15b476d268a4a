"""The Jobs page: the latest jobs and the schedules. With `job` in the URL, it shows that job."""

from functools import partial

from warpwatch.model.api.job import ACTIVE, StoredJob
from warpwatch.model.api.schedule import StoredSchedule
from warpwatch.model.units import show_count
from warpwatch_dashboard.components import badges, pickers
from warpwatch_dashboard.components.job_actions import schedule_buttons
from warpwatch_dashboard.components.submit_form import submit_form
from warpwatch_dashboard.components.tables import Column, table
from warpwatch_dashboard.markup import Content, dotted, heading, link, quiet, show, tag, title
from warpwatch_dashboard.session import url
from warpwatch_dashboard.session.live import live, live_records
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.labels import first_line, from_now
from warpwatch_dashboard.views.job import origin, progress, show_job, status_badge, verdict

_JOBS_IN_PAGE = 50
_REFRESH_SECONDS = 2
_STATUSES = {"": "All"} | {s: s.capitalize() for s in (*ACTIVE, "done", "failed", "cancelled")}
_JOB_COLUMNS: list[Column[StoredJob]] = [
    Column("Job", lambda job: badges.job_link(job.id)),
    Column("Status", status_badge),
    Column("Cells", progress),
    Column("Verdict", verdict),
    Column("Project", lambda job: job.project),
    Column("Commit", badges.job_commit, "long"),
    Column("From", origin),
    Column("Queued", lambda job: badges.when(job.created_at)),
    Column("Note", lambda job: first_line(job.activity or job.reason, 160), "long"),
]
_SCHEDULE_COLUMNS: list[Column[StoredSchedule]] = [
    Column("Schedule", lambda schedule: tag("b", schedule.name)),
    Column("Cron", lambda schedule: dotted(tag("code", schedule.cron), schedule.timezone)),
    Column("Next run", lambda schedule: _next_run(schedule)),
    Column("Last job", lambda schedule: _last_job(schedule)),
    Column("Why a run was skipped", lambda schedule: schedule.last_skipped_because, "long"),
]


def page() -> None:
    if job_id := url.use_id("job"):
        show_job(job_id)
        return
    title("Jobs")
    with pickers.controls():
        project = pickers.filter_by_project()
        status = url.select("Status", "status", _STATUSES, width=150, resets=["before"]) or None
        is_submitting = url.toggle("Submit a job", "submit")
    before = url.use_id("before")
    if is_submitting:
        submit_form()

    def job_list() -> None:
        _show_jobs({"project": project, "status": status}, before)

    live(job_list, _REFRESH_SECONDS)
    _show_schedules()


def _show_jobs(filters: dict[str, str | None], before: int | None) -> None:
    """Shows one page of jobs: the latest, or those that are older than the job `before`."""
    # One extra job shows whether there are more.
    found = pickers.latest_jobs(_JOBS_IN_PAGE + 1, cursor=before, **filters)
    jobs, has_older = found[:_JOBS_IN_PAGE], len(found) > _JOBS_IN_PAGE
    latest = link("Latest jobs", "jobs", **filters) if before else None
    older = link("Older jobs", "jobs", **filters, before=jobs[-1].id) if has_older else None
    if not jobs:
        which = f"before job {before}" if before else "yet"
        show(dotted(quiet(f"No job matches these filters {which}."), latest))
        return
    count = show_count(len(jobs), "job")
    which = f"{count} before job {before}" if before else f"the latest {count}"
    scope = f"Showing {which}. The download has them all." if latest or older else f"{count}."
    show(dotted(quiet(scope), latest, older))
    table("jobs", _JOB_COLUMNS, jobs, csv_rows=partial(api().jobs, **filters))


def _show_schedules() -> None:
    heading("Schedules")
    schedules = _fetch_schedules()
    live_records(
        schedules,
        _fetch_schedules,
        _schedule_table,
        _REFRESH_SECONDS,
        page_depends_on=lambda found: [(name, found[name].paused) for name in found],
    )
    if schedules:
        with pickers.controls():
            name = url.select("Schedule", "schedule", list(schedules), width=240, show_single=True)
            schedule_buttons(schedules[name])


def _fetch_schedules() -> dict[str, StoredSchedule]:
    return {schedule.name: schedule for schedule in api().schedules()}


def _schedule_table(schedules: dict[str, StoredSchedule]) -> None:
    if not schedules:
        command = "warpwatch schedule set nightly builtin:nightly --cron '30 2 * * *'"
        show(quiet("There are no schedules. To create one: "), tag("code", command))
    table("schedules", _SCHEDULE_COLUMNS, list(schedules.values()))


def _next_run(schedule: StoredSchedule) -> Content:
    if not schedule.next_at:
        return badges.state("paused") if schedule.paused else "no date"
    return [badges.when(schedule.next_at), quiet(f" ({from_now(schedule.next_at)})")]


def _last_job(schedule: StoredSchedule) -> Content:
    job_id, status = schedule.last_job, schedule.last_job_status
    if not (job_id and status):
        return None
    if status != "done":
        return [badges.job_link(job_id), " ", badges.state(status)]
    job = url.cached_for_run(("finished job", job_id), partial(api().job, job_id))
    return [badges.job_link(job_id), " ", status_badge(job)]
