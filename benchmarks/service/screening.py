"""How long a job of 10,000 cells takes to screen, against a year of nights.

The first night and the last two go through the ledger. The rest are copies of the first, made in
SQL, with noise on each value. Making them takes several minutes, and about 10 GB.
"""

import itertools
import random
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

from recorded import real_results, store_job
from sqlalchemy import (
    ColumnElement,
    Connection,
    Engine,
    Select,
    Table,
    case,
    func,
    insert,
    literal,
    select,
    text,
)

from warpwatch.records import Result
from warpwatch_orchestrator.alerting.concluding import conclude
from warpwatch_orchestrator.alerting.inquiry import Inquiry
from warpwatch_orchestrator.alerting.screening import screen_at_once
from warpwatch_orchestrator.detection.watched import RULES
from warpwatch_orchestrator.store.columns import Moment
from warpwatch_orchestrator.store.database import open_database, writing
from warpwatch_orchestrator.store.tables import jobs, points, results, series

_CELLS, _NIGHTS = 10_000, 365
_SLOWED_EVERY = 100
_NOISE = {metric: rule.prior for metric, rule in RULES.items()}
_PRIME = 10_007


def _night(seed: int, slowdown: float = 0) -> Iterator[Result]:
    draw = random.Random(seed)
    for number, result in enumerate(itertools.cycle(real_results())):
        more = {"gpu_time": 0 if number % _SLOWED_EVERY else slowdown}
        metrics = {
            name: replace(m, value=m.value * draw.gauss(1 + more.get(name, 0), _NOISE.get(name, 0)))
            for name, m in result.metrics.items()
        }
        yield replace(result, metrics=metrics, samples={})


def _copy(
    connection: Connection, table: Table, rows: Select[Any], **changed: ColumnElement[Any]
) -> None:
    names = [name for name in table.c.keys() if name != "id"]  # noqa: SIM118
    columns = [changed.get(name, table.c[name]) for name in names]
    connection.execute(insert(table).from_select(names, rows.with_only_columns(*columns)))


def _scatter(night: int) -> ColumnElement[Any]:
    """Nearly Gaussian, with a sigma of 1: the databases have no seeded generator in common."""
    draw = random.Random(night)
    seeds = ((points.c.series_id + draw.randrange(_PRIME)) % _PRIME for _ in range(3))
    first, *rest = (s * s * draw.randrange(1, _PRIME) % _PRIME for s in seeds)
    return sum(rest, first) * (2.0 / _PRIME) - 3


def _repeat(database: Engine, job_id: int, night: int) -> None:
    copy = results.alias("copy")
    with writing(database) as connection:
        began = connection.scalar(select(jobs.c.created_at).where(jobs.c.id == job_id))
        when = literal(began + timedelta(milliseconds=night), Moment)
        _copy(connection, jobs, select(jobs).where(jobs.c.id == job_id), created_at=when)
        new = connection.scalar(select(func.max(jobs.c.id)))
        originals = results.c.job_id == job_id
        _copy(connection, results, select(results).where(originals), job_id=literal(new))
        twins = (copy.c.job_id == new) & (copy.c.cell_id == results.c.cell_id)
        values = select(points).select_from(points.join(results).join(series).join(copy, twins))
        noise = case(_NOISE, value=series.c.metric, else_=0.0)
        _copy(
            connection,
            points,
            values.where(originals),
            result_id=copy.c.id,
            value=points.c.value * (1 + noise * _scatter(night)),
            ordered_at=when,
        )


def _plain_night() -> Iterator[Result]:
    return (replace(result, samples={}) for result in itertools.cycle(real_results()))


def main(url: str) -> None:
    with open_database(url) as database:
        first = store_job(database, "screening", _CELLS, _plain_night(), 1000)
        for night in range(1, _NIGHTS):
            _repeat(database, first, night)
        with writing(database) as connection:
            connection.execute(text("ANALYZE"))
            count = connection.scalar(select(func.count()).select_from(points))
        print(f"Screening {_CELLS:,} cells against {_NIGHTS} nights, of {count:,} values")
        for seed, (title, slowdown) in enumerate([("pinning each series", 0), ("1% slowed", 0.1)]):
            job = store_job(database, "screening", _CELLS, _night(seed, slowdown), 1000)
            began = time.perf_counter()
            screening = screen_at_once(database, job)
            screened = time.perf_counter()
            conclude(database, Inquiry(database, screening), [])
            print(
                f"  {title}: {screened - began:.1f} s, for {len(screening.suspects):,} suspects; "
                f"then {time.perf_counter() - screened:.1f} s to mark them and raise alerts"
            )
