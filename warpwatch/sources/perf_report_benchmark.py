"""Measures one point of a `perf_report` plot.

The plot's function sets up, calls `do_bench`, and computes a value from the time. The engine runs
in place of that `do_bench` call, so any context that the function has entered, such as `no_grad`,
still applies.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

from warpwatch.authoring.case import Case, Skip
from warpwatch.devices.launch import eager_launch
from warpwatch.engine.result_fields import with_metrics, with_warnings
from warpwatch.model.benchmark_info import Axis
from warpwatch.model.cell import PROVIDER
from warpwatch.model.errors import Unsupported
from warpwatch.model.json_values import Json
from warpwatch.model.result import Result
from warpwatch.model.unit_parsing import NO_UNIT, unit_in_label

from .adapters.interception import listening
from .adapters.timed_call import CallOutcome, TimedCall
from .source import InterceptedBenchmark

_SEVERAL_CALLS_WARNING = (
    "it calls do_bench more than once: gpu_time and wall_time are those of the first call"
)
_NO_UNIT_WARNING = "it does not call do_bench, and its ylabel names no unit, so it raises no alerts"
_TIMER = "perf_report"


@dataclass
class _FirstCallListener:
    """Measures the first call that the plot's function times. Later calls get the real timer."""

    measure: Callable[[Case], Result]
    calls: int = 0
    result: Result | None = None
    error: BaseException | None = None

    def __call__(self, call: TimedCall, caller: FrameType) -> CallOutcome | None:
        self.calls += 1
        if self.calls > 1:
            return None
        try:
            with call.context():
                case = call.set_up()
                self.result = self.measure(case)
                output = eager_launch(case).once() if call.needs_output else None
        except BaseException as error:
            self.error = error
            raise
        return CallOutcome([_time_of(self.result)], output=output)


@dataclass(frozen=True, kw_only=True)
class PerfReportBenchmark(InterceptedBenchmark):
    """One plot. Its axes are the plot's `x_names`, and its lines are the providers."""

    label: str
    """The plot's `ylabel`, which may name the unit of the value that the function returns."""

    def describe_axes(self) -> dict[str, Axis]:
        """Marks the provider, and x axes that vary together, as closed to other values."""
        return {
            name: replace(axis, closed=True) if self.cells or name == PROVIDER else axis
            for name, axis in super().describe_axes().items()
        }

    def run(
        self, params: Mapping[str, Json], measure: Callable[[Case], Result], *, allow_own_time: bool
    ) -> Result:
        """Returns the engine's result, plus the function's own value if that is not the time."""
        with listening(active := _FirstCallListener(measure)):
            returned = self.function(**self.arguments(params))
        if active.error is not None:
            raise active.error  # The function may have caught it: many catch every exception.
        value, unit = _reported_value(returned), unit_in_label(self.label) or NO_UNIT
        if (result := active.result) is None:
            if not allow_own_time:
                raise Unsupported("it does not call do_bench, so it runs only as it was written")
            if value is None:
                raise Skip(f"its function returned {returned!r:.60}")
            warnings = [] if unit.better else [_NO_UNIT_WARNING]
            metrics = {unit.metric: unit.of(value)}
            return Result("ok", warnings=warnings, timer=_TIMER, metrics=metrics)
        if active.calls > 1:
            result = with_warnings(result, _SEVERAL_CALLS_WARNING)
        if value is None:
            return result
        metric, time = unit.of(value), _time_of(result)
        if unit.base == "s" and math.isclose(metric.value, time):
            return result
        if active.calls == 1 and (unit.base == "s" or unit.better == "higher"):
            # The value is derived from the time, so it must not raise a second alert.
            metric = replace(metric, better=None)
        return with_metrics(result, {unit.metric: metric})


def _time_of(result: Result) -> float:
    """Returns the seconds to give the function. `warpwatch profile` measures none, so it gets 1."""
    time = result.metrics.get("gpu_time") or result.metrics.get("wall_time")
    return time.value if time else 1


def _reported_value(returned: Any) -> float | None:
    """Returns the function's value if it is a positive number. It may return (value, min, max)."""
    with suppress(TypeError, ValueError, IndexError):
        value = float(returned[0] if isinstance(returned, tuple | list) else returned)
        return value if 0 < value < math.inf else None
    return None
