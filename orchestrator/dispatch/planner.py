"""Plans one of a server's jobs: has a worker's node fetch its code and discover its benchmarks.

`app/jobs/plan.py` describes the steps, and builds the plan from their results. Here the steps are
generators that yield whenever they must wait, so that one thread can plan all jobs.
"""

from collections.abc import Collection, Generator
from typing import TypeVar

from sqlalchemy import Engine

from warpwatch.model.errors import NoVerdict
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.app.jobs.plan import build_plan
from warpwatch_orchestrator.app.jobs.stored_plan import pin_source
from warpwatch_orchestrator.spec.request import Request
from warpwatch_orchestrator.spec.run_config import RunConfig
from warpwatch_orchestrator.spec.schema import SourceSpec
from warpwatch_orchestrator.store.jobs import plans, submissions
from warpwatch_orchestrator.store.jobs.queue import JobQueue
from warpwatch_orchestrator.store.sql.variant_secrets import require_readable
from warpwatch_workers.cluster.calls import Actor, Call, Lost, call_actor
from warpwatch_workers.worker.device_worker import Worker
from warpwatch_workers.worker.discovery import DiscoveredBenchmarks
from warpwatch_workers.workspaces.refs import resolve
from warpwatch_workers.workspaces.workspaces import Workspaces, first_built

from .active_job import ActiveJob
from .current_work import DiscoveryRequest
from .dispatcher import Dispatcher
from .worker_state import WorkerState
from .workspace_provisioner import WorkspaceProvisioner

T = TypeVar("T")
PlanningSteps = Generator[bool, None, T]
"""A generator that yields True if it can continue at once, and False if it is waiting."""

_MAX_ATTEMPTS = 5


class WorkerLeft(Exception):
    """The chosen worker is no longer available. Planning restarts, and no attempt is counted."""


def planning_steps(
    database: Engine, dispatcher: Dispatcher, job_id: int, priority: int, models: list[str] | None
) -> PlanningSteps[None]:
    """Plans a job for `models`. Without `models`, resumes a job that is already planned."""
    planner = _Planner(database, dispatcher, job_id, priority, models or [])
    if models:
        yield from planner.plan()
    else:
        planner.resume()


