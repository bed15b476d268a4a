"""Runs the parts of a large read on several connections at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TypeVar

from sqlalchemy import Connection

from warpwatch_orchestrator.store.sql.database import DATABASE_DOWN

Part = TypeVar("Part")
Answer = TypeVar("Answer")

_EXTRA_CONNECTIONS = 3


def read_in_parallel(
    connection: Connection, read: Callable[[Connection, Part], Answer], parts: Sequence[Part]
) -> list[Answer]:
    """Returns `read(connection, part)` for each part.

    PostgreSQL runs a query on one core, and waits for the disk one page at a time. So other
    connections of the pool take some of the parts. They cannot see what `connection` has written
    and not committed, so a write transaction reads all parts itself. So does SQLite.

    The caller never waits for a connection: if the pool has none free, it reads every part.
    """
    answers: list[Future[Answer]] = [Future() for _ in parts]
    waiting = SimpleQueue[int]()
    for index in range(len(parts)):
        waiting.put(index)

    def read_waiting_parts(own: Connection) -> None:
        with suppress(Empty):
            while True:
                index = waiting.get_nowait()
                try:
                    answers[index].set_result(read(own, parts[index]))
                except Exception as error:
                    answers[index].set_exception(error)
                    return

    def read_on_another_connection() -> None:
        with suppress(*DATABASE_DOWN), connection.engine.connect() as other:
            read_waiting_parts(other)

    writes = connection.get_execution_options().get("writes")
    if connection.dialect.name == "postgresql" and not writes:
        for _ in range(min(_EXTRA_CONNECTIONS, len(parts) - 1)):
            Thread(target=read_on_another_connection, daemon=True).start()
    read_waiting_parts(connection)
    # Parts are taken in order, so a failed part comes before any that was never taken.
    return [answer.result() for answer in answers]
