"""Repeats a measurement if the GPU's clock dropped or another process used the GPU meanwhile.

Either event is called a disturbance. The engine makes every GPU timing through a `ClockMonitor`.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from warpwatch.ranks.agreement import on_any_rank

from .timer import Timing

T = TypeVar("T")

_MAX_ATTEMPTS = 3
# A warm GPU lowers its clock by one step of 15 MHz and stays there, which is normal. After two
# steps, a measurement is repeated.
_TOLERATED_DROP_HERTZ = 22e6
# Most kernels feel only a part of a drop, so a smaller one than this does not mark the result.
_REPORTED_DROP = 0.03
_MAX_WAIT_SECONDS = 1.0
_POLL_SECONDS = 0.005
_OTHER_PROCESS = "another process was using the GPU"


class GpuSensors(Protocol):
    """The part of `nvml.Sensors` that the monitor reads."""

    def throttles(self) -> list[str]: ...
    def other_processes(self) -> int: ...
    def max_sm_hertz(self) -> float | None: ...


@dataclass(frozen=True)
class GpuState:
    sm_hertz: float
    throttles: list[str]
    """The reasons that NVML gives for lowering the clock, such as "power cap"."""
    other_processes: int


def find_disturbance(
    state: GpuState,
    usual_hertz: float,
    max_hertz: float = 0,
    tolerated_hertz: float = _TOLERATED_DROP_HERTZ,
) -> str | None:
    """Returns why a time measured in this state would not be comparable with others, or None."""
    if state.other_processes:
        return _OTHER_PROCESS
    # If the GPU has been throttled from the start, `usual_hertz` is too low. So a throttled GPU is
    # compared with its maximum.
    expected = max(usual_hertz, max_hertz) if state.throttles else usual_hertz
    if state.sm_hertz < expected - tolerated_hertz:
        details = [f"by {1 - state.sm_hertz / expected:.0%}", *state.throttles]
        return f"the GPU's clock dropped ({', '.join(details)})"
    return None


class ClockMonitor:
    """Learns the GPU's usual clock frequency, and checks the GPU around each measurement.

    `measure_sm_hertz` launches a short kernel that measures the current frequency.
    """

    def __init__(self, measure_sm_hertz: Callable[[], float], sensors: GpuSensors) -> None:
        self._measure_sm_hertz, self._sensors = measure_sm_hertz, sensors
        # The usual frequency never goes down, so one reading that is too high would make all later
        # ones look like drops. It is therefore always the lower of two readings.
        self._usual_hertz = min(measure_sm_hertz(), measure_sm_hertz())
        self._max_hertz = sensors.max_sm_hertz() or 0
        self._state = GpuState(self._usual_hertz, [], 0)
        """What the latest full check found."""
        self._lasting_disturbance: str | None = None
        """A disturbance that did not end during a wait. Later cells do not wait for it again."""

    def measure_undisturbed(self, measure: Callable[[], T]) -> tuple[T, str | None]:
        """Returns the value of `measure()`, and the disturbance if retries did not avoid it."""
        for attempt in range(_MAX_ATTEMPTS):
            should_wait = attempt > 0 or self._lasting_disturbance or self._has_clock_dropped()
            disturbance = self._wait_until_undisturbed() if should_wait else None
            if on_any_rank(disturbance):
                # Waiting did not end it, so a retry would not help.
                return measure(), self._read_disturbance() or disturbance
            value = measure()
            disturbance = self._read_disturbance()
            if not on_any_rank(disturbance):
                break
        return value, disturbance

    def time(self, measure: Callable[[], Timing]) -> Timing:
        """Like `measure_undisturbed`, but stores the clock and any serious disturbance."""
        timing, disturbance = self.measure_undisturbed(measure)
        if disturbance != _OTHER_PROCESS:
            usual = self._usual_hertz
            disturbance = find_disturbance(
                self._state, usual, self._max_hertz, _REPORTED_DROP * usual
            )
        return replace(timing, disturbance=disturbance, sm_hertz=self._state.sm_hertz)

    def _has_clock_dropped(self) -> bool:
        """The quick check before a measurement.

        It skips NVML, which is slow. A problem that NVML would show now is still visible after the
        measurement.
        """
        state = GpuState(self._measure_sm_hertz(), throttles=[], other_processes=0)
        return find_disturbance(state, self._usual_hertz) is not None

    def _read_disturbance(self) -> str | None:
        """The full check. It also raises the usual frequency if the GPU now runs faster."""
        hertz = self._measure_sm_hertz()
        state = GpuState(hertz, self._sensors.throttles(), self._sensors.other_processes())
        self._state = state
        if hertz > self._usual_hertz:
            self._usual_hertz = max(self._usual_hertz, min(hertz, self._measure_sm_hertz()))
        return find_disturbance(state, self._usual_hertz, self._max_hertz)

    def _wait_until_undisturbed(self) -> str | None:
        """Returns None once the GPU is undisturbed, or else the disturbance that did not end."""
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        while disturbance := self._read_disturbance():
            was_waited_for = _kind(disturbance) == _kind(self._lasting_disturbance)
            if was_waited_for or time.monotonic() > deadline:
                break
            time.sleep(_POLL_SECONDS)
        self._lasting_disturbance = disturbance
        return disturbance


def _kind(disturbance: str | None) -> str:
    """Strips the details in parentheses, which change from one reading to the next."""
    return (disturbance or "").partition(" (")[0]
