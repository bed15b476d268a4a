"""Stores large numbers of results on other threads, so that the dispatcher need not wait.

Most of a store's time is spent waiting for PostgreSQL.
"""

import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from warpwatch_orchestrator.model.claims import Delivery
from warpwatch_orchestrator.store.jobs.queue import JobQueue

# Fewer results take so little time that a thread is not worth it.
_MIN_RESULTS = 200
# While one thread waits for PostgreSQL, the other prepares its rows.
_THREADS = 2
# A store locks its job's row at its end, and a claim waits for that. So a store is kept short.
_RESULTS_PER_STORE = 2500
# The dispatcher waits if the database is so far behind. That bounds memory at about 150 MB a job.
_MAX_UNFINISHED_STORES = 12
_POOL = ThreadPoolExecutor(_THREADS, thread_name_prefix="store")


class BackgroundStores:
    """One job's stores that have not ended. A store's error is raised by a later call."""

    def __init__(self, queue: JobQueue) -> None:
        self._queue = queue
        self._running: deque[Future[None]] = deque()

    def suits(self, deliveries: Sequence[Delivery]) -> bool:
        """True if these first results may be stored in the background, and gain from it."""
        return (
            self._queue.database.dialect.name == "postgresql"  # SQLite has one writer at a time.
            and sum(len(delivery.results) for delivery in deliveries) >= _MIN_RESULTS
            and not any(delivery.command_cells for delivery in deliveries)
        )

    def start(self, deliveries: Sequence[Delivery]) -> None:
        """Starts to store the results, in one or more transactions."""
        count = sum(len(delivery.results) for delivery in deliveries)
        stores = min(math.ceil(count / _RESULTS_PER_STORE), len(deliveries))
        for first in range(stores):
            self.wait(leave=_MAX_UNFINISHED_STORES - 1)
            self._running.append(_POOL.submit(self._queue.accept, deliveries[first::stores]))

    def wait(self, *, leave: int = 0) -> None:
        """Waits until at most `leave` stores are unfinished."""
        while self._running and (len(self._running) > leave or self._running[0].done()):
            self._running.popleft().result()

    def check(self) -> None:
        """Raises the error of a store that has failed, without waiting."""
        self.wait(leave=_MAX_UNFINISHED_STORES)
