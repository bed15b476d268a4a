"""A fleet of simulated devices, which replay recorded results through real Ray calls.

A thousand actors do not fit in one machine's memory, so a few actors each answer for many devices.
The nodes, and Ray's reservations of their GPUs, are simulated too. Every call of the dispatcher to
a worker is a real Ray call, with the arguments and the answer that it would have on a real fleet.
"""

import asyncio
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import ray
from recorded_results import real_results

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.benchmark_info import Axis, BenchmarkInfo
from warpwatch.model.json_values import Json
from warpwatch.model.packed_result import PackedResult, pack
from warpwatch.specs.entries import Entry
from warpwatch.specs.targets import resolve_all
from warpwatch_workers.cluster.calls import Actor, Call
from warpwatch_workers.cluster.fleet import Fleet, WorkerSlot, slots_of_node
from warpwatch_workers.cluster.reservations import GpuRequest, Grant, Reservation
from warpwatch_workers.cluster.shared_cluster import SharedCluster
from warpwatch_workers.worker.device_worker import BatchOrder
from warpwatch_workers.worker.discovery import DiscoveredBenchmarks
from warpwatch_workers.worker.report import Report
from warpwatch_workers.workspaces.workspaces import Runtime, Workspace

T = TypeVar("T")

MODEL = "Simulated H100"
_GPUS_PER_NODE = 8
_ACTORS = 2
_BENCHMARKS = 10
_RECORDED_UUID = "GPU-00000000-0000-0000-0000-000000000000"

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # An actor cannot import it.


@dataclass
class _Device:
    told_to_stop: dict[int, asyncio.Event] = field(
        default_factory=lambda: defaultdict(asyncio.Event)
    )
    number: int = 0
    positions: list[int] = field(default_factory=list)
    """The cells of its batch that have not been reported."""
    measured_until: float = 0


