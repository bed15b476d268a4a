import itertools
from dataclasses import dataclass

import pytest

from warpwatch.timers.clock_monitor import ClockMonitor, GpuState, find_disturbance
from warpwatch.timers.timer import Timing


@pytest.mark.parametrize(
    ("reading", "found"),
    [
        (GpuState(1980e6, [], 0), None),
        (GpuState(1975e6, ["power cap"], 0), None),
        (GpuState(1965e6, [], 0), None),
        (GpuState(1950e6, [], 0), "the GPU's clock dropped (by 2%)"),
        (GpuState(1785e6, [], 0), "the GPU's clock dropped (by 10%)"),
        (GpuState(1470e6, ["power cap"], 0), "the GPU's clock dropped (by 26%, power cap)"),
        (GpuState(1980e6, [], 1), "another process was using the GPU"),
    ],
)
def test_a_lower_clock_or_another_process_is_a_disturbance(reading, found):
    assert find_disturbance(reading, usual_hertz=1980e6) == found


def test_a_gpu_that_is_throttled_from_the_start_is_disturbed_and_a_locked_one_is_not():
    assert find_disturbance(
        GpuState(1400e6, ["temperature"], 0), usual_hertz=1400e6, max_hertz=1980e6
    )
    assert find_disturbance(GpuState(1400e6, [], 0), usual_hertz=1400e6, max_hertz=1980e6) is None


@dataclass
class Script:
    """Readings that a test sets, and a measurement that lowers the clock for its first few runs."""

    spoiled_runs: int = 0
    others: int = 0
    runs: int = 0
    looks: int = 0
    dip: object = ()

    def clock(self):
        self.looks += 1
        return next(iter(self.dip), 1980e6)

    def max_sm_hertz(self):
        return 1980e6

    def throttles(self):
        return []

    def other_processes(self):
        return self.others

    def measure(self):
        self.runs += 1
        self.dip = itertools.repeat(1700e6, 3 if self.runs <= self.spoiled_runs else 0)
        return self.runs


def test_a_disturbed_measurement_is_taken_again_once_the_clock_is_back():
    script = Script(spoiled_runs=1)
    assert ClockMonitor(script.clock, script).measure_undisturbed(script.measure) == (2, None)


def test_one_that_stays_disturbed_is_kept_and_flagged():
    script = Script(spoiled_runs=99)
    assert ClockMonitor(script.clock, script).measure_undisturbed(script.measure) == (
        3,
        "the GPU's clock dropped (by 14%)",
    )


def test_a_lasting_disturbance_is_waited_for_once_and_flagged_until_it_ends():
    script = Script(others=1)
    watch = ClockMonitor(script.clock, script)
    assert watch.measure_undisturbed(script.measure)[1] == "another process was using the GPU"
    script.looks = 0
    assert watch.measure_undisturbed(script.measure)[1] == "another process was using the GPU"
    assert script.looks <= 2
    script.others = 0
    assert watch.measure_undisturbed(script.measure)[1] is None


@pytest.mark.parametrize(("hertz", "is_marked"), [(1945e6, False), (1880e6, True)])
def test_only_a_drop_of_several_percent_marks_a_timing(hertz, is_marked):
    script = Script()
    monitor = ClockMonitor(script.clock, script)
    script.dip = itertools.repeat(hertz)
    timing = monitor.time(lambda: Timing([1.0], 1.0, 0.0, settled=True))
    assert (timing.disturbance is not None, timing.sm_hertz) == (is_marked, hertz)


def test_another_process_marks_a_timing_even_if_it_ends_meanwhile(monkeypatch):
    monkeypatch.setattr("warpwatch.timers.clock_monitor._MAX_WAIT_SECONDS", 0)
    script = Script(others=1)

    def measure():
        script.runs += 1
        script.others = int(script.runs == 1)
        return Timing([1.0], 1.0, 0.0, settled=True)

    assert "another process" in ClockMonitor(script.clock, script).time(measure).disturbance
