"""Limits how often the dispatcher repeats a piece of work whose cost grows with the fleet."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

# One costly turn, such as reserving a thousand GPUs, must not put off the next for minutes.
_MAX_PAUSE_SECONDS = 5


class Pacer:
    """Allows the work every `seconds`, or less often if it would take more than `cpu_share`."""

    def __init__(self, seconds: float, cpu_share: float) -> None:
        self._seconds, self._cpu_share = seconds, cpu_share
        self._due_at = -math.inf

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    @contextmanager
    def working(self) -> Iterator[None]:
        began, cpu_began = time.monotonic(), time.thread_time()
        yield
        cost = time.thread_time() - cpu_began
        self._due_at = began + max(self._seconds, min(cost / self._cpu_share, _MAX_PAUSE_SECONDS))
