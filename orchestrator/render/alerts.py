"""Prints alerts on the terminal: as a list, below a job, or one alert in full."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.text import Text

from warpwatch.model.api.alert import KINDS, Alert, AlertEvent, Change
from warpwatch.model.labels import cell_label
from warpwatch.model.units import show_change, show_quantity
from warpwatch_orchestrator.analysis.explanation.phrases import evidence, heading

from .links import to_alert
from .lists import local_time, print_table
from .terminal import console, labelled, plain, print_lines

_LINES_UNDER_A_JOB, _LINES_ALONE, _CHANGES_SHOWN = 4, 20, 40


def print_alerts(
    alerts: Sequence[Alert], states: Sequence[str] | None, assignee: str | None
) -> None:
    """Prints a list. `states` and `assignee` are its filters, which an empty list names."""
    if not alerts:
        which = f"{' or '.join(states)} alert" if states else "alert"
        whose = f" is assigned to {assignee}" if assignee else ""
        print_lines([plain(f"No {which}{whose}.{' For the others, add --all.' if states else ''}")])
        return
    lines = []
    for alert in alerts:
        lines += [_title(alert), plain(f"  {alert.summary}")]
        if alert.cause:
            lines.append(plain(f"  cause: {alert.cause}", "dim"))
    print_lines([*lines, plain(f"\nFor the evidence: warpwatch alerts show {alerts[0].id}", "dim")])


def print_alert(alert: Alert, dashboard: str | None = None) -> None:
    lines = [_title(alert), plain(f"  {alert.summary}"), *_evidence(alert, _LINES_ALONE)]
    if hint := alert.explanation.reproduce_hint:
        lines.append(labelled("" if alert.explanation.reproduce else "reproduce", hint))
    if diff := alert.explanation.diff:
        lines += [labelled("note", note) for note in diff.notes]
        lines.append(labelled("details", f"warpwatch explain {alert.id}"))
    if dashboard:
        lines.append(labelled("dashboard", to_alert(dashboard, alert.id)))
    print_lines([*lines, Text()])
    if alert.changes:
        header = ["metric", "before", "after", "change", "re-runs", "cell"]
        print_table(header, map(_row, alert.changes[:_CHANGES_SHOWN]))
        if (more := len(alert.changes) - _CHANGES_SHOWN) > 0:
            console().print(plain(f"and {more:,} more: see --json.", "dim"))
        console().print()
    events = (row for event in alert.events for row in _event_rows(event))
    print_table(["when", "event", "by", "note"], events)


def lines_under_job(alert: Alert) -> Iterator[Text]:
    """The lines of an alert in a job's output: its summary, and a little evidence."""
    yield Text.assemble(plain(heading(alert), _style(alert)), plain(f": {alert.summary}"))
    yield from _evidence(alert, _LINES_UNDER_A_JOB)


def ended_line(alert: Alert) -> Text:
    """The line for an alert that a job has fixed or withdrawn."""
    return Text.assemble(
        (f"Alert {alert.id} is {alert.state}", "green"), plain(f": {alert.summary}")
    )


def muted_until(moment: str) -> str:
    """Shown in the local time zone, in which `alerts mute` reads a date."""
    return f"muted until {datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M %Z}"


def _title(alert: Alert) -> Text:
    state = muted_until(alert.muted_until) if alert.muted_until else alert.state
    origin = f"{'' if alert.tracked else 'ad hoc '}job {alert.job}" if alert.job else None
    assignee = alert.assignee and f"assigned to {alert.assignee}"
    parts = filter(None, [state, assignee, alert.project, origin, local_time(alert.created_at)])
    details = plain("".join(f" · {part}" for part in parts), "dim")
    return Text.assemble(plain(heading(alert), _style(alert)), details)


def _style(alert: Alert) -> str:
    kind = KINDS[alert.kind]
    if alert.confirmed and kind.fails_gate:
        return "bold red"
    return "bold green" if alert.confirmed and kind.tone == "better" else "bold yellow"


def _evidence(alert: Alert, max_lines: int) -> Iterator[Text]:
    """The cause and the evidence. A label is shown only on the first of its lines."""
    lines = [("cause", alert.cause)] if alert.cause else []
    if bisection := alert.explanation.bisection:
        lines += [("links", url) for url in bisection.links]
    previous_label = None
    for name, text in (*lines, *evidence(alert, max_lines)):
        yield labelled("" if name == previous_label else name, text)
        previous_label = name


def _event_rows(event: AlertEvent) -> list[list[str]]:
    """Each line of a note stays in its column, so that it cannot look like another event."""
    first, *others = (event.note or "").splitlines() or [""]
    header = [local_time(event.at), event.label, event.by]
    return [[*header, first], *(["", "", "", line] for line in others)]


def _row(change: Change) -> list[str]:
    remarks = (
        change.reason,
        "recovered" if change.recovered else None,
        None if change.confirmed else "unconfirmed",
    )
    remark = "".join(f" ({text})" for text in remarks if text)
    unit = change.unit or ""
    return [
        change.metric or "",
        *("" if v is None else show_quantity(v, unit) for v in (change.before, change.after)),
        "" if change.change is None else show_change(change.change),
        " ".join(
            show_change(value / change.before - 1) if change.before else show_quantity(value, unit)
            for value in change.reruns
        ),
        cell_label(change) + remark,
    ]
