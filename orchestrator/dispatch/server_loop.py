"""One turn of a server's dispatcher: reads the nodes and the queue, steps, and stores statuses."""

import time
from collections.abc import Callable

from sqlalchemy import Engine

from warpwatch.model.api.worker import StoredWorker
from warpwatch_orchestrator.store.jobs.queue_places import save_places
from warpwatch_orchestrator.store.service.workers import list_workers
from warpwatch_workers.cluster.fleet import WorkerSlot

from .dispatcher import Dispatcher
from .intake import Intake
from .pacer import Pacer
from .worker_status_sync import WorkerStatusSync

# At start, planning waits this long for the devices to be known, so that no model is missed.
_SETTLING_SECONDS = 60


class ServerLoop:
    def __init__(
        self, database: Engine, dispatcher: Dispatcher, list_slots: Callable[[], list[WorkerSlot]]
    ) -> None:
        self._database, self._dispatcher, self._list_slots = database, dispatcher, list_slots
        self._intake = Intake(database, dispatcher)
        self._statuses = WorkerStatusSync(database, dispatcher)
        self._began = time.monotonic()
        self._nodes_pacer = Pacer(1, cpu_share=0.01)
        self._statuses_pacer = Pacer(1, cpu_share=0.01)
        self._queue_pacer = Pacer(0.25, cpu_share=0.05)
        self._places_pacer = Pacer(0.5, cpu_share=0.01)

    def step(self) -> None:
        if self._nodes_pacer.is_due:
            with self._nodes_pacer.working():
                self._dispatcher.set_slots(self._list_slots())
        if self._statuses_pacer.is_due:
            with self._statuses_pacer.working():
                self._statuses.sync()
        if self._queue_pacer.is_due:
            with self._queue_pacer.working():
                self._intake.poll(self._settled_workers)
        has_more_planning = self._intake.advance()
        self._dispatcher.step(may_wait=not has_more_planning)
        if self._intake.has_jobs and self._places_pacer.is_due:
            with self._places_pacer.working():
                save_places(self._database, self._intake.places())

    def close(self) -> None:
        self._intake.close()
        self._dispatcher.close()

    def _settled_workers(self) -> list[StoredWorker] | None:
        """Returns the workers, or None while the first ones are still starting."""
        self._statuses.sync()
        if self._dispatcher.has_unknown_devices and (
            time.monotonic() - self._began < _SETTLING_SECONDS
        ):
            return None
        return list_workers(self._database, with_environments=False)
