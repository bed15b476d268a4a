"""A forked child of the runner: starts it, receives its messages and output, and kills it."""

import faulthandler
import json
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NoReturn

from warpwatch.authoring.source_locations import format_location, location_in_dump
from warpwatch.model.json_encoding import JsonLineReader, encode
from warpwatch.model.json_values import Json
from warpwatch.model.result import Status

from . import process_cleanup
from .failures import with_location

SendMessage = Callable[[Json], Json]
"""Sends a message to the runner, and returns its answer."""

_CHUNK = 2**16
_KEPT_AT_EACH_END = 8 * 1024
_MAX_OUTPUT_BYTES = 16 * 2**20  # A cell that prints more is stopped.
_POLL_SECONDS = 0.2
_EXIT_POLL_SECONDS = 0.005  # Used once the child has closed its socket, and is about to exit.
_STACK_DUMP_SECONDS = 0.15


class ChildFailed(Exception):
    """The child exited, or had to be killed, before its work was done."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason


class WindDownRequested(Exception):
    """The worker asked that no more cells be started. It sends nothing else during a request."""


class ChildProcess:
    """Runs `work(send)` in a fork. Use it in a `with` block, which kills the child at the end.

    `send` blocks until the parent asks for the next message. So the parent is idle while the child
    measures, and everything printed is assigned to the right cell.

    `channel` is the runner's socket to the worker. The link is the socket to the child.
    """

    def __init__(self, work: Callable[[SendMessage], None], channel: socket.socket) -> None:
        self._channel = channel
        self._link, child_link = socket.socketpair()
        self._output_pipe, child_output = os.pipe()
        self._oom_kills_before = process_cleanup.oom_kills()
        self._pid = os.fork()
        if self._pid == 0:
            # The server's file object still refers to the socket, so `close` would leave it open.
            os.close(channel.detach())
            self._link.close()
            os.close(self._output_pipe)
            _child_main(work, child_link, child_output)
        child_link.close()
        os.close(child_output)
        os.set_blocking(self._output_pipe, False)
        self._open: list[socket.socket | int] = [self._link, self._output_pipe]
        self._lines, self._output = JsonLineReader(), _OutputBuffer()
        self._messages: deque[Json] = deque()
        self._is_child_waiting = False

    def __enter__(self) -> "ChildProcess":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGKILL)
        process_cleanup.kill_descendants()
        self._link.close()
        os.close(self._output_pipe)

    def receive(self, deadline: float, timeout_reason: str) -> Json:
        """Returns the next message. Raises `ChildFailed` on a crash or when `deadline` passes."""
        self.resume()
        while time.monotonic() < deadline:
            if (
                message := self.poll(wait_for_children([self], self._channel, deadline))
            ) is not None:
                return message
        dump_stacks([self])
        raise ChildFailed("timeout", timeout_reason)

    def resume(self, answer: Json = None) -> None:
        """Makes the child's `send` return `answer`, if the child is waiting in it."""
        if self._is_child_waiting:
            self._is_child_waiting = False
            with suppress(ConnectionError):
                self._link.sendall(encode(answer))

    def poll(self, ready: Collection[object]) -> Json:
        """Returns a message or None, or raises `ChildFailed`. `wait_for_children` gives `ready`."""
        self._read_output()
        if self._output.size > _MAX_OUTPUT_BYTES:
            raise ChildFailed("error", f"it printed more than {_MAX_OUTPUT_BYTES // 2**20} MiB")
        if self._link in ready:
            self._read_link()
        elif exit_info := os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            raise self._failure_from_exit(exit_info)
        if not self._messages:
            return None
        self._is_child_waiting = True
        return self._messages.popleft()

    def explain(self, failure: ChildFailed, directory: str) -> tuple[str, str]:
        """Returns the reason, with where in the user's code the child was, and the log."""
        log = self.take_output()
        return with_location(failure.reason, format_location(location_in_dump(log), directory)), log

    def take_output(self) -> str:
        """Returns what the child has printed since the last call."""
        self._read_output()
        text, self._output = self._output.text(), _OutputBuffer()
        return text

    def _read_link(self) -> None:
        try:
            chunk = self._link.recv(_CHUNK)
            self._messages += self._lines.feed(chunk)
        except ConnectionError:
            chunk = b""
        except ValueError:
            raise ChildFailed(
                "crashed", "wrote to a file descriptor that was not its own"
            ) from None
        if not chunk:
            self._open.remove(self._link)

    def _read_output(self) -> None:
        with suppress(BlockingIOError):
            while self._output_pipe in self._open and self._output.size <= _MAX_OUTPUT_BYTES:
                chunk = os.read(self._output_pipe, _CHUNK)
                self._output.add(chunk)
                if not chunk:
                    self._open.remove(self._output_pipe)

    def _failure_from_exit(self, exit_info: os.waitid_result) -> ChildFailed:
        if exit_info.si_code == os.CLD_EXITED:
            return ChildFailed("crashed", f"the process exited with status {exit_info.si_status}")
        if (
            exit_info.si_status == signal.SIGKILL
            and process_cleanup.oom_kills() > self._oom_kills_before
        ):
            return ChildFailed("out_of_memory", "the host ran out of memory and killed the process")
        names = {int(member): member.name for member in signal.Signals}
        name = names.get(exit_info.si_status, f"signal {exit_info.si_status}")
        return ChildFailed("crashed", f"killed by {name} ({signal.strsignal(exit_info.si_status)})")


