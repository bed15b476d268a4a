"""Measures how long a job waits behind others, on a real server with one CPU worker.

    python benchmarks/service/queue_waits.py

It needs no GPU, and takes about nine minutes.
"""

import subprocess
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from temporary_server import temporary_server

import warpwatch as ww
from warpwatch_orchestrator.settings import sqlite_url
from warpwatch_orchestrator.store.jobs.rows import update_job
from warpwatch_orchestrator.store.sql.database import open_database, write_transaction

_SOURCE = """
import time, warpwatch as ww

@ww.benchmark(axes={{"n": range({cells})}}, modes=["eager"])
def cell(n):
    time.sleep({set_up})
    return lambda: time.sleep({call})
"""
_COMMITS = 64
_BUSY_SECONDS = 240


def _spec(cells: int, set_up: float = 1, **keys: object) -> dict[str, Any]:
    files = {"b.py": _SOURCE.format(cells=cells, set_up=set_up, call=0.001)}
    return {"benchmarks": ["b.py"], "files": files, "confirm_seconds": 0, **keys}


def _repository(folder: Path) -> dict[str, Any]:
    """Makes a history in which one commit triples the time. Returns a spec for it."""
    git = ["git", "-C", str(folder), "-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q", "-b", "main"], check=True)
    for number in range(_COMMITS):
        call = 0.002 if number < _COMMITS // 3 else 0.006
        (folder / "b.py").write_text(_SOURCE.format(cells=1, set_up=3, call=call))
        subprocess.run([*git, "add", "b.py"], check=True)
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", str(number)], check=True)
    return {"benchmarks": ["b.py"], "source": {"git": str(folder)}, "project": "a"}


def _report(client: ww.Client, title: str, job_id: int) -> None:
    job = client.wait(job_id)
    assert job["status"] == "done", job
    first = client.job(job["against"]) if job["against"] else job
    created, started, finished = map(
        datetime.fromisoformat, (first["created_at"], first["started_at"], job["finished_at"])
    )
    waited, took = ((moment - created).total_seconds() for moment in (started, finished))
    print(f"{title}: started after {waited:.1f} s, done after {took:.1f} s", flush=True)


def _cancel_all(client: ww.Client) -> None:
    for job in client.jobs():
        if not job["finished_at"]:
            client.cancel(job["id"])


def _comparison_behind_a_bisection(client: ww.Client, folder: Path) -> None:
    def compare() -> int:
        spec = _spec(1, project="a", variants={"x": {}, "y": {}})
        return int(client.submit_comparison("x", "y", spec, threshold=50)["id"])

    _report(client, "A comparison alone", compare())
    bisection = client.bisect(_repository(folder), good=f"main~{_COMMITS - 1}", bad="main")["id"]
    while not (client.job(bisection)["note"] or "").startswith("measuring"):
        time.sleep(0.2)
    time.sleep(10)
    _report(client, "A comparison behind a bisection", compare())
    _report(client, "The bisection", bisection)
    print(f"  {client.bisection(bisection)['summary']}")


def _job_behind_another_project(client: ww.Client) -> None:
    _report(client, "3 cells alone", client.submit(_spec(3, project="b"))["id"])
    for _ in range(4):
        client.submit(_spec(40, project="a"))
    time.sleep(10)
    small = client.submit(_spec(3, project="b"))["id"]
    _report(client, "3 cells behind another project's 4 jobs of 40", small)
    _cancel_all(client)


def _nightly_on_a_busy_server(client: ww.Client, database_url: str) -> None:
    for _ in range(3):
        client.submit(_spec(_BUSY_SECONDS // 2, project="a"))
    nightly = client.submit(_spec(1000, project="b", priority="low"))["id"]
    with open_database(database_url) as database, write_transaction(database) as connection:
        update_job(connection, nightly, created_at=datetime.now(UTC) - timedelta(hours=1))
    time.sleep(_BUSY_SECONDS)
    jobs = {job["id"]: job["cells_done"] for job in client.jobs() if job["id"] >= nightly - 3}
    print(
        f"A nightly that was queued an hour ago, behind jobs of normal priority: it ran "
        f"{jobs[nightly]} of the {sum(jobs.values())} cells of the next {_BUSY_SECONDS} s"
    )
    _cancel_all(client)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        database_url = sqlite_url(Path(folder, "queue.db"))
        Path(folder, "repository").mkdir()
        with (
            temporary_server(database_url) as server,
            ww.Client(server.url, server.admin_token) as client,
        ):
            _comparison_behind_a_bisection(client, Path(folder, "repository"))
            _job_behind_another_project(client)
            _nightly_on_a_busy_server(client, database_url)


if __name__ == "__main__":
    main()
