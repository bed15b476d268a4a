"""Expands a spec into its cells: every benchmark, shape, provider, variant, mode and cache state.

A shape is one value for each of a benchmark's axes, except `provider`.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from warpwatch.authoring.definition import RESERVED_AXES
from warpwatch.authoring.gpu_counts import check_gpu_count
from warpwatch.model.axis_values import interpret_value
from warpwatch.model.benchmark_info import Axis, BenchmarkInfo, Variant
from warpwatch.model.cell import DEFAULT_MODES, GPUS, MODES, PROVIDER, Cache, Cell, Mode
from warpwatch.model.errors import BadInput, describe_unknown, error_prefix
from warpwatch.model.json_values import Json, canonical_json, distinct_values

from .catalog import is_selected
from .exclusions import Exclusion, check_rules, exclusions_for
from .request import Request
from .submission import MAX_CELLS


class MatrixCell(NamedTuple):
    """A cell in the order of a matrix."""

    cell: Cell
    starts_group: bool
    """A group is all the cells of one shape. They are compared, so they run on the same device."""


@dataclass(frozen=True)
class MatrixEntry:
    """One benchmark, with the spec applied to it."""

    info: BenchmarkInfo
    """The benchmark as it was discovered, before the spec is applied."""
    axes: dict[str, list[Json]]
    modes: Sequence[Mode | None]
    caches: Sequence[Cache | None]
    variants: dict[str, Variant]
    exclusions: list[Exclusion]
    narrowed_axes: Sequence[str] = ()
    """The axes whose values the spec gives."""

    @cached_property
    def listed_params(self) -> list[dict[str, Json]] | None:
        """The benchmark's fixed list of params, if it has one, filtered by the spec's `axes`."""
        if self.info.cells is None:
            return None
        allowed = {name: set(map(canonical_json, self.axes[name])) for name in self.narrowed_axes}
        return [
            params
            for params in self.info.cells
            if all(n in params and canonical_json(params[n]) in allowed[n] for n in allowed)
        ]

    def groups(self) -> Iterator[list[dict[str, Json]]]:
        """Yields the params of each shape: one dict for each of its providers."""
        if self.listed_params is not None:
            by_shape = defaultdict(list)
            for params in self.listed_params:
                by_shape[canonical_json(params | {PROVIDER: None})].append(params)
            yield from by_shape.values()
            return
        shape_axes = {name: values for name, values in self.axes.items() if name != PROVIDER}
        providers = [{PROVIDER: value} for value in self.axes.get(PROVIDER, [])] or [{}]
        for shape in itertools.product(*shape_axes.values()):
            yield [dict(zip(shape_axes, shape, strict=True)) | provider for provider in providers]


class Matrix:
    """The cells of a job. They are generated on demand, because there may be a million.

    Raises `BadInput` if the spec does not fit the benchmarks, or gives no cells or too many.
    """

    def __init__(
        self, request: Request, benchmarks: list[BenchmarkInfo], only: Sequence[Json] | None = None
    ) -> None:
        """If `only` lists cells, as JSON, the matrix has no other cells."""
        self._request, self._spec = request, request.spec
        self._only = set(map(canonical_json, only or ()))
        if not request.is_lenient:
            self._check_names(benchmarks)
        chosen = [
            benchmark for benchmark in benchmarks if is_selected(benchmark.name, self._spec.select)
        ]
        if not chosen:
            names = (benchmark.name for benchmark in benchmarks)
            raise BadInput(
                f"-k selects nothing: {describe_unknown('benchmark', self._spec.select[0], names)}"
            )
        self._program_axes = _merged_axes(b for b in chosen if b.options.style)
        self.entries = [self._entry(benchmark) for benchmark in chosen]
        self.check_on([None])

    def cells(self, entry: MatrixEntry, model: str | None) -> Iterator[MatrixCell]:
        """Yields a benchmark's cells. With no `model`, rules that name a device do not apply."""
        for group in entry.groups():
            is_first = True
            for params in group:
                for cache, variant, mode in itertools.product(
                    entry.caches, entry.variants, entry.modes
                ):
                    cell = Cell(entry.info.name, params, mode, cache, variant)
                    # A command's cell has no mode. `only` lists the cells that it reports instead.
                    if mode and self._only and canonical_json(vars(cell)) not in self._only:
                        continue
                    if not any(rule.rules_out(cell, model) for rule in entry.exclusions):
                        yield MatrixCell(cell, is_first)
                        is_first = False

    def count(self, entry: MatrixEntry) -> int:
        return sum(1 for _ in self.cells(entry, None)) if entry.exclusions else self._size(entry)

    def _size(self, entry: MatrixEntry) -> int:
        """Counts a benchmark's cells before `exclude` is applied."""
        axes: list[Sized] = list(entry.axes.values())
        if entry.listed_params is not None:
            axes = [entry.listed_params]
        return math.prod(map(len, (*axes, entry.modes, entry.caches, entry.variants)))

    def check_on(self, models: Sequence[str | None]) -> None:
        """Raises `BadInput` if these device models together get no cells, or too many."""
        total = len(models) * sum(map(self._size, self.entries))
        if total > MAX_CELLS:
            largest = max(self.entries, key=self._size).info
            raise BadInput(
                f'{largest.place}: with "{largest.name}" the matrix has {total:,} cells, and a job '
                f"may have {MAX_CELLS:,}. Narrow it with --axis or -k."
            )
        if total == 0:
            raise self._why_empty()
        if not any(next(self.cells(e, model), None) for e in self.entries for model in models):
            raise BadInput(
                f"{self._request.origin}exclude: it leaves the matrix empty. Drop a rule."
            )

    def _why_empty(self) -> BadInput:
        """Returns the error that explains why the first benchmark has no cells."""
        entry = self.entries[0]
        benchmark, prefix = entry.info, f"{entry.info.place}: the matrix is empty"
        if not entry.variants:
            return BadInput(f'{prefix}: "{benchmark.name}" has none of those variants.')
        if entry.listed_params == []:
            kind = "cells" if benchmark.options.style else "x_vals"
            return BadInput(f'{prefix}: none of the {kind} of "{benchmark.name}" has those values.')
        if self._modes_of(benchmark):
            return BadInput(
                f'{prefix}: "{benchmark.name}" runs as {", ".join(self._modes_of(benchmark))}, '
                "which --no-cudagraph or exclude leaves out."
            )
        return BadInput(
            f'{prefix}: "{benchmark.name}" runs only as {", ".join(benchmark.modes or ())}, and '
            f"the job only as {', '.join(self._spec.modes or ())}. Add one of its modes with "
            "--mode."
        )

    def _modes_of(self, benchmark: BenchmarkInfo) -> list[Mode]:
        wanted = self._spec.modes or benchmark.default_modes or benchmark.modes or DEFAULT_MODES
        return [mode for mode in wanted if mode in (benchmark.modes or MODES)]

    def _check_names(self, benchmarks: list[BenchmarkInfo]) -> None:
        request, spec = self._request, self._spec
        axes = list(dict.fromkeys(name for benchmark in benchmarks for name in benchmark.axes))
        for name in spec.axes:
            if name in RESERVED_AXES:
                flag = "-k" if name == "benchmark" else f"--{name}"
                raise BadInput(
                    f'{request.origin_of_axis(name)}: "{name}" is not an axis. Use {flag}.'
                )
            if name not in axes:
                raise BadInput(
                    f"{request.origin_of_axis(name)}: {describe_unknown('axis', name, axes)}"
                )
        variants = list(
            dict.fromkeys(
                name for benchmark in benchmarks for name in spec.variants_for(benchmark.variants)
            )
        )
        for name in spec.only_variants:
            if name not in variants:
                raise BadInput(
                    f"{request.origin_of_variants}: {describe_unknown('variant', name, variants)}"
                )
        check_rules(request, benchmarks, variants)

    def _entry(self, benchmark: BenchmarkInfo) -> MatrixEntry:
        axes = {name: axis.values for name, axis in benchmark.axes.items()}
        narrowed = [name for name in axes if name in self._spec.axes]
        for name in narrowed:
            with error_prefix(f'{self._request.origin_of_axis(name)}: for "{benchmark.name}", '):
                axis = (self._program_axes if benchmark.options.style else benchmark.axes)[name]
                counts_gpus = name == GPUS and benchmark.options.has_ranks
                given = self._interpreted(self._spec.axes[name], axis, counts_gpus=counts_gpus)
                values = distinct_values(given)
            is_listed = bool(benchmark.options.style)
            axes[name] = [v for v in values if v in axes[name]] if is_listed else values
        rules = exclusions_for(benchmark, self._spec.exclude)
        modes = [
            m for m in self._modes_of(benchmark) if not any(r.rules_out_mode(m) for r in rules)
        ]
        available = self._spec.variants_for(benchmark.variants)
        variants = {
            name: available[name]
            for name in self._spec.only_variants or available
            if name in available
        }
        if self._spec.command_at(benchmark.source):
            return MatrixEntry(benchmark, axes, [None], [None], variants, rules)
        return MatrixEntry(benchmark, axes, modes, self._spec.cache, variants, rules, narrowed)

    def _interpreted(
        self, values: Iterable[Json], axis: Axis, *, counts_gpus: bool
    ) -> Iterator[Json]:
        for value in values:
            try:
                interpreted = interpret_value(value, axis)
                if counts_gpus:
                    check_gpu_count(interpreted)
                yield interpreted
            except BadInput:
                if not self._request.is_lenient:
                    raise


def _merged_axes(benchmarks: Iterable[BenchmarkInfo]) -> dict[str, Axis]:
    """Returns each axis with the values that any of the benchmarks has.

    A script's branches become separate benchmarks, so only some of them may have a given value.
    """
    by_name = defaultdict(list)
    for benchmark in benchmarks:
        for name, axis in benchmark.axes.items():
            by_name[name].append(axis)
    return {
        name: Axis(
            distinct_values(value for axis in axes for value in axis.values),
            holds_dtypes=any(axis.holds_dtypes for axis in axes),
            closed=True,
        )
        for name, axes in by_name.items()
    }
