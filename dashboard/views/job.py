"""The page of one job: its progress, verdict, alerts, failed cells and spec."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain, islice

import streamlit as st
import yaml

from warpwatch.model.api.job import ACTIVE, StoredJob
from warpwatch.model.api.result import StoredResult
from warpwatch.model.result import FAILURES, has_failed
from warpwatch_dashboard import markup
from warpwatch_dashboard.components import badges, pickers
from warpwatch_dashboard.components.alert_rows import alert_rows
from warpwatch_dashboard.components.bisection import show_bisection
from warpwatch_dashboard.components.job_actions import job_buttons
from warpwatch_dashboard.components.tables import MAX_ROWS, Column, table
from warpwatch_dashboard.markup import Content, dotted, heading, link, notice, show, tag, title
from warpwatch_dashboard.session.live import live
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.labels import duration, first_line

_FAILURE_COLUMNS: list[Column[StoredResult]] = [
    Column("Cell", lambda result: badges.cell_link(result, result.id), "long"),
    Column("Status", lambda result: badges.state(result.status)),
    Column("Reason", lambda result: first_line(result.reason, 300), "long"),
]
_TRIALS = {
    "a": "compare: A",
    "b": "compare: B",
    "bisect": "bisect",
    "backfill": "backfill",
    "search": "backfill: search",
}


def show_job(job_id: int) -> None:
    job = api().job(job_id)
    pickers.remember_project(job.project)
    title(f"Job {job_id}", job.project, origin(job), link("All jobs", "jobs"))

    def job_progress() -> None:
        current = api().job(job_id)
        if current.status not in ACTIVE:
            st.rerun()
        _show_status(current)

    if job.status in ACTIVE:
        live(job_progress, seconds=1)
    else:
        _show_status(job)
    with pickers.controls():
        job_buttons(job_id, job)
    if job.trial == "bisect":
        heading("Bisection", job.alert and link(f"of alert {job.alert}", "alert", id=job.alert))
        show_bisection(api().bisection(job_id))
    if job.status not in ACTIVE:
        _show_alerts(job_id)
        _show_failed_cells(job_id, job.cells_failed)
    if job.packages:
        heading("Packages", "Use a list as a variant's pip setting to get the same packages again.")
        show(tag("pre", yaml.safe_dump(job.packages, allow_unicode=True)))
    heading("Spec")
    spec = {name: value for name, value in job.spec.items() if value not in (None, [], {})}
    text = yaml.safe_dump(spec, sort_keys=False, allow_unicode=True, default_flow_style=None)
    show(tag("pre", text))


def origin(job: StoredJob) -> str:
    """Returns who or what created the job."""
    if job.imported:
        return f"import: {job.imported}"
    if job.trial:
        return ", ".join(filter(None, [_TRIALS[job.trial], job.submitted_by]))
    if job.schedule:
        return f"schedule {job.schedule}"
    return job.submitted_by or "warpwatch run"


def progress(job: StoredJob) -> Content:
    """Returns the counts of the job's cells, with a progress bar unless all of them have run."""
    done, cells = job.cells_done, job.cells
    if not cells:
        return None
    filled = tag("span", style=f"width: {done / cells:.1%}")
    bar = tag("span.bar", filled, role="progressbar", aria_valuenow=done, aria_valuemax=cells)
    unmeasured = done - job.cells_ok - job.cells_failed
    reasons = "Skipped, unsupported, or failing as declared"
    return [
        [bar, f"{done:,} of {cells:,}"] if job.status in ACTIVE or done < cells else f"{cells:,}",
        tag("span.toned.worse", f", {job.cells_failed:,} failed") if job.cells_failed else None,
        tag("span.faint", f", {unmeasured:,} not measured", title=reasons) if unmeasured else None,
    ]


def verdict(job: StoredJob) -> Content:
    """Returns the verdict's badge. A job that did not finish is never shown as passed."""
    is_hidden = job.verdict == "pass" and job.status != "done"
    return badges.state(job.verdict) if job.verdict and not is_hidden else None


def _show_status(job: StoredJob) -> None:
    if job.reason:
        reason = tag("div.lines", tag("b", job.status.capitalize(), ": "), job.reason)
        show(notice(badges.tone_of(job.status), reason))
    links = [link("Matrix", "matrix", job=job.id), link("CUDA graphs", "graphs", job=job.id)]
    if job.trial in (None, "b"):
        name = f"Against A, job {job.against}" if job.against else "Against the baseline"
        links.append(link(name, "compare", a=job.against or "baseline", b=job.id))
    facts = markup.facts(
        ("Status", dotted(badges.state(job.status), job.note)),
        ("Cells", progress(job)),
        ("Verdict", verdict(job)),
        ("Commit", badges.job_commit(job)),
        ("Not tracked", job.untracked_because),
        ("Re-run of", badges.job_link(job.rerun_of)),
        ("Queued", dotted(badges.when(job.created_at), _running_time(job))),
        ("Results", dotted(*links) if job.cells_done else None),
    )
    show(tag("div.wide", facts))


def _running_time(job: StoredJob) -> str | None:
    if not job.started_at:
        return None
    end = datetime.fromisoformat(job.finished_at) if job.finished_at else datetime.now(UTC)
    seconds = (end - datetime.fromisoformat(job.started_at)).total_seconds()
    return f"{'took' if job.finished_at else 'running for'} {duration(seconds)}"


def _show_alerts(job_id: int) -> None:
    changes = api().alerts_of(job_id)
    sections = {"Alerts": changes.alerts, "Alerts that this job ended": changes.ended_alerts}
    for name, alerts in sections.items():
        if alerts:
            is_cut = len(alerts) > MAX_ROWS
            heading(name, f"The first {MAX_ROWS} of {len(alerts):,}" if is_cut else None)
            show(alert_rows(alerts[:MAX_ROWS]))


def _show_failed_cells(job_id: int, total: int) -> None:
    client = api()

    def fetch(count: int) -> list[StoredResult]:
        page_size = MAX_ROWS if count <= MAX_ROWS else 1000
        results = chain.from_iterable(
            client.results(job_id, status=status, limit=page_size) for status in sorted(FAILURES)
        )
        return list(islice(filter(has_failed, results), count))

    def csv_rows() -> Iterator[object]:
        for result in fetch(total):
            outcome = {"status": result.status, "reason": result.reason, "result": result.id}
            yield result.key_fields() | outcome

    rows = fetch(min(total, MAX_ROWS))
    table("failed-cells", _FAILURE_COLUMNS, rows, "Failed cells", total=total, csv_rows=csv_rows)
