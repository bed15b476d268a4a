"""Judging an import: each benchmark's latest runs. The rest is history, and raises no alerts."""

from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Engine

from warpwatch_orchestrator.alerting.due import judge_as_it_stands
from warpwatch_orchestrator.notify.targets import Target
from warpwatch_orchestrator.store import backlog
from warpwatch_orchestrator.store.ledger import verdicts
from warpwatch_orchestrator.store.ledger.loading import NewJob

# Three values in a row confirm a change, so these can show a recent one.
_RUNS = 5
# A benchmark that stopped this long before the others has no news.
_RECENT = timedelta(days=30)
_MOST_JOBS, _MOST_RESULTS = 1000, 100_000


class _Run(NamedTuple):
    job: int
    size: int
    at: datetime


class Latest:
    def __init__(self) -> None:
        self._runs: dict[tuple[str, ...], deque[_Run]] = defaultdict(lambda: deque(maxlen=_RUNS))
        self._first = 0

    def add(self, job: NewJob, name: str) -> None:
        """Oldest first. `name` tells apart runs that have other cells of the same benchmarks."""
        run, columns = _Run(job.id, len(job.results), job.columns["created_at"]), job.columns
        self._first, how = self._first or job.id, (name, columns["purpose"], *columns["models"])
        for benchmark in columns["benchmarks"]:
            self._runs[benchmark, *how].append(run)

    def judge(self, database: Engine, targets: Sequence[Target]) -> list[str]:
        """Gives its notes."""
        if not self._runs:
            return []
        newest = max(its[-1].at for its in self._runs.values())
        lives = {tuple(its) for its in self._runs.values() if newest - its[-1].at < _RECENT}
        with database.connect() as connection:
            ends = {its[-1].job for its in lives}
            stale = {end for end in ends if backlog.is_overtaken(connection, end, self._first)}
        runs = sorted({run for its in lives if its[-1].job not in stale for run in its})
        chosen, size = list[int](), 0
        for run in reversed(runs[-_MOST_JOBS:]):
            if chosen and (size := size + run.size) > _MOST_RESULTS:
                break
            chosen.append(run.job)
        backlog.mark_levels(database, ends, self._first, set(chosen))
        for job_id in verdicts.reopen(database, chosen[::-1]):
            judge_as_it_stands(database, job_id, targets)
        return [f"only the latest {len(chosen):,} runs were judged."] * (len(chosen) < len(runs))
