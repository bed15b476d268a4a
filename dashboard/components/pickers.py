"""The menus that select a project and a job, and the page to show when there are no jobs."""

from collections.abc import Iterable, Sequence
from itertools import islice

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from warpwatch.model.api.job import StoredJob
from warpwatch.model.api.pages import MAX_PAGE
from warpwatch_dashboard.markup import copyable, link, quiet, show, tag, title
from warpwatch_dashboard.session import browser, url
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.job_label import job_label
from warpwatch_dashboard.viewmodels.job_order import newest_code_first
from warpwatch_dashboard.viewmodels.short_names import benchmark_in_a_menu

JOB_MENU_WIDTH = 480
_JOBS_IN_MENU, _MORE_JOBS_FACTOR = 60, 4
_JOBS_LISTED = "jobs in a menu that is cut"
_LAST_PROJECT = "last project"


def controls() -> DeltaGenerator:
    """Returns a container for a row of controls."""
    return st.container(horizontal=True, vertical_alignment="bottom")


def menu_width(labels: Iterable[str]) -> int:
    """Returns a width that fits the labels, in pixels: the box's padding, and 8 a character."""
    return min(420, 70 + 8 * max([7, *map(len, labels)]))


def latest_jobs(count: int, **filters: object) -> list[StoredJob]:
    """Fetches the latest `count` jobs that match `filters`."""
    return list(islice(api().jobs(limit=min(count, MAX_PAGE), **filters), count))


def all_projects() -> list[str]:
    return url.cached_for_run("projects", lambda: api().facets().projects)


def select_project(default: str | None, resets: Sequence[str] = url.ALL_LATER) -> str | None:
    """Shows the project menu, and returns the selected project.

    Without `default`, it starts at the last project viewed, or that of the latest finished job.
    """
    projects = all_projects()
    default = default or url.get("project") or st.session_state.get(_LAST_PROJECT)
    if default not in projects and len(projects) > 1:
        default = next((job.project for job in latest_jobs(1, status="done")), None)
    project = url.select("Project", "project", projects, default, resets=resets, width=160)
    return remember_project(project or None)


def select_benchmark(
    names: Sequence[str],
    default: str | None = None,
    *,
    resets: Sequence[str] = (),
    with_all: bool = False,
) -> str | None:
    """Shows the benchmark menu. `with_all` adds the choice "All", for which it returns None."""
    options = {"": "All"} if with_all else {}
    options |= {name: benchmark_in_a_menu(name) for name in names}
    width = max(220, menu_width(options.values()))
    chosen = url.select(
        "Benchmark",
        "benchmark",
        options,
        default,
        resets=resets,
        width=width,
        show_single=not with_all,
    )
    return chosen or None


def filter_by_project() -> str | None:
    """Shows a project menu that also offers "All projects", for which it returns None."""
    projects = all_projects()
    if len(projects) < 2 and url.get("project") in (None, *projects):
        return None
    options = {"": "All projects"} | {name: name for name in projects}
    return remember_project(url.select("Project", "project", options, width=160) or None)


def remember_project(project: str | None) -> str | None:
    """Makes `project` the default of the project menus on other pages, and returns it."""
    if project:
        st.session_state[_LAST_PROJECT] = project
    return project


def jobs_of_selected_project(*id_params: str) -> list[StoredJob]:
    """Shows the project menu, and returns the project's latest jobs that have results.

    Jobs that the URL names in one of `id_params` are included, however old they are. Call
    `older_jobs_note` below the menus.
    """
    linked = [api().job(job_id) for name in id_params for job_id in url.get_ids(name)[-1:]]
    project = select_project(linked[0].project if linked else None)
    count = url.use_id("jobs") or _JOBS_IN_MENU
    with_one_extra = latest_jobs(count + 1, project=project)
    url.cached_for_run(_JOBS_LISTED, lambda: count if len(with_one_extra) > count else None)
    latest = [job for job in with_one_extra[:count] if job.cells_done and not job.excluded]
    return newest_code_first({job.id: job for job in (*latest, *linked)}.values())


def job_options(jobs: list[StoredJob]) -> dict[str, str]:
    return {str(job.id): job_label(job, browser.time_zone()) for job in jobs}


def select_job() -> StoredJob | None:
    """Shows the project and job menus. The default is the latest finished job, tracked if any."""
    if not (jobs := jobs_of_selected_project("job")):
        return None
    default = max(jobs, key=lambda job: (job.status == "done", job.purpose == "tracked"))
    options = job_options(jobs)
    value = url.select(
        "Job", "job", options, str(default.id), width=JOB_MENU_WIDTH, show_single=True
    )
    return next(job for job in jobs if str(job.id) == value)


def older_jobs_note() -> None:
    """If the job menus above leave out older jobs, says so, with a button that adds more."""
    if not (count := url.cached_for_run(_JOBS_LISTED, lambda: None)):
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        show(quiet(f"The menus cover this project's latest {count:,} jobs."))
        more = ("jobs", count * _MORE_JOBS_FACTOR)
        st.button("Add older jobs", type="tertiary", on_click=url.update, args=more)


def first_steps() -> None:
    """Shows a new user how to get a first result."""
    title("No results yet")
    show(tag("p.lead", "Measure a small built-in suite, on a GPU if a worker has one:"))
    show(copyable("warpwatch submit builtin:smoke --wait"))
    submit = link("submit one from here", "jobs", submit=1)
    show("Or ", submit, ". Alerts begin with the second run.")
    show("To run your own benchmarks every night:")
    show(copyable("warpwatch schedule set nightly bench.py --cron '30 2 * * *'"))
    show("To explore an example first, run ", tag("code", "warpwatch demo"), ".")
