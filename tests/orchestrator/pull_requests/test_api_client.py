"""Redirects, paging links, rate limits and certificates, through `warpwatch post`."""

import ssl
import subprocess
import time

import pytest
from code_hosts import MockGitLab


@pytest.fixture
def elsewhere(tmp_path):
    """Another server, which must get no request."""
    with MockGitLab(tmp_path) as server:
        yield server
    assert server.requests == []


def test_a_redirect_to_another_server_is_not_followed(host, post, elsewhere):
    host.overrides.append(("POST", host.head, (307, {"Location": f"{elsewhere.url}/x"}, {})))
    assert "must not receive the token" in post(host.variables(), status=3)


def test_a_redirect_within_the_api_keeps_the_method_and_the_body(github, post):
    path = f"/api/v3/repos/team/kernels/statuses/{'d' * 40}"
    github.overrides.append(("POST", github.head, (301, {"Location": path}, {})))
    post(github.variables())
    assert (github.statuses[0]["sha"], github.statuses[0]["state"]) == ("d" * 40, "failure")


def test_a_paging_link_to_another_server_is_read_from_this_one(host, post, elsewhere):
    host.link_url = elsewhere.url
    for number in range(120):
        host.add_comment("ann", str(number))
    post(host.variables())
    assert "updated" in post(host.variables())


@pytest.mark.parametrize(
    ("status", "headers", "message", "seconds"),
    [
        (429, {"Retry-After": "7"}, "", 7),
        (403, {"Retry-After": "7"}, "", 7),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": 30}, "", 30),
        (429, {"RateLimit-Remaining": "0", "RateLimit-Reset": 30}, "", 30),
        (403, {"X-RateLimit-Remaining": "9"}, "You have exceeded a secondary rate limit", 60),
    ],
)
def test_a_rate_limit_is_waited_for(github, post, waits, status, headers, message, seconds):
    now = int(time.time())
    headers = {k: str(now + v) if isinstance(v, int) else v for k, v in headers.items()}
    github.overrides.append(("POST", "/comments", (status, headers, {"message": message})))
    post(github.variables())
    assert waits == [pytest.approx(seconds, abs=3)] and len(github.comments) == 1


def test_a_long_rate_limit_is_reported_at_once(gitlab, post, waits):
    gitlab.overrides.append(("POST", "/notes", (429, {"Retry-After": "3000"}, {})))
    assert "used up for another 3,000 s" in post(gitlab.variables(), status=3) and not waits


def test_a_comment_whose_answer_was_lost_is_not_posted_twice(gitlab, post, waits):
    gitlab.overrides.append(("POST", "/notes", lambda usual: (502, {}, b"Bad Gateway")))
    gitlab.overrides.append(("POST", gitlab.head, (409, {}, {})))
    post(gitlab.variables())
    assert (len(gitlab.comments), len(gitlab.statuses), len(waits)) == (1, 1, 2)


def test_a_servers_own_certificate_is_trusted_only_if_the_runner_names_it(tmp_path, post, waits):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext"
    arguments = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
    context, gitlab = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), MockGitLab(tmp_path)
    context.load_cert_chain(certificate, key)
    gitlab.server.socket = context.wrap_socket(gitlab.server.socket, server_side=True)
    gitlab.url = gitlab.url.replace("http:", "https:")
    with gitlab:
        assert "CERTIFICATE_VERIFY_FAILED" in post(gitlab.variables(), status=3)
        post(gitlab.variables(CI_SERVER_TLS_CA_FILE=str(certificate)))
    assert len(gitlab.comments) == 1
