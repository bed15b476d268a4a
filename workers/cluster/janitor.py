"""A script that cleans up after a Ray node, even if the process that started the node is killed.

Run as `janitor.py FOLDER`. It reads lines of `process ID` or `session ID`. When its input closes,
it kills those processes and removes the folder. Ray's agents, and workers that are still starting,
would otherwise outlive their node.
"""

import os
import shutil
import sys
from contextlib import suppress

import psutil


def _members_of(sessions: set[int]) -> list[psutil.Process]:
    members = []
    for pid in psutil.pids() if sessions else ():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) in sessions:
                members.append(psutil.Process(pid))
    return members


if __name__ == "__main__":
    # A `Process` remembers its start time, so a later process with the same id is not killed.
    processes, sessions, killed = set(), set(), set[psutil.Process]()
    for kind, number in map(str.split, sys.stdin):
        if kind == "session":
            sessions.add(int(number))
        else:
            with suppress(psutil.Error):
                processes.add(psutil.Process(int(number)))
    # A process may start another just before it is killed, so look again until none is new.
    while alive := processes.union(_members_of(sessions)) - killed:
        for process in alive:
            with suppress(psutil.Error):
                process.kill()
        killed |= alive
    psutil.wait_procs(killed, timeout=0.1)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
