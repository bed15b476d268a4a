"""The dashboard's process, under `serve` and under `dashboard`."""

import json
import os
import signal
import socket
from contextlib import suppress

import httpx
import pytest
from processes import DISPATCHER, Daemon, free_port, in_this_process, is_alive, wait_for
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import warpwatch as ww
from warpwatch_orchestrator.runtime.dashboard_supervisor import listen_beside, needs_login
from warpwatch_orchestrator.runtime.local_tokens import dashboard_token
from warpwatch_orchestrator.store.service import tokens

ON_SQLITE = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
# Any attempt at a host but loopback is noted, and stopped before it is made.
KEEPS_TO_LOOPBACK = """
import sys

def guard(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host not in ("127.0.0.1", "/"):
            open({note!r}, "w").close()
            raise OSError

sys.addaudithook(guard)
"""


@pytest.fixture(scope="module")
def no_head():
    """A dispatcher that is sent here waits for a head, and so starts no Ray."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield {"WARPWATCH_RAY": f"127.0.0.1:{held.getsockname()[1]}", "RAY_AUTH_TOKEN": "hunter2"}


def start_server(folder, no_head):
    (folder / ".streamlit").mkdir()
    (folder / ".streamlit/config.toml").write_text("[server]\nenableCORS = false")
    (folder / "sitecustomize.py").write_text(KEEPS_TO_LOOPBACK.format(note=str(folder / "out")))
    variables = no_head | {
        "HOME": str(folder),
        "PYTHONPATH": str(folder),
        "STREAMLIT_SERVER_BASE_URL_PATH": "elsewhere",
        "WARPWATCH_TOKEN": "hunter2",
        "WARPWATCH_DASHBOARD_URL": "https://bench.test/",
        "SOME_KEY": "hunter2",
    }
    return Daemon(folder, "serve", "--port", "0", dashboard=True, **variables)


@pytest.fixture(scope="module")
def server(tmp_path_factory, no_head):
    with start_server(tmp_path_factory.mktemp("dashboard"), no_head) as server:
        yield server


@pytest.fixture
def own_server(tmp_path, no_head):
    with start_server(tmp_path, no_head) as server:
        yield server


def dashboard_of(daemon):
    """Its URL and its process, once it answers."""
    url = wait_for(lambda: daemon.events("serving"))[-1]["dashboard"]
    assert httpx.get(f"{url}/_stcore/health", trust_env=False, timeout=60).text == "ok"
    return url, daemon.child("warpwatch_dashboard")


def test_the_dashboard_holds_a_read_token_and_no_other_secret(server):
    given = dashboard_of(server)[1].environ()
    assert "hunter2" not in json.dumps(given)
    assert given["WARPWATCH_HOME"] == os.devnull
    with ww.Client(given["WARPWATCH_URL"], given["WARPWATCH_TOKEN"]) as client:
        assert client.whoami() == {"name": "local-dashboard", "role": "read", "projects": None}
    assert given["WARPWATCH_TOKEN"] not in server.log


def test_on_loopback_it_refuses_other_names_and_origins_and_asks_nobody_about_them(server):
    port = httpx.URL(dashboard_of(server)[0]).port

    def accepts(host, origin):
        with (
            socket.create_connection(("127.0.0.1", port)) as line,
            suppress(InvalidStatus),
            connect(f"ws://{host}/_stcore/stream", sock=line, origin=f"http://{origin}"),
        ):
            return True
        return False

    assert accepts("localhost", "localhost") and accepts("bench.test", "bench.test")
    assert not accepts("other.test", "other.test") and not accepts("localhost", "other.test")
    assert not (server.command.folder / "out").exists()


def test_it_comes_back_at_its_address_and_goes_with_a_killed_server(own_server):
    server = own_server
    url, first = dashboard_of(server)
    first.kill()
    wait_for(lambda: server.events("dashboard ended"))
    with server.client() as client:
        assert list(client.jobs()) == []
    again, second = dashboard_of(server)
    assert (again, second.pid != first.pid) == (url, True)
    server.stop(signal.SIGKILL)
    wait_for(lambda: not is_alive(second))
    assert all("event" in json.loads(line) for line in server.log.splitlines())


def test_without_streamlit_the_server_says_so_and_serves(tmp_path, write, no_head):
    write("sitecustomize.py", "import sys\nsys.modules['streamlit'] = None")
    variables = no_head | {"PYTHONPATH": str(tmp_path)}
    with Daemon(tmp_path, "serve", "--port", "0", dashboard=True, **variables) as server:
        server.client().close()
        (said,) = server.events("no dashboard")
        assert "pip install streamlit" in said["reason"]
        assert "dashboard" not in server.events("serving")[0]
        assert not server.child(DISPATCHER).environ()["WARPWATCH_DASHBOARD_URL"]


@ON_SQLITE
def test_alone_it_is_given_only_a_read_token(api, tmp_path):
    for token, complaint in [(None, "needs a token"), (api.tokens["report"], 'not "report"')]:
        variables = {"WARPWATCH_URL": api.url, "WARPWATCH_TOKEN": token}
        assert complaint in in_this_process("dashboard --port 0", status=2, **variables)
    for role, login, held in [("read", "", api.tokens["read"]), ("admin", "true", None)]:
        variables = {"WARPWATCH_TOKEN": api.tokens[role], "WARPWATCH_DASHBOARD_LOGIN": login}
        with Daemon(
            tmp_path / role, "dashboard", "--port", "0", WARPWATCH_URL=api.url, **variables
        ) as alone:
            process = alone.child("warpwatch_dashboard")
            assert process.environ().get("WARPWATCH_TOKEN") == held
            assert (alone.stop(), is_alive(process)) == (0, False)


@ON_SQLITE
def test_a_state_folder_makes_one_token_and_a_revoked_one_stays_revoked(
    database, tmp_path, monkeypatch
):
    def from_folder(name):
        monkeypatch.setenv("WARPWATCH_HOME", str(tmp_path / name))
        return dashboard_token(database)

    first, other = from_folder("a"), from_folder("b")
    assert (from_folder("a"), from_folder("b")) == (first, other)
    assert [token.role for token in tokens.list_tokens(database)] == ["read", "read"]
    tokens.revoke_token(database, "local-dashboard", "ada")
    assert (from_folder("a"), from_folder("b")) == (None, other)


def test_by_default_a_login_is_needed_everywhere_but_on_loopback():
    addresses = ["127.0.0.1", "::1", "0.0.0.0", "::", "192.0.2.1"]
    assert [needs_login(None, ip) for ip in addresses] == [False, False, True, True, True]
    assert (needs_login(True, "127.0.0.1"), needs_login(False, "0.0.0.0")) == (True, False)


def test_its_port_is_the_next_or_a_free_one_unless_one_is_named(tmp_path):
    port = free_port()
    with (
        listen_beside("127.0.0.1", port - 1, None) as first,
        listen_beside("127.0.0.1", port - 1, None) as second,
    ):
        assert first.getsockname()[1] == port != second.getsockname()[1]
        with Daemon(tmp_path, "serve", "--port", "0", "--dashboard-port", port) as refused:
            assert refused.process.wait(60) == 3
        assert f"{port}: Address already in use. Choose another --host or --dashb" in refused.log


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LOGIN", "maybe"),
        *(("URL", url) for url in ("host:1", "http://a:b@c", "http://a/?b", 'http://a/">')),
        *(("URL", url) for url in ("http://a:65536", "http://[:]", "http://a\n")),
    ],
)
def test_a_bad_setting_is_named(name, value):
    name = f"WARPWATCH_DASHBOARD_{name}"
    assert f"{name}: write " in in_this_process("dashboard --port 0", status=2, **{name: value})
