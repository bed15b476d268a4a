"""Picks the benchmarks that a request's targets name, from those that the files declare."""

import fnmatch
import re
from collections.abc import Collection, Mapping
from itertools import chain

from warpwatch.model import builtin_suites
from warpwatch.model.benchmark_info import BenchmarkInfo
from warpwatch.model.errors import BadInput, describe_unknown
from warpwatch.specs.targets import Target

from .request import Request

_HOW_TO_DECLARE = (
    "Decorate a function with @ww.benchmark, or give a pytest test the `benchmark` fixture."
)


def collect_benchmarks(
    request: Request, declared: Mapping[str, list[BenchmarkInfo]]
) -> list[BenchmarkInfo]:
    """Returns the benchmarks of all targets and commands. `Matrix` applies `select` later.

    `declared` has the benchmarks of each target's file, by `Target.key`.
    """
    folders_in_use = {target.folder for target in request.targets if declared[target.key]}
    chosen: dict[str, BenchmarkInfo] = {}
    for target in request.targets:
        try:
            named = _named_by(target, declared[target.key], folders_in_use)
        except BadInput:
            is_last_chance = not chosen and target is request.targets[-1]
            if is_last_chance or not request.is_lenient:
                raise
            continue
        for benchmark in named:
            if (other := chosen.setdefault(benchmark.name, benchmark)) is not benchmark:
                remedy = "a `name` in a spec" if benchmark.options.style else "name="
                raise BadInput(
                    f'{benchmark.place}: a benchmark named "{benchmark.name}" is also declared at '
                    f"{other.place}. Their histories would mix: rename one, or give it {remedy}."
                )
    _check_renames(list(chain.from_iterable(declared.values())))
    commands = request.spec.commands.items()
    return [
        *chosen.values(),
        *(command.as_benchmark(name, request.origin) for name, command in commands),
    ]


def is_selected(name: str, patterns: list[str]) -> bool:
    """True if a pattern is a part of the name, or a glob that matches it. Case is ignored."""
    return not patterns or any(
        pattern.lower() in name.lower() or re.match(fnmatch.translate(pattern), name, re.IGNORECASE)
        for pattern in patterns
    )


def _check_renames(benchmarks: list[BenchmarkInfo]) -> None:
    """Refuses two benchmarks that would both continue the same history."""
    owners = {(benchmark.name, frozenset(benchmark.axes)): benchmark for benchmark in benchmarks}
    for current in benchmarks:
        for former in current.renamed_from:
            axes = frozenset(current.axes.keys() - former.axes.keys())
            if (other := owners.setdefault((former.name, axes), current)) is not current:
                raise BadInput(
                    f'{current.place}: renamed_from: the history of "{former.name}" is also that '
                    f'of "{other.name}", at {other.place}. Only one of them can have it.'
                )


def _named_by(
    target: Target, benchmarks: list[BenchmarkInfo], folders_in_use: Collection[str | None]
) -> list[BenchmarkInfo]:
    """Returns all of a file's benchmarks, or only the one that follows `::` in the target."""
    if target.folder and target.folder not in folders_in_use:
        raise BadInput(f"{target.folder}: no file here declares a benchmark. {_HOW_TO_DECLARE}")
    if not benchmarks and not target.folder:
        raise BadInput(f"{target.source}: it declares no benchmark. {_HOW_TO_DECLARE}")
    if target.name is None:
        return benchmarks
    suite_name = f"{target.source.removeprefix(builtin_suites.PREFIX)}.{target.name}"
    names = [_short_name(benchmark) for benchmark in benchmarks]
    wanted = (target.name, suite_name)
    matches = [b for b, name in zip(benchmarks, names, strict=True) if {b.name, name} & {*wanted}]
    # As in pytest, the name of a class or of an enclosing function selects all that is in it.
    inside = [b for b in benchmarks if _short_name(b).startswith(f"{target.name}::")]
    if not (matches or inside):
        raise BadInput(f"{target.source}: {describe_unknown('benchmark', target.name, names)}")
    return matches or inside


def _short_name(benchmark: BenchmarkInfo) -> str:
    """Returns the name without its file, which starts the names in a script or a pytest file."""
    return benchmark.name.split("::", 1)[-1] if benchmark.options.style else benchmark.name
