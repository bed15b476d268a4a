"""Composes and queues a digest: one message about all the alerts that a job changed."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial

from sqlalchemy import Connection

from warpwatch.model.api.alert import ENDED, ITSELF, KINDS, Alert
from warpwatch.model.labels import printable
from warpwatch.model.units import magnitude, show_count
from warpwatch_orchestrator.analysis.explanation import phrases
from warpwatch_orchestrator.model.message import Message, Tone
from warpwatch_orchestrator.render import links
from warpwatch_orchestrator.store.service import outbox

from .destinations import Destination

MAX_BODY_LENGTH = 2800
"""In characters. A section of a Slack message holds 3,000."""
_MAX_LINE_LENGTH = 240
_MAX_NAME_LENGTH, _MAX_CELL_LENGTH = 60, 100
_ROOM_FOR_LAST_LINE = 80


def queue_digest(
    connection: Connection,
    destinations: Sequence[Destination],
    project: str,
    job: int | None,
    alerts: Sequence[Alert],
) -> None:
    """Queues a digest of `alerts` for each destination that wants the project.

    Call this in the transaction that changed the alerts, so that both are stored or neither is.
    """
    if alerts:
        _queue(connection, destinations, project, partial(compose, project, job, alerts))


def queue_bisection_digest(
    connection: Connection,
    destinations: Sequence[Destination],
    alert: Alert,
    split_off: Sequence[Alert],
) -> None:
    """Queues a message with a bisection's answer, unless the alert is muted or ad hoc."""

    def message(dashboard: str | None) -> Message:
        title = f"{_one_line(alert.project, _MAX_NAME_LENGTH)}: alert {alert.id} has been bisected"
        body = _body([alert, *split_off], alert.job, dashboard)
        return Message(title, body, "info", _culprit_links([alert], body))

    if alert.tracked and alert.state != "muted":
        _queue(connection, destinations, alert.project, message)


def _queue(
    connection: Connection,
    destinations: Sequence[Destination],
    project: str,
    message: Callable[[str | None], Message],
) -> None:
    """`message` is called with the dashboard's URL, which is the same for all destinations."""
    if interested := [destination for destination in destinations if destination.wants(project)]:
        keys = dict.fromkeys(destination.key for destination in interested)
        outbox.add(connection, keys, message(interested[0].dashboard), datetime.now(UTC))


def compose(
    project: str, job: int | None, alerts: Sequence[Alert], dashboard: str | None = None
) -> Message:
    """The digest of these alerts, with the most urgent one first."""
    ordered = sorted(alerts, key=_urgency)
    source = _one_line(project, _MAX_NAME_LENGTH) + ("" if job is None else f", job {job}")
    body = _body(ordered, job, dashboard)
    slower = [a for a in ordered if a.kind == "regression" and a.state not in ENDED]
    worst = max(slower, key=lambda alert: magnitude(alert.change), default=None)
    cell = phrases.worst_cell(worst) if worst else None
    ending = f"; {_one_line(cell, _MAX_CELL_LENGTH)}" if cell else ""
    title = f"{source}: {_count_alerts(ordered, job)}{ending}"
    return Message(title, body, _tone(ordered[0]), _culprit_links(ordered, body))


def _culprit_links(alerts: Sequence[Alert], body: str) -> dict[str, str]:
    """The labels of the links to commits and pull requests that are in `body`, by URL."""
    bisections = filter(None, (alert.explanation.bisection for alert in alerts))
    return {url: label for found in bisections for url, label in found.links.items() if url in body}


def _urgency(alert: Alert) -> tuple[int, int, bool, float, int]:
    """A sort key: live alerts first, then by kind, then confirmed ones, then the largest change."""
    ended = 1 + ENDED.index(alert.state) if alert.state in ENDED else 0
    kind = KINDS[alert.kind].digest_order
    return ended, kind, not alert.confirmed, -magnitude(alert.change), alert.id


