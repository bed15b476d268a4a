"""Measures how long a job of 10,000 cells takes to screen against a generated year of history.

Each database's store takes about 8 GB, and as much again for the copy that a run works on.
"""

import itertools
import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import generated_history
from postgresql import postgresql, server_cpu_seconds
from recorded_results import real_results, store_job
from sqlalchemy import Engine, func, select
from store_cache import build_once, folder_for_stores

from warpwatch.model.result import Result
from warpwatch_orchestrator.app.alerts.measured.confirmation import Confirmation
from warpwatch_orchestrator.app.alerts.measured.finish_job import finish_job
from warpwatch_orchestrator.app.alerts.measured.screen_job import screen_at_once
from warpwatch_orchestrator.model.metric_rules import RULES
from warpwatch_orchestrator.settings import sqlite_url
from warpwatch_orchestrator.store.sql.database import open_database
from warpwatch_orchestrator.store.sql.tables import series

DATABASES = ("sqlite", "postgresql")

_CELLS, _NIGHTS = 10_000, 365
_SLOWED_EVERY = 100
_NOISE = {metric: rule.prior for metric, rule in RULES.items()}
# Each run's title, and the slowdown of its slowed cells.
_RUNS = (("pinning each series", 0), ("unchanged", 0), ("100 cells slowed", 0.1))


def _night(seed: int | None, slowdown: float = 0) -> Iterator[Result]:
    """Yields results with noise, unless `seed` is None. One cell in 100 gets the `slowdown`."""
    rng, noise = random.Random(seed), {} if seed is None else _NOISE
    for number, result in enumerate(itertools.cycle(real_results())):
        metrics = {}
        for name, metric in result.metrics.items():
            is_slowed = name == "gpu_time" and number % _SLOWED_EVERY == 0
            factor = rng.gauss(1 + slowdown if is_slowed else 1, noise.get(name, 0))
            metrics[name] = replace(metric, value=metric.value * factor)
        yield replace(result, metrics=metrics, samples={})


def database_url(kind: str, folder: Path, *, building: bool = False) -> AbstractContextManager[str]:
    if kind == "sqlite":
        return nullcontext(sqlite_url(folder / "store.db"))
    return postgresql(folder, building=building)


def _build(kind: str, folder: Path) -> None:
    with database_url(kind, folder, building=True) as url, open_database(url) as database:
        store_job(database, "screening", _CELLS, _night(None), 1000)
        generated_history.repeat(database, _NIGHTS)
        generated_history.vacuum(database)


@contextmanager
def _copy_of(folder: Path) -> Iterator[Path]:
    """Yields a temporary copy of a store, because screening writes pins and marks to it."""
    copy = folder.with_name(f"{folder.name}-copy")
    remove = partial(subprocess.run, ["rm", "-rf", copy], check=True)
    remove()
    try:
        subprocess.run(["cp", "-a", "--reflink=auto", folder, copy], check=True)
        subprocess.run(["sync", "--file-system", copy], check=True)
        yield copy
    finally:
        remove()


class _Clocks(NamedTuple):
    wall: float
    cpu: float


def _read_clocks(database: Engine) -> _Clocks:
    """The CPU time includes that of the PostgreSQL server, if there is one."""
    return _Clocks(time.perf_counter(), time.process_time() + server_cpu_seconds(database))


def _show_elapsed(start: _Clocks, end: _Clocks) -> str:
    return f"{end.wall - start.wall:.1f} s ({end.cpu - start.cpu:.1f} s of CPU)"


def _measure(database: Engine) -> None:
    with database.connect() as connection:
        count = connection.scalar(select(func.count()).select_from(series))
    print(
        f"Screening {_CELLS:,} cells, with {count:,} series of {_NIGHTS} generated nights, "
        f"on {database.dialect.name}"
    )
    for seed, (title, slowdown) in enumerate(_RUNS):
        job = store_job(database, "screening", _CELLS, _night(seed, slowdown), 1000)
        began = _read_clocks(database)
        screening = screen_at_once(database, job)
        screened = _read_clocks(database)
        finish_job(database, Confirmation(database, screening), [])
        suspects = len(screening.suspects)
        print(
            f"  {title}: {_show_elapsed(began, screened)}, for {suspects:,} suspects; "
            f"then {_show_elapsed(screened, _read_clocks(database))} to mark them and raise alerts"
        )


def main(kinds: list[str], keep: Path | None) -> None:
    with folder_for_stores(keep) as stores:
        for kind in kinds:
            build_once(stores / kind, partial(_build, kind))
            with (
                _copy_of(stores / kind) as copy,
                database_url(kind, copy) as url,
                open_database(url) as database,
            ):
                _measure(database)