class _Planner:
    """The steps that plan one job, and give it to the dispatcher."""

    def __init__(
        self,
        database: Engine,
        dispatcher: Dispatcher,
        job_id: int,
        priority: int,
        models: list[str],
    ) -> None:
        self._database, self._dispatcher, self._id = database, dispatcher, job_id
        self._priority, self._models = priority, models
        with database.connect() as connection:
            self._stored = submissions.read_submission(connection, job_id)
        require_readable(self._stored.submission)
        self._job = self._stored.submission.pinned(self._stored.packages)

    def resume(self) -> None:
        queue = JobQueue(self._database, self._id)
        queue.adopt()
        self._activate(queue, self._provisioner(self._stored.sha), "job resumed")

    def plan(self) -> PlanningSteps[None]:
        if self._stored.plannings >= _MAX_ATTEMPTS:
            raise NoVerdict(
                "a worker or the dispatcher died each time that the job was being planned."
            )
        plans.begin_planning(self._database, self._id)
        sha, spec = self._stored.sha, self._job.spec
        if spec.source and sha is None:
            sha = yield from self._resolve(spec.source)
        provisioner = self._provisioner(sha)
        try:
            workspaces, discovered = yield from self._discover(provisioner)
            request = Request(spec, trial=self._stored.trial)
            plan = build_plan(
                request, provisioner.code, self._job.directory, workspaces, discovered
            )
            if packages := plan.packages:
                plans.update_owned_job(self._database, self._id, packages=packages)
                self._job = self._job.pinned(packages)
            if any(runtime.pip for runtime in spec.runtimes):
                # All nodes must install the versions that the first node resolved.
                provisioner.cancel()
                provisioner = WorkspaceProvisioner(
                    provisioner.fleet, provisioner.code, self._job.runtimes, workspaces
                )
            plan.matrix.check_on(self._models)
            for _ in plans.enqueue(self._database, self._id, plan.matrix, self._models, plan.root):
                yield True
        except BaseException:
            provisioner.cancel()
            raise
        self._activate(JobQueue(self._database, self._id), provisioner, "job ready")

    def _resolve(self, source: SourceSpec) -> PlanningSteps[str]:
        """Resolves the ref on a node, since nodes have the git credentials. Tries each node."""
        tried: set[str] = set()
        arguments = (source.git, source.ref, self._job.tracked_branch)
        while True:
            slot = self._pick_worker(without=tried).slot
            self._set_note(f"fetching the source on {slot.node_name}")
            call = self._dispatcher.fleet.on_node(slot.node, resolve, *arguments)
            try:
                provenance = yield from _wait_for_result(call)
            except NoVerdict as error:
                tried.add(slot.node)
                if not (yield from self._has_another_node(tried)):
                    raise NoVerdict(f"on {slot.node_name}: {error}") from None
            else:
                assert provenance.commit is not None
                pin_source(self._database, self._id, provenance)
                return provenance.commit.sha

    def _discover(
        self, provisioner: WorkspaceProvisioner
    ) -> PlanningSteps[tuple[Workspaces, DiscoveredBenchmarks]]:
        """Has a worker discover the benchmarks. Also returns the workspaces on its node."""
        job = self._job
        worker = yield from self._prepared_worker(provisioner)
        workspaces = provisioner.request(worker.slot) or {}

        def send(actor: Actor) -> Call[DiscoveredBenchmarks]:
            where = (first_built(workspaces), job.directory)
            return call_actor(actor, Worker.discover, job.entries, *where, job.compile_seconds)

        failed_nodes = provisioner.failures
        discovery = DiscoveryRequest(self._id, self._priority, send)
        worker.discoveries.append(discovery)
        try:
            while discovery.is_dropped or not (discovery.call and discovery.call.is_done):
                if discovery.is_dropped:
                    raise WorkerLeft
                if discovery.call and discovery not in worker.discoveries:
                    raise Lost("its worker went away")
                if not discovery.call and not worker.is_free_for(discovery):
                    # Move the request to a worker that is free now and has the code.
                    free = (w for w in self._candidates(failed_nodes) if w.is_free_for(discovery))
                    if sooner := next((w for w in free if provisioner.request(w.slot)), None):
                        worker.withdraw(discovery)
                        worker = sooner
                        worker.discoveries.append(discovery)
                        workspaces = provisioner.request(worker.slot) or {}
                yield False
        finally:
            worker.withdraw(discovery)
        return workspaces, discovery.call.result()

    def _prepared_worker(self, provisioner: WorkspaceProvisioner) -> PlanningSteps[WorkerState]:
        """Prepares the job's code on a node, and returns a worker on that node."""
        activity, failures = self._job.preparation, provisioner.failures
        while not failures or (yield from self._has_another_node(failures)):
            slot = self._pick_worker(without=failures).slot
            if activity:
                self._set_note(f"{activity} on {slot.node_name}")
            while not provisioner.request(slot) and slot.node not in failures:
                if slot not in self._dispatcher.workers:
                    raise WorkerLeft
                yield False
            if slot.node not in failures:
                if activity:
                    self._set_note(None)
                other_nodes = {other.node for other in self._dispatcher.workers} - {slot.node}
                return self._pick_worker(without=other_nodes)
        raise next(iter(failures.values()))

    def _has_another_node(self, failed: Collection[str]) -> PlanningSteps[bool]:
        """True once a worker is ready on a node that has not failed. False if none will be."""
        while not self._candidates(without=failed):
            if not self._dispatcher.expects_another_node(self._models, failed):
                return False
            yield False
        return True

    def _candidates(self, without: Collection[str]) -> list[WorkerState]:
        """Returns the ready workers of the job's device models, except on the nodes `without`."""
        ready = (worker for worker in self._dispatcher.usable if worker.is_ready)
        return [w for w in ready if w.model in self._models and w.slot.node not in without]

    def _pick_worker(self, without: Collection[str]) -> WorkerState:
        """Returns the candidate that will be free soonest."""
        if not (workers := self._candidates(without)):
            raise WorkerLeft
        return min(
            workers, key=lambda w: (len(w.discoveries), w.work.job.priority if w.work else -1)
        )

    def _provisioner(self, sha: str | None) -> WorkspaceProvisioner:
        with self._database.connect() as connection:
            code = self._job.code_at(sha, submissions.read_upload(connection, self._id))
        return WorkspaceProvisioner(self._dispatcher.fleet, code, self._job.runtimes)

    def _set_note(self, text: str | None) -> None:
        plans.set_note(self._database, self._id, text)

    def _activate(self, queue: JobQueue, provisioner: WorkspaceProvisioner, event: str) -> None:
        """Gives the planned job to the dispatcher."""
        config = RunConfig(provisioner.code, self._job.directory, self._job.spec, queue.benchmarks)
        job = ActiveJob(queue, config, provisioner, self._priority)
        self._dispatcher.add(job)
        logs.info(event, job=job.id, cells=sum(job.waiting.values()))


def _wait_for_result(call: Call[T]) -> PlanningSteps[T]:
    """Waits for a remote call, and cancels it if planning is dropped."""
    try:
        while not call.is_done:
            yield False
    except GeneratorExit:
        call.cancel()
        raise
    return call.result()
