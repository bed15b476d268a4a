"""Stores large numbers of results on other threads, so that the dispatcher need not wait.

Most of a store's time is spent waiting for PostgreSQL.
"""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from warpwatch_orchestrator.model.claims import Delivery
from warpwatch_orchestrator.store.jobs.queue import JobQueue

# Fewer results take so little time that a thread is not worth it.
_MIN_RESULTS = 200
# While one thread waits for PostgreSQL, the other prepares its rows.
_THREADS = 2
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
        """Starts a store. It first waits if the database has fallen behind, to bound memory."""
        self.wait(leave=_THREADS - 1)
        self._running.append(_POOL.submit(self._queue.accept, deliveries))

    def wait(self, *, leave: int = 0) -> None:
        """Waits until at most `leave` stores are running."""
        while self._running and (len(self._running) > leave or self._running[0].done()):
            self._running.popleft().result()

    def check(self) -> None:
        """Raises the error of a store that has failed, without waiting."""
        self.wait(leave=_THREADS)
