"""The `Backend` that sends requests to a server."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from warpwatch import Client, ClientError
from warpwatch.client.submissions import Draft
from warpwatch.client.transport import is_local_server
from warpwatch.client.typed_client import TypedClient
from warpwatch.model.api.alert import Alert, Bisection
from warpwatch.model.api.audit import AuditEntry
from warpwatch.model.api.comparison import Comparison
from warpwatch.model.api.job import JobWithSpec, StoredJob
from warpwatch.model.api.pages import MAX_PAGE
from warpwatch.model.api.series import Point, Series
from warpwatch.model.api.series_changes import Joins, Retirement
from warpwatch.model.api.threshold import Threshold
from warpwatch.model.errors import BadInput
from warpwatch.model.json_encoding import decode
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.model.job import JobReport

if TYPE_CHECKING:
    from warpwatch.model.api.backfill import Backfill
    from warpwatch_orchestrator.app.backfills.requests import BackfillOptions
    from warpwatch_orchestrator.app.comparisons.compare import ComparisonQuery
    from warpwatch_orchestrator.model.file_formats import ExportFormat
    from warpwatch_orchestrator.render.progress_bar import ProgressBar
    from warpwatch_orchestrator.spec.alert_requests import ThresholdRequest, TriageRequest
    from warpwatch_orchestrator.spec.request import Request
    from warpwatch_orchestrator.spec.series_requests import (
        JoinRequest,
        RetirementRequest,
        SeriesChoice,
    )
    from warpwatch_orchestrator.store.imports.export_rows import ExportScope

_COMPARISON_PARAMETERS = (
    "a",
    "b",
    "project",
    "job",
    "across_devices",
    "threshold",
    "benchmark",
    "explain",
)


class HttpBackend(TypedClient):
    """The typed client, plus the operations that need more than one request.

    `TypedClient` provides the other methods of `Backend`. See `Backend` for what each returns.
    """

    def __init__(self) -> None:
        super().__init__(Client())
        self.close = self.raw.close
        self.create_token = self.raw.create_token

    def job_report(self, job_id: int | None, *, details: bool) -> JobReport:
        if job_id is None:
            job_id = next((job.id for job in self.jobs(limit=1)), None)
        if job_id is None:
            raise BadInput("no job is stored yet. Send one: warpwatch submit builtin:smoke")
        job = self.job(job_id)
        results = list(self.results(job_id, details=details))
        reruns = list(self.reruns(job_id, details=details))
        oldest_first = reversed(list(self.environments(job=job_id)))
        environments = {environment.id: environment.facts for environment in oldest_first}
        changes = vars(self.alerts_of(job_id))
        without_spec = decode(StoredJob, vars(job))
        return JobReport(without_spec, results, environments, job.versus, reruns, **changes)

    def list_jobs(self, limit: int, **filters: Json) -> list[StoredJob]:
        return list(islice(self.jobs(**filters, limit=min(limit, MAX_PAGE)), limit))

    def list_alerts(self, limit: int, **filters: Json) -> list[Alert]:
        return list(islice(self.alerts(**filters), limit))

    def change_state(self, alert_id: int, request: TriageRequest) -> Alert:
        return self.triage(alert_id, request.state, note=request.note, until=request.until)

    def user_name(self) -> str:
        return self.whoami().name

    def list_series(self, limit: int, **filters: Json) -> list[Series]:
        return list(islice(self.series(**filters), limit))

    def list_points(self, series_id: int, limit: int) -> list[Point]:
        return list(islice(self.points(series_id), limit))

    def retire(self, request: RetirementRequest) -> Retirement:
        return self.retire_series(**request.model_dump())

    def restore(self, request: RetirementRequest) -> Retirement:
        return self.restore_series(**request.model_dump())

    def join(self, request: JoinRequest) -> Joins:
        return self.join_series(**request.model_dump())

    def unjoin(self, request: SeriesChoice) -> Joins:
        return self.unjoin_series(**request.model_dump())

    def change_threshold(self, request: ThresholdRequest) -> list[Threshold]:
        # The client adds the working directory's codebase by itself.
        return self.set_threshold(**request.model_dump(exclude={"codebase"}))

    def list_audit_log(self, limit: int, **filters: Json) -> list[AuditEntry]:
        return list(islice(self.audit_log(**filters), limit))

    def compare_stored(self, query: ComparisonQuery) -> Comparison:
        return self.compare(**{name: getattr(query, name) for name in _COMPARISON_PARAMETERS})

    def export(self, format: ExportFormat, scope: ExportScope) -> Iterator[bytes]:
        since = scope.since.isoformat() if scope.since else None
        return self.raw.export(format, **vars(scope) | {"since": since})

    def run_comparison(
        self, a: str, b: str, draft: Draft, progress: ProgressBar, **options: Json
    ) -> Comparison:
        queued = self.submit_comparison(a, b, draft.in_place(), **options)
        job_b, interrupted = self.wait_with_progress(queued, progress)
        if interrupted:
            raise KeyboardInterrupt
        assert job_b.id and job_b.against
        for side, job in (("A", self.job(job_b.against)), ("B", job_b)):
            if job.bad_input:
                raise BadInput(f"{side}, job {job.id}: {job.reason}")
        return self.compare(job_b.id, explain=True)

    def run_bisection(
        self, subject: Draft | int, progress: ProgressBar, **options: Json
    ) -> tuple[StoredJob, Bisection]:
        if isinstance(subject, int):
            queued = self.bisect_alert(subject, priority=options["priority"])
        else:
            queued = self.bisect(subject.in_place(), **options)
        assert queued.id
        job, _ = self.wait_with_progress(queued, progress)
        return job, self.bisection(queued.id)

    def run_backfill(
        self,
        request: Request,
        options: BackfillOptions,
        progress: ProgressBar,
        on_change: Callable[[Backfill], None],
    ) -> Backfill:
        from warpwatch_orchestrator.app.backfills.requests import request_body

        body = request_body(request, options, "local" if is_local_server() else "remote")
        while True:
            on_change(backfill := self.advance_backfill(body))
            if backfill.status != "running":
                return backfill
            body["jobs"] = [job.id for job in backfill.jobs]
            job, interrupted = self.wait_with_progress(backfill.jobs[-1], progress)
            if interrupted:
                on_change(self.advance_backfill(body) if job.status == "cancelled" else backfill)
                raise KeyboardInterrupt

    def wait_with_progress(
        self, job: StoredJob, progress: ProgressBar, *, cancel_on_interrupt: bool = True
    ) -> tuple[JobWithSpec, bool]:
        """Shows a job's progress until it ends. Returns it, and whether the user interrupted it.

        Without `cancel_on_interrupt`, Ctrl-C raises `KeyboardInterrupt` and the job keeps running.
        """
        assert job.id
        # A CI system stops a step with SIGTERM. Treat that like Ctrl-C.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return self.wait(job.id, progress.show), False
        except KeyboardInterrupt:
            if not cancel_on_interrupt:
                raise
            with suppress(ClientError):  # The job may have just ended.
                self.cancel(job.id)
            return self.job(job.id), True
