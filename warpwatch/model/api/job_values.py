"""A job's values in compact form, for the dashboard's matrix and roofline."""

from dataclasses import dataclass, field

from warpwatch.model.cell_key import CellKey
from warpwatch.model.json_values import Json


@dataclass(frozen=True)
class IdentifiedResult(CellKey):
    """A cell, and the id of its result."""

    result: int


@dataclass(frozen=True)
class Rates(IdentifiedResult):
    """The rates that a cell reached, and the highest that its GPU can reach."""

    flops: float
    """FLOP/s."""
    bandwidth: float
    """B/s."""
    flops_ceiling: float | None
    bandwidth_ceiling: float | None


@dataclass(frozen=True)
class Roofline:
    cells: list[Rates]
    """The cells that have both rates, each in the first of its modes that ran."""
    more: bool
    """True if a limit cut `cells` short."""


@dataclass(frozen=True)
class CellValues(IdentifiedResult):
    """A cell in a job. `values` and `series` hold the job's value and the series of each metric."""

    status: str
    reason: str | None
    xfail: str | None
    timer: str | None
    values: dict[str, float]
    series: dict[str, int]
    changes: dict[str, float]
    """The relative change from the baseline, for times and for watched imported metrics."""
    was_rerun: bool = False
    """If true, `values` take the re-runs into account, so they can differ from the result's own."""


@dataclass(frozen=True)
class BenchmarkValues:
    """The values of one benchmark in one job."""

    benchmarks: list[str]
    """The names of all the job's benchmarks."""
    benchmark: str | None
    """None until the job's benchmarks have been discovered."""
    versus: Json
    """The provider that the others are compared with."""
    axes: list[str]
    units: dict[str, str]
    cells: list[CellValues]
    """The cells that have a result."""
    more: bool
    """True if a limit cut `cells` short."""
    compared: dict[str, str] = field(default_factory=dict)
    """The metrics in `changes`, each with the direction that is better: `lower` or `higher`."""
