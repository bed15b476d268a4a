"""The command line and the table of results that `__main__.py` and `pages.py` share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.table import Table
from stores import SIZES

_MAX_GROWTH = 2


class Timing(NamedTuple):
    """In seconds. `high` is the p95 of a query, or the maximum of a page."""

    median: float
    high: float


def parse_arguments(usage: str, default_rounds: int, min_rounds: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(usage=usage)
    parser.add_argument("sizes", nargs="*", help=f"{', '.join(SIZES)}. Default: all")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and re-use the stores")
    parser.add_argument("--rounds", type=int, default=default_rounds, help="measurements of each")
    parser.add_argument("-k", default="", help="measure only those whose names contain this text")
    arguments = parser.parse_args()
    if unknown := set(arguments.sizes) - set(SIZES):
        parser.error(f"unknown size {min(unknown)}. Choose from: {', '.join(SIZES)}.")
    if arguments.rounds < min_rounds:
        parser.error(f"--rounds must be {min_rounds} or more.")
    arguments.sizes = arguments.sizes or list(SIZES)
    return arguments


def print_timings(
    title: str,
    timings: dict[str, dict[str, Timing]],
    target_of: Callable[[str], float],
    growth_of: str,
) -> None:
    """Prints a column for each store size, and how many times slower the full store is.

    `timings` is by size and then by name. `growth_of` is the field of `Timing` to compare.
    `target_of` returns the seconds that a name should stay under.
    """
    smaller = [size for size in timings if size != "full"] if "full" in timings else []
    table = Table(title, "target", *timings, *(f"full / {size}" for size in smaller), box=None)
    for name in next(iter(timings.values())):
        target_seconds = target_of(name)
        row = [name, f"{target_seconds * 1e3:4.0f}"]
        for size in timings:
            median, high = timings[size][name]
            row.append(_flag(f"{median * 1e3:4.0f} {high * 1e3:4.0f}", high >= target_seconds))
        for size in smaller:
            full, small = timings["full"][name], timings[size][name]
            growth = getattr(full, growth_of) / getattr(small, growth_of)
            row.append(_flag(f"{growth:.1f}×", growth > _MAX_GROWTH))
        table.add_row(*row)
    legend = f"! misses its target, or is over {_MAX_GROWTH}× slower in the full store."
    Console(width=120).print(table, legend)


def _flag(text: str, misses_target: bool) -> str:
    return f"{text} !" if misses_target else text
