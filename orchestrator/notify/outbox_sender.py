"""Sends the messages in the outbox. Each destination has a thread, so that none delays another.

The time of a message's next attempt is stored in the outbox, so that back-off survives a restart.
"""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from warpwatch.model.api.notification_target import DeliveryTest
from warpwatch_orchestrator import logs
from warpwatch_orchestrator.model.message import Message
from warpwatch_orchestrator.settings import read_settings
from warpwatch_orchestrator.store.service import outbox
from warpwatch_orchestrator.store.service.notification_targets import CANNOT_DECRYPT
from warpwatch_orchestrator.store.sql.database import cause_of

from .destinations import Destination, stored_destinations
from .webhook_data import webhook_data

UNKNOWN_DESTINATION = "a destination that is not in WARPWATCH_NOTIFY"
GIVE_UP_AFTER = timedelta(days=3)
DELETE_AFTER = timedelta(days=30)
CLAIM_DURATION = timedelta(minutes=2)
"""How long a claim on a message lasts. If its sender crashes, the message is resent after this."""
_FIRST_PAUSE, _MAX_PAUSE = 5, 3600  # Seconds.
_SEND_SECONDS = 10.0  # One call of `_send_due` starts no new attempt after this time.
_POLL_SECONDS, _CLEAN_UP_SECONDS, _STOPPING_SECONDS = 1.0, 60.0, 2.0

_Task = Callable[[datetime], list[str]]
"""Periodic work. It takes the current time, and returns errors that are safe to print."""


def pause_after(tries: int) -> timedelta:
    """The exponential back-off after that many failed attempts."""
    return timedelta(seconds=min(_FIRST_PAUSE * 2 ** (tries - 1), _MAX_PAUSE))


def send_test(destination: Destination) -> DeliveryTest:
    """Sends a test message, without the outbox."""
    data = webhook_data("test", destination.project)
    message = Message("warpwatch: a test", "Digests of alerts will arrive here.", "info", data=data)
    trouble = _send(destination, message)
    return DeliveryTest(destination.name, destination.project, not trouble, trouble)


