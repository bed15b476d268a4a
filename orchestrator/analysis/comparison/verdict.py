"""Combines the rows of a comparison into one verdict, with a sentence that gives the reason."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import geometric_mean
from typing import TypeVar

from warpwatch.model.api.alert import Alert, Verdict
from warpwatch.model.api.comparison import (
    COMPARED,
    OUTCOMES,
    UNCHANGED,
    Comparison,
    ComparisonRow,
    Mean,
    Side,
)
from warpwatch.model.units import magnitude, show_count
from warpwatch_orchestrator.model.metric_rules import TIMES

from .rows import JudgedRow

AnyRow = ComparisonRow | JudgedRow
Row = TypeVar("Row", bound=AnyRow)

_WORST_FIRST: tuple[Verdict, ...] = ("fail", "no verdict", "pass")
_PHRASES = {
    "failed": ("cell failed", "cells failed"),
    "worse": ("value is worse", "values are worse"),
    "missing": ("result of A is missing from B", "results of A are missing from B"),
    "unclear": ("value may be worse", "values may be worse"),
    "incomparable": ("value cannot be compared", "values cannot be compared"),
}


def build_comparison(
    a: Side,
    b: Side,
    rows: Sequence[ComparisonRow],
    alerts: Sequence[Alert] = (),
    job_verdict: Verdict | None = None,
) -> Comparison:
    """The finished comparison, with its rows sorted. See `summarize`."""
    return replace(summarize(a, b, rows, alerts, job_verdict), rows=worst_first(rows))


def summarize(
    a: Side,
    b: Side,
    rows: Sequence[AnyRow],
    alerts: Sequence[Alert] = (),
    job_verdict: Verdict | None = None,
) -> Comparison:
    """The comparison that these rows give, without the rows.

    `job_verdict` is B's own verdict against the baseline. The comparison's is never better.
    """
    by_outcome = Counter(row.outcome for row in rows)
    counts: dict[str, int] = {outcome: by_outcome[outcome] for outcome in OUTCOMES}
    has_drifted = any(alert.kind == "drift" for alert in alerts)
    verdict, reason = _verdict(a, b, rows, job_verdict, has_drifted)
    return Comparison(verdict, reason, a, b, counts, list(_means(rows)), [], list(alerts))


def worst_first(rows: Sequence[Row]) -> list[Row]:
    """Sorts the worst and largest rows first. Unchanged values stay in the job's order."""
    return sorted(rows, key=_sort_key)


def verdict_of(rows: Sequence[AnyRow]) -> Verdict:
    """The verdict that these rows give when both jobs are done."""
    done = Side("job", "", [])
    return _verdict(done, done, rows, None)[0]


def _verdict(
    a: Side,
    b: Side,
    rows: Sequence[AnyRow],
    job_verdict: Verdict | None,
    has_drifted: bool = False,
) -> tuple[Verdict, str]:
    if job_verdict == "fail":
        from_alerts = f"Job {b.job} confirmed a regression or a failure."
        return "fail", _count_sentence(rows, "fail") or from_alerts
    for side in (b, a):
        if side.status not in (None, "done"):
            return "no verdict", f"Job {side.job} is not done: its status is {side.status}."
    if reason := _count_sentence(rows, "fail"):
        return "fail", reason
    if not (compared := sum(row.outcome in COMPARED for row in rows)):
        if a.kind == "baseline":
            return "no verdict", "No value has a baseline yet: run the job on the tracked branch."
        return "no verdict", "A and B have no values that can be compared."
    if reason := _count_sentence(rows, "no verdict"):
        return "no verdict", reason
    if job_verdict == "no verdict":
        return "no verdict", (
            f"Job {b.job} has a slowdown or a failure that is unconfirmed, "
            "or that the machine caused."
        )
    values = f"{show_count(compared, 'value')} compared"
    if has_drifted:
        return "pass", (
            f"Nothing is worse than its baseline ({values}), "
            "but some values have gradually got worse over several runs."
        )
    return "pass", f"Nothing is worse ({values})."


def _count_sentence(rows: Sequence[AnyRow], verdict: Verdict) -> str | None:
    """A sentence that counts the rows with this verdict, or None if there are none."""
    counts = Counter[str](row.outcome for row in rows if row.verdict == verdict)
    parts = [
        f"{count:,} {singular if count == 1 else plural}"
        for outcome, (singular, plural) in _PHRASES.items()
        if (count := counts[outcome])
    ]
    return f"{', and '.join(parts)}." if parts else None


def _sort_key(row: AnyRow) -> tuple[int, int, float]:
    size = 0.0
    if row.outcome in COMPARED and row.outcome not in UNCHANGED:
        size = math.inf if row.change is None else magnitude(row.change)
    return _WORST_FIRST.index(row.verdict), OUTCOMES.index(row.outcome), -size


def _means(rows: Sequence[AnyRow]) -> Iterator[Mean]:
    for metric in TIMES:
        changes = (row.change for row in rows if row.metric == metric)
        if ratios := [1 + change for change in changes if change is not None and change > -1]:
            yield Mean(metric, geometric_mean(ratios) - 1, len(ratios))
