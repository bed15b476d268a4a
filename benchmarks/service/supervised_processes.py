"""Starts and restarts services as an init system does, and finds the processes that they leave.

Only descendants of this process are ever signalled.
"""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import psutil

from warpwatch.runner.process_cleanup import adopt_orphans, kill_descendants

T = TypeVar("T")

GIVE_UP_SECONDS = 400
_STOP_SECONDS = 60
_EXIT_SECONDS = 30
_chosen_ports: set[int] = set()


class Service:
    """A program that writes to `log`. It has its own session, so Ctrl-C does not reach it."""

    def __init__(
        self, command: Sequence[str], environ: Mapping[str, str], log: Path, user: str | None = None
    ) -> None:
        self._command, self._environ, self._log, self._user = command, environ, log, user
        self.start()

    def start(self) -> None:
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self._command,
                cwd=self._log.parent,
                env=self._environ,
                user=self._user,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def restart_if_ended(self) -> None:
        if self.process.poll() is not None:
            self.start()

    def stop(self) -> None:
        """Sends SIGTERM, and waits for up to a minute."""
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_STOP_SECONDS)

    def processes(self) -> list[psutil.Process]:
        """Returns the program's process and then its descendants, or none if it has ended."""
        if self.process.poll() is not None:
            return []
        top = psutil.Process(self.process.pid)
        return matching([top, *top.children(recursive=True)])


def warpwatch_service(folder: Path, name: str, *arguments: object, **variables: str) -> Service:
    """Starts a warpwatch command with no GPU. Its log and its state folder are in `folder`."""
    environ = {k: v for k, v in os.environ.items() if not k.startswith(("WARPWATCH_", "RAY_"))}
    environ |= {"WARPWATCH_HOME": str(folder / name), "CUDA_VISIBLE_DEVICES": ""}
    # The name of a device's lock has the node's name in it, and is shared by the whole machine.
    environ |= {"WARPWATCH_NODE_NAME": f"{name}-{os.getpid()}", **variables}
    command = [sys.executable, "-m", "warpwatch", *map(str, arguments)]
    return Service(command, environ, folder / f"{name}.log")


def matching(
    processes: Iterable[psutil.Process], test: Callable[[psutil.Process], object] = bool
) -> list[psutil.Process]:
    """Returns the processes that are alive and pass the test."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE and test(process):
                found.append(process)
    return found


@contextmanager
def as_init_process() -> Iterator[None]:
    """Makes orphans children of this process, and kills all its descendants at the end."""
    adopt_orphans()
    try:
        yield
    finally:
        kill_descendants()


def reap_orphans(services: Collection[Service]) -> None:
    """Removes the orphans that have exited. Until then, they look alive to other processes."""
    supervised = {service.process.pid for service in services}
    while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if ended.si_pid in supervised:
            return
        os.waitpid(ended.si_pid, 0)


def stray_processes(services: Collection[Service], seconds: float = _EXIT_SECONDS) -> list[str]:
    """Describes the descendants that belong to no service, and do not exit within `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        descendants = set(matching(psutil.Process().children(recursive=True)))
        strays = descendants.difference(*(service.processes() for service in services))
        if not strays or time.monotonic() > deadline:
            break
        time.sleep(0.25)
    descriptions = []
    for process in strays:
        with suppress(psutil.NoSuchProcess):
            descriptions.append(f"{process.pid}: {' '.join(process.cmdline())[:150]}")
    return descriptions


def free_port() -> int:
    """Returns a port below those that Linux gives out, so that it is free after a restart too."""
    for port in range(10_000 + os.getpid() % 5000 * 2, 21_000):
        if port not in _chosen_ports:
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                _chosen_ports.add(port)
                return port
    sys.exit("no port is free.")


def wait_for(condition: Callable[[], T]) -> T:
    deadline = time.monotonic() + GIVE_UP_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            sys.exit(f"nothing happened for {GIVE_UP_SECONDS} s.")
        time.sleep(0.25)
    return value
