"""Lists the local devices, and connects to a private Ray or to the `WARPWATCH_RAY` cluster."""

import os
import resource
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from warpwatch.client.state_folder import state_folder
from warpwatch.model.batch import DeviceInfo
from warpwatch.model.errors import error_prefix
from warpwatch.model.json_values import Json
from warpwatch_orchestrator.app.jobs.device_selection import UnusableGpu
from warpwatch_orchestrator.settings import Settings
from warpwatch_workers.cluster import nodes
from warpwatch_workers.cluster.embedded_ray import embedded_ray
from warpwatch_workers.worker.device_worker import device_of
from warpwatch_workers.worker.runner_process import RunnerProcess

if TYPE_CHECKING:
    from warpwatch_workers.cluster.fleet import Fleet


def local_devices(runner: RunnerProcess, settings: Settings) -> list[DeviceInfo]:
    """Returns the GPUs in torch's order, and then the CPU workers."""
    machine = runner.describe()
    gpus, without_gpu = _gpus_of(machine), {**machine["environments"][0], "gpu": None}
    return gpus + [device_of(without_gpu, slot) for slot in range(settings.cpu_workers)]


def local_gpus() -> list[DeviceInfo]:
    """Returns the GPUs in torch's order, or one `UnusableGpu` if torch cannot use them."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return []
    with RunnerProcess(os.environ) as runner:
        return _gpus_of(runner.describe())


def _gpus_of(machine: Json) -> list[DeviceInfo]:
    if reason := machine["unusable_gpu"]:
        return [UnusableGpu("unusable GPU", "", is_gpu=True, reason=reason)]
    return [device_of(environment) for environment in machine["environments"] if environment["gpu"]]


def local_environ() -> dict[str, str]:
    """Returns the variables for this machine's workers. Ray's processes have another HOME."""
    return {**os.environ, "WARPWATCH_HOME": str(state_folder())}


def cluster_address(settings: Settings) -> nodes.Address | None:
    with error_prefix("WARPWATCH_RAY: "):
        return nodes.parse_address(settings.ray) if settings.ray else None


@contextmanager
def connect_to_ray(
    settings: Settings,
    stopped: Callable[[], bool],
    service: str | None = None,
    fork_server: str | None = None,
    meanwhile: Callable[[], object] | None = None,
) -> Iterator["Fleet"]:
    """Joins the cluster, or else starts a private Ray on this machine.

    `service` names the Ray namespace of the actors, so that the next dispatcher can find them.
    `meanwhile` is as in `embedded_ray`.
    """
    namespace = service and f"warpwatch-{service}"
    # A fleet's module imports Ray, so it must be imported after Ray's variables have been set.
    if address := cluster_address(settings):
        with nodes.driver(address, settings.failover_seconds, stopped) as node:
            from warpwatch_workers.cluster.shared_cluster import SharedCluster

            yield SharedCluster(node, settings.cpu_workers, namespace)
    else:
        environ = local_environ()
        open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        with embedded_ray(settings.cpu_workers, meanwhile):
            from warpwatch_workers.cluster.fleet import LocalFleet, LocalMachine

            local = LocalMachine(settings.node_name, environ, open_files, fork_server)
            yield LocalFleet(local, settings.cpu_workers, namespace)
