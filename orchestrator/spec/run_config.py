"""What is needed to run cells: a job's `RunConfig`, and the `Arm` of an A/B measurement."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from warpwatch.model import builtin_suites
from warpwatch.model.benchmark_info import Variant
from warpwatch.model.cell import GPUS, Cell
from warpwatch.model.profile import ProfileRequest
from warpwatch.model.source_options import SourceOptions
from warpwatch_orchestrator.model.job_benchmark import JobBenchmark
from warpwatch_workers.workspaces.workspaces import Checkout, Code, Runtime, runtime_of

from .commands import CommandSpec
from .schema import Spec


@dataclass(frozen=True)
class CellConfig:
    """A cell, with the file or command that declares it and the variant that it runs under."""

    cell: Cell
    source: str
    variant: Variant
    command: CommandSpec | None = None
    options: SourceOptions | None = None
    slow_imports: tuple[str, ...] = ()
    profile: ProfileRequest | None = None

    @property
    def gpus(self) -> int:
        """The number of the cell's ranks, which is 1 for an ordinary cell.

        It is a param, so all cells of one group have the same number.
        """
        return int(self.cell.params[GPUS]) if self.options and self.options.has_ranks else 1

    @property
    def batch_key(self) -> tuple[str, str, str, int]:
        """Cells with equal keys can run in one batch. They need the same number of GPUs."""
        return self.source, repr(self.options), self.cell.variant, self.gpus


@dataclass(frozen=True)
class Arm:
    """One side of an A/B measurement. Its code and its variants may come from different jobs."""

    name: str
    code: Code
    directory: str
    cells: Mapping[int, CellConfig]
    """By the cell's position in the job that measures it."""

    @cached_property
    def runtimes(self) -> list[Runtime]:
        return list(dict.fromkeys(runtime_of(config.variant) for config in self.cells.values()))

    @property
    def has_build(self) -> bool:
        return isinstance(self.code, Checkout) and bool(self.code.build)

    def only(self, positions: Collection[int]) -> "Arm":
        """Returns this arm with only the cells at `positions`."""
        return replace(self, cells={p: cell for p, cell in self.cells.items() if p in positions})

    def with_variants_of(self, other: "Arm", name: str) -> "Arm":
        """Returns an arm that runs this arm's code under the variants of `other`."""
        cells = {p: replace(cell, variant=other.cells[p].variant) for p, cell in self.cells.items()}
        return replace(self, name=name, cells=cells)

    def has_same_code(self, other: "Arm", position: int) -> bool:
        """True if both arms run the same code for one cell."""
        own, theirs = self.cells[position], other.cells[position]
        if own.source.startswith(builtin_suites.PREFIX):
            # A built-in suite is not in the job's code, so only a build can change what it runs.
            return self.code == other.code or not (self.has_build or other.has_build)
        return (self.code, own.command, own.options) == (other.code, theirs.command, theirs.options)

    def shares_runners_with(self, other: "Arm") -> bool:
        """True if a worker runs the cells of both arms in the same runner processes."""
        if (self.has_build or other.has_build) and self.code != other.code:
            return False
        shared = self.cells.keys() & other.cells.keys()
        if any(self.cells[p].slow_imports != other.cells[p].slow_imports for p in shared):
            return False
        pairs = ((self.cells[p].variant, other.cells[p].variant) for p in shared)
        return all((a.env, runtime_of(a)) == (b.env, runtime_of(b)) for a, b in pairs)


@dataclass(frozen=True)
class RunConfig:
    """The code, working directory and spec with which a job runs its cells."""

    code: Code
    directory: str
    spec: Spec
    """The spec, with its packages resolved to exact versions."""
    benchmarks: Mapping[str, JobBenchmark]
    is_exact: bool = True
    """False for an earlier job if a part of it was not stored, and a current value replaces it."""

    def cell_config(self, cell: Cell) -> CellConfig:
        benchmark = self.benchmarks[cell.benchmark]
        variant = self.spec.variants_for(benchmark.variants)[cell.variant]
        command = self.spec.command_at(benchmark.source)
        imports = tuple(benchmark.slow_imports)
        return CellConfig(cell, benchmark.source, variant, command, benchmark.options, imports)

    def arm(self, name: str, cells: Mapping[int, Cell]) -> Arm:
        """Returns an arm that runs `cells` as this job does."""
        configs = {position: self.cell_config(cell) for position, cell in cells.items()}
        return Arm(name, self.code, self.directory, configs)
