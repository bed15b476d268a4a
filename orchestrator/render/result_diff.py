"""Prints the output of `warpwatch explain`: the sentences, and then the figures behind them."""

from collections.abc import Iterator

from rich.text import Text

from warpwatch.model.api.result_diff import ResultDiff
from warpwatch.model.kernel_traits import trait_rows
from warpwatch.model.labels import short_kernel

from .lists import print_table
from .terminal import plain, print_lines

_SASS_LINES = 30
_SASS_STYLES = {"+": "green", "-": "red", "@": "dim"}


def print_result_diff(diff: ResultDiff, *, whole_sass: bool) -> None:
    print_lines([plain(f"Result {diff.after}, compared with result {diff.before}", "dim")])
    print_lines([plain(text, "" if index else "bold") for index, text in enumerate(diff.sentences)])
    for pair in diff.kernels:
        names = dict.fromkeys(short_kernel(k.name) for k in (pair.before, pair.after) if k)
        print_lines([Text(), plain(" → ".join(names), "bold")])
        print_table(["", "before", "after"], map(list, trait_rows(pair)))
        if pair.sass:
            print_lines([Text(), *_sass_lines(pair.sass, whole_sass)])
    notes = list(diff.notes)
    if diff.reports:
        notes.append("To save Nsight Compute's reports, add --reports FOLDER.")
    if notes:
        print_lines([Text(), *(plain(note, "dim") for note in notes)])


def _sass_lines(sass: str, is_whole: bool) -> Iterator[Text]:
    lines = sass.splitlines()
    shown = lines if is_whole else lines[:_SASS_LINES]
    yield from (plain(line, _SASS_STYLES.get(line[0], "")) for line in shown)
    if more := len(lines) - len(shown):
        yield plain(f"and {more:,} more lines: add --sass.", "dim")
