"""Chooses which of a server's queued jobs to plan, and advances their planners."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from sqlalchemy import Engine

from warpwatch.model.api.worker import StoredWorker
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.analysis.fair_share import OVERDUE_AFTER, QueueEntry
from warpwatch_orchestrator.app.jobs.placement import place
from warpwatch_orchestrator.model.queue_place import QueuePlace
from warpwatch_orchestrator.spec.submission import PRIORITIES
from warpwatch_orchestrator.store.jobs import endings, plans, submissions
from warpwatch_orchestrator.store.sql.database import DATABASE_DOWN
from warpwatch_workers.cluster.fleet import Lost

from .dispatcher import Dispatcher
from .planner import PlanningSteps, WorkerLeft, planning_steps
from .queue_places import queue_places

# Of the jobs with the same `_QueueKey`, at most this many are planned but not yet started.
_MAX_PLANNED_AHEAD = 3


class _QueueKey(NamedTuple):
    """The key of one planning queue. Builds are slow, so jobs with a build have their own queue.

    Each project has its own queues too, so that one project's backlog delays no other project.
    """

    priority: int
    project: int
    models: frozenset[str]
    builds: bool = False


class _Requirements(NamedTuple):
    devices: tuple[str, ...]
    builds: bool
    """True if the job must build code or install packages."""


class _Planning(NamedTuple):
    steps: PlanningSteps[None]
    key: _QueueKey | None
    """None for a job that is already planned, and is only being resumed."""


class Intake:
    """Moves jobs from the queue to the dispatcher. The main loop calls `poll` and `advance`."""

    def __init__(self, database: Engine, dispatcher: Dispatcher) -> None:
        self._database, self._dispatcher = database, dispatcher
        self._planners: dict[int, _Planning] = {}
        self._requirements: dict[int, _Requirements] = {}
        self._unplanned: dict[QueueEntry, list[str]] = {}
        """The jobs whose planning had not begun at the last poll, with their device models."""

    def poll(self, read_workers: Callable[[], list[StoredWorker]]) -> None:
        """Starts on new jobs and on those that another dispatcher left. Drops cancelled jobs."""
        pending = {job.id: job for job in plans.pending_jobs(self._database)}
        for job_id in self._planners.keys() - pending.keys():
            self._drop(job_id)
        self._requirements = {
            job_id: needs for job_id, needs in self._requirements.items() if job_id in pending
        }
        # The workers are read after the jobs, so that a job sees every drain made before it.
        workers = cache(read_workers)
        models_for = cache(lambda devices: place(devices, workers()).models)
        planned_ahead = Counter(planning.key for planning in self._planners.values())
        entries = self._dispatcher.assigner.entries = {i: _entry(job) for i, job in pending.items()}
        self._unplanned = {}
        for job in (job for job in pending.values() if job.id not in self._planners):
            priority, project = entries[job.id].priority, job.project_id
            if active := self._dispatcher.jobs.get(job.id):
                if not active.queue.has_started:
                    planned_ahead[_QueueKey(priority, project, frozenset(active.waiting))] += 1
            elif job.is_planned:
                self._begin(job.id, priority, None, None)
            else:
                devices, builds = self._requirements_of(job.id)
                key = _QueueKey(priority, project, frozenset(models_for(devices)), builds)
                if key.models and planned_ahead[key] < _MAX_PLANNED_AHEAD:
                    planned_ahead[key] += 1
                    self._begin(job.id, priority, key, models_for(devices))
                else:
                    self._unplanned[entries[job.id]] = models_for(devices)

    def advance(self) -> bool:
        """Advances each planner by one step. Returns True if any can continue without waiting."""
        has_more = False
        for job_id, planning in list(self._planners.items()):
            try:
                has_more |= next(planning.steps)
                continue
            except StopIteration:
                pass
            except WorkerLeft:
                plans.uncount_planning(self._database, job_id)
            except Lost as error:
                logs.warning("planning lost its worker", job=job_id, reason=str(error))
            except (BadInput, NoVerdict) as error:
                self._fail(job_id, str(error), bad_input=isinstance(error, BadInput))
            except DATABASE_DOWN:
                raise
            except Exception as error:  # An error in planning one job must not stop the others.
                logs.exception("planning failed", job=job_id)
                self._fail(job_id, f"it could not be planned: {type(error).__name__}")
            self._drop(job_id)
        return has_more

    def places(self) -> dict[int, QueuePlace]:
        """Returns the places of the jobs that are waiting, by id."""
        snapshot = self._dispatcher.assigner.snapshot(self._dispatcher.usable)
        return queue_places(snapshot, self._unplanned)

    def close(self) -> None:
        for job_id in list(self._planners):
            plans.uncount_planning(self._database, job_id)
            self._drop(job_id)

    def _requirements_of(self, job_id: int) -> _Requirements:
        if job_id not in self._requirements:
            with self._database.connect() as connection:
                spec = submissions.read_submission(connection, job_id).submission
            installs = any(runtime.pip for runtime in spec.runtimes)
            builds = installs or bool(spec.source and spec.source.build)
            self._requirements[job_id] = _Requirements(tuple(spec.devices), builds)
        return self._requirements[job_id]

    def _begin(
        self, job_id: int, priority: int, key: _QueueKey | None, models: list[str] | None
    ) -> None:
        steps = planning_steps(self._database, self._dispatcher, job_id, priority, models)
        self._planners[job_id] = _Planning(steps, key)

    def _drop(self, job_id: int) -> None:
        self._planners.pop(job_id).steps.close()

    def _fail(self, job_id: int, reason: str, *, bad_input: bool = False) -> None:
        logs.warning("job failed", job=job_id, reason=reason.partition("\n")[0])
        endings.finish(self._database, job_id, "failed", reason, bad_input=bad_input)


def _entry(job: plans.PendingJob) -> QueueEntry:
    is_overdue = datetime.now(UTC) - job.created_at > OVERDUE_AFTER
    return QueueEntry(job.id, PRIORITIES.index(job.priority), job.project_id, is_overdue=is_overdue)
