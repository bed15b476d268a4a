"""Chooses the workers for a job's re-runs and rounds."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

from .active_job import ActiveJob
from .worker_state import WorkerState

_NAME = attrgetter("name")


class RerunWorkers:
    """The workers that can run a job's cells at one moment. Make a new one after each wait."""

    def __init__(self, job: ActiveJob, usable: Iterable[WorkerState]) -> None:
        self._queue = job.queue
        self._by_model: dict[str, dict[str, WorkerState]] = defaultdict(dict)
        self._with_code: dict[str, list[WorkerState]] = defaultdict(list)
        for worker in sorted(usable, key=_NAME):
            if not (worker.failed_starts or worker.slot.node in job.provisioner.failures):
                self._by_model[worker.model][worker.name] = worker
                if worker.name in job.served:
                    self._with_code[worker.model].append(worker)

    def has_any(self, position: int, *, besides: str | None = None) -> bool:
        """True if some worker, other than the one named `besides`, can run the cell."""
        return any(name != besides for name in self._by_model[self._model_of(position)])

    def choose(
        self, position: int, measured_by: str | None, *, elsewhere: bool = False
    ) -> WorkerState | None:
        """Prefers the worker that measured the cell, or with `elsewhere` any other worker."""
        model = self._model_of(position)
        workers, with_code = self._by_model[model], self._with_code[model]
        own = workers.get(measured_by or "")
        if own and not elsewhere:
            return own
        if with_code and with_code != [own]:
            # The next by name, so that the cells of different workers go to different ones.
            return with_code[bisect_right(with_code, measured_by or "", key=_NAME) % len(with_code)]
        return next((worker for worker in workers.values() if worker is not own), own)

    def _model_of(self, position: int) -> str:
        return next((m for m in self._queue.spans if self._queue.is_for(m, position)), "")
