"""Seeded random histories: a store without a job must decide as if it had never had that job."""

import os
import random
from dataclasses import replace
from unittest.mock import patch

import pytest
import store_snapshots as snapshots
from imported_histories import FAILS, Importer, Line, commit_of
from judged_jobs import BROKEN
from sqlalchemy import select

from warpwatch_orchestrator.app.alerts.measured.confirmation import Confirmation
from warpwatch_orchestrator.app.corrections.jobs import delete_jobs, exclude_jobs, include_jobs
from warpwatch_orchestrator.store.corrections import undo
from warpwatch_orchestrator.store.sql.tables import jobs

SEEDS = range(int(os.environ.get("RANDOM_HISTORIES", "2")))


def random_nights(seed, count):
    """Returns each night's values by benchmark, and the index of the night to remove."""
    rng = random.Random(seed)
    bad, nights = rng.choice([rng.randrange(count), count - rng.randint(1, 6)]), []
    levels = dict.fromkeys(("conv", "mm", "norm"), 100)
    for night in range(count):
        for name in levels:
            if rng.random() < (0.3 if night == bad + 1 else 1.5 / count):
                levels[name] = rng.choice([100, 130, 200, None])
        values = dict(levels)
        if night == bad:
            values = {name: rng.choice([v, 70, 100, 130, 200, None]) for name, v in values.items()}
        nights.append({name: v and v * rng.uniform(0.999, 1.001) for name, v in values.items()})
    return nights, bad


def run(nights, cells, commit, may_rerun=None):
    """Runs a job, with re-runs only at the positions `may_rerun`. Returns it, and its re-runs."""
    wanted, reran = Confirmation.wanted, set()

    def allowed(evidence):
        found = [r for r in wanted(evidence) if may_rerun is None or r.position in may_rerun]
        reran.update(request.position for request in found)
        return found

    with patch.object(Confirmation, "wanted", allowed):
        return nights.run(cells, commit=commit).job, reran


def everything(database):
    with database.connect() as connection:
        verdicts = connection.execute(select(jobs.c.id, jobs.c.verdict).order_by("id")).all()
    alerts = [replace(alert, events=[]) for alert in snapshots.alerts(database)]
    return snapshots.decisions(database), alerts, verdicts


def check_removal(database, job, never_had, monkeypatch):
    before = everything(database)
    exclude_jobs(database, job, "ada", [], whole_import=False)
    assert snapshots.decisions(database) == never_had
    include_jobs(database, job, "ada", [], whole_import=False)
    assert everything(database) == before
    exclude_jobs(database, job, "ada", [], whole_import=False)
    monkeypatch.setattr(undo, "read", lambda *_: None)  # As after any other change.
    include_jobs(database, job, "ada", [], whole_import=False)
    assert snapshots.decisions(database) == before[0]
    delete_jobs(database, job, "ada", [], whole_import=False)
    assert snapshots.decisions(database) == never_had


@pytest.mark.parametrize("seed", SEEDS)
def test_a_measured_history_is_as_if_it_never_had_the_job(nights, seed, monkeypatch):
    values, bad = random_nights(seed, int(os.environ.get("RANDOM_NIGHTS", "8")))
    values = [{name: v or BROKEN for name, v in night.items()} for night in values]
    reruns = [run(nights, night, commit)[1] for commit, night in enumerate(values, 1)]
    snapshots.empty(nights.database)
    for commit, night in enumerate(values, 1):
        if commit != bad + 1:
            run(nights, night, commit, reruns[commit - 1])
    never_had = snapshots.decisions(nights.database)
    snapshots.empty(nights.database)
    ids = [run(nights, night, commit)[0] for commit, night in enumerate(values, 1)]
    check_removal(nights.database, ids[bad], never_had, monkeypatch)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_imported_history_is_as_if_it_never_had_the_job(nights, seed, tmp_path, monkeypatch):
    values, bad = random_nights(seed, 20)
    lines = [
        Line(day, name, value or FAILS, commit_of(day))
        for day, night in enumerate(values)
        for name, value in night.items()
    ]
    database, load = nights.database, Importer(nights.database, tmp_path)
    load([line for line in lines if line.day != bad])
    never_had = snapshots.decisions(database)
    snapshots.empty(database)
    check_removal(database, load(lines).imported.jobs[bad], never_had, monkeypatch)
