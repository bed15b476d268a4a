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
from warpwatch_orchestrator.app.jobs.placement import Placement, place
from warpwatch_orchestrator.model.queue_place import NO_WORKER, QueuePlace
from warpwatch_orchestrator.spec.submission import PRIORITIES
from warpwatch_orchestrator.store.jobs import endings, plans, submissions
from warpwatch_orchestrator.store.sql.database import DATABASE_DOWN
from warpwatch_workers.cluster.calls import Lost

from .dispatcher import Dispatcher
from .planner import PlanningSteps, WorkerLeft, planning_steps
from .queue_places import queue_places, waiting_for_large_node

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
        self._needed: dict[int, list[str]] = {}
        """For each job that is not planned yet, the `needed` of its placement."""
        self.has_jobs = False

    def poll(self, read_workers: Callable[[], list[StoredWorker] | None]) -> None:
        """Starts on new jobs and on those that another dispatcher left. Drops cancelled jobs.

        `read_workers` returns None while it is too early to tell which devices there are.
        """
        pending = {job.id: job for job in plans.pending_jobs(self._database)}
        self.has_jobs = bool(pending)
        for job_id in self._planners.keys() - pending.keys():
            self._drop(job_id)
        self._requirements = {
            job_id: needs for job_id, needs in self._requirements.items() if job_id in pending
        }
        # The workers are read after the jobs, so that a job sees every drain made before it.
        workers = cache(read_workers)
        ready_models = cache(lambda: {w.model for w in self._dispatcher.usable if w.is_ready})

        @cache
        def placement_of(devices: tuple[str, ...]) -> Placement:
            if (known := workers()) is None:
                return Placement([], None, [])
            return place(devices, known, can_grow=self._dispatcher.can_grow)

        planned_ahead = Counter(planning.key for planning in self._planners.values())
        entries = self._dispatcher.assigner.entries = {i: _entry(job) for i, job in pending.items()}
        self._unplanned = {}
        self._needed = {i: needed for i, needed in self._needed.items() if i in self._planners}
        for job in (job for job in pending.values() if job.id not in self._planners):
            priority, project = entries[job.id].priority, job.project_id
            if active := self._dispatcher.jobs.get(job.id):
                if not active.queue.has_started:
                    planned_ahead[_QueueKey(priority, project, frozenset(active.waiting))] += 1
            elif job.is_planned:
                self._begin(job.id, priority, None, None)
            else:
                devices, builds = self._requirements_of(job.id)
                placement = placement_of(devices)
                self._needed[job.id] = placement.needed
                key = _QueueKey(priority, project, frozenset(placement.models), builds)
                if key.models & ready_models() and planned_ahead[key] < _MAX_PLANNED_AHEAD:
                    planned_ahead[key] += 1
                    self._begin(job.id, priority, key, placement.models)
                else:
                    self._unplanned[entries[job.id]] = placement.models
        if allocator := self._dispatcher.allocator:
            allocator.unplanned = list(self._needed.values())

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
        places = queue_places(snapshot, self._unplanned)
        needed = dict(self._needed)
        running = {worker.running.id for worker in snapshot.workers if worker.running}
        for job in self._dispatcher.jobs.values():
            needed[job.id] = [model for model, waiting in job.waiting.items() if waiting]
            if job.parked and job.id not in running:
                places[job.id] = waiting_for_large_node(job.parked[0].model, job.parked[0].gpus)
        if allocator := self._dispatcher.allocator:
            for job_id in [job_id for job_id in places if places[job_id] == NO_WORKER]:
                places[job_id] = allocator.place_of(needed.get(job_id, ()))
        return places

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