def wait_for_children(
    children: Sequence[ChildProcess], channel: socket.socket, deadline: float
) -> Collection[object]:
    """Waits briefly, and returns the children's files that can be read."""
    # A child's own children may keep its link open, so the caller must also poll for its exit.
    is_exiting = any(child._link not in child._open for child in children)
    pause = _EXIT_POLL_SECONDS if is_exiting else _POLL_SECONDS
    files = [channel, *(file for child in children for file in child._open)]
    ready = select.select(files, [], [], max(min(deadline - time.monotonic(), pause), 0))[0]
    if channel in ready:
        if channel.recv(_CHUNK):
            raise WindDownRequested
        raise ConnectionAbortedError  # The worker has closed the channel.
    return ready


def dump_stacks(children: Sequence[ChildProcess]) -> None:
    """Makes each child print its stack."""
    for child in children:
        os.kill(child._pid, signal.SIGUSR1)
    time.sleep(_STACK_DUMP_SECONDS)


def _child_main(work: Callable[[SendMessage], None], link: socket.socket, output: int) -> NoReturn:
    """The body of the forked child. It never returns to the parent's code."""
    own_pid, answers = os.getpid(), link.makefile("rb")

    def send(message: Json) -> Json:
        if os.getpid() != own_pid:
            os._exit(0)  # The benchmark forked, and this process is the copy.
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        link.sendall(encode(message))
        return json.loads(answers.readline() or "null")

    status = 1
    try:
        os.setpgid(0, 0)
        process_cleanup.die_with_parent()
        process_cleanup.prefer_for_oom_kill()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        faulthandler.enable(2, all_threads=False)
        faulthandler.register(signal.SIGUSR1, 2)
        work(send)
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


class _OutputBuffer:
    """Keeps the start and the end of what a cell printed, and counts the bytes in between."""

    def __init__(self) -> None:
        self.size = 0
        self._head = self._tail = b""

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        room = _KEPT_AT_EACH_END - len(self._head)
        self._head += chunk[:room]
        self._tail = (self._tail + chunk[room:])[-_KEPT_AT_EACH_END:]

    def text(self) -> str:
        left_out = self.size - len(self._head) - len(self._tail)
        gap = f"\n[{left_out:,} bytes left out]\n".encode() if left_out else b""
        return (self._head + gap + self._tail).decode(errors="replace")
