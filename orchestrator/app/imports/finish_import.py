"""Judges an import's jobs: the tracked ones as a history, and the latest ad hoc ones singly."""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import product

from sqlalchemy import Engine

from warpwatch.model.api.alert import Alert
from warpwatch.model.api.imports import Imported
from warpwatch_orchestrator.app.alerts.imported.judge_history import judge_imported_history
from warpwatch_orchestrator.app.alerts.periodic_checks import judge_without_reruns
from warpwatch_orchestrator.app.alerts.retirement import restore_returned
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.store.imports.bulk_loader import NewJob
from warpwatch_orchestrator.store.jobs import verdicts

from .matching.joined_names import notes_on_joined_names

# Only the latest ad hoc runs are judged: they change no baseline, and nobody waits for old ones.
_RUNS_PER_BENCHMARK = 5
_MAX_JOBS, _MAX_RESULTS = 1000, 100_000


class ImportJudge:
    """Collects the jobs that an import stores, and then judges them."""

    def __init__(self, project: str) -> None:
        self._project = project
        self._ad_hoc: dict[tuple[str, ...], deque[tuple[int, int]]] = defaultdict(
            lambda: deque(maxlen=_RUNS_PER_BENCHMARK)
        )
        """The id and result count of each benchmark's latest ad hoc jobs."""
        self._tracked: set[tuple[str, str]] = set()
        """Each benchmark and device model in the tracked jobs."""
        self._tracked_jobs: list[int] = []

    def add(self, job: NewJob, suite: str) -> None:
        """Call this oldest first. `suite` separates runs with other cells of the same benchmark."""
        benchmarks, models = job.fields.benchmarks, job.fields.models or ()
        if job.fields.purpose == "tracked":
            self._tracked_jobs.append(job.id)
            self._tracked.update(product(benchmarks, models))
        else:
            for benchmark in benchmarks:
                self._ad_hoc[benchmark, suite, *models].append((job.id, len(job.results)))

    def judge(
        self, database: Engine, destinations: Sequence[Destination], imported: Imported
    ) -> None:
        """Judges the jobs, and adds the resulting alerts and notes to `imported`."""
        restore_returned(database, self._tracked_jobs)
        alerts = judge_imported_history(database, self._project, destinations)
        imported.alerts = [alert.id for alert in alerts if self._concerns_this_import(alert)]
        imported.notes += notes_on_joined_names(database, self._tracked_jobs)
        jobs = sorted({job for latest in self._ad_hoc.values() for job in latest})
        chosen, total = list[int](), 0
        for job_id, size in reversed(jobs[-_MAX_JOBS:]):
            if chosen:  # The latest job is judged whatever its size, and does not count.
                total += size
            if total > _MAX_RESULTS:
                break
            chosen.append(job_id)
        for job_id in verdicts.reopen(database, chosen[::-1]):
            judge_without_reruns(database, job_id, destinations)
        if len(chosen) < len(jobs):
            imported.notes.append(f"only the latest {len(chosen):,} untracked runs were judged.")

    def _concerns_this_import(self, alert: Alert) -> bool:
        """False for an alert about a concurrent import's jobs, which must not fail this import.

        An import that added nothing gets all alerts: it may be repeating an interrupted import.
        """
        if alert.kind == "silence" or not (self._tracked or self._ad_hoc):
            return True
        return any((change.benchmark, change.device) in self._tracked for change in alert.changes)
