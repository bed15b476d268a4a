"""The `Backend` that works in this process, on the database at `WARPWATCH_DB`.

Importing every use case here would load numpy and build many pydantic models, and make a short
command take 60% longer. So most methods import the function that they call.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sqlalchemy import Engine

from warpwatch.client.result_files import codebase_of_import, result_files, tags_of_import
from warpwatch.client.submissions import Draft
from warpwatch.client.trial_requests import TrialRequestBuilder
from warpwatch.model.api.alert import Alert, Bisection
from warpwatch.model.api.audit import AuditEntry
from warpwatch.model.api.job import StoredJob
from warpwatch.model.api.threshold import Pinned, Threshold
from warpwatch.model.api.token import Token
from warpwatch.model.json_values import Json
from warpwatch.repository import codebase
from warpwatch_orchestrator.app.jobs.abandoned_jobs import close_abandoned_jobs
from warpwatch_orchestrator.cli.local_user import local_user_name
from warpwatch_orchestrator.garbage_collection import never_collecting
from warpwatch_orchestrator.model.job import JobReport
from warpwatch_orchestrator.model.run_options import RunOptions
from warpwatch_orchestrator.notify.destinations import destinations_of
from warpwatch_orchestrator.settings import read_settings
from warpwatch_orchestrator.store.projects import thresholds
from warpwatch_orchestrator.store.projects.cell_filter import CellFilter
from warpwatch_orchestrator.store.service import audit_log, tokens
from warpwatch_orchestrator.store.sql.database import open_database
from warpwatch_orchestrator.store.sql.pages import PageRequest

from .corrections import LocalCorrections

if TYPE_CHECKING:
    from warpwatch.model.api.backfill import Backfill
    from warpwatch.model.api.comparison import Comparison
    from warpwatch.model.api.imports import ImportReport
    from warpwatch.model.api.notification_target import DeliveryTest, NotificationTarget
    from warpwatch.model.api.result_diff import ProfileSide, ResultDiff
    from warpwatch.model.api.series import Facets, Point, Series, Steps
    from warpwatch.model.api.series_changes import Joins, Retirement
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


class LocalBackend(LocalCorrections):
    """Calls the functions that the API's routes call. See `Backend` for what each method returns.

    There may be no server, so some methods first do what a server does in the background: close
    the jobs whose process has died, and run the checks that are due.
    """

    def __init__(self, gpus: str | None) -> None:
        self._settings, self._gpus, self._resources = read_settings(), gpus, ExitStack()

    @cached_property
    def database(self) -> Engine:
        """Opened on first use, because a method that measures opens the database by itself."""
        return self._resources.enter_context(open_database(self._settings.database_url))

    def __enter__(self) -> LocalBackend:
        return self

    def __exit__(self, *exception: Any) -> None:
        # `open_database` must receive the exception, to turn a database error into a message.
        self._resources.__exit__(*exception)

    def job_report(self, job_id: int | None, *, details: bool) -> JobReport:
        from warpwatch_orchestrator.store.results.result_queries import read_job_report

        close_abandoned_jobs(self.database)
        return read_job_report(self.database, job_id, with_attachments=details)

    def list_jobs(self, limit: int, **filters: Json) -> list[StoredJob]:
        from warpwatch_orchestrator.store.jobs.job_queries import JobFilter, list_jobs

        close_abandoned_jobs(self.database)
        return list_jobs(self.database, JobFilter(**filters), PageRequest(limit))[0]

    def list_alerts(self, limit: int, **filters: Json) -> list[Alert]:
        from warpwatch_orchestrator.app.alerts.periodic_checks import run_periodic_checks
        from warpwatch_orchestrator.store.alerts.alert_queries import AlertFilter, list_alerts

        close_abandoned_jobs(self.database)
        run_periodic_checks(self.database, destinations_of(self._settings), datetime.now(UTC))
        return list_alerts(self.database, AlertFilter(**filters), PageRequest(limit))[0]

    def alert(self, alert_id: int) -> Alert:
        from warpwatch_orchestrator.store.alerts.alert_queries import read_alert

        return read_alert(self.database, alert_id)

    def explain_alert(self, alert_id: int) -> ResultDiff:
        from warpwatch_orchestrator.app.explanations.explain import explain_alert

        return explain_alert(self.database, alert_id)

    def explain_results(self, before: int, after: int) -> ResultDiff:
        from warpwatch_orchestrator.app.explanations.explain import explain_results

        return explain_results(self.database, before, after)

    def profile_report(self, result_id: int, side: ProfileSide) -> bytes:
        from warpwatch_orchestrator.app.explanations.explain import profile_report

        return profile_report(self.database, result_id, side)

    def change_state(self, alert_id: int, request: TriageRequest) -> Alert:
        from warpwatch_orchestrator.app.alerts.triage import triage

        return triage(self.database, alert_id, request, local_user_name())

    def user_name(self) -> str:
        return local_user_name()

    def assign(self, alert_id: int, assignee: str | None, *, note: str | None) -> Alert:
        from warpwatch_orchestrator.app.alerts.assignments_and_notes import assign
        from warpwatch_orchestrator.spec.alert_requests import AssignmentRequest
        from warpwatch_orchestrator.spec.schema import validate_as

        request = validate_as(AssignmentRequest, {"assignee": assignee, "note": note}, "")
        destinations = destinations_of(self._settings)
        alert = assign(self.database, alert_id, request, local_user_name(), destinations)
        self._deliver_notifications()
        return alert

    def add_note(self, alert_id: int, note: str) -> Alert:
        from warpwatch_orchestrator.app.alerts.assignments_and_notes import add_note
        from warpwatch_orchestrator.spec.alert_requests import NoteRequest
        from warpwatch_orchestrator.spec.schema import validate_as

        request = validate_as(NoteRequest, {"note": note}, "")
        return add_note(self.database, alert_id, request, local_user_name())

    def notification_targets(self, *, project: str | None) -> list[NotificationTarget]:
        from warpwatch_orchestrator.app.projects.notification_targets import list_targets

        return list_targets(self.database, project)

    def add_notification_target(
        self, url: str, *, project: str, label: str | None
    ) -> NotificationTarget:
        from warpwatch_orchestrator.app.projects.notification_targets import add_target
        from warpwatch_orchestrator.spec.notification_requests import NewNotificationTarget
        from warpwatch_orchestrator.spec.schema import validate_as

        request = validate_as(
            NewNotificationTarget, {"project": project, "url": url, "label": label}, ""
        )
        return add_target(self.database, request, local_user_name())

    def test_notification_target(self, target_id: int, *, project: str) -> DeliveryTest:
        from warpwatch_orchestrator.app.projects.notification_targets import send_test_message

        return send_test_message(self.database, project, target_id)

    def remove_notification_target(self, target_id: int, *, project: str) -> NotificationTarget:
        from warpwatch_orchestrator.app.projects.notification_targets import remove_target

        return remove_target(self.database, project, target_id, local_user_name())

    def list_series(self, limit: int, *, metric: str | None, **filters: Json) -> list[Series]:
        from warpwatch_orchestrator.app.summaries.series import list_series

        status, params = filters.pop("status", "active"), filters.pop("param", None) or ()
        wanted = CellFilter(**filters, params=params)
        return list_series(self.database, wanted, metric, PageRequest(limit), status)[0]

    def list_points(self, series_id: int, limit: int) -> list[Point]:
        from warpwatch_orchestrator.store.series.series_queries import list_points

        return list_points(self.database, series_id, None, PageRequest(limit))[0]

    def facets(self) -> Facets:
        from warpwatch_orchestrator.store.results.facets import read_facets

        return read_facets(self.database, None, None)

    def retire(self, request: RetirementRequest) -> Retirement:
        from warpwatch_orchestrator.app.series.retire import retire

        return retire(self.database, request, local_user_name())

    def restore(self, request: RetirementRequest) -> Retirement:
        from warpwatch_orchestrator.app.series.retire import restore

        return restore(self.database, request, local_user_name())

    def join(self, request: JoinRequest) -> Joins:
        from warpwatch_orchestrator.app.series.join import join

        close_abandoned_jobs(self.database)
        joins = join(self.database, request, local_user_name(), destinations_of(self._settings))
        self._deliver_notifications()
        return joins

    def unjoin(self, request: SeriesChoice) -> Joins:
        from warpwatch_orchestrator.app.series.join import unjoin

        close_abandoned_jobs(self.database)
        joins = unjoin(self.database, request, local_user_name(), destinations_of(self._settings))
        self._deliver_notifications()
        return joins

    def steps(self, series_id: int) -> Steps:
        from warpwatch_orchestrator.app.summaries.series import read_series_with_steps

        return read_series_with_steps(self.database, series_id)

    def pin(self, job_id: int) -> Pinned:
        from warpwatch_orchestrator.app.alerts.thresholds import pin_job

        return pin_job(self.database, job_id, local_user_name())

    def thresholds(self, *, project: str | None) -> list[Threshold]:
        return thresholds.list_thresholds(self.database, project)

    def change_threshold(self, request: ThresholdRequest) -> list[Threshold]:
        from warpwatch_orchestrator.app.alerts.thresholds import set_threshold

        return set_threshold(self.database, request, local_user_name())

    def tokens(self) -> list[Token]:
        return tokens.list_tokens(self.database)

    def create_token(self, name: str, role: str, projects: list[str] | None) -> str:
        return tokens.create_token(self.database, name, role, projects, by=local_user_name())

    def revoke_token(self, name: str) -> Token:
        return tokens.revoke_token(self.database, name, local_user_name())

    def list_audit_log(self, limit: int, **filters: Json) -> list[AuditEntry]:
        wanted = audit_log.AuditFilter(**filters)
        return audit_log.list_entries(self.database, wanted, PageRequest(limit))[0]

    def compare_stored(self, query: ComparisonQuery) -> Comparison:
        from warpwatch_orchestrator.app.comparisons.compare import compare

        close_abandoned_jobs(self.database)
        return compare(self.database, replace(query, codebase=codebase.of_working_directory()))

    def run_comparison(
        self,
        a: str,
        b: str,
        draft: Draft,
        progress: ProgressBar,
        *,
        build: str | None,
        **limits: Json,
    ) -> Comparison:
        from warpwatch_orchestrator.runtime.local_session import run_comparison
        from warpwatch_orchestrator.spec.schema import validate_as
        from warpwatch_orchestrator.spec.trials import ComparisonRequest

        body = TrialRequestBuilder(draft, "in-process", build).comparison(a, b, **limits)
        request = validate_as(ComparisonRequest, body, "")
        return run_comparison(request, RunOptions(self._gpus), progress)

    def run_bisection(
        self, subject: Draft | int, progress: ProgressBar, *, build: str | None, **search: Json
    ) -> tuple[StoredJob, Bisection]:
        from warpwatch_orchestrator.runtime.local_session import run_bisection
        from warpwatch_orchestrator.spec.schema import validate_as
        from warpwatch_orchestrator.spec.trials import BisectionRequest

        if isinstance(subject, int):
            return run_bisection(subject, RunOptions(self._gpus), progress)
        body = TrialRequestBuilder(subject, "in-process", build).bisection(**search)
        request = validate_as(BisectionRequest, body, "")
        request.check()
        return run_bisection(request, RunOptions(self._gpus), progress)

    def run_backfill(
        self,
        request: Request,
        options: BackfillOptions,
        progress: ProgressBar,
        on_change: Callable[[Backfill], None],
    ) -> Backfill:
        from warpwatch_orchestrator.app.backfills.requests import request_body
        from warpwatch_orchestrator.runtime.local_backfill import run_backfill
        from warpwatch_orchestrator.spec.backfill import BackfillRequest
        from warpwatch_orchestrator.spec.schema import validate_as

        backfill = validate_as(BackfillRequest, request_body(request, options, "in-process"), "")
        return run_backfill(backfill, RunOptions(self._gpus), progress, on_change)

    def import_files(
        self, paths: list[str], /, *, limit: int, details: bool, **options: Json
    ) -> ImportReport:
        with never_collecting():
            from warpwatch_orchestrator.app.imports.file_rows import ImportOptions
            from warpwatch_orchestrator.app.imports.import_results import import_and_report
            from warpwatch_orchestrator.formats.files import open_files
            from warpwatch_orchestrator.spec.schema import validate_as

        options["codebase"] = codebase_of_import(paths).for_a_url()
        import_options = validate_as(ImportOptions, options, "--")
        destinations = destinations_of(self._settings)
        files = [file for path in result_files(paths) for file in open_files(path, str(path))]
        report = import_and_report(
            self.database,
            files,
            import_options,
            destinations,
            limit=limit,
            details=details,
            git_tags=tags_of_import(paths),
        )
        self._deliver_notifications()
        return report

    def export(self, format: ExportFormat, scope: ExportScope) -> Iterator[bytes]:
        from warpwatch_orchestrator.app.export_results import export

        return export(self.database, format, scope)
