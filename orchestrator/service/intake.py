"""Bringing the server's queued jobs to the dispatcher.

A job's planning is a generator. It yields whenever it must wait, so that one thread serves all.
"""

from collections import Counter
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import TypeVar

from sqlalchemy import Engine

from warpwatch.errors import BadInput, NoVerdict
from warpwatch.records import Listing
from warpwatch.specs.targets import Target
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.dispatch.active_job import ActiveJob
from warpwatch_orchestrator.dispatch.desk import Desk, Errand
from warpwatch_orchestrator.dispatch.dispatcher import DATABASE_DOWN, Dispatcher
from warpwatch_orchestrator.dispatch.supplies import Supplies
from warpwatch_orchestrator.jobs.catalog import gather
from warpwatch_orchestrator.jobs.matrix import Matrix
from warpwatch_orchestrator.service.placement import place
from warpwatch_orchestrator.spec.request import Request
from warpwatch_orchestrator.spec.submission import PRIORITIES, Submission
from warpwatch_orchestrator.store.ledger import endings, planning
from warpwatch_orchestrator.store.ledger.queue import JobLedger
from warpwatch_orchestrator.store.roster import StoredWorker
from warpwatch_workers.fleet import Call, Lost
from warpwatch_workers.sources.workspaces import Code, Upload, resolve

T = TypeVar("T")
Steps = Generator[bool, None, T]
"""Yields True when it has more to do at once, and False when it is waiting."""

# How many jobs of one priority and one set of models are made ready before they can start.
_AHEAD = 3
_MOST_PLANNINGS = 5


class _Again(Exception):
    """The worker that was to help has gone, through no fault of the job's."""


@dataclass
class _Planner:
    lane: tuple[object, ...]
    steps: Steps[None]


