"""The fields that a JSON webhook gets besides a message's text."""

from collections.abc import Sequence
from typing import Literal

from warpwatch.model.api.alert import Alert
from warpwatch.model.json_encoding import as_json
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.render import links

Event = Literal["digest", "bisection", "assignment", "test"]

MAX_ALERTS = 100
_ALERT_FIELDS = (
    *("id", "kind", "state", "confirmed", "project", "job", "assignee", "summary", "cause"),
    *("benchmarks", "change", "cells", "changes"),
)


def webhook_data(
    event: Event,
    project: str | None,
    job: int | None = None,
    alerts: Sequence[Alert] = (),
    dashboard: str | None = None,
) -> dict[str, Json]:
    return {
        "event": event,
        "project": project,
        "job": job,
        "alerts": [_alert_data(alert, dashboard) for alert in alerts[:MAX_ALERTS]],
        "alert_count": len(alerts),
    }


def _alert_data(alert: Alert, dashboard: str | None) -> Json:
    """The fields have the names and the values that they have in the API."""
    explanation, bisection = alert.explanation, alert.explanation.bisection
    return as_json(
        {
            **{name: getattr(alert, name) for name in _ALERT_FIELDS},
            "commits": explanation.commits,
            "culprit": bisection.culprit if bisection else None,
            "reproduce": explanation.reproduce,
            "reproduce_hint": explanation.reproduce_hint,
            "link": links.to_alert(dashboard, alert.id) if dashboard else None,
        }
    )
