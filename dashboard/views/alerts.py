"""The Alerts page: a filtered list of alerts. With `id` in the URL, it shows that one alert."""

from warpwatch.model.api.alert import KINDS
from warpwatch_dashboard.components import pickers
from warpwatch_dashboard.components.alert_rows import NEEDS_ATTENTION, alert_rows, latest_alerts
from warpwatch_dashboard.components.tables import MAX_ROWS, download
from warpwatch_dashboard.markup import quiet, show, title
from warpwatch_dashboard.session import url
from warpwatch_dashboard.session.visitor import api
from warpwatch_dashboard.views.alert import show_alert

_STATES = {"waiting": "Open or acknowledged", "all": "All"} | {
    name: name.capitalize()
    for name in (*NEEDS_ATTENTION, "muted", "expected", "fixed", "withdrawn")
}
_KINDS = {"": "All"} | {str(kind): kind.capitalize() for kind in KINDS}
_CSV_FIELDS = ["id", "created_at", "project", "kind", "state", "confirmed", "job", "benchmarks"]
_CSV_FIELDS += ["cells", "change", "summary", "cause"]


def page() -> None:
    if alert_id := url.use_id("id"):
        show_alert(alert_id)
        return
    title("Alerts", "Newest first. The alerts of an ad hoc job are on that job's page.")
    with pickers.controls():
        project = pickers.filter_by_project()
        state = url.select("State", "state", _STATES, width=220)
        kind = url.select("Kind", "kind", _KINDS)
    states = {"waiting": NEEDS_ATTENTION, "all": None}.get(state, state)
    filters = {"project": project, "state": states, "kind": kind or None}
    if not (alerts := latest_alerts(MAX_ROWS + 1, **filters)):
        show(quiet("No alert matches these filters."))
        return
    show(alert_rows(alerts[:MAX_ROWS], with_project=len({alert.project for alert in alerts}) > 1))
    client, is_cut = api(), len(alerts) > MAX_ROWS
    remark = f"Showing the latest {MAX_ROWS}. The download has them all." if is_cut else None
    download("alerts", lambda: client.alerts(**filters), remark, _CSV_FIELDS)