class DeviceSimulator:
    """An actor with the methods of `Worker`, each with a device's id as its first argument."""

    def __init__(self, results: Sequence[PackedResult], environment: dict[str, Json]) -> None:
        self._results, self._environment = results, environment
        self._devices: dict[str, _Device] = defaultdict(_Device)
        self._cells, self._seconds_per_cell, self._slow_cells = 0, 0.0, 0

    async def configure(self, cells: int, cells_per_second: float, slow_cells: int) -> None:
        self._cells, self._seconds_per_cell = cells, 1 / cells_per_second
        self._slow_cells = slow_cells

    async def describe(self, name: str) -> tuple[DeviceInfo, dict[str, Json]]:
        return DeviceInfo(MODEL, name, is_gpu=True), self._environment | {"gpu_uuid": name}

    async def discover(self, _: str, entries: Sequence[Entry], *__: object) -> DiscoveredBenchmarks:
        (target,) = resolve_all(entries, Path())
        axes = {"n": Axis(list(range(self._cells // _BENCHMARKS)))}
        benchmarks = [
            BenchmarkInfo(f"b{n}", target.source, "", f"{n:016x}", axes) for n in range(_BENCHMARKS)
        ]
        return [target], {target.key: benchmarks}

    async def wind_down(self, name: str, number: int) -> None:
        self._devices[name].told_to_stop[number].set()

    async def next_packed_report(
        self, name: str, min_seconds: float, new: BatchOrder | None
    ) -> Report[PackedResult]:
        device, pace = self._devices[name], self._seconds_per_cell
        if new:
            device.number, device.positions = new.number, list(new.batch.cells)
            device.measured_until = time.monotonic()
        ends_at = device.measured_until + len(device.positions) * pace
        report_at = min(max(time.monotonic() + min_seconds, device.measured_until + pace), ends_at)
        stop = device.told_to_stop[device.number]
        await asyncio.wait(
            [waiter := asyncio.ensure_future(stop.wait())], timeout=_until(report_at)
        )
        waiter.cancel()
        count = int((time.monotonic() - device.measured_until) / pace + 0.01)
        finished, device.positions = device.positions[:count], device.positions[count:]
        device.measured_until += len(finished) * pace
        report = Report({position: self._result(name, position) for position in finished})
        report.current = next(iter(device.positions), None)
        report.done = stop.is_set() or not device.positions
        if report.done:
            device.told_to_stop.clear()
        return report

    async def close(self, _: str) -> Report[PackedResult]:
        return Report()

    def _result(self, name: str, position: int) -> PackedResult:
        result = self._results[position % len(self._results)]
        environment = sys.intern(result.environment.replace(_RECORDED_UUID, name))
        if position < self._slow_cells:
            metrics = [
                (metric, 2 * value if metric == "gpu_time" else value, unit, margin, better)
                for metric, value, unit, margin, better in result.metrics
            ]
            result = result._replace(metrics=metrics)
        return result._replace(environment=environment)


def _until(moment: float) -> float:
    return max(moment - time.monotonic(), 0)


class _DeviceHandle:
    """Has the interface of an actor's handle, and sends each call to the device's simulator."""

    def __init__(self, simulator: Any, name: str) -> None:
        self._simulator, self._name = simulator, name

    def __getattr__(self, method: str) -> Any:
        remote = SimpleNamespace(
            remote=partial(getattr(self._simulator, method).remote, self._name)
        )
        return SimpleNamespace(remote=remote.remote, options=lambda **_: remote)


class SimulatedCluster(SharedCluster):
    """Nodes of 8 GPUs that no other job wants. Ray must be running in this process."""

    def __init__(self, devices: int) -> None:
        Fleet.__init__(self, None, None)
        self.can_grow = False
        sizes = (min(_GPUS_PER_NODE, devices - n) for n in range(0, devices, _GPUS_PER_NODE))
        self._slots = {
            f"node-{n}": slots_of_node(f"node-{n}", f"node-{n}", 0, gpus)
            for n, gpus in enumerate(sizes)
        }
        self._free = {node: [str(s.index) for s in slots] for node, slots in self._slots.items()}
        self._environment = real_results()[0].environment
        actor_class = ray.remote(DeviceSimulator).options(
            num_cpus=0, max_concurrency=3 * devices, enable_task_events=False
        )
        recorded = ([pack(result) for result in real_results()], self._environment)
        self._simulators: list[Any] = [actor_class.remote(*recorded) for _ in range(_ACTORS)]

    def configure(self, cells: int, cells_per_second: float, slow_cells: int) -> None:
        """Sets how many cells a job is discovered to have, and how fast a device measures them.

        A job's first `slow_cells` get twice their recorded `gpu_time`.
        """
        settings = cells, cells_per_second, slow_cells
        ray.get([actor.configure.remote(*settings) for actor in self._simulators])

    def slots(self) -> list[WorkerSlot]:
        ray.nodes()  # As for a real cluster, although this one has a single node.
        return [slot for slots in self._slots.values() for slot in slots]

    def launch(self, slot: WorkerSlot) -> Actor:
        return Actor(_DeviceHandle(self._simulators[slot.index % _ACTORS], _name_of(slot)))

    def kill(self, actor: Actor) -> None:
        pass

    def on_node(self, node: str, function: Callable[..., T], *arguments: object) -> Call[T]:
        """The only task is to prepare a job's code. A built-in suite has none."""
        return Call(ray.put({Runtime(): Workspace(None, None)}))

    def device_in(self, slot: WorkerSlot) -> tuple[DeviceInfo, dict[str, Json]]:
        return DeviceInfo(MODEL, _name_of(slot), is_gpu=True), self._environment

    def gpu_id(self, slot: WorkerSlot) -> str:
        return str(slot.index)

    def free_gpus(self) -> dict[str, int]:
        return {node: len(free) for node, free in self._free.items()}

    def request_anywhere(self, device: str, count: int, unfit: set[str]) -> None:
        return None

    def reserve(self, request: GpuRequest) -> Reservation:
        assert request.node is not None
        free = self._free[request.node]
        grant = Grant(request.node, [free.pop()])
        reservation = SimpleNamespace(request=request, grant=lambda: grant)
        reservation.release = lambda: free.extend(grant.gpu_ids)
        return cast(Reservation, reservation)


def _name_of(slot: WorkerSlot) -> str:
    return f"GPU-{slot.node}-{slot.index}"
