"""Formats a comparison as Markdown, for a comment on a pull request.

The comment starts with the verdict and the worst rows, with their explanations. The rest is folded.
A comparison may come from an untrusted report, so all of its free text must go through `code`.
"""

from collections.abc import Iterable, Sequence

from warpwatch.model.api.alert import Alert, Verdict
from warpwatch.model.api.comparison import Comparison, ComparisonRow
from warpwatch.model.units import show_count
from warpwatch_orchestrator.analysis.explanation.phrases import heading

from . import comparison_text as shared
from .markdown_text import code, fitting, folded, join, size, table_line

UNFINISHED = "The comparison did not finish. The CI job's log says why."

_LEADING_ROWS = 5
# GitHub accepts 65,536 characters, and GitLab a million. The rest is for the folds' own text.
_MAX_BYTES = 64_000
_MAX_ALERT_BYTES = 24_000
_MAX_NAME_LENGTH, _MAX_EXPLANATION_LENGTH = 80, 700
_HEAD = table_line(["outcome", "cell", "metric", *shared.FIGURES, "note"])
_ALIGNMENT = "|---|---|---|--:|--:|--:|--:|---|"


def as_markdown(
    comparison: Comparison, *, everything: bool, gate: str | None = None, footer: str = ""
) -> str:
    """`gate` is a name for the title. `footer` is Markdown, and is not escaped."""
    rows = shared.rows_to_show(comparison, everything=everything)
    leading, others = _split(rows)
    sides = {"A": comparison.a, "B": comparison.b}
    opening = [
        _title(comparison.verdict, gate),
        comparison.reason,
        _table(_row(row, comparison) for row in leading) if leading else "",
        "\n".join(map(_explanation, shared.show_explanations(leading, comparison))),
        " ".join(shared.show_totals(comparison)),
    ]
    ending = [
        _folded_alerts(comparison.alerts),
        "\n".join(f"- {name}: {code(shared.show_side(side))}" for name, side in sides.items()),
        footer,
    ]
    room = _MAX_BYTES - sum(map(size, [*opening, *ending]))
    noun = "more row" if leading else "row"
    return join([*opening, _folded_rows(others, noun, comparison, room), *ending])


def unfinished_as_markdown(gate: str | None, footer: str) -> str:
    """The comment for a comparison that ended in an error.

    It leaves out the error, which may quote a build's output: CI hides secrets only in its own log.
    """
    return join([_title("no verdict", gate), UNFINISHED, footer])


def _title(verdict: Verdict, gate: str | None) -> str:
    return f"### warpwatch {code(gate)}: {verdict}" if gate else f"### warpwatch: {verdict}"


def _explanation(cell_and_text: tuple[str, str]) -> str:
    cell, text = cell_and_text
    return f"- {code(cell)}: {code(text.replace('`', ''), _MAX_EXPLANATION_LENGTH)}"


def _split(rows: Sequence[ComparisonRow]) -> tuple[list[ComparisonRow], list[ComparisonRow]]:
    """The rows to show first, and the others. If all rows pass, the largest gains come first."""
    chosen = [index for index, row in enumerate(rows) if row.verdict != "pass"]
    chosen = chosen or [index for index, row in enumerate(rows) if row.outcome == "better"]
    leading = chosen[:_LEADING_ROWS]
    others = [row for index, row in enumerate(rows) if index not in leading]
    return [rows[index] for index in leading], others


def _folded_rows(
    rows: Sequence[ComparisonRow], noun: str, comparison: Comparison, room: int
) -> str:
    if not rows:
        return ""
    lines = fitting((_row(row, comparison) for row in rows), room)
    note = _omission_note(len(rows) - len(lines), "more row")
    return folded(show_count(len(rows), noun), [_table(lines), note])


def _folded_alerts(alerts: Sequence[Alert]) -> str:
    if not alerts:
        return ""
    blocks = fitting(map(_alert, alerts), _MAX_ALERT_BYTES)
    note = _omission_note(len(alerts) - len(blocks), "more alert")
    return folded(show_count(len(alerts), "alert"), [*blocks, note])


def _alert(alert: Alert) -> str:
    lines = (f"- {label}: {code(line)}" for label, line in shared.show_evidence(alert))
    return "\n".join([f"**{heading(alert)}:** {code(alert.summary)}", *lines])


def _table(lines: Iterable[str]) -> str:
    return "\n".join([_HEAD, _ALIGNMENT, *lines])


def _row(row: ComparisonRow, comparison: Comparison) -> str:
    before, after, change, interval = shared.show_figures(row)
    return table_line(
        [
            f"**{row.outcome}**" if row.verdict == "fail" else row.outcome,
            code(shared.show_cell(row, comparison)),
            # An imported metric's name and unit are users' text too.
            *(code(text, _MAX_NAME_LENGTH) for text in (row.metric or "", before, after)),
            change,
            interval,
            code(row.note or ""),
        ]
    )


def _omission_note(count: int, noun: str) -> str:
    return f"Left out for length: {show_count(count, noun)}. `--json` has all." if count else ""
