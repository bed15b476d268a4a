"""The two threads that do a server's periodic work. They run every second, and need no Ray."""

import threading
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from warpwatch_orchestrator import logs
from warpwatch_orchestrator.app import schedules
from warpwatch_orchestrator.app.alerts.alert_bisection import submit_those_due
from warpwatch_orchestrator.app.alerts.periodic_checks import run_periodic_checks
from warpwatch_orchestrator.app.jobs.abandoned_jobs import close_abandoned_jobs
from warpwatch_orchestrator.app.jobs.worker_timeout import check_worker_timeout
from warpwatch_orchestrator.model.queue_place import NO_WORKER
from warpwatch_orchestrator.notify.destinations import Destination
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.store.jobs import submissions, unserved
from warpwatch_orchestrator.store.jobs.queue_places import save_places
from warpwatch_orchestrator.store.service.workers import list_workers
from warpwatch_orchestrator.store.sql.database import DATABASE_DOWN, cause_of
from warpwatch_orchestrator.store.sql.disk_space import is_caused_by_full_disk

_INTERVAL_SECONDS = 1.0


class Housekeeper:
    """Fires schedules, and ends the jobs that were abandoned or have no worker."""

    def __init__(self, database: Engine, max_jobs: int, started: datetime) -> None:
        self._database, self._max_jobs, self._up_since = database, max_jobs, started
        self._specs: dict[int, Spec] = {}

    def run(self, stop: threading.Event) -> None:
        last_error = None
        while not stop.wait(_INTERVAL_SECONDS):
            try:
                self.tick(datetime.now(UTC))
                last_error = None
            except DBAPIError as error:
                self._up_since = datetime.now(UTC)
                if (cause := cause_of(error)) != last_error:
                    last_error = cause
                    is_full = is_caused_by_full_disk(error, self._database)
                    event = "disk full" if is_full else "database unreachable"
                    logs.warning(event, reason=last_error)
            except Exception:
                logs.exception("housekeeping failed")

    def tick(self, now: datetime) -> None:
        for firing in schedules.fire_due(self._database, now, self._max_jobs):
            if firing.job:
                logs.info("schedule fired", **vars(firing))
            else:
                logs.warning("schedule skipped", **vars(firing))
        close_abandoned_jobs(self._database)
        jobs = unserved.unfinished_jobs(self._database)
        self._specs = {job.id: self._specs.get(job.id) or self._read_spec(job.id) for job in jobs}
        workers = list_workers(self._database, with_environments=False) if jobs else []
        if jobs and all(worker.status == "offline" for worker in workers):
            save_places(self._database, {}, NO_WORKER)  # There may be no dispatcher to say so.
        for job in jobs:
            spec = self._specs[job.id]
            check_worker_timeout(self._database, job, spec, workers, self._up_since, now)

    def _read_spec(self, job_id: int) -> Spec:
        with self._database.connect() as connection:
            return submissions.read_submission(connection, job_id).submission


def check_alerts(
    database: Engine, destinations: Sequence[Destination], max_jobs: int, stop: threading.Event
) -> None:
    """Raises the alerts that no dispatcher raises, and queues the bisections that are due.

    This has its own thread, because evaluating a job may take seconds.
    """
    while not stop.wait(_INTERVAL_SECONDS):
        try:
            run_periodic_checks(database, destinations, datetime.now(UTC))
            submit_those_due(database, max_jobs)
        except DATABASE_DOWN:
            pass  # The housekeeper logs it.
        except Exception:
            logs.exception("alert checks failed")
