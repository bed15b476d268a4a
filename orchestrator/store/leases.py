"""The right to dispatch, which one process has at a time."""

import secrets
import time
from datetime import UTC, datetime, timedelta

from sqlalchemy import ColumnElement, Connection, Engine, select, update

from warpwatch_orchestrator.store import owners
from warpwatch_orchestrator.store.bulk import insert_all
from warpwatch_orchestrator.store.database import writing
from warpwatch_orchestrator.store.tables import leases

_NAME = "dispatcher"
_THE_LEASE = leases.c.name == _NAME
# For showing alone. Taking over does not depend on two machines' clocks agreeing.
_SHOWN_AS_HELD = timedelta(seconds=30)


class Lease:
    def __init__(self, database: Engine, seconds: float) -> None:
        self._database, self._seconds, self._me = database, seconds, owners.this_process()
        self._seen: tuple[int, float] | None = None
        self.service = ""

    def try_acquire(self) -> bool:
        """It is free once its holder has died, or has been watched keeping still for `seconds`."""
        with writing(self._database) as connection:
            first = {"name": _NAME, "service": secrets.token_hex(8), "beat": 0}
            insert_all(
                connection, leases, [first | {"beat_at": datetime.now(UTC)}], unless_there=True
            )
            row = connection.execute(select(leases).where(_THE_LEASE)).one()
            if self._seen is None or self._seen[0] != row.beat:
                self._seen = row.beat, time.monotonic()
            has_lapsed = time.monotonic() - self._seen[1] > self._seconds
            self.service = row.service
            if row.holder not in (None, self._me) and not (
                has_lapsed or owners.has_died(row.holder)
            ):
                return False
            return self._beat(connection, leases.c.beat == row.beat, self._me)

    def renew(self) -> bool:
        """False if another has taken it."""
        with writing(self._database) as connection:
            return self._beat(connection, leases.c.holder == self._me, self._me)

    def release(self) -> None:
        with writing(self._database) as connection:
            self._beat(connection, leases.c.holder == self._me, None)

    def _beat(
        self, connection: Connection, condition: ColumnElement[bool], holder: str | None
    ) -> bool:
        values = {"holder": holder, "beat": leases.c.beat + 1, "beat_at": datetime.now(UTC)}
        return (
            connection.execute(update(leases).where(_THE_LEASE, condition).values(values)).rowcount
            == 1
        )


def is_dispatching(database: Engine) -> bool:
    with database.connect() as connection:
        row = connection.execute(select(leases).where(_THE_LEASE)).first()
    if row is None or row.holder is None:
        return False
    return datetime.now(UTC) - row.beat_at < _SHOWN_AS_HELD and not owners.has_died(row.holder)
