"""The runner's main loop. It reads one request at a time from the worker, as lines of JSON.

Each request is answered with some events, and then with `done`:

    measure                           `accepted`, then `begin`, `halfway` and `result` for cells,
                                      or `cannot_preload` if another runner must take over
    list, describe, ceilings, check   one of `answer`, `refused` (bad input) or `failed`
    wind_down                         sent during a `measure`: start no more cells
"""

import gc
import importlib
import json
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NoReturn

from warpwatch.compat.triton_kernels import precompute_cache_key
from warpwatch.model.batch import Batch, SourceFile
from warpwatch.model.json_encoding import decode, encode
from warpwatch.model.json_values import Json

from .process_cleanup import adopt_orphans, kill_descendants


def serve(channel_fd: int) -> NoReturn:
    """Serves requests until the worker closes the channel, then kills all descendants and exits."""
    channel = socket.socket(fileno=channel_fd)
    channel.set_inheritable(False)
    adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # Ray starts its processes with SIGINT blocked, and child processes inherit that.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    try:
        with suppress(ConnectionError, SystemExit):
            for line in channel.makefile("rb"):
                if (request := json.loads(line))["request"] == "wind_down":
                    continue  # It was meant for a batch that has just ended.
                for event in _answer(request, channel):
                    channel.sendall(encode(event))
                channel.sendall(encode({"event": "done"}))
    finally:
        kill_descendants()
    os._exit(0)  # A normal exit would spend most of a second on shutting torch down.


def import_libraries() -> None:
    """Does the slow imports before any fork, so that the children need not repeat them."""
    gc.disable()  # Garbage collection would add a quarter to the time of these imports.
    from warpwatch.devices.cuda import may_have_gpu

    importlib.import_module("warpwatch.runner.batches")
    for optional in ("pynvml", "triton", "triton.language"):
        with suppress(ImportError):
            importlib.import_module(optional)
    if may_have_gpu():
        precompute_cache_key()
    gc.freeze()
    gc.enable()


def _answer(request: dict[str, Json], channel: socket.socket) -> Iterator[Json]:
    from . import batches, commands, nsight, queries

    match request:
        case {"request": "measure", "batch": batch}:
            yield {"event": "accepted"}  # From here on, a `wind_down` takes effect at once.
            run = commands.run_command if batch["command"] else batches.run_batch
            run = nsight.run_profile if batch["profile"] else run
            yield from run(decode(Batch, batch), channel)
        case {"request": "list", "file": file, "timeout": timeout}:
            yield queries.discover_benchmarks(decode(SourceFile, file), timeout, channel)
        case {"request": "describe", "probe": probe}:
            yield queries.describe_machine(probe, channel)
        case {"request": "ceilings"}:
            yield queries.gpu_ceilings(channel)
        case {"request": "check", "gpu": gpu}:
            yield queries.check_device(gpu, channel)
