import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer

import httpx
import pytest
import uvicorn
from processes import free_port

import warpwatch as ww
from warpwatch.client import state_folder


@contextmanager
def answering(*statuses):
    """Gives its URL, and the headers of each request that it gets."""
    seen, left = [], list(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append(self.headers)
            self.send_response(left.pop(0))
            self.end_headers()
            self.wfile.write(b"{}")

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPWATCH_HOME", str(tmp_path))
    for name in ("WARPWATCH_URL", "WARPWATCH_TOKEN"):
        monkeypatch.delenv(name, raising=False)


def test_the_state_folders_token_goes_to_its_own_server_alone():
    with answering(200) as (own, to_own), answering(200) as (other, to_other):
        state_folder.write_state_file(state_folder.TOKEN_FILE, "ww_admin")
        state_folder.write_state_file(state_folder.URL_FILE, own)
        ww.Client().job(1)
        ww.Client(other).job(1)
    assert (to_own[0]["Authorization"], to_other[0]["Authorization"]) == ("Bearer ww_admin", None)


def test_a_job_is_sent_again_under_the_same_key_while_the_server_recovers():
    with answering(200, 503, 201, 503) as (url, seen), ww.Client(url) as client:
        client.job(1)
        client.submit("builtin:smoke")
        with pytest.raises(ww.ClientError, match="answered 503"):
            client.create_token("ci", "read")
    assert seen[1]["Idempotency-Key"] == seen[2]["Idempotency-Key"] is not None


def test_a_connection_is_reused_but_not_when_the_server_may_be_about_to_close_it():
    ports = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            ports.append(self.client_address[1])
            self.send_response(200)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with ww.Client(f"http://127.0.0.1:{server.server_port}") as client:
            client.job(1)
            client.job(1)
            client.job(1)
            time.sleep(uvicorn.Config("unused", log_config=None).timeout_keep_alive - 1)
            client.job(1)
        server.shutdown()
    assert len(set(ports[:-1])) < 3 and ports[-1] not in ports[:-1]


def test_a_server_that_was_never_there_is_reported_at_once():
    with pytest.raises(ww.ClientError, match="Start one with `warpwatch serve`") as caught:
        ww.Client(f"http://127.0.0.1:{free_port()}", patience=3600).job(1)
    assert caught.value.status is None


def test_a_slow_server_is_not_reported_as_missing():
    with socket.create_server(("127.0.0.1", 0)) as listener:  # It never responds.
        client = ww.Client(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=0.2)
        with client, pytest.raises(ww.ClientError, match=r"did not respond within 0\.2 s"):
            client.job(1)


def test_a_network_error_without_a_message_is_named_by_its_type(monkeypatch):
    def fail(*args, **kwargs):
        raise httpx.ReadError("")

    monkeypatch.setattr(httpx.Client, "request", fail)
    with ww.Client() as client, pytest.raises(ww.ClientError, match=r": ReadError\. Start one"):
        client.job(1)


def test_every_public_method_has_a_docstring_for_the_reference_page():
    public = [name for name in vars(ww.Client) if not name.startswith("_")]
    assert [name for name in public if not getattr(ww.Client, name).__doc__] == []
