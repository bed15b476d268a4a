"""Prints what retiring, restoring, joining and unjoining series has changed."""

import shlex
from collections.abc import Sequence

from warpwatch.model.api.series_changes import Joins, Retirement
from warpwatch.model.labels import cell_label, short_device
from warpwatch.model.series_phrases import describe_joins, describe_retirement
from warpwatch.model.units import show_count

from .lists import print_table
from .series import full_name
from .terminal import plain, print_lines

# With more joins than this, the command that undoes them names their benchmark instead.
_IDS_IN_A_COMMAND = 20


def print_retirement(done: Retirement, *, retires: bool) -> None:
    if done.series:
        rows = ([series.id, series.metric, full_name(series)] for series in done.series)
        print_table(["series", "metric", "cell"], rows)
        _print_rest(done.count, done.series)
    sentences = describe_retirement(done, retires=retires)
    if done.other_metrics:
        state = "not retired" if retires else "still retired"
        sentences.append(
            f"The same cells have {done.other_metrics:,} other series, {state}. To include "
            "those, add --all-metrics."
        )
    print_lines(map(plain, sentences))


def print_joins(done: Joins) -> None:
    _print_pairs(done)
    if done.skipped:
        print_lines([plain("")])
        print_table(["not joined", "why"], ([full_name(c), c.reason] for c in done.skipped))
        _print_rest(done.skipped_count, done.skipped)
    _print_outcome(done, joins=True)
    if not done.dry_run:
        print_lines([plain(_how_to_undo(done), "dim")])


def print_unjoins(done: Joins) -> None:
    _print_pairs(done)
    _print_outcome(done, joins=False)


def _print_pairs(done: Joins) -> None:
    rows = (
        [
            j.old_series,
            cell_label(j.old),
            j.new_series,
            cell_label(j.new),
            short_device(j.new.device),
        ]
        for j in done.joins
    )
    print_table(["old", "cell", "new", "cell", "device"], rows)
    _print_rest(done.count, done.joins)


def _print_outcome(done: Joins, *, joins: bool) -> None:
    print_lines(map(plain, describe_joins(done, joins=joins)))


def _how_to_undo(done: Joins) -> str:
    if done.count <= _IDS_IN_A_COMMAND:
        ids = " ".join(str(join.old_series) for join in done.joins)
        return f"To undo this: warpwatch series unjoin {ids}"
    flags = shlex.join(["--project", done.project, "--benchmark", done.joins[0].new.benchmark])
    return f"To undo the latest join of each of its series: warpwatch series unjoin {flags}"


def _print_rest(count: int, listed: Sequence[object]) -> None:
    if count > len(listed):
        print_lines([plain(f"... and {show_count(count - len(listed), 'more row')}", "dim")])
