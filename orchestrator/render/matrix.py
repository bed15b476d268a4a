"""The output of `warpwatch list`: each benchmark's axes, modes and number of cells."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import Console
from rich.text import Text

from warpwatch.model.axis_values import show_value
from warpwatch.model.json_values import Json
from warpwatch.model.units import show_count
from warpwatch.specs.commands import PREFIX
from warpwatch_orchestrator.spec.matrix import Matrix

from .terminal import plain, print_lines

_VALUES_SHOWN = 10


@dataclass(frozen=True)
class ListedBenchmark:
    name: str
    source: str
    axes: dict[str, list[Json]]
    modes: list[str]
    variants: list[str]
    cells: int
    problem: str | None
    """Why some of a script's timed calls have no cell."""
    note: str | None


@dataclass(frozen=True)
class MatrixDocument:
    """What `warpwatch list --json` prints. Cells are counted for one device model."""

    benchmarks: list[ListedBenchmark]
    cells: int


def matrix_document(matrix: Matrix) -> MatrixDocument:
    benchmarks = []
    for entry in (entry for entry in matrix.entries if entry.variants):
        info, modes = entry.info, [str(mode) for mode in entry.modes if mode]
        variants, cells = list(entry.variants), matrix.count(entry)
        remarks = (info.problem, info.note)
        benchmarks.append(
            ListedBenchmark(info.name, info.source, entry.axes, modes, variants, cells, *remarks)
        )
    return MatrixDocument(benchmarks, sum(benchmark.cells for benchmark in benchmarks))


def print_matrix(console: Console, document: MatrixDocument) -> None:
    lines = []
    for source, benchmarks in itertools.groupby(
        document.benchmarks, lambda benchmark: benchmark.source
    ):
        lines.append(plain(source.removeprefix(os.path.join(os.getcwd(), "")), "bold cyan"))
        lines += [line for benchmark in benchmarks for line in _lines(benchmark)]
    total = plain(f"\n{show_count(document.cells, 'cell')} on each device model.")
    print_lines([*lines, total], console)


def _lines(benchmark: ListedBenchmark) -> Iterator[Text]:
    modes = ", ".join(benchmark.modes) or "in none of these modes"
    if benchmark.source.startswith(PREFIX):
        modes = "its other cells are known once it has run"
    count = plain(f"  {show_count(benchmark.cells, 'cell')}: {modes}", "dim")
    yield Text.assemble(plain(f"  {benchmark.name}", "bold"), count)
    if benchmark.problem:
        yield plain(f"    {benchmark.problem}", "red")
    if benchmark.note:
        yield plain(f"    Note: {benchmark.note}.", "yellow")
    variants = {} if benchmark.variants == ["default"] else {"variant": benchmark.variants}
    for name, values in (benchmark.axes | variants).items():
        more = f" and {len(values) - _VALUES_SHOWN:,} more" if len(values) > _VALUES_SHOWN else ""
        yield plain(f"    {name}: {', '.join(map(show_value, values[:_VALUES_SHOWN]))}{more}")
