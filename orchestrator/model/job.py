"""A stored job as the use cases read it, and as the commands print it."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from warpwatch.model.api.alert import Alert, Verdict
from warpwatch.model.api.job import Packages, StoredJob, TrialKind
from warpwatch.model.api.result import StoredResult
from warpwatch.model.json_encoding import decode
from warpwatch.model.json_values import Json
from warpwatch.model.source_options import SourceOptions

JobStatus = Literal["queued", "running", "done", "failed", "cancelled"]
Exclusion = Literal["excluding", "excluded", "including", "deleting"]
"""All but `excluded` mean that a command is at work on the job, or was interrupted."""
LEFT_OUT: tuple[Exclusion, ...] = ("excluding", "excluded", "deleting")


@dataclass(frozen=True)
class JobRecord:
    """A job with its spec, commit and merge base. `store/sql/tables.py` describes the columns.

    The API returns the smaller `StoredJob` instead.
    """

    id: int
    project_id: int
    project: str
    status: JobStatus
    reason: str | None
    purpose: str
    untracked_because: str | None
    branch: str | None
    dirty: bool | None
    spec: Json
    benchmarks: dict[str, Json]
    """Each benchmark's `JobBenchmark` as JSON, by name. Empty until the job is planned."""
    models: Json
    packages: Packages | None
    repository: Json
    owner: str | None
    priority: str
    submitted_by: str | None
    schedule: str | None
    imported: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    rerun_of: int | None
    note: str | None
    bad_input: bool
    cells: int
    cells_done: int
    cells_ok: int
    cells_failed: int
    judged: bool
    verdict: Verdict | None
    exclusion: Exclusion | None
    import_id: int | None

    trial: TrialKind | None
    question: Json
    answer: Json
    against: int | None
    alert_id: int | None

    commit_id: int | None
    sha: str | None
    """The job's commit. The next five fields describe it, and are None if there is none."""
    subject: str | None
    committed_at: datetime | None
    ordered_at: datetime | None
    depth: int | None
    ancestors: str | None

    base_commit_id: int | None
    merge_base: str | None
    """An ad hoc job's merge base with the tracked branch. The next five fields describe it."""
    base_subject: str | None
    base_committed_at: datetime | None
    base_ordered_at: datetime | None
    base_depth: int | None
    base_ancestors: str | None

    @property
    def is_excluded(self) -> bool:
        return self.exclusion in LEFT_OUT

    @property
    def versus(self) -> dict[str, Json]:
        """Each benchmark's baseline provider."""
        return {name: benchmark["versus"] for name, benchmark in self.benchmarks.items()}

    def params_of(self, benchmark: str, stored: str) -> dict[str, Json]:
        """Parses the stored params of one of this job's cells, in the order of the axes."""
        return params_in_order(stored, self.benchmarks[benchmark]["axes"])

    def options_of(self, benchmark: str) -> SourceOptions:
        """Returns the options with which the benchmark's file was run."""
        return decode(SourceOptions, self.benchmarks[benchmark].get("options") or {})


@dataclass(frozen=True)
class JobReport:
    """A job with its results and alerts: what `run` and `results` print."""

    job: StoredJob
    results: list[StoredResult]
    environments: dict[str, Json]
    """The environments that the results refer to, by digest."""
    versus: dict[str, Json] = field(default_factory=dict)
    """Each benchmark's baseline provider."""
    reruns: list[StoredResult] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    ended_alerts: list[Alert] = field(default_factory=list)
    """The earlier alerts that this job fixed or withdrew."""


def params_in_order(stored: str, axes: list[str]) -> dict[str, Json]:
    """Parses a cell's params, which are stored with sorted keys, into the order of `axes`."""
    params: dict[str, Json] = json.loads(stored)
    return {name: params[name] for name in axes if name in params} | params
