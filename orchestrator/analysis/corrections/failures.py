"""Finds the periods in which a cell was failing."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby

from warpwatch_orchestrator.model.alerts import Finding
from warpwatch_orchestrator.model.history import CellRun

from .episodes import Episode


def failure_episodes(
    runs: Sequence[CellRun], absent: Collection[int], failed_again: Mapping[int, bool]
) -> Iterator[Episode]:
    """Yields each series of failures that follows a success, leaving out the `absent` results.

    `runs` are in the order of history. `failed_again` says, for each result that was re-run,
    whether all its re-runs failed. A failure that did not repeat is ignored.
    """
    counted = [
        (position, run)
        for position, run in enumerate(runs)
        if run.result not in absent
        and (run.status == "ok" or (run.is_broken and failed_again.get(run.result, True)))
    ]
    groups = [list(group) for _, group in groupby(counted, lambda item: item[1].is_broken)]
    for index, group in enumerate(groups[1:], 1):
        (good_position, good), (_, first), (last, _) = groups[index - 1][-1], group[0], group[-1]
        if first.is_broken:
            finding = Finding(
                "failure",
                first.history_cell,
                first.result,
                good.result,
                reason=first.failure_text,
                confirmed=len(group) > 1 or first.result in failed_again,
            )
            ended_by = groups[index + 1][0][1].result if index + 1 < len(groups) else None
            yield Episode(finding, range(good_position + 1, last + 1), ended_by)
