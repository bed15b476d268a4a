"""Builds the rows of a comparison from pairs of cells."""

from collections.abc import Iterator
from typing import Any

from warpwatch.model.api.comparison import ComparisonRow, RowOutcome
from warpwatch.model.result import has_failed
from warpwatch_orchestrator.model.metric_rules import RULES, TIMES, rank_of

from .intervals import Estimate
from .measured_cells import CellPair, MeasuredCell, Reading


def metrics_of(pair: CellPair) -> Iterator[tuple[str | None, Reading | None, Reading | None]]:
    """One item for each row of the pair: the metric, A's reading and B's reading."""
    a, b = (cell.readings if cell else {} for cell in pair)
    metrics = sorted({*a, *b}, key=rank_of)
    if not metrics:
        yield None, None, None
    # If B has no values, one row for the whole cell is enough.
    for metric in metrics if b else metrics[:1]:
        yield metric, a.get(metric), b.get(metric)


def compared_row(
    pair: CellPair,
    metric: str,
    estimate: Estimate,
    sigmas: float,
    outcome: RowOutcome,
    note: str | None,
) -> ComparisonRow:
    """The row of a metric that has two values. An unclear row passes if it cannot be worse."""
    verdict = "fail" if outcome == "worse" else "pass"
    if outcome == "unclear" and estimate.may_be_worse(sigmas):
        verdict = "no verdict"
    return _row(
        pair,
        outcome,
        verdict=verdict,
        metric=metric,
        unit=pair.cell.readings[metric].unit,
        before=estimate.before,
        after=estimate.after,
        change=estimate.change,
        interval=estimate.interval(sigmas),
        note=note,
    )


def uncompared_row(
    pair: CellPair, metric: str | None, a: Reading | None, b: Reading | None
) -> ComparisonRow:
    """The row of a metric that lacks a value on one side, or whose two values differ in method."""
    reading = b or a
    values: dict[str, Any] = {
        "metric": metric,
        "unit": reading.unit if reading else None,
        "before": a.value if a else None,
        "after": b.value if b else None,
    }
    if pair.b and has_failed(pair.b):
        return _row(pair, "failed", verdict="fail", note=_why_no_value(pair.b), **values)
    if a and b:
        verdict = "no verdict" if metric == "gpu_time" else "pass"
        in_a, in_b = a.method or "uncached", b.method or "uncached"
        note = f"measured by different methods: {in_a} in A, {in_b} in B"
        return _row(pair, "incomparable", verdict=verdict, note=note, **values)
    if a and pair.b and pair.b.readings:
        verdict = "no verdict" if metric in TIMES or metric not in RULES else "pass"
        return _row(pair, "missing", verdict=verdict, note="B lacks this metric", **values)
    if a:
        note = _why_no_value(pair.b) if pair.b else "B lacks this cell"
        return _row(pair, "missing", verdict="no verdict", note=note, **values)
    if pair.a and has_failed(pair.a):
        return _row(pair, "failed before", note=_why_no_value(pair.a), **values)
    if b:
        return _row(pair, "new", **values)
    return _row(pair, "skipped", note=_why_no_value(pair.cell), **values)


def _row(pair: CellPair, outcome: RowOutcome, metric: str | None, **rest: Any) -> ComparisonRow:
    a, b = (cell.readings.get(metric or "") if cell else None for cell in pair)
    return ComparisonRow(
        **pair.cell.key_fields(),
        outcome=outcome,
        metric=metric,
        result=pair.b.result if pair.b else None,
        before_result=pair.a.result if pair.a else None,
        series=b.series if b else None,
        before_series=a.series if a else None,
        **rest,
    )


def _why_no_value(cell: MeasuredCell) -> str:
    if cell.xfail:
        return f"known failure: {cell.xfail}"
    if cell.status == "ok":
        return "it ran, but has no metric that can be compared"
    return f"{cell.status}: {cell.reason}" if cell.reason else cell.status
