"""Adds the tags that commits have now to alerts, which were stored without them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from warpwatch.model.api.alert import Alert
from warpwatch.model.labels import TagsByCommit, with_commit_labels
from warpwatch_orchestrator.store.jobs.bisection_tags import commits_of_bisection, tagged_bisection
from warpwatch_orchestrator.store.projects.tags import tags_in_projects


def tagged_alerts(connection: Connection, alerts: Sequence[Alert]) -> list[Alert]:
    wanted = ((alert.project, sha) for alert in alerts for sha in _commits_of(alert))
    tags = tags_in_projects(connection, wanted)
    return [
        _tagged(alert, tags[alert.project]) if alert.project in tags else alert for alert in alerts
    ]


def _commits_of(alert: Alert) -> Iterator[str | None]:
    explanation = alert.explanation
    if explanation.commits:
        yield from (explanation.commits.good, explanation.commits.bad)
    if explanation.control:
        yield explanation.control.merge_base
    if explanation.bisection:
        yield from commits_of_bisection(explanation.bisection)


def _tagged(alert: Alert, all_tags: TagsByCommit) -> Alert:
    tags = {sha: all_tags[sha] for sha in _commits_of(alert)}
    explanation = alert.explanation
    if commits := explanation.commits:
        commits = replace(commits, good_tags=tags[commits.good], bad_tags=tags[commits.bad])
    if control := explanation.control:
        control = replace(control, merge_base_tags=tags[control.merge_base])
    if bisection := explanation.bisection:
        bisection = tagged_bisection(bisection, tags)
    explanation = replace(explanation, commits=commits, control=control, bisection=bisection)
    cause = alert.cause and with_commit_labels(alert.cause, tags)
    return replace(alert, explanation=explanation, cause=cause)
