"""The page of one job: its progress, verdict, alerts, failed cells, values and spec."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice

import yaml

from warpwatch.model.api.alert import Alert, AlertChanges
from warpwatch.model.api.job import ACTIVE, StoredJob
from warpwatch.model.api.result import StoredResult
from warpwatch.model.json_values import Json
from warpwatch.model.result import FAILURES, has_failed
from warpwatch_dashboard import markup
from warpwatch_dashboard.components import badges, pickers
from warpwatch_dashboard.components.alert_rows import alert_rows
from warpwatch_dashboard.components.bisection import show_bisection
from warpwatch_dashboard.components.job_actions import job_buttons
from warpwatch_dashboard.components.job_values import job_values
from warpwatch_dashboard.components.tables import MAX_ROWS, Column, table
from warpwatch_dashboard.markup import Content, dotted, heading, link, notice, show, tag, title
from warpwatch_dashboard.session.live import live_records
from warpwatch_dashboard.session.server_paths import all_without_folders
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.job_outcome import brief_outcome, verdict_sentence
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

    changes = None if _is_active(job) else api().alerts_of(job_id)
    if changes is None:
        fetch = partial(api().job, job_id)
        live_records(job, fetch, _show_status, seconds=1, page_depends_on=_is_active)
    else:
        _show_verdict(job, changes.alerts)
        _show_status(job)
    job_buttons(job_id, job)
    if job.trial == "bisect":
        heading("Bisection", job.alert and link(f"of alert {job.alert}", "alert", id=job.alert))
        show_bisection(api().bisection(job_id))
    if changes:
        _show_alerts(changes)
        _show_failed_cells(job_id, job.cells_failed)
        if job.cells_done:
            job_values(job)
    if job.packages:
        heading("Packages", "Use a list as a variant's pip setting to get the same packages again.")
        show(tag("pre", yaml.safe_dump(job.packages, allow_unicode=True)))
    _show_spec(job.spec)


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
        [bar, f"{done:,} of {cells:,}"] if _is_active(job) or done < cells else f"{cells:,}",
        tag("span.toned.worse", f", {job.cells_failed:,} failed") if job.cells_failed else None,
        tag("span.faint", f", {unmeasured:,} not measured", title=reasons) if unmeasured else None,
    ]


def status_badge(job: StoredJob) -> Content:
    """Returns the status. A job that is done but has failed cells or a bad verdict is not green."""
    if job.excluded:
        return markup.badge("excluded")
    if job.status != "done":
        return badges.state(job.status)
    outcome = brief_outcome(job)
    return markup.badge(f"{badges.SIGNS[outcome.tone]} {outcome.text}", outcome.tone)


def verdict(job: StoredJob) -> Content:
    """Returns the verdict's badge. It is a green "pass" only if every cell ran and none failed."""
    if job.excluded:
        return None
    if job.verdict != "pass":
        return job.verdict and badges.state(job.verdict)
    if job.status != "done":
        return None
    return markup.badge("nothing new") if job.cells_failed else badges.state("pass")


def _is_active(job: StoredJob) -> bool:
    return job.status in ACTIVE


def _show_verdict(job: StoredJob, alerts: Sequence[Alert]) -> None:
    """A bisection has its own answer, and a job that did not finish has its reason."""
    if job.excluded:
        text = " It is in no baseline, chart or comparison, and raises no alert."
        show(notice("doubt", tag("b", "This job is excluded."), text))
    elif job.status == "done" and job.trial not in ("bisect", "search"):
        outcome = verdict_sentence(job, alerts)
        sentence = tag("span.name", badges.SIGNS[outcome.tone], " ", outcome.text)
        show(tag(f"div.verdict.{outcome.tone}", sentence))


def _show_status(job: StoredJob) -> None:
    if job.reason:
        reason = tag("div.lines", tag("b", job.status.capitalize(), ": "), job.reason)
        show(notice(badges.tone_of(job.status), reason))
    links = [link("Matrix", "matrix", job=job.id), link("CUDA graphs", "graphs", job=job.id)]
    if job.trial in (None, "b"):
        name = f"Against A, job {job.against}" if job.against else "Against the baseline"
        links.append(link(name, "compare", a=job.against or "baseline", b=job.id))
    facts = markup.facts(
        ("Status", dotted(status_badge(job), job.activity)),
        ("Cells", progress(job)),
        ("Verdict", verdict(job)),
        ("Commit", badges.job_commit(job)),
        ("Not tracked", job.untracked_because),
        ("Re-run of", badges.job_link(job.rerun_of)),
        ("Queued", dotted(badges.when(job.created_at), _running_time(job))),
        ("Results", dotted(*links) if job.cells_done else None),
    )
    show(tag("div.wide", facts))


def _show_spec(whole_spec: dict[str, Json]) -> None:
    spec = {name: value for name, value in whole_spec.items() if value not in (None, [], {})}
    # `warpwatch run` stores these with absolute paths.
    for name in spec.keys() & {"benchmarks", "include", "commands"}:
        spec[name] = all_without_folders(spec[name])
    heading("Spec")
    text = yaml.safe_dump(spec, sort_keys=False, allow_unicode=True, default_flow_style=None)
    show(tag("pre", text))


def _running_time(job: StoredJob) -> str | None:
    if not job.started_at:
        return None
    end = datetime.fromisoformat(job.finished_at) if job.finished_at else datetime.now(UTC)
    seconds = (end - datetime.fromisoformat(job.started_at)).total_seconds()
    return f"{'took' if job.finished_at else 'running for'} {duration(seconds)}"


def _show_alerts(changes: AlertChanges) -> None:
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
