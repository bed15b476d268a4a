"""The environment variables and labels for Ray. Ray reads the variables when it is imported."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

# Ray would lower its workers' priority to nice 15, and only root could raise it again for a cell.
UNCHANGED_PRIORITY = {"RAY_worker_niceness": "0"}
ALWAYS = {
    **UNCHANGED_PRIORITY,
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # A head reports even that statistics are off.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # A cell that exhausts memory must be the process that dies, not its worker.
    "RAY_memory_monitor_refresh_ms": "0",
    # When its worker dies, a runner kills its own descendants. Ray must not kill it before that.
    "RAY_kill_child_processes_on_worker_exit": "false",
    # Ray must not clear CUDA_VISIBLE_DEVICES for a task that asks for no GPU.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
# Despite its name, on Linux too this makes the node's address 127.0.0.1.
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# Ray starts a spare worker process, which can import the actor's code before it is needed.
EMBEDDED = {"RAY_preload_python_modules": "warpwatch_workers.worker.device_worker"}
OBJECT_STORE_BYTES = 128 * 2**20
# The labels of a node that `warpwatch worker` started: its name, its CPU slots and its start time.
NAME_LABEL, CPU_WORKERS_LABEL = "warpwatch/name", "warpwatch/cpu-workers"
SINCE_LABEL = "warpwatch/since"


def with_token(token: str) -> dict[str, str]:
    """Requires a token. Ray runs any code that it is sent, and any local user can reach it."""
    return {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}


def gpu_ids(gpus: Sequence[int], environ: Mapping[str, str]) -> list[str]:
    """Returns the CUDA_VISIBLE_DEVICES entries of `gpus`, given as indices of the visible."""
    visible = environ.get("CUDA_VISIBLE_DEVICES")
    return [visible.split(",")[index] if visible else str(index) for index in gpus]


def visible_gpus(gpus: Sequence[int]) -> dict[str, str]:
    """Hides all GPUs but `gpus`, which are indices among those that this process can see."""
    return {"CUDA_VISIBLE_DEVICES": ",".join(gpu_ids(gpus, os.environ))}


def create_private_home(folder: str) -> dict[str, str]:
    """Makes `folder` the HOME of a head node, and writes an empty bootstrap file there.

    Without that file, a head node calls the cloud providers' metadata addresses.
    """
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    packages = os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local"))
    return {"HOME": folder, "PYTHONUSERBASE": packages}
