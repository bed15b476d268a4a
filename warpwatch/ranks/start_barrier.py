"""The barrier at which the ranks of a cell wait just before each timed call."""

import mmap
import os
import time

# A rank that has waited this long sleeps between looks, so that a hung cell leaves the cores free.
_SPIN_SECONDS = 0.02
_SLEEP_SECONDS = 0.001
_COUNTER_BYTES = 8


class StartBarrier:
    """One counter for each rank, in shared memory. Create it before the ranks are forked.

    The ranks spin, because processes that sleep wake up tens of microseconds apart. A barrier of
    `torch.distributed` would also launch a kernel, which the timers would count.
    """

    def __init__(self, ranks: int) -> None:
        self._counters = memoryview(mmap.mmap(-1, _COUNTER_BYTES * ranks)).cast("Q")

    def wait(self, rank: int) -> None:
        """Returns on all ranks at the same moment."""
        self._meet(rank)  # A rank that was asleep leaves this late.
        self._meet(rank)

    def _meet(self, rank: int) -> None:
        counters = self._counters
        counters[rank] = arrivals = counters[rank] + 1
        sleeps_from = time.monotonic() + _SPIN_SECONDS
        while min(counters) < arrivals:
            if time.monotonic() < sleeps_from:
                os.sched_yield()  # The last rank may be waiting for this core.
            else:
                time.sleep(_SLEEP_SECONDS)
