"""Gives a measured job's re-runs and A/B rounds directly to workers, within a time budget.

This work is not queued in the database. What remains to be done follows from the results that are
stored, so a new dispatcher continues where the last one stopped.
"""

import time
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Mapping
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

from warpwatch_orchestrator.app.record_results import ClaimedBatch
from warpwatch_orchestrator.store.jobs import plans

from .active_job import ActiveJob, RerunOptions
from .rerun_workers import RerunWorkers
from .worker_state import WorkerState

T = TypeVar("T")
# Judging takes about 2 ms for each suspect.
_MANY_SUSPECTS = 200

Steps = Generator[bool | None, None, None]
"""Work that shares the dispatcher's thread.

It yields True when it must wait for the dispatcher's next step, and None where it may be paused.
"""


class RerunScheduler:
    """Chooses workers for one job's re-runs, and waits for them without blocking the dispatcher."""

    def __init__(
        self,
        job: ActiveJob,
        all_workers: Collection[WorkerState],
        usable: Callable[[], list[WorkerState]],
    ) -> None:
        """`all_workers` is a live view of the dispatcher's workers."""
        self.job, self.database = job, job.queue.database
        self._all_workers, self.usable = all_workers, usable
        self.seconds_left: float = job.config.spec.confirm_seconds
        self._note = ""
        self.suspects = 0
        """The number of the job's suspects, once it has been screened."""

    def compute(self, function: Callable[[], T]) -> Generator[bool | None, None, T]:
        """Calls a function whose time grows with the number of suspects, and returns its result.

        With many suspects it runs on a thread, so that the dispatcher can serve the other jobs.
        On SQLite that would not help, because the dispatcher would wait for the only write lock.
        """
        if self.suspects < _MANY_SUSPECTS or self.database.dialect.name != "postgresql":
            return function()
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

        Thread(target=run, daemon=True).start()  # A pool would keep the process from exiting.
        while not future.done():
            yield True
        return future.result()

    def set_note(self, text: str) -> None:
        """Shows what the job is doing, in the progress bar and in the job's stored note."""
        if text != self._note:
            self._note = text
            self.job.progress.say(text)
            plans.set_note(self.database, self.job.id, text)

    def workers(self) -> RerunWorkers:
        return RerunWorkers(self.job, self.usable())

    def wait_for_workers(self, position_by_worker: Mapping[str | None, int], purpose: str) -> Steps:
        """Waits for each named worker, or for another that can run the cell at its position.

        This is needed because a new dispatcher adopts jobs before its workers have started.
        """

        def is_any_missing() -> bool:
            present = {worker.name for worker in self.usable() if not worker.failed_starts}
            missing = position_by_worker.keys() - present
            # A worker that is on its first start may turn out to be the missing one.
            are_starting = any(worker.is_unknown for worker in self._all_workers)
            workers = self.workers()
            return any(
                are_starting or not workers.has_any(position_by_worker[name]) for name in missing
            )

        deadline = time.monotonic() + min(self.seconds_left, self.job.config.spec.worker_timeout)
        while time.monotonic() < deadline and is_any_missing():
            self.set_note(f"waiting for a worker, to {purpose}")
            yield True

    def wait_until(self, condition: Callable[[], bool]) -> Steps:
        """Waits for `condition`, or until the budget is used up."""
        while self.seconds_left > 0 and not condition():
            began = time.monotonic()
            yield True
            self.seconds_left -= time.monotonic() - began

    def run(
        self, batches: Mapping[WorkerState, Iterable[ClaimedBatch]], options: RerunOptions
    ) -> Steps:
        """Runs batches on the given workers, and stores the results.

        Time that the workers spend on other jobs, or on a block that is begun again, is not taken
        from the budget.
        """
        job = self.job
        job.recorder.is_rerunning, job.rerun_options = True, options
        for worker, queue in batches.items():
            worker.queues[job] = deque(queue)
        # A batch that needs several GPUs may be parked, and then move to another worker.
        while (busy := [w for w in self._all_workers if w.has_cells_of(job)]) or job.parked:
            began, discarded = time.monotonic(), job.discarded_seconds
            yield True
            if any(worker.is_running(job) for worker in busy):
                self.seconds_left -= time.monotonic() - began
            self.seconds_left += job.discarded_seconds - discarded
            for worker in busy:
                if self.seconds_left <= 0 or worker.slot.node in job.provisioner.failures:
                    worker.queues.pop(job, None)
                    if worker.is_running(job):
                        worker.interrupt()
            unfinished = [worker.open_block[1] for worker in busy if worker.open_block]
            if job.recorder.keep_all_but(unfinished):
                job.lost_attempts = 0
        job.recorder.keep_all_but(())
        job.recorder.store()
