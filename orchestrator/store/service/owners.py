"""Names for the process that owns a job or the lease, and a test of whether it has died."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil


def this_process() -> str:
    """Returns this process's name, as "SCOPE PID START_TIME"."""
    return _name_of(os.getpid())


def has_died(owner: str) -> bool:
    """True if that process is known to be dead.

    Always False for a process of another machine, container, user or boot, which cannot be seen.
    """
    scope, pid, started = owner.split(" ")
    return scope == _scope() and _start_time(int(pid)) != started


def is_running_here(owner: str) -> bool:
    """True if that process can be seen from this one, and is alive."""
    return owner.startswith(f"{_scope()} ") and not has_died(owner)


@cache
def _name_of(pid: int) -> str:
    return f"{_scope()} {pid} {_start_time(pid)}"


def _scope() -> str:
    """Identifies the boot, the PID namespace and the user. A PID has no meaning outside them."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}/{os.stat('/proc/self/ns/pid').st_ino}/{os.getuid()}"


def _start_time(pid: int) -> str | None:
    """Distinguishes a process from a later one with the same PID. None if it has exited.

    It is in clock ticks since boot, so it stays the same when the system clock is set.
    """
    with suppress(psutil.Error):
        booted, process = psutil.boot_time(), psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return str(round((process.create_time() - booted) * os.sysconf("SC_CLK_TCK")))
    return None
