"""The page of one alert: what changed, the evidence that the change is real, and its cause."""

import streamlit as st

from warpwatch.model.api.alert import Alert, Change
from warpwatch.model.labels import cell_label, short_device
from warpwatch.model.units import show_change
from warpwatch_dashboard import markup
from warpwatch_dashboard.charts.base import draw
from warpwatch_dashboard.charts.history import history_chart, legend
from warpwatch_dashboard.components import (
    badges,
    bisection,
    evidence,
    pickers,
    series_actions,
    triage,
)
from warpwatch_dashboard.components.alert_rows import alert_name, assigned_to, other_cells
from warpwatch_dashboard.components.result_diff import sentences
from warpwatch_dashboard.components.result_panel import opened_result
from warpwatch_dashboard.components.series_links import main_series
from warpwatch_dashboard.components.tables import MAX_ROWS, Column, table
from warpwatch_dashboard.markup import Content, dotted, heading, link, notice, quiet, show, tag
from warpwatch_dashboard.session import url
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.labels import first_line, metric_name, quantity

_SHORT_HISTORY, _LONG_HISTORY = 60, 1000
"""How many results the chart shows. It shows more if the alert's result is not among the first."""
_WHOLE_HISTORY = 5000


def show_alert(alert_id: int) -> None:
    client = api()
    alert = client.alert(alert_id, limit=MAX_ROWS + 1)  # The extra one shows if there are more.
    pickers.remember_project(alert.project)
    _show_title(alert)
    left, right = st.columns([7, 3], gap="medium")
    if alert.changes:
        with left:
            _show_history(alert)
    with right if alert.changes else left:
        show(tag("span.name", "Triage"))
        triage.triage_controls(alert)
        triage.assignment_controls(alert)
        triage.event_log(alert)
    opened_result()
    series_actions.retire_silent_cells(alert)
    if alert.changes:
        bisection.alert_bisection(alert)
        evidence.show_evidence(alert)
        proof = f"{alert.proof[0].upper()}{alert.proof[1:]}." if alert.proof else None
        heading("Is it real?", proof)
        table(
            f"alert-{alert_id}",
            _columns(alert),
            alert.changes,
            has_more=len(alert.changes) > MAX_ROWS,
            csv_rows=lambda: client.alert(alert_id).changes,
        )
    command, hint = alert.explanation.reproduce, alert.explanation.reproduce_hint
    if command or hint:
        heading("Reproduce it")
        show(command and markup.copyable(command), hint and tag("p.faint", hint))


def _show_title(alert: Alert) -> None:
    kind = "A faulty machine, seen" if alert.kind == "machine" else alert.kind.capitalize()
    subject = f"{kind} in {alert_name(alert)}" if alert.benchmarks else alert.summary
    muted = [" until ", badges.when(alert.muted_until)] if alert.muted_until else None
    untracked = "" if alert.tracked else ", which is not tracked"
    details = dotted(
        [badges.state(alert.state), muted],
        badges.state("ok", "confirmed") if alert.confirmed else badges.state("unconfirmed"),
        assigned_to(alert),
        f"alert {alert.id}",
        alert.project,
        [badges.job_link(alert.job), untracked] if alert.job else None,
        badges.when(alert.created_at),
        link("All alerts", "alert"),
    )
    show(
        tag("h1.title", subject, " ", badges.alert_change(alert), other_cells(alert)),
        tag("p.lead", alert.summary) if alert.benchmarks else None,
        tag("p.faint", details),
    )
    if alert.cause:
        has_culprit = alert.explanation.bisection and alert.explanation.bisection.culprit
        opening = "Likely cause: " if alert.benchmarks and not has_culprit else "Cause: "
        diff = alert.explanation.diff
        show(
            notice(
                "busy",
                tag("b", opening),
                alert.cause,
                sentences(diff.sentences[:1]) if diff else None,
            )
        )


def _show_history(alert: Alert) -> None:
    """Shows a menu of the alert's cells, and the history of the selected cell."""
    changes = {f"{c.result or c.before_result}-{c.series or 0}": c for c in alert.changes}
    options = {key: _change_label(change) for key, change in changes.items()}
    change = changes[url.select("Cell", "cell", options, width="stretch", show_single=True)]
    if len(alert.changes) > MAX_ROWS:
        note = f"The menu has the {len(changes)} worst changes."
        show(quiet(note, " The download of the table below has them all."))
    if not (series := change.series or main_series(alert.project, change)):
        show(quiet("This cell has no history."))
        return
    history = api().history(series, limit=_SHORT_HISTORY)
    results = {point.result for point in history.points} | {f.result for f in history.failures}
    if change.result and change.result not in results and history.more:
        history = api().history(series, limit=_LONG_HISTORY)
    size = "" if change.change is None else f": {show_change(change.change)}"
    marked = (change.result, f"this alert{size}")
    drawing = history_chart({cell_label(change): history}, marked=marked, opened=url.open_result())
    draw(drawing, "history")
    count = len(history.points) + len(history.failures)
    cut = quiet(f"The latest {count:,} results.") if history.more else None
    show(legend(drawing, cut, link("Whole history", "series", id=series, last=_WHOLE_HISTORY)))


def _change_label(change: Change) -> str:
    size = None if change.change is None else show_change(change.change)
    parts = [size, change.metric, cell_label(change), short_device(change.device)]
    return " · ".join(filter(None, parts))


def _columns(alert: Alert) -> list[Column[Change]]:
    has_many_devices = len({change.device for change in alert.changes}) > 1
    return [
        Column("Cell", lambda change: badges.cell_link(change, change.result), "long"),
        Column("Device", lambda change: short_device(change.device) if has_many_devices else None),
        Column("Metric", lambda change: metric_name(change.metric or "")),
        Column("Before", _before, "number"),
        Column("After", lambda change: quantity(change.after, change.unit), "number"),
        Column("Change", lambda change: badges.change(change.change, change.better), "number"),
        Column("Re-runs", lambda c: dotted(*(quantity(value, c.unit) for value in c.reruns))),
        Column("Note", _note, "long"),
    ]


def _before(change: Change) -> Content:
    text = quantity(change.before, change.unit) or "ran"
    return link(text, "result", id=change.before_result) if change.before_result else text


def _note(change: Change) -> Content:
    recovered = badges.state("ok", "recovered") if change.recovered else None
    unconfirmed = None if change.confirmed else badges.state("unconfirmed")
    return dotted(recovered, unconfirmed, first_line(change.reason))
