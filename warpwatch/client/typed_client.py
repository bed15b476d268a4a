"""`TypedClient`: the server's API, with the records of `warpwatch.model.api` in place of dicts.

The dashboard and the command line use it, so that mypy checks the data that they read. Paths and
parameters are defined once, in `Client`. This module only names the record that each call returns.
"""

from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

from warpwatch.model.api.alert import Alert, AlertChanges, Bisection
from warpwatch.model.api.audit import AuditEntry
from warpwatch.model.api.backfill import Backfill
from warpwatch.model.api.builds import Builds
from warpwatch.model.api.comparison import Comparison
from warpwatch.model.api.corrections import (
    Correction,
    JobDeletion,
    ProjectDeletion,
    ProjectRename,
    StoredProject,
)
from warpwatch.model.api.graph_summary import Graphs
from warpwatch.model.api.imports import ImportReport
from warpwatch.model.api.job import JobWithSpec, StoredJob
from warpwatch.model.api.job_values import BenchmarkValues, Roofline
from warpwatch.model.api.notification_target import DeliveryTest, NotificationTarget
from warpwatch.model.api.pruning import Pruned
from warpwatch.model.api.result import StoredResult
from warpwatch.model.api.result_diff import ResultDiff
from warpwatch.model.api.schedule import Applied, StoredSchedule
from warpwatch.model.api.series import Environment, Facets, Point, Series, Sparklines, Steps
from warpwatch.model.api.series_changes import Joins, Retirement
from warpwatch.model.api.series_history import SeriesHistory
from warpwatch.model.api.threshold import Pinned, Threshold
from warpwatch.model.api.token import Caller, Token
from warpwatch.model.api.worker import StoredWorker
from warpwatch.model.json_encoding import decode
from warpwatch.model.json_values import Json

from .api import Client

P = ParamSpec("P")
T = TypeVar("T")


class TypedClient:
    """Wraps a `Client`. Each method has the name and the arguments of the `Client` method.

    For example, `TypedClient(Client()).job(7).status`. For a call that returns no record, such as
    `log` or `export`, and to close the connection, use `raw`.
    """

    def __init__(self, raw: Client) -> None:
        self.raw = raw

        self.submit = _returning(JobWithSpec, raw.submit)
        self.job = _returning(JobWithSpec, raw.job)
        self.jobs = _yielding(StoredJob, raw.jobs)
        self.cancel = _returning(JobWithSpec, raw.cancel)
        self.rerun = _returning(JobWithSpec, raw.rerun)
        self.exclude_job = _returning(Correction, raw.exclude_job)
        self.include_job = _returning(Correction, raw.include_job)
        self.preview_job_deletion = _returning(JobDeletion, raw.preview_job_deletion)
        self.delete_job = _returning(Correction, raw.delete_job)

        self.projects = _returning(list[StoredProject], raw.projects)
        self.rename_project = _returning(ProjectRename, raw.rename_project)
        self.preview_project_deletion = _returning(ProjectDeletion, raw.preview_project_deletion)
        self.delete_project = _returning(ProjectDeletion, raw.delete_project)

        self.result = _returning(StoredResult, raw.result)
        self.results = _yielding(StoredResult, raw.results)
        self.reruns = _yielding(StoredResult, raw.reruns)
        self.environment = _returning(Environment, raw.environment)
        self.environments = _yielding(Environment, raw.environments)
        self.import_files = _returning(ImportReport, raw.import_files)

        self.series = _yielding(Series, raw.series)
        self.retire_series = _returning(Retirement, raw.retire_series)
        self.restore_series = _returning(Retirement, raw.restore_series)
        self.join_series = _returning(Joins, raw.join_series)
        self.unjoin_series = _returning(Joins, raw.unjoin_series)
        self.points = _yielding(Point, raw.points)
        self.steps = _returning(Steps, raw.steps)
        self.history = _returning(SeriesHistory, raw.history)
        self.sparklines = _returning(Sparklines, raw.sparklines)
        self.facets = _returning(Facets, raw.facets)
        self.values = _returning(BenchmarkValues, raw.values)
        self.roofline = _returning(Roofline, raw.roofline)
        self.graphs = _returning(Graphs, raw.graphs)
        self.builds = _returning(Builds, raw.builds)

        self.alert = _returning(Alert, raw.alert)
        self.alerts = _yielding(Alert, raw.alerts)
        self.alerts_of = _returning(AlertChanges, raw.alerts_of)
        self.explain_alert = _returning(ResultDiff, raw.explain_alert)
        self.explain_results = _returning(ResultDiff, raw.explain_results)
        self.profile_report = raw.profile_report
        self.triage = _returning(Alert, raw.triage)
        self.assign = _returning(Alert, raw.assign)
        self.add_note = _returning(Alert, raw.add_note)
        self.notification_targets = _returning(list[NotificationTarget], raw.notification_targets)
        self.add_notification_target = _returning(NotificationTarget, raw.add_notification_target)
        self.test_notification_target = _returning(DeliveryTest, raw.test_notification_target)
        self.remove_notification_target = _returning(
            NotificationTarget, raw.remove_notification_target
        )
        self.thresholds = _returning(list[Threshold], raw.thresholds)
        self.set_threshold = _returning(list[Threshold], raw.set_threshold)
        self.pin = _returning(Pinned, raw.pin)

        self.compare = _returning(Comparison, raw.compare)
        self.submit_comparison = _returning(JobWithSpec, raw.submit_comparison)
        self.bisect = _returning(JobWithSpec, raw.bisect)
        self.bisect_alert = _returning(JobWithSpec, raw.bisect_alert)
        self.bisection = _returning(Bisection, raw.bisection)
        self.advance_backfill = _returning(Backfill, raw.advance_backfill)

        self.workers = _yielding(StoredWorker, raw.workers)
        self.drain = _returning(list[StoredWorker], raw.drain)
        self.undrain = _returning(list[StoredWorker], raw.undrain)

        self.schedule = _returning(StoredSchedule, raw.schedule)
        self.schedules = _yielding(StoredSchedule, raw.schedules)
        self.set_schedule = _returning(StoredSchedule, raw.set_schedule)
        self.apply_schedules = _returning(Applied, raw.apply_schedules)
        self.pause_schedule = _returning(StoredSchedule, raw.pause_schedule)
        self.resume_schedule = _returning(StoredSchedule, raw.resume_schedule)
        self.fire_schedule = _returning(JobWithSpec, raw.fire_schedule)

        self.whoami = _returning(Caller, raw.whoami)
        self.tokens = _returning(list[Token], raw.tokens)
        self.revoke_token = _returning(Token, raw.revoke_token)
        self.audit_log = _yielding(AuditEntry, raw.audit_log)
        self.prune = _returning(Pruned, raw.prune)

    def wait(
        self, job_id: int, on_change: Callable[[JobWithSpec], None] = lambda job: None
    ) -> JobWithSpec:
        """Returns the job once it has ended. Calls `on_change` each time that the job changes."""
        job = self.raw.wait(job_id, on_change=lambda job: on_change(decode(JobWithSpec, job)))
        return decode(JobWithSpec, job)


def _returning(kind: type[T], method: Callable[P, Json]) -> Callable[P, T]:
    """Wraps `method` so that its response is decoded as `kind`."""
    return lambda *args, **kwargs: decode(kind, method(*args, **kwargs))


def _yielding(kind: type[T], method: Callable[P, Iterator[Json]]) -> Callable[P, Iterator[T]]:
    """Like `_returning`, for a paged list. Items are fetched and decoded as they are read."""
    return lambda *args, **kwargs: (decode(kind, item) for item in method(*args, **kwargs))
