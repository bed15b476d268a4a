"""Runs a job, a comparison or a bisection from start to end in this process, without a server."""

import os
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from warpwatch.client.submissions import Draft
from warpwatch.client.trial_requests import fallback_files
from warpwatch.model.api.alert import Bisection
from warpwatch.model.api.comparison import Comparison
from warpwatch.model.api.job import StoredJob
from warpwatch.model.batch import DeviceInfo
from warpwatch.model.errors import BadInput, NoVerdict, error_prefix
from warpwatch.specs.entries import path_of
from warpwatch.specs.provenance import Provenance
from warpwatch.specs.targets import absolute
from warpwatch_orchestrator.app.alerts.alert_bisection import request_for
from warpwatch_orchestrator.app.alerts.periodic_checks import run_periodic_checks
from warpwatch_orchestrator.app.comparisons.compare import ComparisonQuery, compare
from warpwatch_orchestrator.app.jobs.abandoned_jobs import close_abandoned_jobs
from warpwatch_orchestrator.app.jobs.device_selection import choose_devices, parse_gpus
from warpwatch_orchestrator.app.jobs.plan import Plan, plan_locally
from warpwatch_orchestrator.model.job import JobReport
from warpwatch_orchestrator.model.progress import Progress
from warpwatch_orchestrator.model.run_options import RunOptions
from warpwatch_orchestrator.notify.destinations import destinations_of
from warpwatch_orchestrator.notify.outbox_sender import OutboxSender
from warpwatch_orchestrator.settings import sqlite_url
from warpwatch_orchestrator.spec.request import Request
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.spec.submission import Submission
from warpwatch_orchestrator.spec.trials import BisectionRequest, ComparisonRequest, jobs_of
from warpwatch_orchestrator.store.jobs import bisections
from warpwatch_orchestrator.store.jobs.job_queries import read_job_with_spec
from warpwatch_orchestrator.store.results.result_queries import read_job_report
from warpwatch_orchestrator.store.sql.database import open_database, write_transaction

from .local_processes import LocalProcesses
from .local_workers import LocalWorkers, start_workers

_ERROR_PREFIXES = {"a": "A: ", "b": "B: ", "bisect": "at the good end: "}


def run_job(
    processes: LocalProcesses,
    request: Request,
    provenance: Provenance,
    options: RunOptions,
    progress: Progress,
) -> JobReport:
    """Runs a job, and then bisects its new alerts if the spec asks for that."""
    session = LocalSession(processes, options, progress)
    plan = session.plan(request, provenance)
    with session.workers(plan) as workers:
        job_id = workers.run(plan, progress)
        with write_transaction(session.database) as connection:
            due = bisections.read_due_alerts(connection, job_id)
            bisections.set_due(connection, due, is_due=False)
        session.bisect_alerts(workers, due, request.spec)
    return session.report(job_id)


def run_comparison(
    request: ComparisonRequest, options: RunOptions, progress: Progress
) -> Comparison:
    with ExitStack() as stack:
        session = LocalSession(LocalProcesses(stack), options, progress)
        a, b = session.plan_jobs(request)
        # One set of workers runs both sides, so that they are measured on the same devices.
        with session.workers(b) as workers:
            workers.run(a, progress)
            job_id = None if session.interrupted() else workers.run(b, progress)
        if session.interrupted():
            raise KeyboardInterrupt
        return compare(session.database, ComparisonQuery(job=job_id, explain=True))


def run_bisection(
    request: BisectionRequest | int, options: RunOptions, progress: Progress
) -> tuple[StoredJob, Bisection]:
    """Runs a bisection. `request` may be the id of the alert to bisect."""
    with ExitStack() as stack:
        session = LocalSession(LocalProcesses(stack), options, progress)
        if isinstance(request, int):
            plan = session.plan_alert(request)
        else:
            (plan,) = session.plan_jobs(request)
        with session.workers(plan) as workers:
            job_id = workers.run(plan, progress)
            session.bisect_alerts(workers, session.claim_split_alerts(job_id), None)
        database = session.database
        return read_job_with_spec(database, job_id), bisections.read_bisection(database, job_id)


