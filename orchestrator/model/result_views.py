"""Light views of stored results, for the summaries that read thousands of them at once.

They are tuples, which are quicker to build than dataclasses. `StoredResult` is the full record.
"""

import json
from datetime import datetime
from typing import Any, NamedTuple

from warpwatch.model.api.series import Mark
from warpwatch.model.cell_key import CellIdentity
from warpwatch.model.findings import Findings
from warpwatch.model.json_encoding import decode

from .job import JobRecord


class BriefResult(NamedTuple):
    """A cell's accepted result in one job, without its metrics, kernels and environment."""

    result: int
    cell: CellIdentity
    status: str
    reason: str | None
    timer: str | None
    findings_json: str
    """Parsed only on demand, because few of a job's results are ever shown."""

    def shape_in(self, mode: str | None) -> tuple[str | None, ...]:
        """The identity of the same cell in another mode."""
        benchmark, params, _, *rest = self.cell
        return benchmark, params, mode, *rest

    def finding(self, name: str) -> Any:
        """One field of the result's `Findings`, or None if that field is empty."""
        if f'"{name}":' not in self.findings_json:
            return None
        return getattr(decode(Findings, json.loads(self.findings_json)), name)

    def api_fields(self, job: JobRecord) -> dict[str, Any]:
        """The fields of `IdentifiedResult`, to build one of its subclasses."""
        params = job.params_of(self.cell.benchmark, self.cell.params)
        return self.cell._asdict() | {"params": params, "result": self.result}


class TimelineEntry(NamedTuple):
    """One result in a series' history: a value, or a failure. Entries sort in history order."""

    ordered_at: datetime
    depth: int
    measured_at: datetime
    result: int
    job: int
    purpose: str
    environment_id: int
    commit: str | None
    subject: str | None
    status: str
    timer: str | None
    committed_at: datetime | None = None
    """The commit's own date, which can differ from `ordered_at`."""
    trial: str | None = None
    value: float | None = None
    """None for a failure."""
    margin: float | None = None
    method: str = ""
    mark: Mark | None = None
    reason: str | None = None
    xfail: str | None = None
