"""The worker that owns one device and runs batches on it.

It is plain Python, and `cluster/fleet.py` makes a Ray actor of it. The dispatcher calls `describe`
once. During a batch it keeps one call of `next_packed_report` open, which the worker answers when
it has something to report.
"""

import os
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from warpwatch.client.state_folder import state_folder
from warpwatch.model.batch import Batch, DeviceInfo
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.model.json_values import Json
from warpwatch.model.packed_result import PackedResult
from warpwatch.model.result import Result
from warpwatch.specs.entries import Entry
from warpwatch.specs.targets import resolve_all
from warpwatch_workers.workspaces.build_products import BuildProducts
from warpwatch_workers.workspaces.folder_cache import hold_all
from warpwatch_workers.workspaces.packages import SPARE_CORES
from warpwatch_workers.workspaces.user_environment import node_environ
from warpwatch_workers.workspaces.workspaces import Workspace

from .ceiling_cache import CeilingCache
from .device_lock import DeviceLocks
from .discovery import DiscoveredBenchmarks, discover_benchmarks
from .file_lister import FileLister
from .report import Report
from .runner_pool import RunnerPool
from .runner_process import RunnerDied
from .running_batch import FIRST_FAILURE_LIMIT, RunningBatch
from .silence_timer import SilenceTimer
from .usable_imports import UsableImports

# How often a waiting worker checks the device's lock, and whether it has been told to wind down.
_CHECK_SECONDS = 0.1
_WIND_DOWN_SECONDS = 10
# A report is sent after this long even if it is empty, so that each side knows the other is alive.
_MAX_REPORT_SECONDS = 20
# A dispatcher asks for the next report at once. If it has not after this, it has frozen or died.
_ABANDONED_SECONDS = 30


class BatchOrder(NamedTuple):
    """The arguments of `Worker.start`."""

    batch: Batch
    workspace: Workspace
    number: int
    peer_slots: list[int]


