"""The Alerts page: a filtered list of alerts. With `id` in the URL, it shows that one alert."""

from typing import get_args

import streamlit as st

from warpwatch.model.api.alert import KINDS, NEEDS_ATTENTION, AlertState
from warpwatch_dashboard.components import pickers
from warpwatch_dashboard.components.alert_rows import alert_rows, latest_alerts
from warpwatch_dashboard.components.tables import MAX_ROWS, download
from warpwatch_dashboard.markup import quiet, show, title
from warpwatch_dashboard.session import sign_in, url, visitor
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.views.alert import show_alert

_STATES = {"waiting": "Open or acknowledged", "all": "All"} | {
    name: name.capitalize() for name in get_args(AlertState)
}
_KINDS = {"": "All"} | {str(kind): kind.capitalize() for kind in KINDS}
_CSV_FIELDS = ["id", "created_at", "project", "kind", "state", "confirmed", "job", "benchmarks"]
_CSV_FIELDS += ["cells", "change", "summary", "cause", "assignee"]


def page() -> None:
    if alert_id := url.use_id("id"):
        show_alert(alert_id)
        return
    title("Alerts", "Newest first. The alerts of an ad hoc job are on that job's page.")
    with pickers.controls():
        project = pickers.filter_by_project()
        state = url.select("State", "state", _STATES, width=220)
        kind = url.select("Kind", "kind", _KINDS)
        assignee = None if url.get("mine") == "1" else _select_assignee()
        is_mine = url.toggle("Mine", "mine")
    if is_mine:
        if not (user := visitor.signed_in()):
            show("Sign in to see the alerts that are assigned to you.")
            with st.container(width=460):
                sign_in.ask_for_token("report", visitor.sign_in)
            return
        assignee = user.name
    states = {"waiting": NEEDS_ATTENTION, "all": None}.get(state, state)
    filters = {"project": project, "state": states, "kind": kind or None, "assignee": assignee}
    if not (alerts := latest_alerts(MAX_ROWS + 1, **filters)):
        show(quiet("No alert matches these filters."))
        return
    show(alert_rows(alerts[:MAX_ROWS], with_project=len({alert.project for alert in alerts}) > 1))
    client, is_cut = api(), len(alerts) > MAX_ROWS
    remark = f"Showing the latest {MAX_ROWS}. The download has them all." if is_cut else None
    download("alerts", lambda: client.alerts(**filters), remark, _CSV_FIELDS)


def _select_assignee() -> str | None:
    """Shows a menu only after a link has named an assignee, so that the filter can be removed."""
    named = url.get("assignee")
    options = {"": "Anyone"} | ({named: named} if named else {})
    return url.select("Assignee", "assignee", options) or None
