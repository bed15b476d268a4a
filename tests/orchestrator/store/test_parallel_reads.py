import threading
from contextlib import ExitStack

import pytest
from sqlalchemy import insert, literal, select

from warpwatch_orchestrator.store.results.parallel_reads import read_in_parallel
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.tables import projects


def double(connection, number):
    return connection.scalar(select(literal(number) * 2))


def test_the_answers_are_in_the_order_of_the_parts(database):
    with database.connect() as connection:
        assert read_in_parallel(connection, double, range(20)) == list(range(0, 40, 2))
        assert read_in_parallel(connection, double, []) == []


def test_postgresql_reads_parts_at_the_same_time_and_sqlite_does_not(database):
    is_postgresql = database.dialect.name == "postgresql"
    together = threading.Barrier(3 if is_postgresql else 1, timeout=60)

    def read(connection, _):
        together.wait()
        return connection

    with database.connect() as connection:
        assert len(set(read_in_parallel(connection, read, range(3)))) == together.parties


def test_an_error_in_any_part_is_raised(database):
    with database.connect() as connection, pytest.raises(ZeroDivisionError):
        read_in_parallel(connection, lambda _, number: 1 / (number // 10), range(20))


def test_every_part_sees_what_a_write_transaction_has_not_committed(database):
    def read(connection, _):
        return connection.scalar(select(projects.c.name))

    with write_transaction(database) as connection:
        connection.execute(insert(projects).values(name="new"))
        assert set(read_in_parallel(connection, read, range(200))) == {"new"}


def test_the_caller_reads_every_part_if_the_pool_is_empty(database):
    with ExitStack() as stack:
        held = [stack.enter_context(database.connect()) for _ in range(15)]
        assert read_in_parallel(held[0], lambda own, _: own, range(5)) == [held[0]] * 5
