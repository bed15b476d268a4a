"""Measures `gpu_time` with CUPTI, the most accurate timer and the only one that lists kernels."""

import enum
from dataclasses import replace
from statistics import median

from warpwatch.compat.torch_internals import is_profiler_enabled
from warpwatch.devices import cupti
from warpwatch.devices.activities import (
    Activity,
    busy_time,
    estimate_time_unit,
    split_calls,
    summarize_kernels,
)
from warpwatch.devices.cuda import BEGIN, END, FLUSH, SPIN, CudaDevice
from warpwatch.devices.device import TimerUnavailable
from warpwatch.devices.launch import Launch
from warpwatch.environment.variables import is_switched_on
from warpwatch.graphs.while_node import UNTRACED_CONDITION_KERNEL
from warpwatch.model.cell import Cache
from warpwatch.ranks.agreement import has_other_ranks, on_any_rank, raised_together, start_together

from .stopping_rules import Extension, StoppingRule, sample
from .timer import Timer, Timing, TimingRequest

_RULE = StoppingRule(
    precision=0.002,
    budget_seconds=0.0035,
    target_samples=12,
    resolution=32e-9,
    # Single calls of a few microseconds differ by 2 to 5%. Longer calls vary less, and many of
    # those would take the GPU to its power cap.
    extension=Extension(precision=0.005, budget_seconds=0.02, max_call_seconds=60e-6),
)
_QUICK_CALL_SECONDS = 1e-3
_SELF_TEST_SECONDS = (100e-6, 600e-6) * 3  # The lengths of the self-test's six spin kernels.
_MAX_KERNELS = 200
_SHORT_KERNEL_SECONDS = 20e-6
_WARMER_FACTOR = 0.95


class _SyncPolicy(enum.Enum):
    """When the host waits for the GPU while it draws samples."""

    EACH_CALL = enum.auto()
    """After each call. This is the default."""
    EACH_FLUSH = enum.auto()
    """Also after each flush. Work on another stream would otherwise overlap the flush.

    Ranks always use this, so that they all launch the call on an idle GPU at the same moment.
    """
    BACK_TO_BACK = enum.auto()
    """Only at the end. A single short kernel is noisy, and this gives it more samples."""


def _is_warmer(drawn: list[tuple[Activity, list[Activity]]], earlier: list[list[Activity]]) -> bool:
    """True if back-to-back calls are faster. No persisting L2 lines are released between those."""
    now = median(busy_time(work) for _, work in drawn)
    return now < _WARMER_FACTOR * median(map(busy_time, earlier[: _RULE.target_samples + 1]))


