"""Chooses the rows of a comparison that a caller asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from heapq import nlargest

from warpwatch.model.api.comparison import CHANGED, Comparison, RowOutcome

from .rows import JudgedRow


@dataclass(frozen=True)
class RowChoice:
    """Which rows to return. By default, all."""

    limit: int | None = None
    """The maximum number of rows to return."""
    outcomes: Sequence[RowOutcome] = ()
    """Return only the rows with one of these outcomes."""
    largest_first: bool = False
    largest: int = 0
    """Also return this many of the largest changes, even if they are beyond `limit`."""


def with_chosen_rows(
    summary: Comparison, rows: Sequence[JudgedRow], choice: RowChoice
) -> Comparison:
    wanted = [row for row in rows if row.outcome in choice.outcomes] if choice.outcomes else rows
    if choice.largest_first:
        wanted = sorted(wanted, key=_size, reverse=True)
    chosen = list(wanted[: choice.limit])
    if choice.largest:
        changed = (index for index, row in enumerate(wanted) if row.outcome in CHANGED)
        largest = nlargest(choice.largest, changed, key=lambda index: _size(wanted[index]))
        chosen += [wanted[index] for index in sorted(largest) if index >= len(chosen)]
    return replace(
        summary, rows=[row.as_record() for row in chosen], more=len(chosen) < len(wanted)
    )


def _size(row: JudgedRow) -> float:
    """The size of a row's change as a ratio, so that halving and doubling are equally large."""
    if row.change is None or not (row.before and row.after):
        return 0
    return max(row.after / row.before, row.before / row.after)