class Intake:
    def __init__(self, database: Engine, dispatcher: Dispatcher) -> None:
        self._database, self._dispatcher = database, dispatcher
        self._planners: dict[int, _Planner] = {}
        self._devices: dict[int, list[str]] = {}

    def look(self, workers: list[StoredWorker]) -> None:
        """Picks up new jobs and those that another dispatcher left, and drops cancelled ones."""
        pending = {job.id: job for job in planning.pending_jobs(self._database)}
        for job_id in self._planners.keys() - pending.keys():
            self._drop(job_id)
        self._devices = {key: names for key, names in self._devices.items() if key in pending}
        active = self._dispatcher.jobs
        ahead = Counter(planner.lane for planner in self._planners.values())
        ahead.update(
            _lane(j.priority, j.waiting) for j in active.values() if not j.ledger.has_started
        )
        placements: dict[tuple[str, ...], list[str]] = {}
        for job in pending.values():
            if job.id in active or job.id in self._planners:
                continue
            priority = PRIORITIES.index(job.priority)
            if job.is_planned:
                self._planners[job.id] = _Planner((), self._resume(job.id, priority))
                continue
            if job.id not in self._devices:
                self._devices[job.id] = planning.read_sent(
                    self._database, job.id
                ).submission.devices
            if (wanted := tuple(self._devices[job.id])) not in placements:
                placements[wanted] = place(wanted, workers).models_to_start_on
            models = placements[wanted]
            if models and ahead[lane := _lane(priority, models)] < _AHEAD:
                ahead[lane] += 1
                self._planners[job.id] = _Planner(lane, self._plan(job.id, priority, models))

    def advance(self) -> bool:
        """Takes each planning one step on, and says whether any has more to do at once."""
        hurry = False
        for job_id, planner in list(self._planners.items()):
            try:
                hurry |= next(planner.steps)
                continue
            except (StopIteration, _Again):
                pass
            except Lost as error:
                logs.warning("planning lost its worker", job=job_id, reason=str(error))
            except (BadInput, NoVerdict) as error:
                self._fail(job_id, str(error), bad_input=isinstance(error, BadInput))
            except DATABASE_DOWN:
                raise
            except Exception as error:  # One job must not stop every other.
                logs.exception("planning failed", job=job_id)
                self._fail(
                    job_id, f"it could not be planned: {type(error).__name__}", bad_input=False
                )
            self._drop(job_id)
        return hurry

    def close(self) -> None:
        for job_id in list(self._planners):
            self._drop(job_id)

    def _drop(self, job_id: int) -> None:
        self._planners.pop(job_id).steps.close()

    def _fail(self, job_id: int, reason: str, *, bad_input: bool) -> None:
        logs.warning("job failed", job=job_id, reason=reason.partition("\n")[0])
        endings.finish(self._database, job_id, "failed", reason, bad_input=bad_input)

    def _resume(self, job_id: int, priority: int) -> Steps[None]:
        sent, ledger = planning.read_sent(self._database, job_id), JobLedger(self._database, job_id)
        ledger.adopt()
        self._activate(
            ledger, sent.submission, self._supplies(job_id, sent.submission, sent.sha), priority
        )
        logs.info("job resumed", job=job_id)
        yield True

    def _plan(self, job_id: int, priority: int, models: list[str]) -> Steps[None]:
        database, sent = self._database, planning.read_sent(self._database, job_id)
        submission, sha = sent.submission, sent.sha
        self._pick(models, set())
        if sent.plannings >= _MOST_PLANNINGS:
            raise NoVerdict(
                "a worker or the dispatcher died each time that its files were imported."
            )
        planning.begin_planning(database, job_id)
        if submission.source and sha is None:
            sha = yield from self._resolve(job_id, submission, models)
        supplies = self._supplies(job_id, submission, sha)
        try:
            root, targets, listings = yield from self._survey(
                job_id, submission, supplies, models, priority
            )
            spec = submission.spec
            request = Request(spec, targets, None, frozenset(), spec)
            matrix = Matrix(request, gather(request, listings.__getitem__))
            matrix.check_on(models)
            for _ in planning.enqueue(database, job_id, matrix, models, root):
                yield True
        except BaseException:
            supplies.cancel()
            raise
        self._activate(JobLedger(database, job_id), submission, supplies, priority)

    def _resolve(self, job_id: int, submission: Submission, models: list[str]) -> Steps[str]:
        """On a node, which has the credentials. If one cannot reach the repository, another may."""
        source, tried = submission.source, set[str]()
        assert source is not None
        while True:
            seat = self._pick(models, tried).seat
            planning.note(self._database, job_id, f"fetching the source on {seat.node_name}")
            call = self._dispatcher.fleet.on_node(
                seat.node, resolve, source.git, source.ref, submission.tracked_branch
            )
            try:
                provenance = yield from _awaited(call)
            except NoVerdict as error:
                tried.add(seat.node)
                if not self._candidates(models, tried):
                    raise NoVerdict(f"on {seat.node_name}: {error}") from None
            else:
                assert provenance.commit is not None
                planning.pin(self._database, job_id, provenance)
                return provenance.commit.sha

    def _survey(
        self,
        job_id: int,
        submission: Submission,
        supplies: Supplies,
        models: list[str],
        priority: int,
    ) -> Steps[tuple[str | None, list[Target], dict[str, list[Listing]]]]:
        desk = yield from self._supplied_desk(job_id, submission, supplies, models)
        workspaces = supplies.on(desk.seat) or {}
        workspace = workspaces[submission.pythons[0]]
        question = (
            submission.benchmarks,
            workspace,
            submission.directory,
            submission.compile_seconds,
        )
        errand = Errand(job_id, priority, lambda member: member.survey(*question))
        desk.errands.append(errand)
        try:
            while not (errand.call and errand.call.is_done):
                if errand.is_dropped:
                    raise _Again
                if errand.call and errand not in desk.errands:
                    raise Lost("its worker went away")
                yield False
        finally:
            desk.withdraw(errand)
        targets, listings = errand.call.result()
        return workspace.root, targets, listings

    def _supplied_desk(
        self, job_id: int, submission: Submission, supplies: Supplies, models: list[str]
    ) -> Steps[Desk]:
        """One on a node that has the job's code ready."""
        while True:
            if supplies.failures and not self._candidates(models, set(supplies.failures)):
                raise next(iter(supplies.failures.values()))
            seat = self._pick(models, set(supplies.failures)).seat
            if submission.source:
                verb = "building" if submission.source.build else "checking out"
                planning.note(self._database, job_id, f"{verb} the source on {seat.node_name}")
            while not supplies.on(seat) and seat.node not in supplies.failures:
                if seat not in self._dispatcher.desks:
                    raise _Again
                yield False
            if seat.node not in supplies.failures:
                if submission.source:
                    planning.note(self._database, job_id, None)
                others = {found.node for found in self._dispatcher.desks} - {seat.node}
                return self._pick(models, others)

    def _candidates(self, models: list[str], without: set[str]) -> list[Desk]:
        ready = (desk for desk in self._dispatcher.usable if desk.is_ready)
        return [desk for desk in ready if desk.model in models and desk.seat.node not in without]

    def _pick(self, models: list[str], without: set[str]) -> Desk:
        """The one that will be free soonest."""
        if not (desks := self._candidates(models, without)):
            raise _Again
        return min(desks, key=lambda d: (len(d.errands), d.work.job.priority if d.work else -1))

    def _supplies(self, job_id: int, submission: Submission, sha: str | None) -> Supplies:
        code: Code
        if submission.source and sha:
            code = submission.source.at(sha)
        else:
            code = Upload(planning.read_upload(self._database, job_id))
        return Supplies(self._dispatcher.fleet, code, submission.pythons)

    def _activate(
        self, ledger: JobLedger, sent: Submission, supplies: Supplies, priority: int
    ) -> None:
        self._dispatcher.add(ActiveJob(ledger, sent.spec, sent.directory, supplies, priority))
        logs.info(
            "job ready",
            job=ledger.id,
            cells=sum(end - first for first, end in ledger.spans.values()),
        )


def _lane(priority: int, models: Iterable[str]) -> tuple[object, ...]:
    return (priority, *sorted(models))


def _awaited(call: Call[T]) -> Steps[T]:
    try:
        while not call.check():
            yield False
    except GeneratorExit:
        call.cancel()
        raise
    return call.result()
