"""Builds the rows of a comparison from pairs of cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from warpwatch.model.api.alert import Verdict
from warpwatch.model.api.comparison import ComparisonRow, RowOutcome
from warpwatch.model.result import has_failed
from warpwatch_orchestrator.model.metric_rules import RULES, TIMES, rank_of

from .intervals import Estimate
from .measured_cells import CellPair, MeasuredCell, Reading


@dataclass(slots=True)
class JudgedRow:
    """What was decided about one metric of a pair. `ComparisonRow` describes the fields.

    That record takes longer to build than a row takes to judge, and most rows are only counted.
    """

    pair: CellPair
    outcome: RowOutcome
    verdict: Verdict = "pass"
    metric: str | None = None
    before: float | None = None
    after: float | None = None
    change: float | None = None
    note: str | None = None
    estimate: Estimate | None = None
    """With `sigmas`, it gives the row's interval."""
    sigmas: float = 0
    unit: str | None = None
    rounds: int | None = None
    explanation: list[str] | None = None

    def as_record(self) -> ComparisonRow:
        pair = self.pair
        a, b = (cell.readings.get(self.metric or "") if cell else None for cell in pair)
        return ComparisonRow(
            **pair.cell.key_fields(),
            outcome=self.outcome,
            verdict=self.verdict,
            metric=self.metric,
            unit=self.unit,
            before=self.before,
            after=self.after,
            change=self.change,
            interval=self.estimate.interval(self.sigmas) if self.estimate else None,
            note=self.note,
            rounds=self.rounds,
            explanation=self.explanation,
            result=pair.b.result if pair.b else None,
            before_result=pair.a.result if pair.a else None,
            series=b.series if b else None,
            before_series=a.series if a else None,
        )


def metrics_of(pair: CellPair) -> Iterator[tuple[str | None, Reading | None, Reading | None]]:
    """One item for each row of the pair: the metric, A's reading and B's reading."""
    a, b = pair.a.readings if pair.a else {}, pair.b.readings if pair.b else {}
    metrics = _in_order(*a, *b)
    if not metrics:
        yield None, None, None
    # If B has no values, one row for the whole cell is enough.
    for metric in metrics if b else metrics[:1]:
        yield metric, a.get(metric), b.get(metric)


@lru_cache(maxsize=1024)
def _in_order(*metrics: str) -> tuple[str, ...]:
    return tuple(sorted(set(metrics), key=rank_of))


def compared_row(
    pair: CellPair,
    metric: str,
    estimate: Estimate,
    sigmas: float,
    outcome: RowOutcome,
    note: str | None,
) -> JudgedRow:
    """The row of a metric that has two values. An unclear row passes if it cannot be worse."""
    verdict: Verdict = "fail" if outcome == "worse" else "pass"
    if outcome == "unclear" and estimate.may_be_worse(sigmas):
        verdict = "no verdict"
    values = estimate.before, estimate.after, estimate.change
    unit = pair.cell.readings[metric].unit
    return JudgedRow(pair, outcome, verdict, metric, *values, note, estimate, sigmas, unit)


def uncompared_row(
    pair: CellPair, metric: str | None, a: Reading | None, b: Reading | None
) -> JudgedRow:
    """The row of a metric that lacks a value on one side, or whose two values differ in method."""
    reading = b or a
    values: dict[str, Any] = {
        "metric": metric,
        "unit": reading.unit if reading else None,
        "before": a.value if a else None,
        "after": b.value if b else None,
    }
    if pair.b and has_failed(pair.b):
        return JudgedRow(pair, "failed", verdict="fail", note=_why_no_value(pair.b), **values)
    if a and b:
        verdict: Verdict = "no verdict" if metric == "gpu_time" else "pass"
        in_a, in_b = a.method or "uncached", b.method or "uncached"
        note = f"measured by different methods: {in_a} in A, {in_b} in B"
        return JudgedRow(pair, "incomparable", verdict=verdict, note=note, **values)
    if a and pair.b and pair.b.readings:
        verdict = "no verdict" if metric in TIMES or metric not in RULES else "pass"
        return JudgedRow(pair, "missing", verdict=verdict, note="B lacks this metric", **values)
    if a:
        note = _why_no_value(pair.b) if pair.b else "B lacks this cell"
        return JudgedRow(pair, "missing", verdict="no verdict", note=note, **values)
    if pair.a and has_failed(pair.a):
        return JudgedRow(pair, "failed before", note=_why_no_value(pair.a), **values)
    if b:
        return JudgedRow(pair, "new", **values)
    return JudgedRow(pair, "skipped", note=_why_no_value(pair.cell), **values)


def _why_no_value(cell: MeasuredCell) -> str:
    if cell.xfail:
        return f"known failure: {cell.xfail}"
    if cell.status == "ok":
        return "it ran, but has no metric that can be compared"
    return f"{cell.status}: {cell.reason}" if cell.reason else cell.status
