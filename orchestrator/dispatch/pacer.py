"""Limits how often the dispatcher repeats a piece of work whose cost grows with the fleet."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager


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
        self._due_at = began + max(self._seconds, cost / self._cpu_share)
