"""The steps of a job that runs here: planning it, finding its workers, and executing it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Engine

from warpwatch.client.packing import pack
from warpwatch.devices import matches
from warpwatch.errors import NoVerdict
from warpwatch.provenance import Provenance
from warpwatch.records import Device
from warpwatch.specs.targets import resolve_all
from warpwatch_orchestrator.dispatch.connecting import connected
from warpwatch_orchestrator.jobs.catalog import gather
from warpwatch_orchestrator.jobs.devices import Gpus, choose
from warpwatch_orchestrator.jobs.matrix import Matrix
from warpwatch_orchestrator.jobs.progress import Progress
from warpwatch_orchestrator.notify.targets import targets_of
from warpwatch_orchestrator.settings import Settings
from warpwatch_orchestrator.spec.request import Request
from warpwatch_orchestrator.store.ledger.planning import create_job
from warpwatch_workers.runner_process import RunnerProcess
from warpwatch_workers.sources import workspaces
from warpwatch_workers.sources.workspaces import Code, Upload

if TYPE_CHECKING:
    from warpwatch_orchestrator.dispatch.dispatcher import Dispatcher


@dataclass(frozen=True)
class Plan:
    request: Request
    matrix: Matrix
    directory: str
    """The working directory: under `root`, if there is one."""
    code: Code = None
    root: str | None = None
    """Where this machine has that code."""
    provenance: Provenance | None = None
    """Of a git `source`."""

    def packed(self) -> "Plan":
        """For workers that share no disk with this machine."""
        if self.code:
            return self
        package = pack(*self.request.local_paths)
        return replace(
            self, directory=package.directory, code=Upload(package.files), root=package.root
        )


def plan(request: Request, runner: RunnerProcess) -> Plan:
    """Needs no Ray, so bad input is refused before one is started."""
    spec, code, provenance = request.spec, None, None
    if source := spec.source:
        provenance = workspaces.resolve(source.git, source.ref, spec.tracked_branch, os.environ)
        assert provenance.commit is not None
        code = source.at(provenance.commit.sha)
    workspace = workspaces.prepare(code, spec.pythons, os.environ)[spec.pythons[0]]
    if workspace.root:
        request = replace(
            request, targets=resolve_all(spec.benchmarks, Path(workspace.root), request.origin)
        )
    directory = workspace.root or os.getcwd()
    with ExitStack() as stack:
        if workspace.python:
            runner = stack.enter_context(RunnerProcess(os.environ, python=workspace.python))
        listings = gather(
            request, lambda file: runner.listings(file, directory, spec.compile_seconds)
        )
    return Plan(
        request,
        Matrix(request, listings),
        "." if code else directory,
        code,
        workspace.root,
        provenance,
    )


@contextmanager
def workers(
    database: Engine,
    settings: Settings,
    here: Sequence[Device],
    wanted: Sequence[str],
    gpus: Gpus,
    interrupted: Callable[[], bool] = lambda: False,
) -> Iterator["Dispatcher"]:
    chosen = [] if settings.ray else choose(here, wanted, gpus)
    cards = [position for position in chosen if here[position].is_gpu]
    with connected(settings, cards, interrupted) as fleet:
        from warpwatch_orchestrator.dispatch.dispatcher import Dispatcher  # Imports Ray.

        seats = fleet.seats()
        asks_for_cpu = gpus == 0 or any(matches(name, "CPU") for name in wanted)
        if any(seat.gpu for seat in seats) and not asks_for_cpu:
            seats = fleet.seats(with_cpus=False)
        if not seats:
            raise NoVerdict("the Ray cluster has no worker. Join one with `warpwatch worker`.")
        dispatcher = Dispatcher(database, fleet, targets_of(settings))
        try:
            dispatcher.seat(seats)
            devices = _wait_for_workers(dispatcher, interrupted)
            used = choose(devices, wanted, gpus if settings.ray else None)
            dispatcher.seat([seats[position] for position in used])
            yield dispatcher
        finally:
            dispatcher.close()


def _wait_for_workers(dispatcher: "Dispatcher", interrupted: Callable[[], bool]) -> list[Device]:
    desks = dispatcher.desks.values()
    while not all(desk.is_ready for desk in desks):
        dispatcher.step()
        if interrupted():
            raise KeyboardInterrupt
        if failed := next((desk for desk in desks if desk.trouble), None):
            raise NoVerdict(f"worker {failed.name}: {failed.trouble}")
    return [desk.device for desk in desks if desk.device]


def execute(
    database: Engine,
    job: Plan,
    provenance: Provenance,
    dispatcher: "Dispatcher",
    progress: Progress,
    interrupted: Callable[[], bool] = lambda: False,
) -> int:
    """Stores the job, sees it to its end, and gives its id."""
    from warpwatch_orchestrator.dispatch.active_job import ActiveJob
    from warpwatch_orchestrator.dispatch.supplies import Supplies

    spec, models = job.request.spec, list(dict.fromkeys(desk.model for desk in dispatcher.usable))
    job.matrix.check_on(models)
    ledger = create_job(database, spec, job.matrix, models, provenance, job.root)
    supplies = Supplies(dispatcher.fleet, job.code, spec.pythons)
    active = ActiveJob(ledger, spec, job.directory, supplies, progress=progress)
    progress.begin(sum(active.waiting.values()))
    dispatcher.add(active)
    while dispatcher.jobs and not interrupted():
        dispatcher.step()
        for model in (model for model, waiting in active.waiting.items() if waiting):
            if reason := _why_unserved(dispatcher, model):
                ledger.give_up_on(model, reason)
                active.waiting[model] = 0
    if dispatcher.jobs:
        progress.say("stopping")
        dispatcher.close()
        ledger.finish("cancelled", "interrupted")
    return ledger.id


def _why_unserved(dispatcher: "Dispatcher", model: str) -> str | None:
    """With nobody to mend a worker, there is no waiting for one."""
    desks = [desk for desk in dispatcher.desks.values() if desk.model == model]
    if any(desk.name not in dispatcher.holds and not desk.failed_starts for desk in desks):
        return None
    return f"no worker with {model} is left: {desks[0].trouble}"
