"""The lines of a `jsonl` export. Each is an object with one key, which says what the line holds.

Unknown keys are ignored when reading, because a later release may add some.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Literal, NotRequired

from pydantic import AwareDatetime, ConfigDict, Field, JsonValue, with_config
from typing_extensions import TypedDict

from warpwatch.model.api.alert import Verdict
from warpwatch.model.api.series import Mark
from warpwatch.model.findings import Findings
from warpwatch.model.json_values import Json
from warpwatch.model.machine_code import MachineCode
from warpwatch.model.result import Better, Status, TritonConfig
from warpwatch.specs.provenance import Purpose
from warpwatch_orchestrator.model.job_benchmark import JobBenchmark
from warpwatch_orchestrator.spec.codebase import CodebaseSpec
from warpwatch_orchestrator.spec.submission import Priority

VERSION = 1

_Name = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]
"""One line of text, without control characters."""
Count = Annotated[int, Field(ge=0, lt=2**31)]
Time = Annotated[
    AwareDatetime, Field(ge=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC))
]
_Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{1,64}$")]
_Shape = Annotated[list[Count], Field(min_length=3, max_length=3)]
_FINITE_NUMBERS = ConfigDict(allow_inf_nan=False)


class HeaderLine(TypedDict):
    version: int


class ThresholdLine(TypedDict):
    project: _Name
    benchmark: _Name | None
    metric: _Name | None
    percent: Annotated[float, Field(gt=0, allow_inf_nan=False)]


class CodebaseLine(TypedDict):
    """A repository or folder whose jobs go to this project unless they name another."""

    project: _Name
    identity: CodebaseSpec


@with_config(_FINITE_NUMBERS)
class EnvironmentLine(TypedDict):
    id: str
    facts: dict[str, JsonValue]


class ExportedCommit(TypedDict):
    sha: _Name
    committed_at: Time
    depth: Count
    subject: str
    ordered_at: NotRequired[Time | None]
    ancestors: NotRequired[tuple[_Name, ...]]
    tags: NotRequired[list[_Name]]


@dataclass
class JobFields:
    """A finished job's project, and its columns in the table `jobs`. Imports build these too."""

    project: _Name
    status: Literal["done", "failed", "cancelled"]
    reason: str | None
    purpose: Purpose
    untracked_because: str | None
    branch: _Name | None
    dirty: bool | None
    created_at: Time
    started_at: Time | None
    finished_at: Time | None
    priority: Priority
    submitted_by: _Name | None
    schedule: _Name | None
    verdict: Verdict | None
    imported: _Name | None
    spec: dict[str, JsonValue]
    benchmarks: dict[_Name, JobBenchmark]
    models: dict[_Name, tuple[Count, Count]] | None
    packages: dict[str, list[str]] | None
    cells: Count
    cells_done: Count
    cells_ok: Count
    cells_failed: Count


@with_config(_FINITE_NUMBERS)
@dataclass
class JobLine(JobFields):
    """A job. The lines of its results follow it."""

    commit: ExportedCommit | None
    merge_base: ExportedCommit | None = None
    excluded: bool = False


class ExportedCell(TypedDict):
    benchmark: _Name
    params: dict[str, JsonValue]
    mode: _Name | None
    cache: _Name | None
    variant: _Name
    device: _Name


class ExportedMetric(TypedDict):
    value: float
    unit: _Name
    margin: NotRequired[float]
    better: NotRequired[Better]
    method: NotRequired[_Name]
    mark: NotRequired[Mark]
    pin: NotRequired[float]
    outlier: NotRequired[bool]
    """True if `value` was an outlier. An import ignores this, and reads `mark`."""


class KernelDetails(TypedDict, total=False):
    """The fields of `Kernel` after its time."""

    code: _Hash
    grid: _Shape
    block: _Shape
    registers: Count
    shared_memory: Count
    spills: Count
    occupancy: Annotated[float, Field(ge=0, le=1)]
    launches_hash: _Hash
    arguments_hash: _Hash


class MachineCodeLine(TypedDict):
    """The code of the kernels whose `code` is this hash. See `MachineCode`."""

    hash: _Hash
    architecture: Annotated[str, Field(pattern=r"^sm_[0-9]{2,3}$")]
    compressed: str


@with_config(_FINITE_NUMBERS)
class ResultLine(ExportedCell):
    """A result. Keys whose value would be empty are left out."""

    status: Status
    purpose: Purpose
    attempt: Count
    measured_at: Time
    environment: str
    """The `id` of an earlier environment line."""
    position: NotRequired[Count]
    """The cell's position in its job. A re-run has none."""
    metrics: NotRequired[dict[_Name, ExportedMetric]]
    reason: NotRequired[str]
    timer: NotRequired[_Name]
    worker: NotRequired[_Name]
    checked: NotRequired[bool]
    disturbed: NotRequired[bool]
    warnings: NotRequired[list[str]]
    kernels: NotRequired[list[tuple[str, int, float] | tuple[str, int, float, KernelDetails]]]
    triton_configs: NotRequired[list[TritonConfig]]
    findings: NotRequired[Findings]
    samples: NotRequired[dict[str, list[float]]]
    log: NotRequired[str]
    history_in: NotRequired[ExportedCell]
    """For a renamed benchmark: the cell whose series hold this result's values."""


class JoinLine(TypedDict):
    """The cell `new` continues `old`. `at` is null if the benchmark declared that."""

    project: _Name
    old: ExportedCell
    new: ExportedCell
    at: Time | None


class RetiredLine(TypedDict):
    project: _Name
    cell: ExportedCell
    metric: _Name
    at: Time
    by: _Name


class FingerprintsLine(TypedDict):
    """The fingerprints of imported results, so that importing those files again adds nothing."""

    fingerprints: list[Annotated[int, Field(ge=-(2**63), lt=2**63)]]


class ImportMemoryLine(TypedDict):
    """What a project's fingerprints need after a rename or a deletion. See `import_memory.py`."""

    project: _Name
    key: _Name
    deleted: list[tuple[Annotated[int, Field(ge=-(2**63), lt=2**63)], _Name]]


class EndLine(TypedDict):
    results: int


LINE_TYPES: dict[str, type] = {
    "warpwatch": HeaderLine,
    "threshold": ThresholdLine,
    "codebase": CodebaseLine,
    "join": JoinLine,
    "retired": RetiredLine,
    "environment": EnvironmentLine,
    "machine_code": MachineCodeLine,
    "job": JobLine,
    "result": ResultLine,
    "imported": FingerprintsLine,
    "import_memory": ImportMemoryLine,
    "end": EndLine,
}


@dataclass(frozen=True)
class ExportChunk:
    """Some results of one job, as the store reads them for a writer."""

    job_id: int
    job: JobLine
    results: dict[int, ResultLine]
    """By id."""
    environments: dict[str, Json]
    """The facts of the environments that these results name."""
    machine_code: dict[str, MachineCode]
    """By hash, the code of these results' kernels that no earlier chunk had."""
    job_values: dict[int, dict[str, float]]
    """By result and metric, the job's values of the cells that were re-run. Empty for `jsonl`."""

    def job_value(self, result_id: int, metric: str) -> float:
        """The job's value of one metric of a cell's first result."""
        if values := self.job_values.get(result_id):
            return values[metric]
        return self.results[result_id]["metrics"][metric]["value"]
