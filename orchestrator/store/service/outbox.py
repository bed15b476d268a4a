"""The outbox: notifications that wait to be sent, and those that were sent recently.

A row is waiting as long as it has a `due_at`. A sender claims a row by moving `due_at` forward and
clearing `trouble`, the last error. So a row that is not yet due is backing off if it has an error,
and is being sent if it has none. The column `target` holds a `Destination.key`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Engine, Row, delete, func, insert, select, update

from warpwatch.model.json_encoding import decode
from warpwatch_orchestrator.model.message import Message
from warpwatch_orchestrator.store.sql.database import write_transaction
from warpwatch_orchestrator.store.sql.row_mapping import from_row
from warpwatch_orchestrator.store.sql.tables import outbox

_IS_WAITING = outbox.c.due_at.is_not(None)


@dataclass(frozen=True)
class OutboxClaim:
    """A message that one sender may now try to send."""

    id: int
    target: str
    message: Message
    tries: int
    """The number of attempts, including this one. It distinguishes claims on the same row."""


@dataclass(frozen=True)
class OutboxEntry:
    """A row of the outbox, as `warpwatch notify` lists it."""

    id: int
    target: str
    title: str
    state: Literal["waiting", "sent", "given up"]
    tries: int
    created_at: str
    due_at: str | None
    sent_at: str | None
    trouble: str | None


def add(connection: Connection, keys: Iterable[str], message: Message, now: datetime) -> None:
    """Queues the message once for each destination key."""
    row = {"digest": vars(message), "created_at": now, "due_at": now, "tries": 0}
    connection.execute(insert(outbox), [row | {"target": key} for key in keys])


def due_keys(connection: Connection, now: datetime) -> set[str]:
    """The keys of the destinations whose oldest waiting row is due."""
    oldest = select(func.min(outbox.c.id)).where(_IS_WAITING).group_by(outbox.c.target)
    query = select(outbox.c.target).where(outbox.c.id.in_(oldest), outbox.c.due_at <= now)
    return set(connection.scalars(query))


def claim(database: Engine, key: str, now: datetime, until: datetime) -> OutboxClaim | None:
    """Claims a destination's oldest waiting row, if it is due. So messages are sent in order."""
    oldest = (
        select(outbox).where(_IS_WAITING, outbox.c.target == key).order_by(outbox.c.id).limit(1)
    )
    with database.connect() as connection:  # Most polls find nothing, and need no write lock.
        row = connection.execute(oldest).first()
    if row is None or row.due_at > now:
        return None
    tries = row.tries + 1
    with write_transaction(database) as connection:
        is_claimed = _update_if_untouched(connection, row, tries=tries, due_at=until, trouble=None)
    return OutboxClaim(row.id, key, decode(Message, row.digest), tries) if is_claimed else None


def mark_sent(database: Engine, claimed: OutboxClaim, now: datetime) -> None:
    """Records a delivery, even if the claim has expired: the message did arrive."""
    change = update(outbox).where(_is_row(claimed))
    with write_transaction(database) as connection:
        connection.execute(change.values(due_at=None, sent_at=now, trouble=None))


def mark_failed(database: Engine, claimed: OutboxClaim, trouble: str, again_at: datetime) -> None:
    with write_transaction(database) as connection:
        _update_if_untouched(connection, claimed, due_at=again_at, trouble=trouble)


def end_backoffs(database: Engine, keys: Iterable[str], now: datetime) -> None:
    """Makes the messages that are backing off due now."""
    backing_off = outbox.c.due_at > now, outbox.c.trouble.is_not(None), outbox.c.target.in_(keys)
    with write_transaction(database) as connection:
        connection.execute(update(outbox).where(*backing_off).values(due_at=now))


def give_up(database: Engine, queued_before: datetime, now: datetime) -> list[OutboxEntry]:
    """Stops retrying old rows. Returns only those that this call ended, to be reported once."""
    stale = select(outbox).where(outbox.c.due_at <= now, outbox.c.created_at < queued_before)
    with database.connect() as connection:
        rows = connection.execute(stale.order_by(outbox.c.id)).all()
    if not rows:
        return []
    with write_transaction(database) as connection:
        ended = [row for row in rows if _update_if_untouched(connection, row, due_at=None)]
    return [_entry(row, due_at=None) for row in ended]


def delete_old(database: Engine, queued_before: datetime) -> None:
    """Deletes old rows that are no longer waiting."""
    old = ~_IS_WAITING, outbox.c.created_at < queued_before
    with database.connect() as connection:
        if connection.scalar(select(outbox.c.id).where(*old).limit(1)) is None:
            return
    with write_transaction(database) as connection:
        connection.execute(delete(outbox).where(*old))


def count_waiting(database: Engine) -> int:
    with database.connect() as connection:
        return connection.execute(select(func.count()).where(_IS_WAITING)).scalar_one()


def list_entries(database: Engine, latest: int) -> list[OutboxEntry]:
    """All waiting rows, and the `latest` of the others. Newest first."""
    ended = select(outbox.c.id).where(~_IS_WAITING).order_by(outbox.c.id.desc()).limit(latest)
    query = select(outbox).where(_IS_WAITING | outbox.c.id.in_(ended)).order_by(outbox.c.id.desc())
    with database.connect() as connection:
        return [_entry(row, row.due_at) for row in connection.execute(query)]


def _is_row(seen: Row[Any] | OutboxClaim) -> ColumnElement[bool]:
    """The id is not enough: SQLite reuses those of the rows that a removed target had."""
    return (outbox.c.id == seen.id) & (outbox.c.target == seen.target)


def _update_if_untouched(
    connection: Connection, seen: Row[Any] | OutboxClaim, **values: object
) -> bool:
    """Updates the row and returns True, unless another process has claimed or ended it."""
    untouched = _is_row(seen), outbox.c.tries == seen.tries, _IS_WAITING
    return connection.execute(update(outbox).where(*untouched).values(values)).rowcount == 1


def _entry(row: Row[Any], due_at: datetime | None) -> OutboxEntry:
    ending = "sent" if row.sent_at else "given up"
    state = "waiting" if due_at else ending
    due = due_at.isoformat() if due_at else None
    return from_row(OutboxEntry, row, title=row.digest["title"], state=state, due_at=due)
