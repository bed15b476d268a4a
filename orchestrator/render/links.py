"""Builds links to the dashboard's pages, for notifications, comments and the terminal."""

import re

from warpwatch.model.api.comparison import Comparison
from warpwatch_orchestrator.model.message import Message


def to_alert(dashboard: str, alert: int) -> str:
    return f"{dashboard}/alert?id={alert}"


def to_job(dashboard: str, job: int) -> str:
    return f"{dashboard}/jobs?job={job}"


def to_comparison(dashboard: str, comparison: Comparison) -> str:
    """The Compare page, for a job against another or the baseline. Otherwise B's job's page."""
    a, b = comparison.a, comparison.b
    assert b.job is not None
    if b.kind != "job":
        return to_job(dashboard, b.job)
    return f"{dashboard}/compare?a={a.job or 'baseline'}&b={b.job}"


def labels_in(message: Message, dashboard: str | None) -> dict[str, str]:
    """A label such as "Alert 7" for each line of the body that is one of warpwatch's own links.

    Only such lines become real links, so a user's name or note cannot link to another site.
    """
    lines = message.body.split("\n")
    labels = {line: message.links.get(line) or _label_of(line, dashboard) for line in lines}
    return {line: label for line, label in labels.items() if label}


def _label_of(line: str, dashboard: str | None) -> str | None:
    pattern = rf"{re.escape(dashboard or '')}/(?:(?P<alert>alert\?id)|jobs\?job)=(?P<id>[0-9]+)"
    if not (dashboard and (match := re.fullmatch(pattern, line))):
        return None
    return f"{'Alert' if match['alert'] else 'Job'} {match['id']}"
