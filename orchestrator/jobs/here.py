"""One job from start to end in this process."""

import os
import sys
import tempfile
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from warpwatch_orchestrator.alerting.due import do_what_is_due
from warpwatch_orchestrator.dispatch.connecting import cluster_address, local_devices
from warpwatch_orchestrator.jobs import steps
from warpwatch_orchestrator.jobs.devices import parse_gpus
from warpwatch_orchestrator.jobs.interrupts import Interrupts
from warpwatch_orchestrator.jobs.progress import Progress
from warpwatch_orchestrator.notify.courier import Courier
from warpwatch_orchestrator.notify.targets import targets_of
from warpwatch_orchestrator.settings import read_settings, sqlite_url
from warpwatch_orchestrator.spec.request import Request
from warpwatch_orchestrator.store.database import open_database
from warpwatch_orchestrator.store.ledger.endings import close_abandoned_jobs
from warpwatch_orchestrator.store.reading import JobReport, read_job
from warpwatch_workers.runner_process import RunnerProcess


@dataclass(frozen=True)
class Choices:
    """What is chosen for one run, and has no place in a spec."""

    gpus: str | None = None
    commit: str | None = None
    branch: str | None = None
    store: bool = True
    with_attachments: bool = False


def run_here(request: Request, choices: Choices, progress: Progress) -> JobReport:
    settings, spec, gpus = read_settings(), request.spec, parse_gpus(choices.gpus)
    source = request.provenance(choices.commit, choices.branch)
    cluster, targets = cluster_address(settings), targets_of(settings)
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints, and --json must stay JSON.
        url = settings.database_url
        if not choices.store:
            url = sqlite_url(Path(stack.enter_context(tempfile.TemporaryDirectory()), "job.db"))
        with RunnerProcess(os.environ) as runner:
            database = stack.enter_context(open_database(url))
            close_abandoned_jobs(database)
            do_what_is_due(database, targets, datetime.now(UTC))
            if spec.source:
                progress.say("getting the source ready")
            plan = steps.plan(request, runner)
            plan = plan.packed() if cluster else plan
            devices = [] if cluster else local_devices(runner, settings)
        progress.say("starting workers")
        interrupts = Interrupts()
        interrupts.listen()
        with steps.workers(
            database, settings, devices, spec.devices, gpus, interrupts
        ) as dispatcher:
            interrupts.listen()  # Ray has put in a handler of its own for SIGTERM.
            job_id = steps.execute(
                database, plan, plan.provenance or source, dispatcher, progress, interrupts
            )
        do_what_is_due(database, targets, datetime.now(UTC))  # This job, if it was cut short.
        for complaint in Courier(database, targets).deliver(datetime.now(UTC)):
            progress.warn(complaint)
        report = read_job(database, job_id, with_attachments=choices.with_attachments)
    return report if choices.store else replace(report, job=replace(report.job, id=None))
