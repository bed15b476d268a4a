"""Prints a comparison on the terminal."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from warpwatch.model.api.comparison import Comparison, ComparisonRow
from warpwatch.model.units import show_count
from warpwatch_orchestrator.analysis.explanation.phrases import heading

from . import comparison_text as shared
from .terminal import join_blocks

_Line = tuple[str, str]
"""A line's text and its style."""

_COLOURS = {"pass": "green", "fail": "red", "no verdict": "yellow"}
_COLUMNS = ("", "cell", "metric", *shared.FIGURES)
# A longer name shifts the rest of its own line, instead of widening the column for every row.
_MAX_COLUMN_WIDTH = 72
_MAX_NOTE_LENGTH = 300


def print_table(console: Console, comparison: Comparison, *, everything: bool) -> None:
    rows = shared.rows_to_show(comparison, everything=everything)
    sides = {"A": comparison.a, "B": comparison.b}
    blocks = [
        [(f"{name}: {shared.show_side(side)}", "") for name, side in sides.items()],
        list(_rows(rows, comparison)) if rows else [],
        list(_explanations(rows, comparison)),
        list(_alerts(comparison)),
        list(_totals_and_verdict(comparison, len(comparison.rows) - len(rows))),
    ]
    lines = join_blocks(blocks, ("", ""))
    # Rich's own tables take many seconds for 10,000 cells, so the lines are written directly.
    segments = (
        segment
        for text, style in lines
        for segment in (Segment(text, Style.parse(style) if style else None), Segment.line())
    )
    console.print(Segments(segments), soft_wrap=True)


def _rows(rows: Sequence[ComparisonRow], comparison: Comparison) -> Iterator[_Line]:
    table = [
        [r.outcome, shared.show_cell(r, comparison), r.metric or "", *shared.show_figures(r)]
        for r in rows
    ]
    widths = [
        min(max(map(cell_len, column)), _MAX_COLUMN_WIDTH)
        for column in zip(_COLUMNS, *table, strict=True)
    ]
    yield _aligned(_COLUMNS, widths), "dim"
    for row, texts in zip(rows, table, strict=True):
        note = shared.one_line(row.note or "", _MAX_NOTE_LENGTH)
        is_plain = row.verdict == "pass" and row.outcome != "better"
        line = f"{_aligned(texts, widths)}  {note}".rstrip()
        yield line, "" if is_plain else _COLOURS[row.verdict]


def _aligned(texts: Sequence[str], widths: Sequence[int]) -> str:
    gaps = (" " * (width - cell_len(text)) for text, width in zip(texts, widths, strict=True))
    return "  ".join(
        gap + text if name in shared.FIGURES else text + gap
        for name, text, gap in zip(_COLUMNS, texts, gaps, strict=True)
    )


def _explanations(rows: Sequence[ComparisonRow], comparison: Comparison) -> Iterator[_Line]:
    if not comparison.alerts:  # The alerts' evidence has the same sentences.
        for cell, text in shared.show_explanations(rows, comparison):
            yield cell, "bold"
            yield f"  {text}", ""


def _alerts(comparison: Comparison) -> Iterator[_Line]:
    for alert in comparison.alerts:
        yield f"{heading(alert)}: {shared.one_line(alert.summary)}", "bold"
        for label, line in shared.show_evidence(alert):
            yield f"  {label:<9}  {line}", ""


def _totals_and_verdict(comparison: Comparison, hidden: int) -> Iterator[_Line]:
    for line in shared.show_totals(comparison):
        yield line, ""
    if hidden:
        yield f"--all also shows the {show_count(hidden, 'unchanged or skipped row')}.", "dim"
    verdict = comparison.verdict
    yield f"{verdict.capitalize()}. {comparison.reason}", f"bold {_COLOURS[verdict]}"