class CuptiTimer(Timer):
    """Adds up the time in which the GPU ran any of the call's kernels, copies or memsets.

    The constructor attaches CUPTI. That must happen before the graphs to be timed are captured.
    """

    label = "CUPTI"

    def __init__(self, gpu: CudaDevice) -> None:
        if is_switched_on("WARPWATCH_NO_CUPTI"):
            raise TimerUnavailable("WARPWATCH_NO_CUPTI is set")
        if is_profiler_enabled():
            raise TimerUnavailable("torch.profiler is using it")
        super().__init__(gpu)
        self._tracer = cupti.tracer()
        try:
            self._tracer.attach()
            self._ns_per_unit = self._self_test()
        except TimerUnavailable:
            self._tracer.detach(unload=False)
            raise

    def close(self) -> None:
        # A unit other than 1 ns means that torch.profiler has run. Unloading CUPTI would break it.
        self._tracer.detach(unload=self._ns_per_unit == 1)

    def time(self, request: TimingRequest) -> Timing:
        launch, cache = request.launch, request.cache
        calls: list[list[Activity]] = []
        policy = _SyncPolicy.EACH_FLUSH if has_other_ranks() else _SyncPolicy.EACH_CALL

        def draw(count: int) -> list[float]:
            nonlocal policy
            drawn = self._trace(launch, cache, count, policy)
            overlaps_flush = cache == "cold" and on_any_rank(
                any(work and work[0].start < flush.end for flush, work in drawn)
            )
            is_full_draw = count >= _RULE.target_samples
            if overlaps_flush or (policy is _SyncPolicy.BACK_TO_BACK and _is_warmer(drawn, calls)):
                policy = _SyncPolicy.EACH_FLUSH
                drawn = self._trace(launch, cache, count, policy)
            elif cache == "cold" and policy is _SyncPolicy.EACH_CALL and is_full_draw:
                is_one_short_kernel = all(
                    len(work) == 1 and busy_time(work) < _SHORT_KERNEL_SECONDS for _, work in drawn
                )
                if is_one_short_kernel and not launch.reset:
                    policy = _SyncPolicy.BACK_TO_BACK
            calls.extend(work for _, work in drawn)
            return [busy_time(work) for _, work in drawn]

        self.gpu.synchronize()
        with raised_together(TimerUnavailable):
            self._tracer.discard()
        is_quick = request.wall_time <= _QUICK_CALL_SECONDS and not launch.reset
        timing = sample(draw, _RULE.rough() if request.is_rough else _RULE, is_quick=is_quick)
        kernels = summarize_kernels(calls[-len(timing.samples) :])
        if on_any_rank(any(kernel.name == UNTRACED_CONDITION_KERNEL for kernel in kernels)):
            raise TimerUnavailable("it would miscount a while node made before it attached")
        return replace(timing, kernels=kernels[:_MAX_KERNELS])

    def _trace(
        self, launch: Launch, cache: Cache, count: int, policy: _SyncPolicy
    ) -> list[tuple[Activity, list[Activity]]]:
        """Makes `count` calls. Returns, for each, the kernel that opens it and its activities.

        The opening kernel is the flush if `cache` is `cold`, and otherwise the begin marker.
        """
        gpu = self.gpu
        for _ in range(count):
            if launch.reset:
                gpu.mark_end()
                gpu.synchronize()
                launch.reset()
                gpu.synchronize()
            if cache == "cold":
                if policy is not _SyncPolicy.BACK_TO_BACK:
                    gpu.release_persisting_lines()
                gpu.flush_cache()
            # The marker also separates the call from the flush. A kernel that directly follows the
            # flush runs up to 6% slower.
            gpu.mark_begin()
            if policy is _SyncPolicy.EACH_FLUSH:
                gpu.synchronize()
                start_together()
            launch.call()
            if policy is not _SyncPolicy.BACK_TO_BACK:
                gpu.synchronize()
        gpu.synchronize()
        with raised_together(TimerUnavailable):
            return self._collect_calls(cache, count)

    def _collect_calls(self, cache: Cache, count: int) -> list[tuple[Activity, list[Activity]]]:
        trace = self._tracer.collect()
        if self._ns_per_unit != 1:
            origin, scale = (
                min((activity.start for activity in trace), default=0),
                self._ns_per_unit,
            )
            trace = [
                Activity(round((start - origin) * scale), round((end - origin) * scale), name)
                for start, end, name in trace
            ]
        if cache == "cold":
            calls = split_calls(
                (activity for activity in trace if activity.name != BEGIN), FLUSH, END
            )
        else:
            calls = split_calls(trace, BEGIN, END)
        if len(calls) != count:
            raise TimerUnavailable(f"CUPTI recorded {len(calls)} of {count} calls")
        return calls

    def _self_test(self) -> float:
        """Times kernels of known length, and returns the nanoseconds in one CUPTI time unit.

        The result is 1 unless torch.profiler has run, which switches CUPTI to the CPU's cycle
        counter.
        """
        self.gpu.synchronize()
        self._tracer.discard()
        actual_ns = [nanoseconds for _, nanoseconds in self.gpu.timed_spins(_SELF_TEST_SECONDS)]
        recorded = [
            end - start for start, end, name in sorted(self._tracer.collect()) if name == SPIN
        ]
        if (ns_per_unit := estimate_time_unit(recorded, actual_ns)) is None:
            raise TimerUnavailable("CUPTI did not record a test kernel; is a profiler attached?")
        return ns_per_unit


TIMER = CuptiTimer