class LocalSession:
    """The database and the processes of one command. They close together."""

    def __init__(self, processes: LocalProcesses, options: RunOptions, progress: Progress) -> None:
        self._processes, self._options, self._progress = processes, options, progress
        self._settings, self._gpus = processes.settings, parse_gpus(options.gpus)
        self._cluster, self.interrupted = processes.uses_cluster, processes.interrupted
        self._destinations, stack = destinations_of(self._settings), processes.stack
        url = self._settings.database_url
        if not options.store:
            url = sqlite_url(Path(stack.enter_context(tempfile.TemporaryDirectory()), "job.db"))
        self.database = stack.enter_context(open_database(url))
        close_abandoned_jobs(self.database)
        run_periodic_checks(self.database, self._destinations, datetime.now(UTC))

    def plan(self, request: Request, provenance: Provenance | None = None) -> Plan:
        if activity := request.spec.preparation:
            self._progress.say(activity)
        provenance = provenance or request.provenance(None, None)
        choose_device = None if self._cluster else partial(self._first_device, request.spec)
        plan = plan_locally(
            request, lambda: self._processes.discovery().lister, provenance, choose_device
        )
        return plan.packed() if self._cluster else plan

    def plan_jobs(self, request: ComparisonRequest | BisectionRequest) -> list[Plan]:
        plans = []
        for submission, trial in jobs_of(request):
            with error_prefix(_ERROR_PREFIXES[trial.kind] if trial else ""):
                plans.append(self.plan(Request.of(submission, trial)))
        return plans

    def plan_alert(self, alert_id: int, current_spec: Spec | None = None) -> Plan:
        """Plans an alert's bisection. `current_spec` supplies secrets that were not stored."""
        with self.database.connect() as connection:
            request, trial = request_for(connection, alert_id, None, current_spec, os.environ)
        submission = request.at_the_good_end()
        assert submission.source is not None
        top = Path(submission.source.git)
        entry = next(iter(submission.entries), None)
        if not submission.files and entry and (top / path_of(entry)).is_file():
            # The benchmark's file may be in no commit, so the checkouts are given today's copy.
            draft = Draft({}, [absolute(entry, top)], stays_on_this_machine=not self._cluster)
            files = {"files": fallback_files(draft, top)}
            submission = Submission.model_validate(submission.without_files() | files)
        return self.plan(Request.of(submission, trial))

    @contextmanager
    def workers(self, plan: Plan) -> Iterator[LocalWorkers]:
        """Starts workers for the plan's devices. Sends pending notifications after they stop."""
        database, settings, interrupted = self.database, self._settings, self.interrupted
        devices = self._processes.discovery().devices
        self._progress.say("starting workers")
        fleet, spec = self._processes.fleet(), plan.request.spec
        interrupted.listen()
        with start_workers(
            database, settings, fleet, devices, spec, self._gpus, self._progress, interrupted
        ) as workers:
            yield workers
        # An interrupted job still has to be evaluated.
        run_periodic_checks(database, self._destinations, datetime.now(UTC))
        for problem in OutboxSender(database, self._destinations).deliver(datetime.now(UTC)):
            self._progress.warn(problem)

    def report(self, job_id: int) -> JobReport:
        options = self._options
        report = read_job_report(self.database, job_id, with_attachments=options.with_attachments)
        return report if options.store else replace(report, job=replace(report.job, id=None))

    def _first_device(self, spec: Spec) -> DeviceInfo:
        """Returns the first of the devices that the job will run on."""
        devices = self._processes.discovery().devices
        return devices[choose_devices(devices, spec.devices, self._gpus)[0]]

    def bisect_alerts(
        self, workers: LocalWorkers, alert_ids: Sequence[int], current_spec: Spec | None
    ) -> None:
        """Bisects the alerts, and then any alerts that those bisections split off."""
        waiting, progress = deque(alert_ids), self._progress
        while waiting and not self.interrupted():
            alert_id = waiting.popleft()
            try:
                job_id = workers.run(self.plan_alert(alert_id, current_spec), progress)
            except (BadInput, NoVerdict) as error:
                progress.warn(f"alert {alert_id} was not bisected: {error}")
                continue
            summary = bisections.read_bisection(self.database, job_id).summary
            progress.warn(f"alert {alert_id} was bisected in job {job_id}: {summary}")
            waiting += self.claim_split_alerts(job_id)

    def claim_split_alerts(self, job_id: int) -> list[int]:
        """Returns a list with the alert that a bisection split off, or an empty list.

        The alert is marked as no longer due, so that a server does not bisect it too.
        """
        alert_id = bisections.read_bisection(self.database, job_id).split_into
        alert_ids = [alert_id] if alert_id else []
        with write_transaction(self.database) as connection:
            bisections.set_due(connection, alert_ids, is_due=False)
        return alert_ids
