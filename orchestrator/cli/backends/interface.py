"""`Backend`: the operations that work both on the local database and on a server."""

from collections.abc import Callable, Iterator
from typing import Protocol

from warpwatch.client.submissions import Draft
from warpwatch.model.api.alert import Alert, Bisection
from warpwatch.model.api.audit import AuditEntry
from warpwatch.model.api.backfill import Backfill
from warpwatch.model.api.comparison import Comparison
from warpwatch.model.api.imports import ImportReport
from warpwatch.model.api.job import StoredJob
from warpwatch.model.api.notification_target import DeliveryTest, NotificationTarget
from warpwatch.model.api.result_diff import ProfileSide, ResultDiff
from warpwatch.model.api.series import Facets, Point, Series, Steps
from warpwatch.model.api.series_changes import Joins, Retirement
from warpwatch.model.api.threshold import Pinned, Threshold
from warpwatch.model.api.token import Token
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.app.backfills.requests import BackfillOptions
from warpwatch_orchestrator.app.comparisons.compare import ComparisonQuery
from warpwatch_orchestrator.model.file_formats import ExportFormat
from warpwatch_orchestrator.model.job import JobReport
from warpwatch_orchestrator.render.progress_bar import ProgressBar
from warpwatch_orchestrator.spec.alert_requests import ThresholdRequest, TriageRequest
from warpwatch_orchestrator.spec.request import Request
from warpwatch_orchestrator.spec.series_requests import JoinRequest, RetirementRequest, SeriesChoice
from warpwatch_orchestrator.store.imports.export_rows import ExportScope

from .corrections import Corrections


class Backend(Corrections, Protocol):
    """Implemented by `LocalBackend` and `HttpBackend`, which return the same records.

    Keyword arguments have the names of the API's parameters, and None means "not given".
    """

    def job_report(self, job_id: int | None, /, *, details: bool) -> JobReport:
        """Returns a job, by default the latest, with its results and alerts."""

    def list_jobs(self, limit: int, **filters: Json) -> list[StoredJob]:
        """Returns the newest jobs. Filters: project, status, schedule."""

    def list_alerts(self, limit: int, **filters: Json) -> list[Alert]:
        """Returns the newest alerts. Filters: project, state, kind, job, assignee."""

    def alert(self, alert_id: int, /) -> Alert:
        """Returns an alert with all its changes."""

    def explain_alert(self, alert_id: int, /) -> ResultDiff:
        """Returns what differs between the two results of an alert's worst cell."""

    def explain_results(self, before: int, after: int, /) -> ResultDiff:
        """Returns what differs between two results."""

    def profile_report(self, result_id: int, side: ProfileSide, /) -> bytes:
        """Returns a report of Nsight Compute."""

    def change_state(self, alert_id: int, request: TriageRequest, /) -> Alert:
        """Triages an alert, and returns the changed alert."""

    def user_name(self) -> str:
        """Returns the name under which changes are recorded: the token's, or the local user's."""

    def assign(self, alert_id: int, assignee: str | None, /, *, note: str | None) -> Alert:
        """Assigns an alert and notifies, or unassigns it. Returns the alert."""

    def add_note(self, alert_id: int, note: str, /) -> Alert:
        """Adds a note to an alert, and returns the alert."""

    def notification_targets(self, *, project: str | None) -> list[NotificationTarget]:
        """Returns the notification targets of projects."""

    def add_notification_target(
        self, url: str, /, *, project: str, label: str | None
    ) -> NotificationTarget:
        """Adds a notification target to a project."""

    def test_notification_target(self, target_id: int, /, *, project: str) -> DeliveryTest:
        """Sends a test message to a target."""

    def remove_notification_target(self, target_id: int, /, *, project: str) -> NotificationTarget:
        """Removes a target, and drops the messages that wait for it."""

    def list_series(self, limit: int, *, metric: str | None, **filters: Json) -> list[Series]:
        """Returns series. `filters` are the parameters of `GET /series`."""

    def list_points(self, series_id: int, limit: int, /) -> list[Point]:
        """Returns a series' latest values, latest first."""

    def facets(self) -> Facets:
        """Returns the values that the cell filters can take."""

    def retire(self, request: RetirementRequest, /) -> Retirement:
        """Retires series, and closes their alerts."""

    def restore(self, request: RetirementRequest, /) -> Retirement:
        """Restores retired series, and reopens their alerts."""

    def join(self, request: JoinRequest, /) -> Joins:
        """Joins series, and judges their histories again."""

    def unjoin(self, request: SeriesChoice, /) -> Joins:
        """Undoes joins."""

    def steps(self, series_id: int, /) -> Steps:
        """Returns a series and its change points."""

    def pin(self, job_id: int, /) -> Pinned:
        """Makes a job's values the reference for drift."""

    def thresholds(self, *, project: str | None) -> list[Threshold]:
        """Returns the thresholds that have been set."""

    def change_threshold(self, request: ThresholdRequest, /) -> list[Threshold]:
        """Sets or removes a threshold. Returns all thresholds of its project."""

    def tokens(self) -> list[Token]:
        """Returns all tokens, including revoked ones."""

    def create_token(self, name: str, role: str, projects: list[str] | None, /) -> str:
        """Creates a token, and returns its secret."""

    def revoke_token(self, name: str, /) -> Token:
        """Revokes a token, and pauses the schedules that were last changed with it."""

    def list_audit_log(self, limit: int, **filters: Json) -> list[AuditEntry]:
        """Returns the newest entries. Filters: project, kind, by."""

    def compare_stored(self, query: ComparisonQuery, /) -> Comparison:
        """Compares stored results."""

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
        """Measures two refs or variants, and waits for the result.

        Limits: threshold, seconds, changed_only, priority.
        """

    def run_bisection(
        self, subject: Draft | int, progress: ProgressBar, *, build: str | None, **search: Json
    ) -> tuple[StoredJob, Bisection]:
        """Bisects a spec, or the alert with this id, and waits for the result.

        `search` has `priority`, and for a spec also: good, bad, package, versions, metric.
        """

    def run_backfill(
        self,
        request: Request,
        options: BackfillOptions,
        progress: ProgressBar,
        on_change: Callable[[Backfill], None],
    ) -> Backfill:
        """Runs a backfill's jobs until none is left. Calls `on_change` between them.

        Ctrl-C cancels the current job, and raises `KeyboardInterrupt`.
        """

    def import_files(
        self, paths: list[str], /, *, limit: int, details: bool, **options: Json
    ) -> ImportReport:
        """Imports files with these `ImportOptions`. The report has at most `limit` results."""

    def export(self, format: ExportFormat, scope: ExportScope, /) -> Iterator[bytes]:
        """Yields the chunks of an export."""
