"""Telling whether the process that was dispatching a job is still there."""

import os
from pathlib import Path


def this_process() -> str:
    return f"{_scope()} {os.getpid()} {_started(os.getpid())}"


def has_died(owner: str) -> bool:
    """False where it cannot be known: on another machine, in another container or boot."""
    scope, pid, started = owner.split(" ")
    return scope == _scope() and _started(int(pid)) != started


def _scope() -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}/{os.stat('/proc/self/ns/pid').st_ino}/{os.getuid()}"


def _started(pid: int) -> str | None:
    """In ticks since boot, which tells a process from a later one with the same id."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if fields[0] == b"Z" else fields[19].decode()
