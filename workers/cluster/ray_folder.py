"""A Ray node's temporary folder. `janitor.py` removes it, and kills the node, at the end."""

import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from warpwatch_workers.worker.fork_server import folder_for_sockets


@dataclass(frozen=True)
class RayFolder:
    """The folder, and the input of the janitor process that cleans it up."""

    path: str
    _janitor: IO[str] | None

    def kill_on_exit(self, processes: Iterable[psutil.Process]) -> None:
        for process in processes:
            print("process", process.pid, file=self._janitor, flush=True)

    def kill_session_on_exit(self, leader: int) -> None:
        """Covers every process that is then in the leader's session, whenever it started."""
        print("session", leader, file=self._janitor, flush=True)


@contextmanager
def ray_folder() -> Iterator[RayFolder]:
    path = tempfile.mkdtemp(prefix="warpwatch-", dir=folder_for_sockets())
    with subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("janitor.py"), path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    ) as janitor:
        yield RayFolder(path, janitor.stdin)