class Worker:
    """Runs one batch at a time on one device, in runner processes that it keeps between batches."""

    def __init__(
        self,
        slot: int,
        slots: int,
        gpu: bool,
        environ: dict[str, str] | None,
        node: str | None = None,
        open_files: int | None = None,
        fork_server: str | None = None,
        visible_gpu: str | None = None,
    ) -> None:
        """This is worker number `slot` of the `slots` on its node.

        Benchmarks get `environ` and the limit `open_files` in place of this process's own.
        `fork_server` is the address of one that was started with those. `visible_gpu` is the
        value of CUDA_VISIBLE_DEVICES that selects the worker's GPU.
        """
        self._slot, self._slots, self._gpu, self._node = slot, slots, gpu, node
        self._environ = node_environ(environ)
        if not gpu:
            self._environ["CUDA_VISIBLE_DEVICES"] = ""
        elif visible_gpu is not None:
            self._environ["CUDA_VISIBLE_DEVICES"] = visible_gpu
        cores = self._cores_of([slot])
        # Libraries size their thread pools when they are imported. A CPU's times depend on that.
        fork_server = fork_server if gpu or not cores else None
        self._runners = RunnerPool(self._environ, cores, open_files, fork_server)
        self._lister = FileLister(self._runners)
        self._usable_imports = UsableImports()
        self._running: RunningBatch | None = None
        self._batch_to_wind_down: int | None = None
        self._device_id = ""
        self._environment: dict[str, Json] = {}
        self._ceilings: CeilingCache | None = None
        self._failure_limit = FIRST_FAILURE_LIMIT
        self._restart_token: str | None = None
        """The latest `Batch.restart_token`. A batch with a new one restarts the runners."""
        self._workspace_holds = ExitStack()
        self._silence_timer = SilenceTimer(_ABANDONED_SECONDS, self._abandon)

    def describe(self) -> tuple[DeviceInfo, dict[str, Json]]:
        """Returns the device and its environment. Call it before `start`."""
        machine = self._runners.get().describe()
        environment = self._environment = machine["environments"][0]
        if machine["unusable_gpu"]:
            raise NoVerdict(machine["unusable_gpu"])
        if self._gpu and not environment["gpu"]:
            raise NoVerdict(f"Ray gave it a GPU, but torch {environment['torch']} sees none")
        device = device_of(environment, self._slot, self._node)
        self._device_id = device.id
        if device.is_gpu:
            self._ceilings = CeilingCache(state_folder(self._environ), environment)
        return device, environment

    def discover(
        self, benchmarks: Sequence[Entry], workspace: Workspace, directory: str, timeout: float
    ) -> DiscoveredBenchmarks:
        """Finds the files that a spec's `benchmarks` name, and returns what each declares."""
        try:
            targets = resolve_all(benchmarks, Path(workspace.path_of(".")))
            device = partial(device_of, self._environment, self._slot, self._node)
            return discover_benchmarks(targets, self._lister, workspace, directory, timeout, device)
        except BadInput as error:
            raise BadInput(workspace.without_root(str(error))) from None

    def start(
        self,
        batch: Batch,
        workspace: Workspace | None = None,
        number: int = 0,
        peer_slots: Sequence[int] = (),
    ) -> None:
        """Takes a batch, which begins to run in the first `next_report`.

        `number` identifies it to `wind_down`. `peer_slots` are the slots of its other devices.
        """
        self._workspace_holds.close()
        is_stale = bool(workspace and not hold_all(workspace.folders, self._workspace_holds))
        if peer_slots:
            batch = replace(batch, cores=self._cores_of([self._slot, *peer_slots]))
        locks, products = DeviceLocks(batch.devices or [self._device_id]), BuildProducts(workspace)
        self._running = RunningBatch(
            batch, set(batch.cells), products, is_stale, number, locks, self._failure_limit
        )
        if batch.restart_token not in (None, self._restart_token):
            # All forks of one server have the same memory layout, which a restart is to change.
            self._restart_token, self._runners.fork_server = batch.restart_token, None
            self._runners.close()

    def next_report(self, min_seconds: float = 0) -> Report[Result]:
        """Waits until something has happened in the batch, and reports it.

        Unless the batch ends, it waits at least `min_seconds`, so that results arrive in bulk.
        """
        with self._silence_timer.paused():
            running = self._running
            assert running is not None
            if running.runner is None:
                if report := self._wait_for_devices(running):
                    return report
                self._send_to_runner(running)
            report = self._read_events(running, min_seconds, _MAX_REPORT_SECONDS)
            if report.done:
                self._check_device(running, report)
                self._end_batch()
            return report

    def next_packed_report(
        self, min_seconds: float, new: BatchOrder | None = None
    ) -> Report[PackedResult]:
        """`next_report`, after starting the `new` batch if there is one.

        The results are encoded here, to save the dispatcher's time.
        """
        if new:
            self.start(*new)
        return self.next_report(min_seconds).packed()

    def wind_down(self, number: int) -> None:
        """Makes batch `number` drop its running cell, and start no other.

        It is called from another thread, while `next_report` waits or before `start` has run.
        """
        self._batch_to_wind_down = number

    def close(self) -> Report[Result]:
        """Stops all runners, and returns the last results.

        Cells that have had their first pass get a few seconds for their second.
        """
        with self._silence_timer.paused():
            report: Report[Result] = Report()
            running = self._running
            if running and running.runner:
                if is_halfway := bool(running.halfway & running.unfinished):
                    running.wind_down()
                seconds = _WIND_DOWN_SECONDS if is_halfway else 0
                report = self._read_events(running, seconds, seconds)
                report.results |= running.held_failures
            self._runners.close()
            self._end_batch()
            return report

    def _cores_of(self, slots: Sequence[int]) -> list[int]:
        available = sorted(os.sched_getaffinity(0))
        return [core for slot in slots for core in cores_for(slot, self._slots, available)]

    def _wait_for_devices(self, running: RunningBatch) -> Report[Result] | None:
        """Takes the locks of the batch's devices. Returns a report if the batch cannot begin."""
        deadline = time.monotonic() + (_MAX_REPORT_SECONDS if running.has_reported_waiting else 0)
        while not (self._is_told_to_stop(running) or running.is_stale or running.is_abandoned):
            if running.locks.try_acquire():
                return None
            if time.monotonic() >= deadline:
                running.has_reported_waiting = True
                return Report(waiting_for_device=True)
            time.sleep(_CHECK_SECONDS)
        self._end_batch()
        return Report(done=True, is_stale=running.is_stale)

    def _send_to_runner(self, running: RunningBatch) -> None:
        imports = self._usable_imports.of(running.batch)
        ceilings = self._ceilings_for(running.batch)
        batch = replace(running.batch, ceilings=ceilings, slow_imports=imports)
        running.runner = self._runners.get(batch.variant.env, batch.variant.python, imports)
        running.runner.send({"request": "measure", "batch": batch})

    def _end_batch(self) -> None:
        if self._running:
            self._running.locks.release()
            self._failure_limit = self._running.failure_limit
        self._running = None
        self._workspace_holds.close()

    def _abandon(self) -> None:
        """Frees the device, for which the next dispatcher's worker may be waiting."""
        if (running := self._running) and running.runner:
            running.runner, running.is_abandoned = None, True
            self._runners.close()
            running.locks.release()

    def _is_told_to_stop(self, running: RunningBatch) -> bool:
        return running.number == self._batch_to_wind_down

    def _check_device(self, running: RunningBatch, report: Report[Result]) -> None:
        """If the batch ended in failures, reports them only if the device still works."""
        if not running.held_failures:
            return
        try:
            self._runners.get().check(self._gpu)
        except NoVerdict as error:
            report.fault = str(error)
        else:
            report.results |= running.held_failures
            running.failure_limit = max(running.failure_limit, 2 * len(running.held_failures))

    def _ceilings_for(self, batch: Batch) -> dict[str, float]:
        """Returns the GPU's peak rates, which all variants share. Only a `Case` can have rates."""
        if self._ceilings and not (batch.options.style or batch.command):
            with suppress(NoVerdict):  # The cells' results will say what is wrong with the GPU.
                return self._ceilings.get(lambda: self._runners.get().ceilings())
        return {}

    def _read_events(
        self, running: RunningBatch, min_seconds: float, max_seconds: float
    ) -> Report[Result]:
        """Reads until the batch ends, or there is news after `min_seconds`, or `max_seconds`."""
        assert running.runner is not None
        report: Report[Result] = Report()
        began, last_current = time.monotonic(), running.current
        try:
            while not report.done:
                must_stop = self._is_told_to_stop(running) or running.keeps_failing
                if must_stop and running.wind_down():
                    max_seconds = min_seconds  # A dispatcher that is closing waits for this report.
                for event in running.runner.receive(min(_CHECK_SECONDS, max_seconds)):
                    if event["event"] == "cannot_preload":
                        self._usable_imports.limit(running.batch, event["usable"])
                        self._runners.discard(running.runner)
                    running.handle_event(event, report)
                has_news = report.results or report.halfway or running.current != last_current
                if time.monotonic() - began >= (min_seconds if has_news else max_seconds):
                    break
        except RunnerDied as error:
            running.runner.close()
            if running.current is None and self._usable_imports.of(running.batch):
                self._usable_imports.limit(running.batch, 0)  # The cells run again, without them.
                return replace(report, done=True)
            crashed = Result("crashed", str(error), environment=self._environment)
            running.handle_runner_death(crashed, report)
        report.current = running.current
        return report


def cores_for(slot: int, slots: int, available: list[int]) -> list[int]:
    """Returns the CPU cores to pin a worker to, or none if it would get fewer than two."""
    for_workers = available[SPARE_CORES:]
    per_worker = len(for_workers) // slots
    return for_workers[slot * per_worker : (slot + 1) * per_worker] if per_worker >= 2 else []


def device_of(environment: dict[str, Json], slot: int = 0, node: str | None = None) -> DeviceInfo:
    """Returns the GPU that an environment describes, or else the CPU worker in that slot."""
    if environment["gpu"]:
        return DeviceInfo(environment["gpu"], environment["gpu_uuid"], is_gpu=True)
    name = f"{node or socket.gethostname()}-cpu-{slot}"
    return DeviceInfo(f"CPU ({environment['cpu']})", name, is_gpu=False)
