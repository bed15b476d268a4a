"""The Overview page: how last night's jobs went, and the alerts that need attention."""

from datetime import UTC, datetime
from itertools import groupby

from warpwatch.model.api.alert import KINDS, NEEDS_ATTENTION, Alert, AlertKind
from warpwatch.model.api.job import ACTIVE, StoredJob
from warpwatch.model.units import magnitude, show_count
from warpwatch_dashboard.components import alert_rows, badges, pickers
from warpwatch_dashboard.components.alert_rows import latest_alerts
from warpwatch_dashboard.markup import Content, dotted, heading, link, quiet, show, tag
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.night_summary import (
    NightSummary,
    is_raised_by,
    last_night,
    summarize,
)

_JOBS_FETCHED = 200
_JOBS_LINKED = 6
_ACTIVE_JOBS_LINKED = 3
_PAGE_SIZE = 500
# How many alerts of each kind are shown. Other kinds get the default.
_SHOWN = {"regression": 12, "failure": 6, "silence": 6}
_SHOWN_BY_DEFAULT = 4
_ALL_CLEAR = {"regression": "No regression is open. ", "failure": "No cell has started to fail. "}


def page() -> None:
    project = pickers.filter_by_project()
    jobs = _recent_jobs(project)
    alerts: list[Alert] = []
    for kind in sorted(KINDS, key=lambda kind: KINDS[kind].overview_order):
        filters = {"kind": kind, "state": NEEDS_ATTENTION, "project": project}
        if _is_fetched_whole(kind):
            alerts += api().alerts(limit=_PAGE_SIZE, **filters)
        else:
            alerts += latest_alerts(_SHOWN.get(kind, _SHOWN_BY_DEFAULT) + 1, **filters)
    if not jobs and not alerts and not pickers.latest_jobs(1):
        pickers.first_steps()
        return
    muted = list(api().alerts(limit=_PAGE_SIZE, state="muted", project=project))
    summary = summarize(jobs, alerts + muted, datetime.now(UTC))
    show(_banner(summary, jobs))
    _show_sections(alerts, summary.jobs, project)
    kinds = {alert.kind for alert in alerts + muted}
    all_clear = [text for kind, text in _ALL_CLEAR.items() if kind not in kinds]
    to_muted = link(show_count(len(muted), "muted alert"), "alert", state="muted", project=project)
    to_all = link("All alerts", "alert", state="all")
    show(quiet(all_clear, [to_muted, ". "] if muted else None, _schedules(project), to_all))


def _is_fetched_whole(kind: AlertKind) -> bool:
    """The banner counts all bad news. Improvements stay open for long, and it ignores them."""
    return KINDS[kind].tone != "better"


def _recent_jobs(project: str | None) -> list[StoredJob]:
    """Returns the latest tracked jobs: enough of them to cover last night, however many it had."""
    count = _JOBS_FETCHED
    while True:
        fetched = pickers.latest_jobs(count, project=project, purpose="tracked")
        jobs = [job for job in fetched if not job.excluded]
        if len(fetched) < count or (
            jobs and jobs[-1].finished_at and jobs[-1] not in last_night(jobs)
        ):
            return jobs
        count *= 4


def _show_sections(alerts: list[Alert], latest_jobs: list[StoredJob], project: str | None) -> None:
    """Shows a section for each kind of alert. `alerts` are already grouped by kind."""
    by_kind = {kind: list(group) for kind, group in groupby(alerts, lambda alert: alert.kind)}
    by_kind.get("regression", []).sort(key=lambda alert: -magnitude(alert.change))
    shown = {
        kind: _shortlist(group, latest_jobs, _SHOWN.get(kind, _SHOWN_BY_DEFAULT))
        for kind, group in by_kind.items()
    }
    sparklines = alert_rows.fetch_sparklines([alert for group in shown.values() for alert in group])
    with_project = project is None and len(pickers.all_projects()) > 1
    for kind, group in shown.items():
        order = "Largest first" if kind == "regression" and len(group) > 1 else None
        is_cut = len(by_kind[kind]) > len(group)
        total = f"of {len(by_kind[kind]):,}" if _is_fetched_whole(kind) else "recent ones"
        more = [
            f"Showing {len(group)} {total}. ",
            link("See all", "alert", kind=kind, project=project),
        ]
        heading(KINDS[kind].heading, dotted(order, more if is_cut else None))
        show(
            alert_rows.alert_rows(
                group, sparklines, with_project=with_project, new_jobs=latest_jobs
            )
        )


def _shortlist(alerts: list[Alert], latest_jobs: list[StoredJob], count: int) -> list[Alert]:
    """Returns `count` of the alerts, in their order. It prefers those that `latest_jobs` raised."""
    new_first = sorted(alerts, key=lambda alert: is_raised_by(alert, latest_jobs), reverse=True)
    ids = {alert.id for alert in new_first[:count]}
    return [alert for alert in alerts if alert.id in ids]


def _banner(summary: NightSummary, jobs: list[StoredJob]) -> Content:
    latest_jobs, unlinked = summary.jobs, len(summary.jobs) - _JOBS_LINKED
    active = [job for job in jobs if job.status in ACTIVE]
    unlinked_active = len(active) - _ACTIVE_JOBS_LINKED
    untracked = ["Only the tracked branch makes a baseline. ", link("See the jobs.", "jobs")]
    details = dotted(
        ["Ended ", badges.ago(latest_jobs[0].finished_at)]
        if latest_jobs and latest_jobs[0].finished_at
        else None,
        badges.job_commit(latest_jobs[0]) if len(latest_jobs) == 1 else None,
        *(badges.job_link(job.id) for job in latest_jobs[:_JOBS_LINKED]),
        link(f"{unlinked} more", "jobs") if unlinked > 0 else None,
        *([badges.job_link(job.id), f" is {job.status}"] for job in active[:_ACTIVE_JOBS_LINKED]),
        link(f"{unlinked_active} more active", "jobs") if unlinked_active > 0 else None,
        None if jobs else untracked,
    )
    sentence = tag("h1.title", badges.SIGNS[summary.tone], " ", summary.sentence)
    return tag(f"div.verdict.{summary.tone}", sentence, tag("p.faint", details))


def _schedules(project: str | None) -> Content:
    """Says which of the project's schedules runs next, and which are paused."""
    schedules = [
        s for s in api().schedules() if project in (None, s.spec.get("project", "default"))
    ]
    paused = [schedule.name for schedule in schedules if schedule.paused]
    upcoming = min((s for s in schedules if s.next_at), key=lambda s: s.next_at or "", default=None)
    return [
        ["Next: ", link(upcoming.name, "jobs"), ", ", badges.when(upcoming.next_at), ". "]
        if upcoming
        else None,
        f"Paused: {', '.join(paused)}. " if paused else None,
        None if schedules else "Nothing is scheduled. ",
    ]