class OutboxSender:
    """Sends queued messages: once with `deliver`, or continuously with `run`.

    `destinations` are those in WARPWATCH_NOTIFY. The targets of projects are read from the database
    whenever a message is due, so a new target needs no restart.
    """

    def __init__(self, database: Engine, destinations: Sequence[Destination]) -> None:
        self._database = database
        self._server_wide: dict[str, Destination] = {}
        for destination in destinations:  # Two projects may share a URL.
            self._server_wide.setdefault(destination.key, destination)

    def destinations(self, keys: Collection[str] | None = None) -> dict[str, Destination]:
        """Returns the destinations that it can send to, by key. With `keys`, only those."""
        with self._database.connect() as connection:
            stored = stored_destinations(connection, keys=keys)
        known = self._server_wide | {destination.key: destination for destination in stored}
        return {key: known[key] for key in known if keys is None or key in keys}

    def deliver(self, now: datetime) -> list[str]:
        """Tries each due message once, in half a minute at most. Returns errors safe to print."""
        errors: list[str] = []
        never_set = threading.Event()

        def collect(work: _Task) -> None:
            try:
                errors.extend(work(now))
            except SQLAlchemyError as error:
                errors.append(f"the outbox cannot be used: {_cause(error)}")

        def send_all(now: datetime) -> list[str]:
            sends = [partial(self._send_due, due, never_set) for due in self._due(now)]
            for thread in [_start(partial(collect, work)) for work in sends]:
                thread.join()
            return []

        collect(self._clean_up)
        collect(send_all)
        return list(dict.fromkeys(errors))

    def deliver_all(self, now: datetime) -> list[str]:
        """Like `deliver`, but also tries the messages that are backing off after a failure."""
        outbox.end_backoffs(self._database, self.destinations(), now)
        return self.deliver(now)

    def run(self, stop: threading.Event) -> None:
        """Sends until `stop` is set. An attempt that does not end soon after is repeated later."""
        senders: dict[str, threading.Thread] = {}

        def start_senders(now: datetime) -> list[str]:
            for key in [key for key, thread in senders.items() if not thread.is_alive()]:
                del senders[key]
            for destination in self._due(now):
                if destination.key not in senders:
                    work = partial(self._send_due, destination, stop)
                    senders[destination.key] = _start(partial(_run_and_log, work))
            return []

        tasks = [(self._clean_up, _CLEAN_UP_SECONDS), (start_senders, _POLL_SECONDS)]
        threads = [_start(partial(_repeat, work, seconds, stop)) for work, seconds in tasks]
        stop.wait()
        deadline = time.monotonic() + _STOPPING_SECONDS
        for thread in (*threads, *senders.copy().values()):
            thread.join(max(0, deadline - time.monotonic()))

    def _due(self, now: datetime) -> list[Destination]:
        with self._database.connect() as connection:
            keys = outbox.due_keys(connection, now)
        return list(self.destinations(keys).values()) if keys else []

    def _send_due(
        self, destination: Destination, stop: threading.Event, now: datetime
    ) -> list[str]:
        """Sends one destination's messages in order, and stops at the first failure."""
        deadline = time.monotonic() + _SEND_SECONDS
        while not stop.is_set() and time.monotonic() < deadline:
            if not (
                claimed := outbox.claim(self._database, destination.key, now, now + CLAIM_DURATION)
            ):
                break
            title = claimed.message.title
            if error := _send(destination, claimed.message):
                outbox.mark_failed(self._database, claimed, error, now + pause_after(claimed.tries))
                return [f'"{title}" waits in the outbox for {destination.name}: {error}']
            outbox.mark_sent(self._database, claimed, now)
            logs.info("digest sent", target=destination.name, title=title)
        return []

    def _clean_up(self, now: datetime) -> list[str]:
        """Deletes old messages, and gives up on those that have waited too long."""
        outbox.delete_old(self._database, now - DELETE_AFTER)
        expired = outbox.give_up(self._database, now - GIVE_UP_AFTER, now)
        return [self._give_up_message(entry) for entry in expired]

    def _give_up_message(self, entry: outbox.OutboxEntry) -> str:
        destination = self.destinations([entry.target]).get(entry.target)
        name = destination.name if destination else UNKNOWN_DESTINATION
        opening = f'gave up on "{entry.title}" for {name} after {GIVE_UP_AFTER.days} days'
        return f"{opening}: {entry.trouble}" if entry.trouble else f"{opening}."


def _send(destination: Destination, message: Message) -> str | None:
    """Returns why the message was not delivered, or None if it was."""
    from .delivery import send  # Apprise is slow to import.

    if destination.url is None:
        return CANNOT_DECRYPT
    is_target = destination.stored_key is not None
    return send(destination.url, message, read_settings().dashboard_url, is_target=is_target)


def _start(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, name="outbox-sender", daemon=True)
    thread.start()
    return thread


def _repeat(work: _Task, seconds: float, stop: threading.Event) -> None:
    """Calls `work` until `stop` is set. A database outage is logged once, not on every call."""
    outage = None
    while not stop.is_set():
        outage = _run_and_log(work, outage)
        stop.wait(seconds)


def _run_and_log(work: _Task, known_outage: str | None = None) -> str | None:
    """Calls `work`, and logs its errors. Returns the cause if the database failed."""
    try:
        for reason in work(datetime.now(UTC)):
            logs.warning("digest not sent", reason=reason)
    except SQLAlchemyError as error:
        if _cause(error) != known_outage:
            logs.warning("outbox unreachable", reason=_cause(error))
        return _cause(error)
    except Exception:
        logs.exception("sending notifications failed")
    return None


def _cause(error: SQLAlchemyError) -> str:
    return cause_of(error) if isinstance(error, DBAPIError) else type(error).__name__
