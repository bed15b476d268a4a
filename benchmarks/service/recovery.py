"""Measures how long a job stalls after a process is killed with SIGKILL.

    python benchmarks/service/recovery.py raylet|server [--trials 20] [--seed 0]

`raylet` kills the raylet of a server that uses SQLite. `server` kills a server that uses
PostgreSQL, and starts it again. Each trial submits a job and kills at a random time in one of four
stages. It reports the longest time after the kill in which the job stored no result.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
from postgresql import postgresql
from supervised_processes import (
    GIVE_UP_SECONDS,
    as_init_process,
    free_port,
    matching,
    stray_processes,
    wait_for,
    warpwatch_service,
)

import warpwatch as ww

LIMIT_SECONDS = 60
# For each stage, the longest wait between its beginning and the kill.
_STAGES = {"measuring": 2.0, "Ray starts": 3.0, "planning": 0.5, "worker starts": 4.0}
_SOURCE = """
import time
import warpwatch as ww

@ww.benchmark(axes={"n": range(8)}, modes=["eager"])
def pause(n):
    time.sleep(0.4)
    return int
"""
_SPEC = {"benchmarks": ["pause.py"], "files": {"pause.py": _SOURCE}, "confirm_seconds": 0}


class Server:
    """`warpwatch serve` on loopback. Only processes that descend from it are ever killed."""

    def __init__(self, folder: Path, database: str | None) -> None:
        port = free_port()
        self._url = f"http://127.0.0.1:{port}"
        serve = ("serve", "--no-dashboard", "--port", port)
        self._service = warpwatch_service(folder, "server", *serve, WARPWATCH_DB=database or "")
        wait_for(self._is_healthy)
        self.client = ww.Client(self._url, (folder / "server" / "token").read_text())

    def raylets(self) -> set[psutil.Process]:
        return set(matching(self._service.processes(), lambda process: process.name() == "raylet"))

    def kill_raylet(self) -> float:
        """Returns the time of the kill."""
        for raylet in wait_for(self.raylets):
            raylet.kill()
        return time.monotonic()

    def kill_and_restart(self) -> float:
        """Returns the time of the kill."""
        self._service.process.kill()
        killed_at = time.monotonic()
        self._service.process.wait()
        self._service.start()
        wait_for(self._is_healthy)
        return killed_at

    def has_worker(self, *statuses: str) -> bool:
        return any(worker["status"] in statuses for worker in self.client.workers())

    def stop(self) -> None:
        self._service.stop()
        for description in stray_processes([]):
            print(f"left running: {description}")

    def _is_healthy(self) -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{self._url}/healthz", trust_env=False).is_success
        return False


def trial(server: Server, kill: Callable[[], float], stage: str, delay: float) -> float:
    """Returns the longest time after the kill in which the job stored no result."""
    wait_for(lambda: server.has_worker("idle"))
    if stage in ("Ray starts", "worker starts"):
        old = server.raylets()
        kill()  # This first kill is not measured. It makes Ray start again.
        wait_for(lambda: server.raylets() - old)
    job_id = server.client.submit(_SPEC)["id"]
    if stage == "worker starts":
        wait_for(lambda: server.has_worker("starting", "idle", "busy"))
    elif stage == "measuring":
        wait_for(lambda: server.client.job(job_id)["status"] != "queued")
    time.sleep(delay)
    return longest_stall(server, job_id, since=kill())


def longest_stall(server: Server, job_id: int, since: float) -> float:
    longest, stored = 0.0, 0
    while True:
        job = server.client.job(job_id)
        longest = max(longest, time.monotonic() - since)
        if job["status"] == "done" and job["cells_ok"] == job["cells"]:
            return longest
        if job["status"] not in ("queued", "running") or longest > GIVE_UP_SECONDS:
            sys.exit(f"the job did not finish: {job}")
        if job["cells_done"] > stored:
            stored, since = job["cells_done"], time.monotonic()
        time.sleep(0.5)


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("victim", choices=["raylet", "server"])
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder to keep the server's log in")
    arguments = parser.parse_args()
    rng, stalls = random.Random(arguments.seed), []
    with ExitStack() as stack:
        folder = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)  # Under root, PostgreSQL runs as another user.
        is_raylet = arguments.victim == "raylet"
        database = None if is_raylet else stack.enter_context(postgresql(folder / "postgresql"))
        stack.enter_context(as_init_process())  # Only now, so that PostgreSQL is not adopted.
        server = Server(folder.absolute(), database)
        stack.callback(server.stop)
        kill = server.kill_raylet if is_raylet else server.kill_and_restart
        for number in range(arguments.trials):
            stage = list(_STAGES)[number % len(_STAGES)]
            delay = rng.uniform(0, _STAGES[stage])
            stalls.append(trial(server, kill, stage, delay))
            print(
                f"{time.strftime('%T')}  {stage:13} + {delay:.1f} s: stalled for "
                f"{stalls[-1]:5.1f} s, load average {os.getloadavg()[0]:.1f}",
                flush=True,
            )
    late = sum(seconds > LIMIT_SECONDS for seconds in stalls)
    print(
        f"median {statistics.median(stalls):.1f} s, longest {max(stalls):.1f} s; "
        f"{late} of {len(stalls)} over {LIMIT_SECONDS} s, on {os.cpu_count()} cores"
    )
    return int(late > 0)


if __name__ == "__main__":
    sys.exit(main())
