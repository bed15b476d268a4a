"""Starts a runner (`warpwatch/runner/`) as a child process, and exchanges messages with it."""

import os
import resource
import select
import socket
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress

from warpwatch.model.batch import SourceFile
from warpwatch.model.benchmark_info import BenchmarkInfo
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.model.json_encoding import JsonLineReader, decode, encode
from warpwatch.model.json_values import Json
from warpwatch_workers.workspaces.subprocesses import kill_session
from warpwatch_workers.workspaces.user_environment import without_service_settings

from .ceiling_cache import MeasuredCeilings
from .fork_server import BOOT_SCRIPT, ForkedProcess

_EXIT_SECONDS = 5


class RunnerDied(NoVerdict):
    """The runner process has exited unexpectedly."""


class RunnerProcess:
    """One runner. Requests and events are lines of JSON on a socket, so prints cannot mix in."""

    def __init__(
        self,
        environ: Mapping[str, str],
        cores: Collection[int] = (),
        python: str | None = None,
        open_files: int | None = None,
        fork_server: str | None = None,
    ) -> None:
        """The runner is pinned to `cores`, and gets `open_files` as its limit on open files.

        `fork_server` is the address of one that has the same interpreter and variables, apart from
        CUDA_VISIBLE_DEVICES. If it has died, a new interpreter starts, which reports the cause.
        """
        self._channel, runner_end = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        self._lines = JsonLineReader()
        self._has_answered = False
        self._process: subprocess.Popen[bytes] | ForkedProcess
        with runner_end:
            channel_fd, gpus = runner_end.fileno(), environ.get("CUDA_VISIBLE_DEVICES")
            if fork_server:
                with suppress(OSError):
                    log_fd = self._log.fileno()
                    self._process = ForkedProcess(fork_server, channel_fd, log_fd, cores, gpus)
                    return
            self._process = subprocess.Popen(
                [python or sys.executable, "-P", "-u", BOOT_SCRIPT, "runner", str(channel_fd)],
                env=without_service_settings(environ),
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[channel_fd],
                start_new_session=True,
            )
        if cores:
            with suppress(OSError):
                os.sched_setaffinity(self._process.pid, cores)
        if open_files:
            _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            with suppress(OSError):
                resource.prlimit(self._process.pid, resource.RLIMIT_NOFILE, (open_files, hard))

    def __enter__(self) -> "RunnerProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, request: Json) -> None:
        with suppress(ConnectionError):  # The next `receive` raises `RunnerDied`, with the reason.
            self._channel.sendall(encode(request))

    def receive(self, timeout: float | None) -> list[Json]:
        """Returns the next events, or none if `timeout` passes. Raises `RunnerDied`."""
        if not select.select([self._channel], [], [], timeout)[0]:
            return []
        with suppress(ConnectionError):
            if chunk := self._channel.recv(2**20):
                self._has_answered = True
                return self._lines.feed(chunk)
        status = self._process.wait()
        self._log.seek(0)
        last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        if status < 0:
            raise RunnerDied(f"the runner was killed by signal {-status}")
        raise RunnerDied(f"the runner ended with status {status}: {last_line}".removesuffix(": "))

    def listings(self, file: SourceFile, timeout: float) -> list[BenchmarkInfo]:
        """Imports or runs one file, and returns its benchmarks."""
        request = {"request": "list", "file": file, "timeout": timeout}
        return decode(list[BenchmarkInfo], self._ask(request))

    def describe(self, *, probe: bool = False) -> Json:
        """Returns the runner's description of the machine.

        `environments` has one entry for each visible GPU, or else one for the CPU, and `probes` has
        their probes. `unusable_gpu` gives the reason if there is a GPU that torch cannot use.
        """
        return self._ask({"request": "describe", "probe": probe})

    def ceilings(self) -> MeasuredCeilings:
        """Measures the GPU's copy bandwidth and GEMM rates."""
        return MeasuredCeilings(**self._ask({"request": "ceilings"}))

    def check(self, gpu: bool) -> None:
        """Raises `NoVerdict` unless the device computes a small sum correctly."""
        self._ask({"request": "check", "gpu": gpu})

    def close(self) -> None:
        """Stops the runner and all its descendants."""
        if self._log.closed:
            return
        self._channel.close()
        if self._has_answered:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
        if self._process.poll() != 0:
            kill_session(self._process.pid)  # It had no chance to kill its descendants itself.
        self._process.wait()
        self._log.close()

    def _ask(self, request: Json) -> Json:
        self.send(request)
        events: list[Json] = []
        while len(events) < 2:  # The answer or the error, and then `done`.
            events += self.receive(None)
        if events[0]["event"] == "answer":
            return events[0]["answer"]
        raise (BadInput if events[0]["event"] == "refused" else NoVerdict)(events[0]["reason"])
