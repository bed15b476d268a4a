"""Where a job stands in the queue."""

from typing import NamedTuple


class QueuePlace(NamedTuple):
    """A job's `queue_position` and `waiting`. Both are None if the job is not waiting."""

    position: int | None = None
    waiting: str | None = None


NO_WORKER = QueuePlace(None, "Waiting for a worker, because none that can run it is ready.")
