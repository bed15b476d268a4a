"""Measures `gpu_time` with CUDA events. It can time any call, but adds a few microseconds."""

from collections.abc import Callable
from typing import Any

import torch

from warpwatch.devices.cuda import CudaDevice
from warpwatch.ranks.agreement import start_together

from .stopping_rules import StoppingRule, sample
from .timer import Timer, Timing, TimingRequest

EVENT_RULE = StoppingRule(precision=0.005, budget_seconds=0.02, target_samples=8)
_MAX_SPIN_SECONDS = 0.05


class EventsTimer(Timer):
    """Records an event before and after the call.

    A spin kernel keeps the GPU busy while the host queues the whole call, so that the gaps between
    launches do not count.
    """

    label = "CUDA events"

    def time(self, request: TimingRequest) -> Timing:
        gpu, launch = self.gpu, request.launch

        def prepare() -> None:
            if launch.reset:
                launch.reset()
            if request.cache == "cold":
                gpu.release_persisting_lines()
                gpu.flush_cache()
            start_together(gpu.synchronize)
            # Spin for longer than the host needs to queue the call.
            gpu.spin(min(1.5 * request.wall_time + 50e-6, _MAX_SPIN_SECONDS))

        def draw(count: int) -> list[float]:
            return [time_with_events(gpu, launch.call, prepare) for _ in range(count)]

        return sample(draw, EVENT_RULE)


def time_with_events(
    gpu: CudaDevice, call: Callable[[], Any], prepare: Callable[[], None]
) -> float:
    """Runs `prepare` untimed, then returns the seconds between two events around `call`."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    prepare()
    start.record()
    call()
    end.record()
    gpu.synchronize()
    return float(start.elapsed_time(end)) / 1e3


TIMER = EventsTimer
