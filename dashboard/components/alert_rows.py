"""A list of alerts. Each row has the size of the change, the cell, a sparkline and the cause."""

from collections.abc import Mapping, Sequence
from itertools import islice

from markupsafe import Markup

from warpwatch.model.api.alert import KINDS, Alert, Change
from warpwatch.model.api.job import StoredJob
from warpwatch.model.units import show_count
from warpwatch_dashboard import theme
from warpwatch_dashboard.charts.sparkline import sparkline
from warpwatch_dashboard.markup import Content, badge, link, quiet, tag
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.viewmodels.labels import first_line
from warpwatch_dashboard.viewmodels.night_summary import is_raised_by, worst_cell_name

from . import badges

_MAX_SPARKLINES = 100
"""The API's limit for one request."""


def latest_alerts(count: int, **filters: object) -> list[Alert]:
    return list(islice(api().alerts(limit=count, **filters), count))


def fetch_sparklines(alerts: Sequence[Alert]) -> dict[int | None, list[float]]:
    """Returns the values of the sparklines of `alerts`, by series id, in one request."""
    changes = map(_plotted_change, alerts)
    ids = dict.fromkeys(change.series for change in changes if change and change.series)
    lines = api().sparklines(list(ids)[:_MAX_SPARKLINES]).sparklines if ids else []
    return {line.series: line.values for line in lines}


def alert_rows(
    alerts: Sequence[Alert],
    sparklines: Mapping[int | None, Sequence[float]] | None = None,
    *,
    with_project: bool = False,
    new_jobs: Sequence[StoredJob] = (),
) -> Markup:
    """Returns the list. An alert that one of `new_jobs` raised or confirmed is marked as new."""
    lines = fetch_sparklines(alerts) if sparklines is None else sparklines
    rows = (_row(alert, lines, with_project, is_raised_by(alert, new_jobs)) for alert in alerts)
    return tag("div.rows", rows)


def alert_name(alert: Alert) -> str:
    return worst_cell_name(alert) or alert.summary


def other_cells(alert: Alert) -> Content:
    """Returns text such as ` and 8 more cells`, to follow the alert's name."""
    return quiet(f" and {show_count(alert.cells - 1, 'more cell')}") if alert.cells > 1 else None


def assigned_to(alert: Alert) -> Content:
    """Returns text such as `assigned to ada`. The name links to that person's alerts."""
    name = alert.assignee
    return ["assigned to ", link(name, "alert", assignee=name)] if name else None


def _plotted_change(alert: Alert) -> Change | None:
    """Returns the worst change that has a series."""
    return next((change for change in alert.changes if change.series), None)


def _row(
    alert: Alert, lines: Mapping[int | None, Sequence[float]], with_project: bool, is_new: bool
) -> Markup:
    kind, change = KINDS[alert.kind], _plotted_change(alert)
    size = badges.alert_change(alert) if kind.shows_change and alert.change else None
    colour = theme.BETTER if kind.tone == "better" else theme.WORSE
    image = sparkline(lines.get(change.series, []), change.unit or "", colour) if change else None
    cause_label = quiet("Likely cause: " if alert.cells else "Cause: ")
    description = [
        tag("span.name", link(alert_name(alert), "alert", id=alert.id)),
        other_cells(alert),
        quiet(" in ", alert.project) if with_project else None,
        [" ", badge("new", "busy")] if is_new else None,
        [" ", badges.state(alert.state)] if alert.state != "open" else None,
        None if alert.confirmed else [" ", badges.state("unconfirmed")],
        quiet(" · ", assigned_to(alert)) if alert.assignee else None,
        tag("div", alert.summary) if alert.benchmarks else None,
        tag("div", cause_label, first_line(alert.cause, 240)) if alert.cause else None,
    ]
    return tag(
        "div.row",
        tag("div.size", size or tag(f"span.toned.{kind.tone}", kind.badge)),
        tag("div", description),
        tag("div", image),
        tag("div.aside.faint", f"alert {alert.id}", tag("br"), badges.ago(alert.created_at)),
    )
