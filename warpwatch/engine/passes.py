"""The two passes over a cell.

CUPTI slows launches even after it stops recording, and miscounts graphs built before it
attached. So the first pass checks the call and takes `wall_time` in a process that CUPTI has
never touched, and the second sets up again, with CUPTI attached, and takes `gpu_time`.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import torch

from warpwatch.checks.reach import reach
from warpwatch.checks.reference import ReferenceCheck
from warpwatch.checks.replay import check_replay
from warpwatch.checks.unwritten import poisoned_allocations
from warpwatch.definition import Case
from warpwatch.engine import cupti_timer, fallback_timers, wall_timer
from warpwatch.engine.card import Card
from warpwatch.engine.cupti import Untrusted
from warpwatch.engine.graphs import Captured, capture
from warpwatch.engine.launch import Launch, eager, seed
from warpwatch.engine.nvml import Sensors
from warpwatch.engine.placement import Placement
from warpwatch.engine.processor import Processor
from warpwatch.engine.stopping import Timing
from warpwatch.engine.triton_configs import autotuning
from warpwatch.engine.watch import Watch
from warpwatch.records import Cache, Kernel, Metric, Mode, Result, TritonConfig

NO_GRAPHS_ON_CPU = "CUDA graphs need a GPU"
SEED = 0


class Unsupported(RuntimeError):
    """The cell cannot run on this device. That is no failure."""


@dataclass(frozen=True)
class Subject:
    """What to measure."""

    set_up: Callable[[], Case]
    repeatable: bool
    """Whether each set-up makes new tensors, so that another seed gives fresh inputs."""
    mode: Mode
    cache: Cache
    pins: Sequence[TritonConfig] | None = None
    """The only choices that autotuners start with. None leaves them all that they have."""
    compiling: Callable[[], AbstractContextManager[object]] = nullcontext
    """Wraps set-up and the first call, which have a time limit of their own."""


class Engine:
    def __init__(self, device: Card | Processor, placement: Placement | None = None) -> None:
        self.device, self._placement = device, placement
        self._watch = (
            Watch(device.clock, Sensors(device.uuid)) if isinstance(device, Card) else None
        )
        self._cupti: cupti_timer.CuptiTimer | None = None
        self._no_cupti = "it was not attached"

    def first_pass(self, subject: Subject) -> Result:
        """On a CPU, this is the whole result."""
        if subject.mode == "cudagraph" and isinstance(self.device, Processor):
            raise Unsupported(NO_GRAPHS_ON_CPU)
        with self.device.launching_as(subject.mode):
            with subject.compiling():
                with autotuning(subject.pins) as configs:
                    case = self._set_up(subject)
                    launch, as_set_up = eager(case), reach(case)
                    checked = case.reference is not None
                    check = ReferenceCheck(case, self.device.device) if checked else None
                    launch.once()
                    self.device.synchronize()
                warnings = check.run() if check else []
                del check
            metrics: dict[str, Metric] = {}
            if isinstance(self.device, Card):
                metrics["peak_memory"] = Metric(self._warm_up(launch), "B")
            if subject.mode == "cudagraph":
                captured = self._capture(launch, metrics["peak_memory"])
                with subject.compiling():
                    again = subject.set_up if subject.repeatable else None
                    doubt = check_replay(case, as_set_up, captured, again)
                if doubt:
                    checked = False
                    warnings.append(doubt)
                launch = replace(launch, call=captured.graph.replay)
            result = Result("ok", None, warnings, wall_timer.NAME, checked, triton_configs=configs)
            timing, trouble = self._watched(
                lambda: wall_timer.time_wall(self.device, launch, subject.cache)
            )
            result = _with_time(replace(result, metrics=metrics), "wall_time", timing, trouble)
            return result if isinstance(self.device, Card) else _with_rates(result, case, timing)

    def attach(self) -> None:
        """Ends the first passes of this process and begins the second ones."""
        assert isinstance(self.device, Card)
        try:
            self._cupti = cupti_timer.CuptiTimer(self.device)
        except Untrusted as error:
            self._no_cupti = str(error)

    def detach(self) -> None:
        if self._cupti:
            self._cupti.close()
            self._cupti = None

    def second_pass(self, subject: Subject, first: Result) -> Result:
        pins = None if subject.pins is None else first.triton_configs
        with self.device.launching_as(subject.mode):
            with subject.compiling(), autotuning(pins) as configs:
                case = self._set_up(subject)
                launch = eager(case)
                launch.once()
                self.device.synchronize()
            if subject.mode == "cudagraph":
                captured = self._capture(launch, first.metrics["peak_memory"])
                launch = replace(launch, call=captured.graph.replay)
            result = self.add_gpu_time(first, case, launch, subject.mode, subject.cache)
        if any(config not in first.triton_configs for config in configs):
            return _warned(result, "Triton chose different configs for gpu_time and wall_time")
        return result

    def add_gpu_time(
        self, first: Result, case: Case, launch: Launch, mode: Mode, cache: Cache
    ) -> Result:
        card, wall_time = self.device, first.metrics["wall_time"].value
        assert isinstance(card, Card) and self._watch
        kernels: list[Kernel] = []
        no_cupti = self._no_cupti
        if cupti := self._cupti:
            try:
                (timing, kernels), trouble = self._watch.undisturbed(
                    partial(cupti.time, launch, cache)
                )
            except Untrusted as error:
                cupti, no_cupti = None, str(error)
        if cupti:
            timer = cupti_timer.NAME
        elif mode == "cudagraph" and not launch.reset:
            timer, call = fallback_timers.GRAPH_DIFFERENCE, eager(case).call
            timing, trouble = self._watched(
                lambda: fallback_timers.time_graph_difference(card, call, cache, wall_time)
            )
        else:
            timer = fallback_timers.EVENTS
            timing, trouble = self._watched(
                lambda: fallback_timers.time_events(card, launch, cache, wall_time)
            )
        result = replace(first, timer=timer, kernels=kernels)
        if not cupti:
            result = _warned(result, f"timed without CUPTI: {no_cupti}")
        if timing.median <= 0:
            return _warned(result, "the call does no work on the GPU, so it has no gpu_time")
        return _with_rates(_with_time(result, "gpu_time", timing, trouble), case, timing)

    def _set_up(self, subject: Subject) -> Case:
        seed(SEED)
        with poisoned_allocations(self.device.device):
            return subject.set_up()

    def _warm_up(self, launch: Launch) -> float:
        """Gives one call's peak memory. Workspaces that the first call made are not its own."""

        def requested(statistic: str) -> int:
            # Bytes asked for. Bytes granted depend on which blocks happen to be free.
            return int(
                torch.cuda.memory_stats_as_nested_dict()["requested_bytes"]["all"][statistic]
            )

        if launch.reset:
            launch.reset()
        torch.cuda.reset_peak_memory_stats()
        before = requested("current")
        launch.call()
        self.device.synchronize()
        return float(max(requested("peak") - before, 0))

    def _capture(self, launch: Launch, peak_memory: Metric) -> Captured:
        if launch.reset:
            launch.reset()
        return capture(
            launch.call, self._placement and self._placement.graph_pool(peak_memory.value)
        )

    def _watched(self, measure: Callable[[], Timing]) -> tuple[Timing, str | None]:
        return self._watch.undisturbed(measure) if self._watch else (measure(), None)


def _warned(result: Result, warning: str) -> Result:
    return replace(result, warnings=list(dict.fromkeys([*result.warnings, warning])))


def _with_time(result: Result, name: str, timing: Timing, trouble: str | None) -> Result:
    result = replace(
        result,
        metrics={name: Metric(timing.median, "s", timing.margin), **result.metrics},
        samples={name: timing.samples, **result.samples},
    )
    if not timing.settled:
        result = _warned(result, f"{name} was still drifting when its budget ended")
    return _warned(replace(result, disturbed=True), f"disturbed: {trouble}") if trouble else result


def _with_rates(result: Result, case: Case, timing: Timing) -> Result:
    rates = {
        name: Metric(float(work) / timing.median, unit, timing.margin)
        for name, work, unit in (
            ("throughput", case.flops, "FLOP/s"),
            ("bandwidth", case.bytes, "B/s"),
        )
        if work
    }
    return replace(result, metrics={**result.metrics, **rates})
