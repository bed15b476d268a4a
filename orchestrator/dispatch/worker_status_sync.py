"""Copies the workers' states to the `workers` table, for the API and the dashboard."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import Engine

from warpwatch.model.api.worker import StoredWorker, WorkerStatus
from warpwatch.model.axis_values import show_params
from warpwatch_orchestrator.store.service.workers import read_holds, save_workers

from .dispatcher import Dispatcher
from .worker_state import WorkerState


class WorkerStatusSync:
    """Remembers what it last wrote, so that it writes only the workers that have changed."""

    def __init__(self, database: Engine, dispatcher: Dispatcher) -> None:
        self._database, self._dispatcher = database, dispatcher
        self._written: dict[str, StoredWorker] = {}

    def sync(self) -> None:
        """Reads which devices are drained or set aside, then writes the workers' statuses."""
        holds, held_devices = read_holds(self._database), self._dispatcher.held_devices
        held_devices &= holds
        held_devices |= holds
        # If two slots have the same device, the one that is ready comes last and so is reported.
        workers = sorted(self._dispatcher.workers.values(), key=lambda worker: worker.is_ready)
        current = {worker.name: _status_of(worker) for worker in workers}
        current |= {status.id: status for status in self._requested_nodes()}
        changed = [
            # An environment is large and seldom changes, so it is left out if it is stored already.
            replace(status, environment=None)
            if written and written.environment == status.environment
            else status
            for name, status in current.items()
            if (written := self._written.get(name)) != status
        ]
        gone = self._written.keys() - current.keys()
        if changed or gone:
            save_workers(self._database, changed, gone)
        self._written = current

    def _requested_nodes(self) -> Iterator[StoredWorker]:
        """A row for each type of GPU that the autoscaler has been asked for, and no node has."""
        if not (allocator := self._dispatcher.allocator) or not self._dispatcher.can_grow:
            return
        for request in allocator.holdings.requests:
            if not allocator.models_for(request.device):
                name = request.gpus.accelerator or "GPU"
                yield StoredWorker(
                    id=f"requested-{name}",
                    node="autoscaler",
                    device=None,
                    gpu=True,
                    status="starting",
                    reason=f"Ray's autoscaler has been asked for a node with {name}",
                    job=None,
                    doing=None,
                    changed_at="",
                    environment=None,
                )


def _status_of(worker: WorkerState) -> StoredWorker:
    job, doing = None, None
    if work := (worker.leader or worker).work:
        job = work.job.id
        if work.sent_at is None:
            doing = "waiting for the other devices of a cell"
        elif work.is_waiting_for_device:
            doing = "waiting for another process to finish with its device"
        elif work.position in work.batch.claims:
            cell = work.batch.claims[work.position].cell
            doing = " ".join(filter(None, [cell.benchmark, show_params(cell.params), cell.mode]))
    elif request := worker.running_discovery:
        job, doing = request.job_id, "discovering its benchmarks"
    status: WorkerStatus
    if worker.failed_starts:
        status = "failing"
    elif not (worker.is_ready or worker.has_hold or (worker.is_released and worker.device)):
        status = "starting"
    elif job:
        status = "busy"
    else:
        status = "drained" if worker.has_hold else "idle"
        doing = "left to other Ray jobs" if worker.is_released and worker.slot.gpu else None
    return StoredWorker(
        id=worker.name,
        node=worker.slot.node_name,
        device=worker.model or None,
        gpu=worker.slot.gpu,
        status=status,
        reason=worker.stop_reason,
        job=job,
        doing=doing,
        changed_at="",  # The store sets it.
        environment=worker.environment or None,
    )
