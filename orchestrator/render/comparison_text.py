"""The pieces of text that all formats of a comparison share.

Each piece is one line that is safe to print. It is not yet escaped for Markdown or XML.
"""

from collections.abc import Iterator, Sequence

from warpwatch.model.api.alert import Alert
from warpwatch.model.api.comparison import UNCHANGED, Comparison, ComparisonRow, Side
from warpwatch.model.axis_values import show_params
from warpwatch.model.labels import commit_label, printable
from warpwatch.model.units import show_count, show_percent, show_quantity
from warpwatch_orchestrator.analysis.explanation.phrases import evidence

FIGURES = ("A", "B", "change", "95% interval")

_HIDDEN_BY_DEFAULT = (*UNCHANGED, "skipped")


def one_line(text: str, max_length: int | None = None) -> str:
    """The text with line breaks and control characters escaped, cut to `max_length` characters."""
    line = text if text.isprintable() else printable(text).replace("\n", "\\n")
    return line if max_length is None or len(line) <= max_length else f"{line[: max_length - 1]}…"


def rows_to_show(comparison: Comparison, *, everything: bool) -> Sequence[ComparisonRow]:
    return [row for row in comparison.rows if everything or row.outcome not in _HIDDEN_BY_DEFAULT]


def show_side(side: Side) -> str:
    if side.kind == "baseline":
        return one_line(f"the tracked baseline · {side.project}")
    title = f"variant {side.variant} of job {side.job}" if side.variant else f"job {side.job}"
    source = " on ".join(filter(None, [commit_label(side.commit, side.tags), side.branch]))
    parts = [title, side.project, source + (", modified" if side.dirty else ""), *side.devices]
    return one_line(" · ".join(filter(None, parts)))


def show_cell(row: ComparisonRow, comparison: Comparison) -> str:
    """The row's cell, without default values and without what the sides already show."""
    a, b = comparison.a, comparison.b
    parts = [
        row.benchmark,
        show_params(row.params),
        row.mode,
        row.cache if row.cache != "cold" else None,
        row.variant if row.variant != "default" and b.kind != "variant" else None,
        f"on {row.device}" if max(len(a.devices), len(b.devices)) > 1 else None,
    ]
    return one_line(" ".join(filter(None, parts)))


def show_figures(row: ComparisonRow) -> list[str]:
    """One text for each of `FIGURES`, empty where the row has no such number."""
    values = (row.before, row.after)
    interval = row.interval
    has_width = interval is not None and interval.low < interval.high
    return [
        *("" if v is None else one_line(show_quantity(v, row.unit or "")) for v in values),
        "" if row.change is None else show_percent(row.change),
        f"{show_percent(interval.low)} to {show_percent(interval.high)}"
        if interval and has_width
        else "",
    ]


def show_explanations(
    rows: Sequence[ComparisonRow], comparison: Comparison
) -> list[tuple[str, str]]:
    """Each distinct explanation of these rows, with the first cell that it is about."""
    cells: dict[str, str] = {}
    for row in rows:
        if row.explanation:
            cells.setdefault(one_line(" ".join(row.explanation)), show_cell(row, comparison))
    return [(cell, text) for text, cell in cells.items()]


def show_totals(comparison: Comparison) -> Iterator[str]:
    if counts := [f"{count:,} {name}" for name, count in comparison.counts.items() if count]:
        yield f"{show_count(sum(comparison.counts.values()), 'row')}: {', '.join(counts)}."
    means = [
        f"{mean.metric} {show_percent(mean.change)} over {show_count(mean.rows, 'cell')}"
        for mean in comparison.means
        if mean.rows > 1
    ]
    if means:
        yield f"Geometric mean: {', '.join(means)}."


def show_evidence(alert: Alert) -> Iterator[tuple[str, str]]:
    if alert.cause:
        yield "cause", one_line(alert.cause)
    for label, line in evidence(alert):
        yield label, one_line(line)
