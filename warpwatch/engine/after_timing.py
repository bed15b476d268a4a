"""Applies the checks that need a measured time to what a pass has set up and timed."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import torch

from warpwatch.authoring.case import Case
from warpwatch.checks.later_calls import LaterCallsCheck
from warpwatch.checks.possible_rates import DeclaredWork, check_rates
from warpwatch.checks.reference import ReferenceCheck
from warpwatch.checks.repeated_inputs import check_time_on_new_inputs
from warpwatch.checks.tensor_discovery import discover_state
from warpwatch.checks.tolerance import WrongResult
from warpwatch.devices.cuda import CudaDevice
from warpwatch.devices.device import Device
from warpwatch.devices.launch import SEED, Launch, eager_launch, seed_all
from warpwatch.model.cell import Cache
from warpwatch.model.result import Result
from warpwatch.ranks.agreement import max_over_ranks, was_raised_on_all_ranks
from warpwatch.timers.timer import TimingRequest
from warpwatch.timers.timer_chain import TimerChain
from warpwatch.timers.wall_timer import time_wall

from .prepared_case import PreparedCase

# By chance, a call on new inputs may take this many seconds more than twice as long.
_GPU_NOISE, _CPU_NOISE = 2e-6, 50e-6


class CountedCall:
    """A call that counts how often it is made."""

    def __init__(self, call: Callable[[], object]) -> None:
        self._call, self.count = call, 0

    def __call__(self) -> object:
        self.count += 1
        return self._call()


def check_wall_time(
    cpu: Device, prepared: PreparedCase, launch: Launch, cache: Cache, seconds: float
) -> None:
    """Raises `Implausible` if a call on the CPU takes much more than `seconds` on new inputs."""

    def time(launch: Launch) -> float:
        return max_over_ranks(time_wall(cpu, launch, cache, is_rough=True).median)

    tensors = prepared.initial_state.tensors.values()
    check_time_on_new_inputs(launch, tensors, max_over_ranks(seconds), time, _CPU_NOISE)


def check_gpu_time(
    timers: TimerChain, prepared: PreparedCase, request: TimingRequest, result: Result
) -> None:
    """Raises `Implausible` if a call takes much more than its `gpu_time` on new inputs."""
    gpu_time = result.metrics.get("gpu_time")
    if not (seconds := max_over_ranks(gpu_time.value if gpu_time else 0.0)):
        return

    def time(launch: Launch) -> float:
        _, timing, _ = timers.time(replace(request, launch=launch, capturable=None, is_rough=True))
        return max_over_ranks(timing.median)

    tensors = prepared.initial_state.tensors.values()
    check_time_on_new_inputs(request.launch, tensors, seconds, time, _GPU_NOISE)


def check_declared_work(
    result: Result, case: Case, seconds: float, ceilings: Mapping[str, float], gpu: CudaDevice
) -> None:
    """Raises `Implausible` if the work that the case declares is too much for `seconds`."""
    if case.flops or case.bytes or case.bus_bytes:
        tensors = discover_state(case).tensors.values()
        work = DeclaredWork.of(float(case.flops or 0), float(case.bytes or 0), tensors)
        work = replace(work, bus_bytes=float(case.bus_bytes or 0))
        if result.compilation:  # A compiler fuses operators, which saves their traffic.
            work = replace(work, bytes=min(work.bytes, work.tensor_bytes))
        check_rates(work, seconds, ceilings, gpu.l2_bytes)


def check_outputs_again(
    case: Case, calls: int, set_up: Callable[[], Case] | None, device: torch.device
) -> None:
    """Raises `WrongResult` if the call has gone wrong during the `calls` of its second pass.

    The tensors were not saved before those calls, because a copy would move the call's own memory
    and change its time. So a call that works in place may fail here without being wrong. To tell,
    a new set-up is checked before and after as many calls.
    """
    try:
        ReferenceCheck(case, device).run()
    except torch.OutOfMemoryError:
        if not was_raised_on_all_ranks():
            raise
        return  # The first pass needed the same memory, and has checked what it could.
    except (WrongResult, ValueError):
        if not was_raised_on_all_ranks():
            raise
        if set_up is None:
            return
    else:
        return
    seed_all(SEED)
    case = set_up()
    first, launch = ReferenceCheck(case, device), eager_launch(case)
    launch.once()
    first.run()
    for _ in range(calls):
        launch.once()
    LaterCallsCheck(first, set_up, device).run()
