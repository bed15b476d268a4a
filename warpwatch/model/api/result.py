"""A stored result, as the commands print it and the API returns it."""

from dataclasses import dataclass

from warpwatch.model.cell_key import CellKey
from warpwatch.model.findings import Findings
from warpwatch.model.json_values import Json
from warpwatch.model.result import Kernel, Metric, TritonConfig


@dataclass(frozen=True)
class StoredResult(CellKey, Findings):
    """One attempt at one cell. `Result`, in `model/result.py`, is what the runner reports."""

    status: str
    reason: str | None
    warnings: list[str]
    timer: str | None
    checked: bool
    disturbed: bool
    purpose: str
    environment: str
    """The id of the result's environment."""
    measured_at: str
    metrics: dict[str, Metric]
    kernels: list[Kernel]
    triton_configs: list[TritonConfig]
    samples: dict[str, list[float]] | None = None
    """`samples` and `log` are None unless the request asked for details."""
    log: str | None = None
    id: int | None = None
    job: int | None = None
    job_values: dict[str, float] | None = None
    """If the job re-ran this result's cell: the job's value of each metric, with the re-runs."""


@dataclass(frozen=True)
class ResultPage:
    """One page of results, with the environments that they refer to."""

    results: list[StoredResult]
    environments: dict[str, Json]
    next: int | None
    """The cursor of the next page, or None on the last page."""


@dataclass(frozen=True)
class Samples:
    samples: dict[str, list[float]]
