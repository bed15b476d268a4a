"""The interface of a timer that measures `gpu_time`.

To add a timer called `my-name`:

1. Create `timers/my_name_timer.py` with a subclass of `Timer`, and end the file with
   `TIMER = MyNameTimer`. `events_timer.py` is the shortest example.
2. Add `"my-name"` to `GPU_TIMERS` in `model/result.py`. The first timer in that list that can time
   a call is used, and its name is stored as the result's `timer`.

A timer that cannot work raises `TimerUnavailable`, from `warpwatch/devices/device.py`.

In a cell with ranks, all ranks must make the same calls. `sample` sees to the number of samples.
Call `start_together` before each, and see `warpwatch/ranks/agreement.py` for any other decision.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from warpwatch.devices.cuda import CudaDevice
from warpwatch.devices.launch import Launch
from warpwatch.model.cell import Cache
from warpwatch.model.result import Kernel


@dataclass(frozen=True)
class TimingRequest:
    """A call that has been set up, warmed up and checked, and is ready to be timed."""

    launch: Launch
    cache: Cache
    """If `cold`, the timer must flush the L2 cache before each call."""
    wall_time: float
    """The seconds that one call took on the host's clock."""
    capturable: Callable[[], Any] | None = None
    """If `launch` replays a CUDA graph: the captured call, which a timer may capture again."""
    is_rough: bool = False
    """True if a few samples are enough, because the time is only for a check."""


@dataclass(frozen=True)
class Timing:
    """The samples of one timed call, in seconds. `stopping_rules.sample` creates it."""

    samples: list[float]
    """The last samples drawn. Earlier ones are dropped while the times drift."""
    median: float
    margin: float
    """Half the 95% confidence interval of the median, as a fraction of the median."""
    settled: bool
    """False if the times were still drifting when sampling stopped."""
    kernels: list[Kernel] | None = None
    """The call's kernels under their mangled names, or None if the timer cannot see them."""
    disturbance: str | None = None
    """Why the times may be too high, such as a drop of the clock. `ClockMonitor` sets it."""
    sm_hertz: float | None = None
    """The GPU's clock frequency just after the last sample. `ClockMonitor` sets it too."""


class Timer(ABC):
    """Measures how long the GPU is busy with one call.

    A timer is created once in a process, after all `wall_time` measurements. The constructor and
    `time` may raise `TimerUnavailable`. The next timer is then used, and the result gets the
    warning "timed without LABEL: REASON".
    """

    label: ClassVar[str]
    """The timer's name in that warning, such as "CUDA events"."""

    def __init__(self, gpu: CudaDevice) -> None:
        self.gpu = gpu

    def supports(self, request: TimingRequest) -> bool:
        """False if this timer is not meant for such a call. It is then skipped with no warning."""
        return True

    @abstractmethod
    def time(self, request: TimingRequest) -> Timing:
        """Samples the call. `request.launch.reset`, if set, must run untimed before each call."""

    def close(self) -> None:  # noqa: B027
        """Undoes what the constructor did to the process."""
