"""Composes and queues the messages about alerts. A digest covers all that one job changed."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Literal, get_args

from sqlalchemy import Connection

from warpwatch.model.api.alert import ENDED, ITSELF, KINDS, Alert
from warpwatch.model.json_values import Json
from warpwatch.model.labels import printable
from warpwatch.model.units import magnitude, show_count
from warpwatch_orchestrator.analysis.explanation import phrases
from warpwatch_orchestrator.model.message import Message, Tone
from warpwatch_orchestrator.render import links
from warpwatch_orchestrator.settings import read_settings
from warpwatch_orchestrator.store.service import outbox

from .destinations import Destination, destinations_for
from .webhook_data import webhook_data

MAX_BODY_LENGTH = 2800
"""In characters. A section of a Slack message holds 3,000."""
_MAX_LINE_LENGTH, _MAX_COMMAND_LENGTH = 240, 1500
_MAX_NAME_LENGTH, _MAX_CELL_LENGTH = 60, 100
_ROOM_FOR_LAST_LINE = 80
_Form = Literal["whole", "without evidence", "shortest"]
"""An alert is written in the first of these forms that fits. The last has the short command."""


def queue_digest(
    connection: Connection,
    destinations: Sequence[Destination],
    project: str,
    job: int | None,
    alerts: Sequence[Alert],
) -> None:
    """Queues a digest of `alerts` for each destination that wants the project.

    `destinations` are those in WARPWATCH_NOTIFY. The project's own targets are added to them.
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
        alerts = [alert, *split_off]
        body = _body(alerts, alert.job, dashboard)
        data = webhook_data("bisection", alert.project, alert.job, alerts, dashboard)
        return _message(title, body, "info", alerts, data)

    if alert.tracked and alert.state != "muted":
        _queue(connection, destinations, alert.project, message)


def queue_assignment(
    connection: Connection, destinations: Sequence[Destination], alert: Alert
) -> None:
    """Queues a message about the alert's latest event, which must be an assignment."""

    def message(dashboard: str | None) -> Message:
        event = alert.events[-1]
        project, by = (_one_line(name, _MAX_NAME_LENGTH) for name in (alert.project, event.by))
        title = f"{project}: {by} assigned alert {alert.id} to {_one_line(alert.assignee or '')}"
        body = _body([alert], alert.job, dashboard, with_transitions=False)
        data = webhook_data("assignment", alert.project, alert.job, [alert], dashboard)
        return _message(title, body, "info", [alert], data | {"by": event.by, "note": event.note})

    _queue(connection, destinations, alert.project, message)


def _queue(
    connection: Connection,
    destinations: Sequence[Destination],
    project: str,
    message: Callable[[str | None], Message],
) -> None:
    """`message` is called with the dashboard's URL."""
    if interested := destinations_for(connection, destinations, project):
        keys = [destination.key for destination in interested]
        outbox.add(connection, keys, message(read_settings().dashboard_url), datetime.now(UTC))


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
    data = webhook_data("digest", project, job, ordered, dashboard)
    return _message(title, body, _tone(ordered[0]), ordered, data)


def _message(
    title: str, body: str, tone: Tone, alerts: Sequence[Alert], data: dict[str, Json]
) -> Message:
    """Builds a message, and records which lines of its body are links and commands."""
    lines = set(body.split("\n"))
    bisections = filter(None, (alert.explanation.bisection for alert in alerts))
    urls = {url: label for found in bisections for url, label in found.links.items() if url in body}
    commands: dict[str, str] = {}
    for alert in alerts:
        short = _command_line(alert, brief=True)
        for line in (_command_line(alert, brief=False), short):
            if line in lines:
                commands.setdefault(line, short)
    return Message(title, body, tone, urls, commands, data)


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


def _body(
    ordered: Sequence[Alert],
    job: int | None,
    dashboard: str | None,
    *,
    with_transitions: bool = True,
) -> str:
    paragraphs: list[str] = []
    ending = f"\n\n{links.to_job(dashboard, job)}" if dashboard and job is not None else ""
    room = MAX_BODY_LENGTH - _ROOM_FOR_LAST_LINE - len(ending)
    for alert in ordered:
        transition = _transition(alert, job) if with_transitions or alert.state in ENDED else None
        forms = ("\n".join(_lines(alert, transition, dashboard, form)) for form in get_args(_Form))
        if not (paragraph := next((form for form in forms if len(form) <= room), None)):
            rest = show_count(len(ordered) - len(paragraphs), "more alert")
            paragraphs.append(f"And {rest}: warpwatch alerts")
            break
        paragraphs.append(paragraph)
        room -= len(paragraph) + len("\n\n")
    return "\n\n".join(paragraphs) + ending


def _lines(
    alert: Alert, transition: str | None, dashboard: str | None, form: _Form
) -> Iterator[str]:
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
        if alert.assignee:
            yield _one_line(f"assigned to: {alert.assignee}")
        yield from _last_note(alert)
        if form == "whole":
            yield from _evidence(alert)
        if alert.explanation.reproduce:
            yield _command_line(alert, brief=form == "shortest")
        if hint := alert.explanation.reproduce_hint:
            yield _one_line(hint)
    elif alert.events and alert.events[-1].kind == "assignment":
        yield from _last_note(alert)
    yield f"warpwatch alerts show {alert.id}"
    if dashboard:
        yield links.to_alert(dashboard, alert.id)


def _last_note(alert: Alert) -> Iterator[str]:
    if notes := [event for event in alert.events if event.note and event.by != ITSELF]:
        yield _one_line(f"note by {_one_line(notes[-1].by, _MAX_NAME_LENGTH)}: {notes[-1].note}")


def _evidence(alert: Alert) -> Iterator[str]:
    """The first line of each kind of evidence, other than the command."""
    firsts: dict[str, str] = {}
    for label, text in phrases.evidence(alert):
        firsts.setdefault(label, f"{label}: {text}")
    return (_one_line(text) for label, text in firsts.items() if label != "reproduce")


def _command_line(alert: Alert, *, brief: bool) -> str:
    """The line that reproduces the alert. A command is never cut: a short one runs it instead."""
    command = alert.explanation.reproduce
    if brief or not command or _one_line(command, _MAX_COMMAND_LENGTH) != command:
        command = f"warpwatch alerts reproduce {alert.id}"
    return f"reproduce: {command}"


def _one_line(text: str, max_length: int = _MAX_LINE_LENGTH) -> str:
    """Shortens text to one line, so that a name or a note cannot look like another alert."""
    line = printable(" ".join(text.splitlines()))
    return line if len(line) <= max_length else f"{line[: max_length - 1]}…"
