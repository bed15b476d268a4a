"""Sentences that say what was done to series. The commands and the dashboard share them."""

from collections.abc import Sequence

from .api.alert import ENDED
from .api.series_changes import Joins, Retirement
from .units import show_count

_MAX_ALERTS = 10


def describe_retirement(done: Retirement, *, retires: bool) -> list[str]:
    verb, past, change = (
        ("retire", "Retired", "close") if retires else ("restore", "Restored", "reopen")
    )
    opening = f"Would {verb}" if done.dry_run else past
    sentences = [f"{opening} {done.count:,} series in the project {done.project}."]
    if done.unchanged:
        state = "already retired" if retires else "not retired"
        sentences.append(f"{done.unchanged:,} {'was' if done.unchanged == 1 else 'were'} {state}.")
    if done.alerts:
        opening = f"Would {change}" if done.dry_run else "Closed" if retires else "Reopened"
        sentences.append(f"{opening} {_alerts(done.alerts)}.")
    if done.shared_alerts:
        opening = "Still open for other series" if retires else "Open, and with these series again"
        sentences.append(f"{opening}: {_alerts(done.shared_alerts)}.")
    return sentences


def describe_joins(done: Joins, *, joins: bool) -> list[str]:
    verb = "join" if joins else "unjoin"
    opening = f"Would {verb}" if done.dry_run else f"{verb.capitalize()}ed"
    pairs = show_count(done.count, "pair")
    sentences = [
        f"{opening} {pairs} of cells in the project {done.project}, with all their metrics."
    ]
    if done.skipped_count:
        sentences.append(f"Left out {show_count(done.skipped_count, 'cell')}.")
    sentences += done.notes
    for alert in done.alerts[:_MAX_ALERTS]:
        kind = (
            alert.kind if alert.confirmed or alert.state in ENDED else f"unconfirmed {alert.kind}"
        )
        sentences.append(f"Alert {alert.id} ({kind}) is {alert.state}: {alert.summary}.")
    if (rest := len(done.alerts) - _MAX_ALERTS) > 0:
        sentences.append(f"{show_count(rest, 'more alert')} changed.")
    return sentences


def _alerts(ids: Sequence[int]) -> str:
    rest = len(ids) - _MAX_ALERTS
    listed = ", ".join(map(str, ids[:_MAX_ALERTS])) + (f" and {rest:,} more" if rest > 0 else "")
    return f"alert{'s' if len(ids) > 1 else ''} {listed}"
