"""The owner of one device. It is plain Python; `fleet` makes a Ray actor of it."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from warpwatch.errors import NoVerdict
from warpwatch.records import Batch, Device, Json, Result, canonical
from warpwatch.wire import decode
from warpwatch_workers.device_lock import DeviceLock
from warpwatch_workers.runner_process import RunnerDied, RunnerProcess

# Each holds a copy of torch. There is one for each set of variables, which torch reads once.
_MOST_RUNNERS = 4
# A runner's events wait in its socket meanwhile; it blocks only if they fill that.
_GATHER_SECONDS = 0.2
_WIND_DOWN_SECONDS = 10
_CEILINGS_LAST_SECONDS = 6 * 3600


@dataclass
class Report:
    """What has happened since the last one."""

    results: dict[int, Result] = field(default_factory=dict)
    halfway: list[int] = field(default_factory=list)
    current: int | None = None
    waiting_for_device: bool = False
    done: bool = False
    """The batch is over. Any cell of it that has no result was not tried."""


def cores_for(slot: int, slots: int, available: list[int]) -> list[int]:
    """A worker's own cores, or none where there are too few. Two are left for everything else."""
    each = (len(available) - 2) // slots
    return available[2 + slot * each : 2 + (slot + 1) * each] if each >= 2 else []


class Worker:
    def __init__(self, slot: int, slots: int, gpu: bool, environ: dict[str, str] | None) -> None:
        """`environ` is what benchmarks see in place of this process's own variables."""
        self._environ = dict(os.environ if environ is None else environ)
        if not gpu:
            self._environ["CUDA_VISIBLE_DEVICES"] = ""
        elif "CUDA_VISIBLE_DEVICES" in os.environ:
            self._environ["CUDA_VISIBLE_DEVICES"] = os.environ["CUDA_VISIBLE_DEVICES"]
        self._slot = slot
        self._cores = cores_for(slot, slots, sorted(os.sched_getaffinity(0)))
        self._runners: dict[str, RunnerProcess] = {}
        self._batch: Batch | None = None
        self._unanswered: set[int] = set()
        self._halfway: set[int] = set()
        self._current: int | None = None
        self._active: RunnerProcess | None = None
        self._lock: DeviceLock | None = None
        self._environment: dict[str, Json] = {}
        self._ceilings: dict[str, float] = {}
        self._ceilings_due = 0.0

    def describe(self) -> tuple[Device, dict[str, Json]]:
        """Call it before `start`."""
        facts = self._environment = self._runner({}).describe()["environments"][0]
        device = device_of(facts, self._slot)
        self._lock = DeviceLock(device.id)
        return device, facts

    def start(self, batch: Batch) -> None:
        self._batch, self._unanswered = batch, set(batch.cells)
        self._current, self._halfway = None, set()

    def poll(self) -> Report:
        assert self._batch is not None and self._lock is not None
        if self._active is None:
            if not self._lock.try_acquire():
                time.sleep(_GATHER_SECONDS)
                return Report(waiting_for_device=True)
            batch = replace(self._batch, ceilings=self._card_ceilings())
            self._active = self._runner(batch.variant.env)
            self._active.send({"request": "measure", "batch": batch})
        report = self._gather(self._active, _GATHER_SECONDS)
        if report.done:
            self._batch = self._active = None
            self._lock.release()
        return report

    def close(self) -> Report:
        """Stops everything, and gives the last results.

        Cells that have had their first pass get a few seconds for their second.
        """
        report = Report()
        if self._active and self._halfway & self._unanswered:
            self._active.send({"request": "wind_down"})
            report = self._gather(self._active, _WIND_DOWN_SECONDS)
        elif self._active:
            report = self._gather(self._active, 0)
        while self._runners:
            self._runners.popitem()[1].close()
        self._batch = self._active = None
        if self._lock:
            self._lock.release()
        return report

    def _card_ceilings(self) -> dict[str, float]:
        """Under no variant, so that all of a job's shares are of the same rates."""
        if self._environment["gpu"] and time.monotonic() >= self._ceilings_due:
            self._ceilings_due = time.monotonic() + _CEILINGS_LAST_SECONDS
            with suppress(NoVerdict):  # The cells will say what is wrong with the card.
                self._ceilings = self._runner({}).ceilings()
        return self._ceilings

    def _gather(self, runner: RunnerProcess, seconds: float) -> Report:
        report, deadline = Report(), time.monotonic() + seconds
        try:
            while not report.done:
                for event in runner.receive(max(deadline - time.monotonic(), 0)):
                    self._note(event, report)
                if time.monotonic() >= deadline:
                    break
        except RunnerDied as error:
            runner.close()
            blamed = self._unanswered if self._current is None else [self._current]
            for position in self._unanswered.intersection(blamed):
                report.results[position] = Result(
                    "crashed", str(error), environment=self._environment
                )
            report.done = True
        report.current = self._current
        return report

    def _note(self, event: Json, report: Report) -> None:
        match event["event"]:
            case "begin":
                self._current = event["position"]
            case "halfway":
                report.halfway.append(event["position"])
                self._halfway.add(event["position"])
            case "result":
                report.results[event["position"]] = decode(Result, event["result"])
                self._unanswered.discard(event["position"])
            case "done":
                report.done = True

    def _runner(self, variables: dict[str, str]) -> RunnerProcess:
        key = canonical(variables)
        runner = self._runners.pop(key, None)
        if runner and not runner.is_alive:
            runner.close()
        if not (runner and runner.is_alive):
            runner = RunnerProcess(self._environ | variables, self._cores)
        self._runners[key] = runner
        if len(self._runners) > _MOST_RUNNERS:
            self._runners.pop(next(iter(self._runners))).close()
        return runner


def device_of(environment: dict[str, Json], slot: int = 0) -> Device:
    if environment["gpu"]:
        return Device(environment["gpu"], environment["gpu_uuid"], is_gpu=True)
    return Device(f"CPU ({environment['cpu']})", f"cpu-{slot}", is_gpu=False)
