"""Measures `wall_time`: the host's time from the start of a call until the device is idle again."""

from time import perf_counter_ns

from warpwatch.devices.device import Device
from warpwatch.devices.launch import Launch
from warpwatch.model.cell import Cache
from warpwatch.ranks.agreement import start_together

from .stopping_rules import StoppingRule, sample
from .timer import Timing

_ON_GPU = StoppingRule(precision=0.01, budget_seconds=0.005, target_samples=12)
_ON_CPU = StoppingRule(precision=0.01, budget_seconds=0.1, target_samples=15)


def time_wall(device: Device, launch: Launch, cache: Cache, *, is_rough: bool = False) -> Timing:
    call, synchronize = launch.call, device.synchronize

    def draw(count: int) -> list[float]:
        times = []
        for _ in range(count):
            if launch.reset:
                launch.reset()
                synchronize()
            if cache == "cold":
                device.release_persisting_lines()
                device.flush_cache()
            synchronize()
            start_together()
            start = perf_counter_ns()
            output = call()
            synchronize()
            times.append((perf_counter_ns() - start) / 1e9)
            del output  # Free the output outside the timed region.
        return times

    rule = _ON_GPU if device.torch_device.type == "cuda" else _ON_CPU
    return sample(draw, rule.rough() if is_rough else rule)
