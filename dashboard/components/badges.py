"""Small pieces of HTML for states, changes, times, commits and links.

Colour is never the only signal: each badge also has a sign or a word.
"""

from collections.abc import Sequence

from markupsafe import Markup

from warpwatch.model.api.alert import Alert
from warpwatch.model.api.job import StoredJob
from warpwatch.model.cell_key import CellKey
from warpwatch.model.labels import cell_label
from warpwatch.model.units import show_change
from warpwatch_dashboard.markup import Content, Tone, badge, dotted, link, tag
from warpwatch_dashboard.session.browser import time_zone
from warpwatch_dashboard.viewmodels import labels

SIGNS: dict[Tone, str] = {"worse": "✕", "better": "✓", "doubt": "!", "busy": "●", "quiet": ""}
_STATES_BY_TONE: dict[Tone, str] = {
    "better": "ok done pass fixed idle native better",
    "busy": "running busy starting acknowledged",
    "doubt": "open unconfirmed cancelled draining drained offline paused ptx no_verdict unclear "
    "missing incomparable disturbed",
    "worse": "fail failed failing set_aside none worse capture_failed wrong_result out_of_memory "
    "implausible timeout crashed error",
}
_TONES = {state: tone for tone, states in _STATES_BY_TONE.items() for state in states.split()}


def tone_of(name: str) -> Tone:
    """Returns the colour of a state of a job, result, alert, worker or comparison."""
    return _TONES.get(name.replace(" ", "_"), "quiet")


def state(name: str, text: str | None = None) -> Markup:
    """Returns a badge in the colour of the state `name`. It says `text`, or else the name."""
    tone = tone_of(name)
    return badge(f"{SIGNS[tone]} {text or labels.status_name(name)}".lstrip(), tone)


def result_status(status: str, xfail: str | None) -> Markup:
    """Returns a result's badge. It is grey for a failure that the benchmark declared."""
    return badge(f"{labels.status_name(status)}, as declared") if xfail else state(status)


def change(share: float | None, better: str | None = None) -> Markup | None:
    """Returns a relative change with an arrow. An increase is red, unless `better` is "higher"."""
    if share is None:
        return None
    if share == 0:
        tone, arrow = "quiet", ""
    elif share > 0:
        tone, arrow = ("better" if better == "higher" else "worse"), "▲"
    else:
        tone, arrow = ("worse" if better == "higher" else "better"), "▼"
    return tag(f"span.toned.{tone}", f"{arrow} {show_change(share)}")


def alert_change(alert: Alert) -> Markup | None:
    return change(alert.change, alert.changes[0].better if alert.changes else None)


def when(moment: str | None) -> Markup | None:
    """Returns an ISO time as a date and a time of day, in the browser's time zone."""
    if moment is None:
        return None
    text = labels.clock_time(moment, time_zone())
    return tag("time", text, datetime=moment, title=labels.from_now(moment))


def ago(moment: str) -> Markup:
    """Returns an ISO time relative to now, such as `3 hours ago`."""
    tooltip = labels.clock_time(moment, time_zone())
    return tag("time", labels.from_now(moment), datetime=moment, title=tooltip)


def job_link(job: int | None) -> Markup | None:
    return link(f"job {job}", "jobs", job=job) if job else None


def cell_link(cell: CellKey, result: int | None) -> Content:
    """Returns a cell's name, as a link to `result` if there is one."""
    return link(cell_label(cell), "result", id=result) if result else cell_label(cell)


def commit_name(sha: str, tags: Sequence[str]) -> Markup:
    return tag("code", labels.short_commit(sha, tags), title=" ".join([sha, *tags]))


def commit(
    sha: str | None,
    tags: Sequence[str],
    subject: str | None,
    branch: str | None = None,
    is_dirty: bool | None = None,
) -> Markup | None:
    if not sha:
        return None
    text = tag("span", commit_name(sha, tags), " ", labels.first_line(subject, 80))
    return dotted(text, branch, "modified" if is_dirty else None)


def job_commit(job: StoredJob) -> Markup | None:
    return commit(job.commit, job.tags, job.subject, job.branch, job.dirty)
