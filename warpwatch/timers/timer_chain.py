"""Chooses the timer for each call: the first one in `GPU_TIMERS` that can time it."""

import importlib
from functools import partial

from warpwatch.devices.cuda import CudaDevice
from warpwatch.devices.device import TimerUnavailable
from warpwatch.model.result import GPU_TIMERS
from warpwatch.ranks.agreement import on_all_ranks, raised_together

from .clock_monitor import ClockMonitor
from .timer import Timer, Timing, TimingRequest

TIMER_CLASSES: dict[str, type[Timer]] = {
    name: importlib.import_module(f"{__package__}.{name.replace('-', '_')}_timer").TIMER
    for name in GPU_TIMERS
}


class TimerChain:
    """Creates every timer that works on this GPU, and falls back from one to the next."""

    def __init__(self, gpu: CudaDevice, monitor: ClockMonitor) -> None:
        self._monitor = monitor
        self._timers: dict[str, Timer] = {}
        self._why_unavailable: dict[str, str] = {}
        for name, timer_class in TIMER_CLASSES.items():
            try:
                with raised_together(TimerUnavailable):
                    self._timers[name] = timer_class(gpu)
            except TimerUnavailable as error:
                self._why_unavailable[name] = str(error)

    def time(self, request: TimingRequest) -> tuple[str, Timing, list[str]]:
        """Returns the timer's name, its timing, and a warning for each timer that failed."""
        warnings: list[str] = []
        for name, timer_class in TIMER_CLASSES.items():
            timer, reason = self._timers.get(name), self._why_unavailable.get(name)
            if timer and not reason and on_all_ranks(timer.supports(request)):
                try:
                    return name, self._monitor.time(partial(timer.time, request)), warnings
                except TimerUnavailable as error:
                    reason = str(error)
            if reason:
                warnings.append(f"timed without {timer_class.label}: {reason}")
        raise TimerUnavailable(f"no timer can time this call: {'; '.join(warnings)}")

    def close(self) -> None:
        for timer in self._timers.values():
            timer.close()
