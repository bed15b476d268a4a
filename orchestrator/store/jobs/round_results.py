"""Stores and reads the results of A/B rounds. Their table is called `turns` in the database.

They are stored apart from ordinary results, so they never enter a series or a baseline.
"""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection, insert, literal, select

from warpwatch.model.json_encoding import as_json, decode
from warpwatch.model.result import Result
from warpwatch_orchestrator.analysis.trials.rounds import RoundResult, Rounds
from warpwatch_orchestrator.store.sql.bulk import insert_all
from warpwatch_orchestrator.store.sql.tables import rounds


def add_round_results(connection: Connection, job_id: int, new: Sequence[RoundResult]) -> None:
    rows = [
        vars(item) | {"job_id": job_id, "result": as_json(replace(item.result, profile=None))}
        for item in new
    ]
    insert_all(connection, rounds, rows)


def read_rounds(connection: Connection, job_id: int) -> Rounds:
    query = select(rounds).where(rounds.c.job_id == job_id)
    return Rounds(
        RoundResult(row.round, row.arm, row.position, row.worker, decode(Result, row.result))
        for row in connection.execute(
            query.order_by(rounds.c.round, rounds.c.arm, rounds.c.position)
        )
    )


def copy_rounds(connection: Connection, from_job: int, to_job: int) -> None:
    columns = [column for column in rounds.c if column.name != "job_id"]
    copies = select(literal(to_job), *columns).where(rounds.c.job_id == from_job)
    connection.execute(insert(rounds).from_select([rounds.c.job_id, *columns], copies))
