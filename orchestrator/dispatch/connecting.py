"""Reaching Ray: a private one, or the cluster that `WARPWATCH_RAY` names."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from warpwatch.errors import blaming
from warpwatch.home import state_folder
from warpwatch.records import Device
from warpwatch_orchestrator.settings import Settings
from warpwatch_workers import nodes
from warpwatch_workers.embedded_ray import embedded_ray
from warpwatch_workers.runner_process import RunnerProcess
from warpwatch_workers.worker import device_of

if TYPE_CHECKING:
    from warpwatch_workers.fleet import Fleet


def local_devices(runner: RunnerProcess, settings: Settings) -> list[Device]:
    """The GPUs in torch's order, then the CPU workers."""
    environments = runner.describe()["environments"]
    cards = [device_of(facts) for facts in environments if facts["gpu"]]
    without_gpu = {**environments[0], "gpu": None}
    return cards + [device_of(without_gpu, slot) for slot in range(settings.cpu_workers)]


def local_gpus() -> list[int]:
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return []
    with RunnerProcess(os.environ) as runner:
        return [
            index for index, facts in enumerate(runner.describe()["environments"]) if facts["gpu"]
        ]


def cluster_address(settings: Settings) -> nodes.Address | None:
    with blaming("WARPWATCH_RAY: "):
        return nodes.parse_address(settings.ray) if settings.ray else None


@contextmanager
def connected(
    settings: Settings, gpus: Sequence[int], stopped: Callable[[], bool], service: str | None = None
) -> Iterator["Fleet"]:
    """`gpus` are this machine's, for a private Ray."""
    with ExitStack() as stack:
        environ, name, node = None, None, None
        if address := cluster_address(settings):
            node = stack.enter_context(nodes.driver(address, settings.failover_seconds, stopped))
        else:
            environ, name = (
                {**os.environ, "WARPWATCH_HOME": str(state_folder())},
                settings.node_name,
            )
            stack.enter_context(embedded_ray(gpus, settings.cpu_workers))

        from warpwatch_workers.fleet import Fleet  # Imports Ray, which must not come before that.

        yield Fleet(settings.cpu_workers, environ, name, service and f"warpwatch-{service}", node)
