"""The rules of a job's queue: which cells to blame for a crash, and when a job is complete.

When a worker or the dispatcher dies, its cells go back to the queue, and the cells that may have
caused the death gain points on their crash score. A cell with any score runs in a batch of its own.
A cell that reaches `CRASH_SCORE_LIMIT` is not run again, and gets the status `crashed`.
"""

from collections.abc import Sequence

WORKER_DEATH_SCORE = 2
DISPATCHER_DEATH_SCORE = 1
"""Lower than for a worker, because a cell seldom kills the dispatcher."""
CRASH_SCORE_LIMIT = 6

# A worker may have moved on by several cells between its last report and its death.
_CELLS_TO_BLAME = 8


def cells_to_blame(unfinished: Sequence[int], last_reported: int | None = None) -> list[int]:
    """Returns the positions that a dead worker may have been running, the most likely first."""
    start = unfinished.index(last_reported) if last_reported in unfinished else 0
    return [*unfinished[start:], *unfinished[:start]][:_CELLS_TO_BLAME]


def is_complete(cells: int, cells_done: int, trial: str | None, judged: bool) -> bool:
    """True if a job that ends now has done all its work, and so gets the status `done`."""
    # The real work of a comparison's B, a bisection or a search is the rounds that follow.
    has_rounds_left = trial in ("b", "bisect", "search") and not judged
    return 0 < cells == cells_done and not has_rounds_left
