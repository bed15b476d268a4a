"""Starts the processes of a local command: the fork server, a runner that discovers, and Ray.

Most of a small job's time goes on importing torch, starting Ray, and importing the rest of
warpwatch. This module is quick to import, so that those three can overlap.
"""

import importlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from warpwatch.model.batch import DeviceInfo
from warpwatch_orchestrator.dispatch.ray_connection import (
    cluster_address,
    connect_to_ray,
    local_devices,
    local_environ,
)
from warpwatch_orchestrator.settings import read_settings
from warpwatch_workers.worker.file_lister import FileLister
from warpwatch_workers.worker.fork_server import fork_server
from warpwatch_workers.worker.runner_pool import RunnerPool

from .interrupts import Interrupts

if TYPE_CHECKING:
    from warpwatch_workers.cluster.fleet import Fleet


class Discovery(NamedTuple):
    lister: FileLister
    devices: list[DeviceInfo]
    """The local devices. It is empty if there is a cluster."""


class LocalProcesses:
    """Creating it starts the fork server. The others start when they are first needed."""

    def __init__(self, stack: ExitStack) -> None:
        """`stack` stops the processes."""
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints, and --json must stay JSON.
        self.stack, self.settings = stack, read_settings()
        self.uses_cluster = cluster_address(self.settings) is not None
        self.interrupted = Interrupts()
        """Handles Ctrl-C and SIGTERM. Calling it returns True once either has arrived."""
        self._fork_server = stack.enter_context(fork_server(local_environ()))
        self._discovery: Discovery | None = None
        self._fleet: Fleet | None = None

    def discovery(self) -> Discovery:
        """Also starts the local Ray, unless there is a cluster."""
        if self._discovery is None:
            runners = RunnerPool(os.environ, fork_server=self._fork_server)
            lister, devices = FileLister(self.stack.enter_context(closing(runners))), []
            if not self.uses_cluster:
                # Ray must start in the main thread, and spends most of that time waiting.
                with ThreadPoolExecutor() as pool:
                    described = pool.submit(lambda: local_devices(runners.get(), self.settings))
                    self.fleet()
                    devices = described.result()
            self._discovery = Discovery(lister, devices)
        return self._discovery

    def fleet(self) -> "Fleet":
        if self._fleet is None:
            import_the_rest = partial(importlib.import_module, f"{__package__}.local_session")
            with self.interrupted.deferred():
                ray = connect_to_ray(
                    self.settings, self.interrupted, None, self._fork_server, import_the_rest
                )
                self._fleet = self.stack.enter_context(ray)
        return self._fleet
