"""Keeping a dispatcher's process running beside the API, which so outlives any fault of Ray's."""

import os
import re
import subprocess
import sys
import threading
import time
from typing import TextIO

from warpwatch_orchestrator import logs

_STOP_SECONDS = 40
_LONGEST_PAUSE = 10
_HEALTHY_SECONDS = 30
_LONGEST_LINE = 500
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def supervise(stop: threading.Event) -> None:
    pause = 0.5
    while not stop.is_set():
        began = time.monotonic()
        status = _run_one(stop)
        pause = (
            0.5 if time.monotonic() - began > _HEALTHY_SECONDS else min(pause * 1.5, _LONGEST_PAUSE)
        )
        if not stop.is_set():
            logs.warning("dispatcher ended", status=status, restart_in=round(pause, 1))
        stop.wait(pause)


def _run_one(stop: threading.Event) -> int:
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "warpwatch_orchestrator.service.leading"],
        stdin=subprocess.PIPE,
        stdout=sys.stderr,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        assert process.stdin is not None and process.stderr is not None
        printed = open(os.dup(process.stderr.fileno()), errors="replace")  # noqa: SIM115
        threading.Thread(target=_relay, args=(printed,), daemon=True).start()
        while process.poll() is None and not stop.wait(0.1):
            pass
        process.stdin.close()
        try:
            return process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            return process.wait()


def _relay(printed: TextIO) -> None:
    with printed:
        for line in printed:
            if text := _COLOUR.sub("", line).strip():
                logs.warning("dispatcher printed", text=text[:_LONGEST_LINE])
