"""A private Ray for one process: on loopback only, and apart from any other Ray on the machine."""

import logging
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from types import ModuleType
from typing import IO

import psutil

from warpwatch.errors import NoVerdict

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
    # A runner ends all that it started when its worker goes, unless Ray kills it first.
    "RAY_kill_child_processes_on_worker_exit": "false",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_OBJECT_STORE_BYTES = 128 * 2**20
# Ray puts sockets some 65 characters below its folder, and a socket's path may have 107.
_LONGEST_TEMP_FOLDER = 20


@contextmanager
def embedded_ray(gpus: Sequence[int], workers: int) -> Iterator[None]:
    """`gpus` are indices among the cards that this process can see."""
    with _private_folder() as (home, janitor):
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

            known = set(psutil.Process().children(recursive=True))

            def report_new_processes() -> None:
                for process in set(psutil.Process().children(recursive=True)) - known:
                    print(process.pid, file=janitor, flush=True)

            try:
                # Ray puts the working directory on its workers' path, where users' modules lie.
                with chdir(home):
                    _start(ray, home, len(gpus), workers)
                report_new_processes()
                yield
            finally:
                report_new_processes()
                ray.shutdown()


def _start(ray: ModuleType, home: str, gpus: int, workers: int) -> None:
    try:
        ray.init(
            address="local",
            num_cpus=workers,
            num_gpus=gpus,
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _temp_dir=home,
        )
    except Exception as error:  # Ray raises bare `Exception` too.
        raise NoVerdict(f"the local Ray did not start: {error}") from None


@contextmanager
def _private_folder() -> Iterator[tuple[str, IO[str] | None]]:
    """Ray's folder, and the input of the janitor that will remove it."""
    parent = tempfile.gettempdir()
    home = tempfile.mkdtemp(
        prefix="warpwatch-", dir=parent if len(parent) <= _LONGEST_TEMP_FOLDER else "/tmp"
    )
    with subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("janitor.py"), home],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    ) as janitor:
        yield home, janitor.stdin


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
