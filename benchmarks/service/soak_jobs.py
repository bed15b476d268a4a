"""Keeps the soak's queue full, and reads the results as they are stored."""

import json
import time
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import Engine, select
from sqlalchemy.exc import DBAPIError

import warpwatch as ww
from warpwatch.model.api.job import ACTIVE
from warpwatch_orchestrator.store.sql.tables import attachments, jobs, results

CELLS = 12
_ACTIVE_JOBS = 4
# One cell of such a job is slow, so that kills also land during re-runs and controls.
_SLOW_JOB_EVERY = 4
# Beyond most of the noise of a machine that keeps starting processes.
_THRESHOLD_PERCENT = 300
_SOURCE = """
import json, os, pathlib, time
import warpwatch as ww

@ww.benchmark(axes={{"n": range({cells})}}, modes=["eager"])
def pause(n):
    runner = pathlib.Path(f"/proc/{{os.getppid()}}/stat").read_text().rpartition(")")[2].split()
    print(json.dumps({{
        "node": os.path.basename(os.environ["WARPWATCH_HOME"]),
        "cell_began": time.clock_gettime(time.CLOCK_BOOTTIME),
        "runner_began": int(runner[19]) / os.sysconf("SC_CLK_TCK"),
    }}))
    return lambda: time.sleep(0.01 if n == {slow_cell} else 0.001)
"""


def now() -> float:
    """The clock in which Linux gives the start times of processes."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Measurement(NamedTuple):
    """What a cell printed about itself. The times are those of `now`."""

    node: str
    cell_began: float
    runner_began: float


class Workload:
    """Does what the users and the operator of a server do. It tolerates a server that is down."""

    def __init__(self, client: ww.Client, database: Engine) -> None:
        self._client, self._database = client, database
        self.job_ids: list[int] = []
        """The jobs that the server has acknowledged."""
        self.result_ids: set[int] = set()
        """Every result that was ever seen in the database."""
        self.set_aside: Counter[str] = Counter()
        self.has_unanswered_request = False
        self.longest_stall = 0.0
        self._last_result_id, self._last_result_at = 0, now()

    def set_threshold(self) -> None:
        self._client.set_threshold(_THRESHOLD_PERCENT, project="soak")

    def fill_queue(self) -> None:
        """Submits a job if too few are active, or repeats an unanswered request."""
        active = self.active_jobs()
        if self.has_unanswered_request or (active is not None and active < _ACTIVE_JOBS):
            number, self.has_unanswered_request = len(self.job_ids), True
            with suppress(ww.ClientError):
                job = self._client.submit(_spec(number), idempotency_key=f"soak-{number}")
                self.job_ids.append(job["id"])
                self.has_unanswered_request = False

    def active_jobs(self) -> int | None:
        """Counts the jobs that have not ended or are not judged. None if the database is down."""
        query = select(jobs.c.id).where(jobs.c.status.in_(ACTIVE) | ~jobs.c.judged)
        with suppress(DBAPIError), self._database.connect() as connection:
            return len(connection.execute(query).all())
        return None

    def undrain_workers(self) -> None:
        """Returns the workers that were set aside to service. Being killed counts as a fault."""
        with suppress(ww.ClientError):
            for worker in self._client.workers(status="set_aside"):
                self._client.undrain(worker["id"])
                self.set_aside[worker["reason"]] += 1

    def new_measurements(self) -> list[Measurement]:
        """Returns the `ok` results that were stored since the last call."""
        query = select(results.c.id, results.c.status, attachments.c.log)
        query = query.outerjoin(attachments, attachments.c.result_id == results.c.id)
        query = query.where(results.c.id > self._last_result_id)
        rows = []
        with suppress(DBAPIError), self._database.connect() as connection:
            rows = list(connection.execute(query.order_by(results.c.id)))
        self.longest_stall = max(self.longest_stall, self.seconds_without_result)
        if rows:
            self._last_result_id, self._last_result_at = rows[-1].id, now()
            self.result_ids.update(row.id for row in rows)
        printed = (row.log.splitlines()[0] for row in rows if row.status == "ok")
        return [Measurement(**json.loads(line)) for line in printed]

    @property
    def seconds_without_result(self) -> float:
        return now() - self._last_result_at


def _spec(number: int) -> dict[str, Any]:
    turn, place = divmod(number + 1, _SLOW_JOB_EVERY)
    source = _SOURCE.format(cells=CELLS, slow_cell=None if place else turn % CELLS)
    return {"project": "soak", "benchmarks": ["pause.py"], "files": {"pause.py": source}}
