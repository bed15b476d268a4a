"""The `Engine`, which measures a cell in two passes.

1. The first pass sets up, checks the outputs and measures `wall_time`.
2. The second pass sets up again and measures `gpu_time`. A CPU has no second pass.

Two passes are needed because of CUPTI. It slows launches even after it stops recording, so
`wall_time` must come from a process that it has not been attached to yet. It also misses kernels of
graphs that were captured before it was attached, so those must be captured again.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from warpwatch.authoring.case import Case
from warpwatch.checks.later_calls import LaterCallsCheck
from warpwatch.checks.reference import ReferenceCheck
from warpwatch.checks.replay import WrongReplay, check_replay
from warpwatch.checks.tampering import TrustedFunctions
from warpwatch.checks.unwritten_memory import poisoned_allocations
from warpwatch.compat.compile_report import observe_compiles
from warpwatch.compat.torch_internals import kernel_name
from warpwatch.compat.triton_autotuner import observe_autotuning
from warpwatch.devices.cuda import CudaDevice
from warpwatch.devices.device import Device
from warpwatch.devices.launch import SEED, Launch, eager_launch, seed_all
from warpwatch.devices.nvml import Sensors
from warpwatch.graphs.api_trace import trace_driver_calls
from warpwatch.graphs.capture import CaptureFailed
from warpwatch.graphs.capture_failures import problem_from_trace, problem_from_wrong_replay
from warpwatch.model.cell import Cache, Mode, uses_graphs
from warpwatch.model.result import WALL_TIMER, Result, TritonConfig
from warpwatch.observers.builds import BuildInspector
from warpwatch.observers.launch_origins import binaries_by_kernel
from warpwatch.observers.machine_code import MachineCodeObserver
from warpwatch.observers.usage import ResourceUsage, observe_usage, usage_of_one_call
from warpwatch.ranks.agreement import max_over_ranks, was_raised_on_all_ranks
from warpwatch.timers.calibration import Calibrator, ContentionMeter
from warpwatch.timers.clock_monitor import ClockMonitor
from warpwatch.timers.timer import Timing, TimingRequest
from warpwatch.timers.timer_chain import TimerChain
from warpwatch.timers.wall_timer import time_wall

from .after_timing import (
    CountedCall,
    check_declared_work,
    check_gpu_time,
    check_outputs_again,
    check_wall_time,
)
from .call_streams import as_one_call
from .memory_placement import ReservedMemory
from .prepared_case import PreparedCase, check_mode, check_ranks_are_alike
from .result_fields import (
    with_break_even,
    with_clocks,
    with_compiles,
    with_metrics,
    with_rates,
    with_sizes,
    with_time,
    with_usage,
    with_warnings,
)

# A key in `calibration` between the two passes.
_CLOCK_AT_WALL_TIME = "clock_at_wall_time"
_TRUSTED_FUNCTIONS = TrustedFunctions()


@dataclass(frozen=True)
class MeasureRequest:
    """One cell to measure."""

    set_up: Callable[[], Case]
    repeatable: bool
    """True if each call of `set_up` makes new tensors, so that another seed gives new inputs."""
    mode: Mode
    cache: Cache
    pins: Sequence[TritonConfig] | None = None
    """The only choices that Triton's autotuners start with. With None they keep earlier ones."""
    compiling: Callable[[], AbstractContextManager[object]] = nullcontext
    """A context around set-up and the first call, which have their own time limit."""
    recording_code: Callable[[], AbstractContextManager[object]] | None = None
    """A context around the call that records machine code. With None, none is recorded."""

    @property
    def set_up_again(self) -> Callable[[], Case] | None:
        """Returns the case as one plain call with new tensors, if that is possible."""
        return (lambda: as_one_call(self.set_up())) if self.repeatable else None


