"""Writes the sentence at the top of the Overview, which says how last night's jobs went."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from warpwatch.model.api.alert import KINDS, Alert
from warpwatch.model.api.job import StoredJob
from warpwatch.model.labels import cell_label, short_device
from warpwatch.model.units import magnitude, show_change, show_count

from .labels import from_now, listed

_STALE_AFTER = timedelta(hours=26)
"""If no job has ended for this long, a nightly run was missed."""
_SAME_NIGHT = timedelta(hours=22)
"""Jobs that were queued less than this far apart belong to the same night.

It is under 24 hours, because two nights' jobs are closer if one is late or the clocks change.
"""
_STOPPED_CLAUSES = {"schedule": "; a schedule has not run", "imports": "; imports have stopped"}
"""Keyed by the first word of an alert's summary, because no other field says what stopped."""


@dataclass(frozen=True)
class NightSummary:
    tone: Literal["worse", "better", "doubt"]
    sentence: str
    jobs: list[StoredJob]
    """The jobs that the sentence is about. The one that ended last is first."""


def summarize(jobs: Sequence[StoredJob], alerts: Sequence[Alert], now: datetime) -> NightSummary:
    """Summarises the tracked `jobs`. `alerts` are those that are open, acknowledged or muted."""
    if not (night := last_night(jobs)):
        return NightSummary("doubt", "No tracked job has ended yet.", [])
    muted = [alert for alert in alerts if alert.state == "muted"]
    active = [alert for alert in alerts if alert.state != "muted"]
    is_stale = now - _end(night[0]) > _STALE_AFTER
    subject = _subject(night, now, is_stale)
    if new := [a for a in active if KINDS[a.kind].fails_gate and is_raised_by(a, night)]:
        return NightSummary("worse", f"{subject} {_new_alerts_clause(new)}.", night)
    older = _remaining_clause(active, age="older ", state="still open")
    older += _remaining_clause(muted, age="", state="muted")
    if problem := _why_no_verdict(night):
        return NightSummary("doubt", f"{subject} gave no clear verdict: {problem}{older}.", night)
    cells = show_count(sum(job.cells_ok for job in night), "cell" if len(night) == 1 else "result")
    if any(job.verdict == "fail" for job in night):
        finding = "found nothing new that is still open"
    elif any(job.verdict for job in night):
        finding = f"found {'no new regression' if older else 'nothing slower'} in {cells}"
    else:
        finding = f"set the first baseline for {cells}"
    if failed := night[0].cells_failed:
        finding += f"; {show_count(failed, 'cell')} failed"
    silences = [alert for alert in active if alert.kind == "silence" and not alert.cells]
    sentence = f"{subject} {finding}{older}{stopped_clause(silences)}."
    return NightSummary("doubt" if older or is_stale or silences else "better", sentence, night)


def stopped_clause(silences: Sequence[Alert]) -> str:
    """Returns text such as `; imports have stopped`, for alerts about schedules and imports."""
    first_words = {alert.summary.partition(" ")[0] for alert in silences}
    return "".join(clause for word, clause in _STOPPED_CLAUSES.items() if word in first_words)


def is_raised_by(alert: Alert, jobs: Sequence[StoredJob]) -> bool:
    """True if one of `jobs` raised or confirmed the alert."""
    ids = {alert.job, *(event.job for event in alert.events)}
    return any(job.id in ids for job in jobs)


def worst_cell_name(alert: Alert) -> str:
    """Returns the name and device of the alert's worst cell. Empty if it names no benchmark."""
    if not alert.changes:
        return listed(alert.benchmarks[:1])
    return f"{cell_label(alert.changes[0])} on {short_device(alert.changes[0].device)}"


def last_night(jobs: Sequence[StoredJob]) -> list[StoredJob]:
    """Returns the job that ended last, and the ended jobs that were queued in the same night."""
    ended = sorted((job for job in jobs if job.finished_at), key=_end, reverse=True)
    return [job for job in ended if _start(ended[0]) - _start(job) < _SAME_NIGHT]


def _start(job: StoredJob) -> datetime:
    return datetime.fromisoformat(job.created_at)


def _end(job: StoredJob) -> datetime:
    return datetime.fromisoformat(job.finished_at or job.created_at)


def _subject(night: list[StoredJob], now: datetime, is_stale: bool) -> str:
    """Returns the subject of the sentence, such as `Last night's 2 runs`."""
    runs = "run" if len(night) == 1 else f"{len(night)} runs"
    if is_stale:
        return f"The last {runs}, {from_now(_end(night[0]).isoformat(), now)},"
    return f"Last night's {runs}" if any(job.schedule for job in night) else f"The latest {runs}"


def _new_alerts_clause(new: list[Alert]) -> str:
    """Returns text such as `found 2 new regressions; the worst is in mm (+12%)`."""
    with_size = [alert for alert in new if KINDS[alert.kind].shows_change and alert.change]
    worst = max(with_size, key=lambda alert: magnitude(alert.change), default=new[0])
    size = f" ({show_change(worst.change)})" if with_size and worst.change else ""
    where = f"{worst_cell_name(worst)}{size}{'' if worst.confirmed else ', unconfirmed'}"
    if len(new) == 1 and worst.cells <= 1:
        return f"found {_count_by_kind(new, 'new ')}, in {where}"
    return (
        f"found {_count_by_kind(new, 'new ')}; {'the worst' if with_size else 'one'} is in {where}"
    )


def _remaining_clause(alerts: Sequence[Alert], age: str, state: str) -> str:
    """Returns text such as `; 1 regression is muted`, for the alerts that report harm."""
    harmful = [alert for alert in alerts if KINDS[alert.kind].reports_harm]
    verb = "is" if len(harmful) == 1 else "are"
    return f"; {_count_by_kind(harmful, age)} {verb} {state}" if harmful else ""


def _count_by_kind(alerts: list[Alert], age: str) -> str:
    """Returns text such as `2 older regressions and 1 drift alert`.

    Only the kinds that fail the gate get the word `age`. An alert of another kind may be from last
    night, even where the sentence is about older alerts.
    """
    counts = Counter(alert.kind for alert in alerts)
    nouns = {kind: (age if info.fails_gate else "") + info.noun for kind, info in KINDS.items()}
    return listed([show_count(counts[kind], noun) for kind, noun in nouns.items() if counts[kind]])


def _why_no_verdict(night: list[StoredJob]) -> str | None:
    """Names a job that gave no verdict. Only the last job of each project and schedule counts."""
    latest = {(job.project, job.schedule): job for job in reversed(night)}
    for job in latest.values():
        if job.status != "done":
            return f"job {job.id} {'failed' if job.status == 'failed' else 'was cancelled'}"
        if job.verdict == "no verdict":
            return f"job {job.id} has a slowdown that is unconfirmed, or is caused by a machine"
        if not job.cells_ok:
            return f"job {job.id} measured no cell"
    return None
