"""The steps of a job: planning it, finding its workers, and executing it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlalchemy import Engine

from warpwatch.devices import matches
from warpwatch.errors import NoVerdict
from warpwatch.records import Device
from warpwatch_orchestrator.jobs.catalog import gather
from warpwatch_orchestrator.jobs.devices import Gpus, choose
from warpwatch_orchestrator.jobs.matrix import Matrix
from warpwatch_orchestrator.jobs.progress import Progress
from warpwatch_orchestrator.jobs.provenance import Provenance
from warpwatch_orchestrator.settings import Settings
from warpwatch_orchestrator.spec.request import Request
from warpwatch_orchestrator.store.ledger import create_job
from warpwatch_workers.embedded_ray import embedded_ray
from warpwatch_workers.runner_process import RunnerProcess
from warpwatch_workers.worker import device_of

if TYPE_CHECKING:
    from warpwatch_workers.fleet import Member


@dataclass(frozen=True)
class Plan:
    request: Request
    matrix: Matrix
    directory: str


def plan(request: Request, runner: RunnerProcess) -> Plan:
    """Needs no Ray, so bad input is refused before one is started."""
    directory, seconds = os.getcwd(), request.spec.compile_seconds
    listings = gather(request, lambda source: runner.listings(source, directory, seconds))
    return Plan(request, Matrix(request, listings), directory)


def local_devices(runner: RunnerProcess, settings: Settings) -> list[Device]:
    """The GPUs in torch's order, then the CPU workers."""
    environments = runner.describe()["environments"]
    cards = [device_of(facts) for facts in environments if facts["gpu"]]
    without_gpu = {**environments[0], "gpu": None}
    return cards + [device_of(without_gpu, slot) for slot in range(settings.cpu_workers)]


@contextmanager
def workers(
    settings: Settings,
    here: Sequence[Device],
    wanted: Sequence[str],
    gpus: Gpus,
    interrupted: Callable[[], bool] = lambda: False,
) -> Iterator[list["Member"]]:
    with ExitStack() as stack:
        environ = None
        if not settings.ray:
            environ, chosen = dict(os.environ), choose(here, wanted, gpus)
            stack.enter_context(embedded_ray([p for p in chosen if here[p].is_gpu], len(chosen)))

        from warpwatch_workers import fleet  # Imports Ray, which must not come before the above.

        if settings.ray:
            stack.enter_context(fleet.cluster(settings.ray))
        asks_for_cpu = gpus == 0 or any(matches(name, "CPU") for name in wanted)
        seats = fleet.seats(settings.cpu_workers, cpu_beside_gpus=asks_for_cpu)
        members = [fleet.Member(seat, environ) for seat in seats]
        for member in members:
            stack.callback(member.close)
        for member in members:
            stack.callback(member.begin_closing)
        for member in members:
            member.wait_until_ready(interrupted)
        used = choose([member.device for member in members], wanted, gpus if settings.ray else None)
        for position in set(range(len(members))) - set(used):
            members[position].close()
        yield [members[position] for position in used]


def execute(
    database: Engine,
    job: Plan,
    provenance: Provenance,
    members: Sequence["Member"],
    progress: Progress,
    interrupted: Callable[[], bool] = lambda: False,
) -> int:
    """Stores the job, sees it to its end, and gives its id."""
    from warpwatch_orchestrator.jobs.dispatch import Dispatcher

    models = list(dict.fromkeys(member.device.model for member in members))
    job.matrix.check_on(models)
    ledger = create_job(database, job.request.spec, job.matrix, models, provenance)
    try:
        progress.begin(sum(map(ledger.waiting, models)))
        Dispatcher(ledger, job.request.spec, job.directory, members, progress, interrupted).run()
    except NoVerdict as error:
        ledger.finish("failed", str(error))
    else:
        ledger.finish("cancelled", "interrupted")
    return ledger.id
