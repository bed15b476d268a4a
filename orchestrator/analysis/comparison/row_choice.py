"""Chooses the rows of a comparison that a caller asked for."""

from collections.abc import Sequence
from dataclasses import replace

from warpwatch.model.api.comparison import Comparison, RowOutcome

from .rows import JudgedRow


def with_chosen_rows(
    summary: Comparison,
    rows: Sequence[JudgedRow],
    outcomes: Sequence[RowOutcome] = (),
    limit: int | None = None,
    *,
    largest_first: bool = False,
) -> Comparison:
    """Adds the first `limit` rows that have one of `outcomes`. By default, it adds all."""
    wanted = [row for row in rows if row.outcome in outcomes] if outcomes else rows
    if largest_first:
        wanted = sorted(wanted, key=_size, reverse=True)
    records = [row.as_record() for row in wanted[:limit]]
    return replace(summary, rows=records, more=len(records) < len(wanted))


def _size(row: JudgedRow) -> float:
    """The size of a row's change as a ratio, so that halving and doubling are equally large."""
    if row.change is None or not (row.before and row.after):
        return 0
    return max(row.after / row.before, row.before / row.after)
