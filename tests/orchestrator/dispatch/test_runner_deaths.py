"""A cell whose runner was killed runs again, but not for ever."""

import pytest
from scripted_cluster import ScriptedCluster
from sqlalchemy import select

from warpwatch.model.result import Result
from warpwatch_orchestrator.store.sql.tables import results
from warpwatch_workers.worker.report import Report


@pytest.mark.parametrize(
    ("deaths", "status"),
    [
        (["in the cell"], "ok"),
        (["at its start", "in the cell"], "ok"),
        (["in the cell", "in the cell"], "crashed"),
        (["at its start", "at its start"], "crashed"),
    ],
)
def test_a_cell_survives_one_death_at_the_runners_start_and_one_of_its_own(
    database, monkeypatch, deaths, status
):
    cluster = ScriptedCluster(database, monkeypatch, {"a": ("H100", 1)})
    cluster.submit("only", cells=1)
    for death in deaths:
        while not (cluster.actors and cluster.actors[0].open_call):
            cluster.run(seconds=1)
        worker, current = cluster.actors[0], 0 if death == "in the cell" else None
        call, worker.open_call, worker.order = worker.open_call, None, None
        crashed = {0: Result("crashed", "the runner was killed")}
        call.set_result(Report(crashed, current=current, done=True, runner_died_on=[0]))
    cluster.run()
    with database.connect() as connection:
        assert connection.scalars(select(results.c.status)).all() == [status]