def _tone(worst: Alert) -> Tone:
    if worst.state == "withdrawn":
        return "info"
    if worst.state == "fixed" or KINDS[worst.kind].tone == "better":
        return "success"
    return "failure" if worst.confirmed and KINDS[worst.kind].fails_gate else "warning"


def _transition(alert: Alert, job: int | None) -> str | None:
    """What has happened to an existing alert, such as `fixed`. None for a new alert."""
    if alert.state in ENDED:
        return alert.state
    if job is None:
        return "reopened" if any(event.state == "muted" for event in alert.events) else None
    return "now confirmed" if alert.job != job and alert.confirmed else None


def _count_alerts(ordered: Sequence[Alert], job: int | None) -> str:
    """Counts the alerts for the title, as in "2 regressions, 1 fixed"."""
    counts: Counter[tuple[str | None, str | None]] = Counter()
    for alert in ordered:
        noun = ("" if alert.confirmed else "unconfirmed ") + KINDS[alert.kind].noun
        counts[None if alert.state in ENDED else noun, _transition(alert, job)] += 1
    parts = []
    for (counted_noun, transition), count in counts.items():
        amount = show_count(count, counted_noun) if counted_noun else f"{count:,}"
        parts.append(f"{amount} {transition}" if transition else amount)
    return ", ".join(parts)


def _body(ordered: Sequence[Alert], job: int | None, dashboard: str | None) -> str:
    paragraphs: list[str] = []
    ending = f"\n\n{links.to_job(dashboard, job)}" if dashboard and job is not None else ""
    room = MAX_BODY_LENGTH - _ROOM_FOR_LAST_LINE - len(ending)
    for alert in ordered:
        # An alert that is too long may still fit without its evidence.
        forms = ("\n".join(_lines(alert, job, dashboard, brief=brief)) for brief in (False, True))
        if not (paragraph := next((form for form in forms if len(form) <= room), None)):
            rest = show_count(len(ordered) - len(paragraphs), "more alert")
            paragraphs.append(f"And {rest}: warpwatch alerts")
            break
        paragraphs.append(paragraph)
        room -= len(paragraph) + len("\n\n")
    return "\n\n".join(paragraphs) + ending


def _lines(alert: Alert, job: int | None, dashboard: str | None, *, brief: bool) -> Iterator[str]:
    transition = _transition(alert, job)
    yield phrases.heading(alert) + (f": {transition}" if transition else "")
    yield _one_line(alert.summary)
    if alert.state not in ENDED:
        if alert.cause:
            yield _one_line(f"cause: {alert.cause}")
        if bisection := alert.explanation.bisection:
            # The cause ends with the author too, but a long subject pushes that off the line.
            if bisection.author and _one_line(f"cause: {alert.cause}").endswith("…"):
                yield _one_line(f"author: {bisection.author}")
            yield from bisection.links
        if notes := [event for event in alert.events if event.note and event.by != ITSELF]:
            yield _one_line(
                f"note by {_one_line(notes[-1].by, _MAX_NAME_LENGTH)}: {notes[-1].note}"
            )
        if not brief:
            yield from _evidence(alert)
    yield f"warpwatch alerts show {alert.id}"
    if dashboard:
        yield links.to_alert(dashboard, alert.id)


def _evidence(alert: Alert) -> Iterator[str]:
    """The first line of each kind of evidence. A command that is too long is left out, not cut."""
    firsts: dict[str, str] = {}
    for label, text in phrases.evidence(alert):
        firsts.setdefault(label, f"{label}: {text}")
    for label, text in firsts.items():
        if label != "reproduce" or _one_line(text) == text:
            yield _one_line(text)


def _one_line(text: str, max_length: int = _MAX_LINE_LENGTH) -> str:
    """Shortens text to one line, so that a name or a note cannot look like another alert."""
    line = printable(" ".join(text.splitlines()))
    return line if len(line) <= max_length else f"{line[: max_length - 1]}…"
