"""Chooses the commits at which a backfill measures all cells. Commits are indices in the range."""

from collections.abc import Iterator, Mapping, Sequence


def evenly_spaced(commits: int, samples: int) -> list[int]:
    """Returns up to `samples` of the commits, including the first and the last."""
    count = min(samples, commits)
    return [round(number * (commits - 1) / (count - 1)) for number in range(count)]


def commits_to_sample(
    chosen: Sequence[int], runs: Mapping[int, bool], *, replace_broken: bool
) -> Iterator[int]:
    """Yields the commits to measure, in order. It ends after the first that has not been tried.

    `runs` says whether each commit that has been tried could be measured. The newest commit comes
    first, because it is the most useful one if the backfill is interrupted.
    """
    tried: list[int] = []
    for index in _candidates(chosen, runs, tried, replace_broken):
        if index not in tried:
            yield index
            if index not in runs:
                return
            tried.append(index)


def _candidates(
    chosen: Sequence[int], runs: Mapping[int, bool], tried: Sequence[int], replace_broken: bool
) -> Iterator[int]:
    """`tried` grows while this is being read."""
    yield from reversed(chosen)
    if not (replace_broken and any(runs[index] for index in chosen)):
        return
    last = chosen[-1]
    yield from (index - 1 if index == last else index + 1 for index in chosen if not runs[index])
    # If an end of the range is broken, find the outermost commit that runs. A step can be seen
    # only between two such commits.
    for outermost, direction in ((min, -1), (max, 1)):
        while True:
            inner = outermost(index for index in tried if runs[index])
            beyond = [index for index in tried if (index - inner) * direction > 0]
            outer = min(beyond, key=lambda index: index * direction, default=inner)
            if abs(outer - inner) <= 1:
                break
            yield (inner + outer) // 2
