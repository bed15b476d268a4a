"""The notification targets of projects: who gets what, and what a target may not do."""

import logging
import threading
from datetime import UTC, datetime

import pytest
import requests
from apprise.plugins import N_MGR
from notification_servers import Webhook
from processes import wait_for
from sqlalchemy import select, update

from warpwatch.model.errors import BadInput, Conflict
from warpwatch_orchestrator.app.projects import notification_targets as targets
from warpwatch_orchestrator.model.message import Message
from warpwatch_orchestrator.notify import outbox_sender, target_rules
from warpwatch_orchestrator.notify.delivery import scheme_of_target, send
from warpwatch_orchestrator.notify.destinations import parse_destinations
from warpwatch_orchestrator.notify.outbox_sender import OutboxSender
from warpwatch_orchestrator.spec.notification_requests import NewNotificationTarget
from warpwatch_orchestrator.store.service import outbox
from warpwatch_orchestrator.store.sql import tables
from warpwatch_orchestrator.store.sql.database import write_transaction

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def add(database, tmp_path, monkeypatch):
    monkeypatch.setenv("WARPWATCH_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("RAY_AUTH_TOKEN", raising=False)

    def add(url, project="kernels"):
        return targets.add_target(database, NewNotificationTarget(project=project, url=url), "ada")

    return add


def deliver(database, server_wide=()):
    return OutboxSender(database, server_wide).deliver_all(datetime.now(UTC))


def test_a_target_gets_only_its_project_even_after_a_rename_and_none_after_its_removal(
    database, add, hook, queue, caplog
):
    caplog.set_level(logging.DEBUG)
    server_wide = parse_destinations(f"{hook.url}/all")
    own, _, _ = add(f"{hook.url}/hunter2"), add(f"{hook.url}/all"), add(f"{hook.url}/b", "other")
    queue(database, server_wide, 1)
    assert deliver(database, server_wide) == []
    assert sorted(hook.tries) == ["/hook/all", "/hook/hunter2"]

    with write_transaction(database) as connection:
        connection.execute(update(tables.projects).filter_by(name="kernels").values(name="new"))
    hook.failing = 503
    queue(database, [], 2, 3, project="new")
    complaints = deliver(database)
    failing = targets.list_targets(database, "new")[0]
    assert (failing.id, failing.waiting, bool(failing.last_sent_at)) == (own.id, 2, True)
    assert "HTTP status 503" in failing.trouble
    with database.connect() as connection:
        stored = (tables.notification_targets, tables.outbox, tables.audit_log)
        rows = [connection.execute(select(table)).all() for table in stored]
    assert "hunter2" not in f"{rows} {complaints} {failing} {caplog.text}"

    targets.remove_target(database, "new", own.id, "ada")
    hook.failing, hook.tries[:] = None, []
    queue(database, [], 4, project="new")
    assert deliver(database) == []
    assert (hook.tries, outbox.count_waiting(database)) == (["/hook/all"] * 3, 0)


@on_sqlite
def test_a_running_sender_uses_a_new_target(database, add, hook, queue, monkeypatch):
    monkeypatch.setattr(outbox_sender, "_POLL_SECONDS", 0.02)
    monkeypatch.setenv("WARPWATCH_DASHBOARD_URL", "https://bench.test")
    stop = threading.Event()
    sender = threading.Thread(target=OutboxSender(database, []).run, args=[stop])
    sender.start()
    try:
        add(hook.url)
        queue(database, [], 1)
        (sent,) = wait_for(lambda: hook.received)
    finally:
        stop.set()
        sender.join()
    assert sent["alerts"][0]["link"] == "https://bench.test/alert?id=7"


@on_sqlite
def test_a_late_answer_from_a_removed_target_does_not_end_another_message(
    database, add, hook, queue
):
    removed, now = add(hook.url), datetime.now(UTC)
    queue(database, [], 1)
    (key,) = OutboxSender(database, []).destinations()
    claimed = outbox.claim(database, key, datetime.now(UTC), now)
    targets.remove_target(database, "kernels", removed.id, "ada")
    add(hook.url)
    queue(database, [], 2)
    outbox.mark_sent(database, claimed, now)
    assert outbox.count_waiting(database) == 1


@on_sqlite
def test_without_the_key_messages_wait_and_say_why(database, add, hook, queue, tmp_path):
    add(hook.url)
    key = (tmp_path / "home/secret-key").rename(tmp_path / "away")
    queue(database, [], 1)
    assert "cannot decrypt its URL" in deliver(database)[0]
    assert "cannot decrypt its URL" in targets.list_targets(database, "kernels")[0].trouble
    key.rename(tmp_path / "home/secret-key")
    assert (deliver(database), len(hook.received)) == ([], 1)


@on_sqlite
def test_a_bad_a_repeated_or_one_too_many_is_refused(database, add, hook, monkeypatch):
    monkeypatch.setattr(targets, "MAX_TARGETS", 1)
    add(hook.url)
    for url, kind, cause in [
        (hook.url, Conflict, "already has this URL, as target 1"),
        (f"{hook.url}/hunter2", Conflict, "may have 1 targets"),
        (f"{hook.url} {hook.url}/hunter2", BadInput, "one URL on one line"),
        (f"{hook.url},{hook.url}/hunter2", BadInput, "contains two URLs"),
        ("slack://hunter2!/b/c", BadInput, "not a URL that Apprise can use"),
        ("hunter2", BadInput, "not a URL that Apprise can use"),
    ]:
        with pytest.raises(kind, match=cause) as raised:
            add(url)
        assert "hunter2" not in str(raised.value)
    assert len(targets.list_targets(database, None)) == 1


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("syslog://", "cannot use syslog://"),
        ("dbus://", "cannot use dbus://"),
        ("fcm://project/device?keyfile=hunter2", "cannot use fcm://"),
        ("slack://T0/B0/C0?template=hunter2", '"template"'),
        ("slack://T0/B0/C0?footer=no;%20TEMPLAT%45=hunter2", '"template"'),
        ("https://hooks.slack.com/services/T0/B0/C0?template=hunter2", '"template"'),
        ("discord://1/secret?template=hunter2", '"template"'),
        ("mailto://127.0.0.1?to=a@example.com&pgpprv=hunter2", '"pgpprv"'),
        ("json://127.0.0.1?hunter2", "one of the options"),
        ("json://127.0.0.1?method=DELETE", "POST or PUT"),
    ],
)
def test_a_url_that_would_use_the_servers_files_or_services_is_refused(url, cause):
    """The URLs are only parsed."""
    with pytest.raises(BadInput, match=cause) as raised:
        scheme_of_target(url)
    assert "hunter2" not in str(raised.value)


def test_the_usual_services_are_allowed():
    assert all(scheme in N_MGR for scheme in target_rules.SCHEMES)
    urls = {
        "slack": "https://hooks.slack.com/services/T0/B0/C0",
        "mailtos": "mailtos://me:pw@mail.example.com?to=a@example.com&from=b@example.com",
        "jsons": "jsons://ci.example.com/hook?+Authorization=x&-team=k&:source=bench",
        "workflow": "https://a.logic.azure.com:443/workflows/ab12/triggers/manual/paths/invoke"
        "?api-version=2016-06-01&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=abc",
    }
    assert list(map(scheme_of_target, urls.values())) == list(urls)


def test_the_rules_apply_when_sending_and_the_servers_netrc_is_not_used(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login server password hunter2")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    logins, real_send, message = [], requests.Session.send, Message("title", "body", "info")

    def recording(session, request, **options):
        logins.append("Authorization" in request.headers)
        return real_send(session, request, **options)

    monkeypatch.setattr(requests.Session, "send", recording)
    with Webhook() as hook:
        assert "cannot use" in send(f"{hook.url}?tz=UTC", message, is_target=True)
        assert send(hook.url, message, is_target=True) is send(hook.url, message) is None
    assert logins == [False, True]
