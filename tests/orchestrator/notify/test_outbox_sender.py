"""The outbox, on both databases, to real servers."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from notification_servers import MailServer, Webhook
from processes import free_port, wait_for
from sqlalchemy import select, text

from warpwatch_orchestrator.model.message import Message
from warpwatch_orchestrator.notify import delivery, outbox_sender
from warpwatch_orchestrator.notify.destinations import parse_destinations
from warpwatch_orchestrator.notify.digest import queue_digest
from warpwatch_orchestrator.notify.outbox_sender import (
    CLAIM_DURATION,
    DELETE_AFTER,
    GIVE_UP_AFTER,
    OutboxSender,
    pause_after,
)
from warpwatch_orchestrator.store.service import outbox
from warpwatch_orchestrator.store.sql import tables
from warpwatch_orchestrator.store.sql.database import open_database, write_transaction


def now():
    return datetime.now(UTC)


def titles(*jobs, project="kernels"):
    return [f"{project}, job {job}: 1 regression" for job in jobs]


@contextmanager
def running(database, targets):
    stop = threading.Event()
    thread = threading.Thread(target=OutboxSender(database, targets).run, args=[stop])
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_digest_is_queued_with_its_transaction_once_for_each_url_that_wants_it(
    database, hook, alert
):
    targets = parse_destinations(f"{hook.url} kernels={hook.url} other={hook.url}/other")
    with write_transaction(database) as connection:
        queue_digest(connection, targets, "kernels", 1, [])
        queue_digest(connection, targets[2:], "kernels", 1, [alert()])
        queue_digest(connection, targets, "kernels", 12, [alert()])
    with database.connect() as never_committed:
        queue_digest(never_committed, targets, "other", 12, [alert()])
    assert outbox.count_waiting(database) == 1
    assert OutboxSender(database, targets).deliver(now()) == []
    assert (hook.tries, hook.titles, outbox.count_waiting(database)) == (["/hook"], titles(12), 0)


def test_a_failing_target_is_retried_in_order_after_a_restart_and_the_other_is_not(
    database_url, hook, queue
):
    with Webhook() as other:
        setting, hook.failing = f"{hook.url}?optional=yes&retry=3 {other.url}", 503
        with open_database(database_url) as database:
            queue(database, parse_destinations(setting), 1, 2, 3)
            (complaint,) = OutboxSender(database, parse_destinations(setting)).deliver(
                start := now()
            )
        assert "destination 1 (json://): it answered with HTTP status 503" in complaint
        assert (len(hook.tries), other.titles) == (1, titles(1, 2, 3))
        hook.failing = None
        with open_database(database_url) as database:
            restarted = OutboxSender(database, parse_destinations(setting))
            assert restarted.deliver(start + pause_after(1) / 2) == hook.titles == []
            assert restarted.deliver(start + pause_after(1)) == []
        assert hook.titles == other.titles == titles(1, 2, 3)


def test_pauses_grow_from_seconds_to_an_hour():
    assert [pause_after(n).total_seconds() for n in (1, 2, 3, 11, 999)] == [5, 10, 20, 3600, 3600]


def test_rows_are_given_up_after_three_days_known_or_not_and_later_forgotten(database, hook, queue):
    targets, hook.failing = parse_destinations(f"{hook.url} {hook.url}/unknown"), 404
    queue(database, targets, 1)
    mine, start = OutboxSender(database, targets[:1]), now()
    assert "waits in the outbox" in mine.deliver(start + GIVE_UP_AFTER - timedelta(hours=1))[0]
    known, unknown = mine.deliver(start + GIVE_UP_AFTER)
    assert "for destination 1 (json://) after 3 days: it answered with HTTP status 404" in known
    assert "gave up" in unknown and "a destination that is not in WARPWATCH_NOTIFY" in unknown
    assert mine.deliver(start + GIVE_UP_AFTER) == [] and hook.tries == ["/hook"]
    assert [entry.state for entry in outbox.list_entries(database, 9)] == ["given up"] * 2
    assert (
        OutboxSender(database, []).deliver(start + DELETE_AFTER)
        == outbox.list_entries(database, 9)
        == []
    )


def test_couriers_side_by_side_send_each_row_once_and_in_order(database, hook, queue):
    targets = parse_destinations(hook.url)
    queue(database, targets, *range(12))
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(OutboxSender(database, targets).deliver, [now()] * 4))
    assert hook.titles == titles(*range(12))


def test_a_row_whose_sender_died_is_sent_when_its_claim_lapses(database, hook, queue):
    (target,) = targets = parse_destinations(hook.url)
    queue(database, targets, 1, 2)
    lost = outbox.claim(database, target.key, start := now(), start + CLAIM_DURATION)
    assert OutboxSender(database, targets).deliver_all(start) == hook.titles == []
    OutboxSender(database, targets).deliver(start + CLAIM_DURATION)
    outbox.mark_failed(database, lost, "too late", start)
    assert (hook.titles, outbox.count_waiting(database)) == (titles(1, 2), 0)


def test_a_target_that_hangs_is_left_after_one_try(database, hook, queue, monkeypatch):
    monkeypatch.setattr(delivery, "SECONDS", 0.05)
    hook.answering.clear()
    queue(database, targets := parse_destinations(f"{hook.url}?rto=9999"), 1, 2)
    (complaint,) = OutboxSender(database, targets).deliver(now())
    assert "did not answer in time" in complaint
    assert [entry.tries for entry in outbox.list_entries(database, 0)] == [0, 1]


def test_a_server_delivers_past_a_hung_target_and_a_database_outage(
    database, hook, queue, monkeypatch, caplog
):
    def rename(old, new):
        with write_transaction(database) as connection:
            connection.execute(text(f"ALTER TABLE {old} RENAME TO {new}"))

    monkeypatch.setattr(outbox_sender, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(outbox_sender, "_STOPPING_SECONDS", 0.02)
    with Webhook() as hung:
        hung.answering.clear()
        queue(database, targets := parse_destinations(f"{hung.url}?rto=9999 {hook.url}"), 1)
        rename("outbox", "away")
        assert "the outbox cannot be used" in OutboxSender(database, targets).deliver(now())[0]
        with running(database, targets):
            wait_for(lambda: "outbox unreachable" in caplog.messages)
            rename("away", "outbox")
            wait_for(lambda: hung.tries)
            queue(database, targets, 2)
            wait_for(lambda: outbox.count_waiting(database) == 2)
        assert (hook.titles, hung.titles) == (titles(1, 2), [])
    wait_for(lambda: outbox.count_waiting(database) == 1)  # Its try ends, and no other starts.


def test_no_log_row_or_complaint_holds_a_secret(database, hook, queue, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    hook.failing = 401
    with MailServer() as mail:
        targets = parse_destinations(
            f"json://me:hunter2@{hook.address}/hunter2?key=hunter2 "
            f"json://127.0.0.1:{free_port()}/hunter2 {mail.url}&user=me&pass=hunter2"
        )
        queue(database, targets, 1)
        complaints = " ".join(OutboxSender(database, targets).deliver(now()))
    for cause in ("HTTP status 401", "refused the connection", "refused the login"):
        assert cause in complaints
    with database.connect() as connection:
        rows = connection.execute(select(tables.outbox)).all()
    assert "hunter2" not in f"{complaints} {rows} {caplog.text} {capfd.readouterr()}"


@pytest.mark.parametrize("method", ["send", "__init__"])
def test_a_plugin_that_raises_is_a_trouble_without_its_words(hook, monkeypatch, method):
    def broken(*_, **__):
        raise KeyError("hunter2")

    monkeypatch.setattr(f"apprise.plugins.custom_json.NotifyJSON.{method}", broken)
    trouble = delivery.send(hook.url, Message("a test", "text", "info"))
    assert "KeyError" in trouble and "hunter2" not in trouble
