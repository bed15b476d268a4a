"""Prints what a correction has done, and the list of projects."""

from collections.abc import Sequence

from warpwatch.model.api.corrections import Correction, StoredProject
from warpwatch.model.units import show_count

from .lists import local_time, print_table
from .terminal import console, plain, print_lines


def print_correction(done: Correction, verb: str) -> None:
    """`verb` starts the first sentence, such as `Excluded`."""
    lines = [plain(f"{verb} {done.label}, with {show_count(done.results, 'result')}.", "bold")]
    for alert in done.alerts:
        state = alert.state if alert.confirmed else f"{alert.state} (unconfirmed)"
        job = f" in job {alert.job}" if alert.state != "withdrawn" else ""
        lines.append(plain(f"Alert {alert.id} is {state}{job}: {alert.summary}"))
    if not done.alerts:
        lines.append(plain("No alert has changed."))
    if done.rest_of_import:
        others = show_count(done.rest_of_import, "other job")
        lines.append(plain(f"Its import made {others}. --whole-import takes them all.", "dim"))
    print_lines(lines, console())


def print_projects(projects: Sequence[StoredProject]) -> None:
    rows = (
        [
            p.name,
            f"{p.jobs:,}",
            f"{p.open_alerts:,}",
            p.latest_job_at and local_time(p.latest_job_at),
        ]
        for p in projects
    )
    if_empty = "No project yet. The first job creates one: warpwatch run builtin:smoke"
    print_table(["project", "jobs", "open alerts", "latest job"], rows, if_empty)