class Engine:
    """Measures cells on one device.

    Call `first_pass` for every cell, then `open_gpu_timers` once, then `second_pass` for each cell.
    A pass raises an exception if the cell fails.
    """

    def __init__(
        self,
        device: Device,
        memory: ReservedMemory | None = None,
        builds: BuildInspector | None = None,
        ceilings: Mapping[str, float] | None = None,
    ) -> None:
        self.device, self._memory = device, memory
        self._builds, self._ceilings = builds, ceilings or {}
        self._gpu = gpu = device if isinstance(device, CudaDevice) else None
        self._monitor = ClockMonitor(gpu.measure_sm_hertz, Sensors(gpu.uuid)) if gpu else None
        self._calibrator = Calibrator()
        self._timers: TimerChain | None = None
        self._machine_code: MachineCodeObserver | None = None

    def first_pass(self, request: MeasureRequest) -> Result:
        """Checks the call and measures `wall_time`. On a CPU, this is the whole result."""
        check_mode(request.mode, self.device.torch_device)
        with _TRUSTED_FUNCTIONS.checked(), self.device.use_stream_for(request.mode):
            prepared, check, result = self._set_up_and_check(request)
            device = self.device.torch_device
            later_calls = check and LaterCallsCheck(check, request.set_up_again, device)
            try:
                launch, result = self._capture_and_check(request, prepared, result)
            except (CaptureFailed, WrongReplay) as error:
                is_left_open = isinstance(error, CaptureFailed) and error.capture_left_open
                # A call that skips its work has nothing to capture. That is the better reason.
                if later_calls and not is_left_open and was_raised_on_all_ranks():
                    later_calls.run()
                raise
            meter = None if self._gpu else ContentionMeter()
            timing = self._wall_time(launch, request.cache)
            calibration = {"contention": meter.share()} if meter else {}
            if timing.sm_hertz:
                calibration[_CLOCK_AT_WALL_TIME] = timing.sm_hertz
            result = with_time(result, "wall_time", timing)
            result = replace(result, calibration=calibration | self._calibrator.host_times())
            if (stream := prepared.stream) and uses_graphs(request.mode):
                eager = self._wall_time(prepared.unpadded_launch(), request.cache)
                result = with_break_even(with_sizes(result, stream), stream, eager)
            if later_calls:
                with request.compiling():
                    if not self._gpu:
                        check_wall_time(self.device, prepared, launch, request.cache, timing.median)
                    result = with_warnings(result, *later_calls.run())
            return result if self._gpu else with_rates(result, prepared.plain_case, timing)

    def open_gpu_timers(self) -> None:
        """Attaches CUPTI. No first pass should run in this process until the timers are closed."""
        assert self._gpu and self._monitor
        self._timers = TimerChain(self._gpu, self._monitor)
        self._machine_code = MachineCodeObserver(self._gpu.torch_device)

    def close_gpu_timers(self) -> None:
        if self._timers:
            self._timers.close()
            self._timers = None

    def second_pass(self, request: MeasureRequest, first: Result) -> Result:
        """Adds `gpu_time` to `first`. If the first pass failed on a graph, looks for the cause."""
        if first.status != "ok":
            return self._trace_capture(request, first)
        pins = None if request.pins is None else first.triton_configs
        with _TRUSTED_FUNCTIONS.checked(), self.device.use_stream_for(request.mode):
            with request.compiling(), observe_autotuning(pins) as configs:
                prepared = self._set_up_and_warm_up(request)
            launch = prepared.final_launch(self._graph_pool(first))
            # A stream has one graph for each size, so it cannot be captured again as one graph.
            capturable = request.mode == "cudagraph" and not prepared.stream and not launch.reset
            call = prepared.launch.call if capturable else None
            counted = CountedCall(launch.call)
            wall_time = max_over_ranks(first.metrics["wall_time"].value)
            to_time = TimingRequest(replace(launch, call=counted), request.cache, wall_time, call)
            result = self.add_gpu_time(first, prepared.plain_case, to_time)
            if prepared.plain_case.reference:
                calls = counted.count
                with request.compiling():
                    assert self._timers
                    check_gpu_time(self._timers, prepared, to_time, result)
                    case, device = prepared.checked_case, self.device.torch_device
                    check_outputs_again(case, calls, request.set_up_again, device)
            result = self._with_machine_code(request, prepared, result)
        if any(config not in first.triton_configs for config in configs):
            warning = "Triton chose different configs for gpu_time and wall_time"
            return with_warnings(result, warning)
        return result

    def add_gpu_time(self, first: Result, case: Case, request: TimingRequest) -> Result:
        """Times a warmed-up call, and adds `gpu_time`, the kernels and the rates to `first`."""
        assert self._gpu and self._timers
        timer, timing, warnings = self._timers.time(request)
        kernels = [replace(k, name=kernel_name(k.name)) for k in timing.kernels or ()]
        calibration = first.calibration | self._calibrator.gpu_times(self._gpu)
        clock_at_wall_time = calibration.pop(_CLOCK_AT_WALL_TIME, None)
        result = replace(first, timer=timer, kernels=kernels, calibration=calibration)
        result = with_warnings(result, *warnings)
        if self._builds:
            find_origins = partial(binaries_by_kernel, eager_launch(case).once)
            compatibility, warnings = self._builds.compatibility_of(timing.kernels, find_origins)
            result = with_warnings(replace(result, compatibility=compatibility), *warnings)
        check_declared_work(first, case, timing.median, self._ceilings, self._gpu)
        if timing.median <= 0:
            return with_warnings(result, "the call does no work on the GPU, so it has no gpu_time")
        result = with_time(result, "gpu_time", timing)
        result = with_clocks(result, clock_at_wall_time, timing.sm_hertz)
        return with_rates(result, case, timing, self._ceilings)

    def _with_machine_code(
        self, request: MeasureRequest, prepared: PreparedCase, result: Result
    ) -> Result:
        """This comes last, so that it cannot affect a time or a check."""
        if not (self._machine_code and request.recording_code) or result.no_machine_code:
            return result
        if reason := self._machine_code.why_unavailable(result):
            return replace(result, no_machine_code=reason)
        with request.recording_code():
            return self._machine_code.describe(result, prepared.launch)

    def _capture_and_check(
        self, request: MeasureRequest, prepared: PreparedCase, result: Result
    ) -> tuple[Launch, Result]:
        """Returns what to time. If that replays graphs, they are first compared with eager."""
        if not (graphed := prepared.capture_graphs(self._graph_pool(result))):
            return prepared.launch, result
        case, initial_state = prepared.plain_case, prepared.initial_state
        with request.compiling():
            if warning := check_replay(case, initial_state, graphed, request.set_up_again):
                result = with_warnings(replace(result, checked=False), warning)
        return graphed.launch, with_metrics(result, graphed.metrics)

    def _set_up_and_check(
        self, request: MeasureRequest
    ) -> tuple[PreparedCase, ReferenceCheck | None, Result]:
        """Sets up, warms up, and compares the outputs with the reference, before any capture."""
        device = self.device.torch_device
        # Replays of Inductor's graphs bypass the observers, so observe the calls that record them.
        observe_warm_up = request.mode == "compile-cudagraph"
        with request.compiling(), observe_compiles() as compiles:
            with observe_autotuning(request.pins) as configs:
                prepared = self._set_up(request)
                case = prepared.checked_case
                check = ReferenceCheck(case, device) if case.reference else None
                with (
                    observe_usage(device) if observe_warm_up else nullcontext(ResourceUsage())
                ) as usage:
                    prepared.warm_up()
                self.device.synchronize()
            warnings = check.run() if check else []
            if self._gpu and not observe_warm_up:
                usage = usage_of_one_call(prepared.launch, device)
        checked = prepared.plain_case.reference is not None
        result = Result("ok", timer=WALL_TIMER, checked=checked, triton_configs=configs)
        result = with_usage(with_warnings(result, *warnings), usage)
        return prepared, check, with_compiles(result, compiles, request.mode)

    def _trace_capture(self, request: MeasureRequest, first: Result) -> Result:
        """Captures again while tracing the driver. Raises `CaptureFailed` if that shows a cause."""
        with (
            self.device.use_stream_for(request.mode),
            request.compiling(),
            trace_driver_calls() as calls,
        ):
            try:
                with observe_autotuning(request.pins):
                    self._set_up_and_warm_up(request).capture_graphs()
            except Exception as error:
                if problem := problem_from_trace(calls):
                    is_open = error.capture_left_open if isinstance(error, CaptureFailed) else True
                    raise CaptureFailed("", capture_left_open=is_open, problem=problem) from error
                raise
        if problem := problem_from_wrong_replay(calls):
            raise CaptureFailed("", capture_left_open=False, problem=problem)
        return first

    def _set_up(self, request: MeasureRequest) -> PreparedCase:
        seed_all(SEED)
        with poisoned_allocations(self.device.torch_device):
            case = request.set_up()
            check_ranks_are_alike(case)
            return PreparedCase(case, request.mode)

    def _set_up_and_warm_up(self, request: MeasureRequest) -> PreparedCase:
        prepared = self._set_up(request)
        prepared.warm_up()
        self.device.synchronize()
        return prepared

    def _graph_pool(self, result: Result) -> tuple[int, int] | None:
        if self._memory is None or "peak_memory" not in result.metrics:
            return None
        return self._memory.graph_pool(result.metrics["peak_memory"].value)

    def _wall_time(self, launch: Launch, cache: Cache) -> Timing:
        measure = partial(time_wall, self.device, launch, cache)
        return self._monitor.time(measure) if self._monitor else measure()
