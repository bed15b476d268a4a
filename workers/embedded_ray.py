"""A private Ray for one process: on loopback only, and apart from any other Ray on the machine."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import psutil

# Ray reads these when it is imported, so nothing may import it before `embedded_ray`.
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, on Linux too this makes the node's address 127.0.0.1.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Other users can reach loopback, and Ray runs whatever it is sent.
    "RAY_AUTH_MODE": "token",
    # A cell that exhausts memory must be the process that dies, not its worker.
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_OBJECT_STORE_BYTES = 128 * 2**20
# Ray puts sockets some 65 characters below its folder, and a socket's path may have 107.
_LONGEST_TEMP_FOLDER = 20


@contextmanager
def embedded_ray(gpus: Sequence[int], workers: int) -> Iterator[None]:
    """`gpus` are indices among the cards that this process can see."""
    parent = tempfile.gettempdir()
    parent = parent if len(parent) <= _LONGEST_TEMP_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory(
        prefix="warpwatch-", dir=parent, ignore_cleanup_errors=True
    ) as home:
        # Without this file in its HOME, a head node calls the cloud providers' metadata addresses.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        ids = [visible.split(",")[index] if visible else str(index) for index in gpus]
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("RAY_")
        }
        private = {
            "HOME": home,
            "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local")),
            "CUDA_VISIBLE_DEVICES": ",".join(ids),
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        with _environ(inherited | _SETTINGS | private):
            import ray

            others = psutil.Process().children(recursive=True)
            try:
                # Ray puts the working directory on its workers' path, where users' modules lie.
                with chdir(home):
                    ray.init(
                        address="local",
                        num_cpus=workers,
                        num_gpus=len(gpus),
                        include_dashboard=False,
                        object_store_memory=_OBJECT_STORE_BYTES,
                        logging_level=logging.ERROR,
                        log_to_driver=False,
                        _temp_dir=home,
                    )
                yield
            finally:
                started = [p for p in psutil.Process().children(recursive=True) if p not in others]
                ray.shutdown()
                _end(started)


def _end(processes: list[psutil.Process]) -> None:
    """Ray's agents and idle workers take seconds to notice that their node has gone."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=0.2)


@contextmanager
def _environ(values: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.clear()
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
