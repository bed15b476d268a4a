"""Who may browse the dashboard, and whose token makes a change."""

import os
from contextlib import ExitStack

import pytest
from browser_tools import Visitor, empty_server
from playwright.sync_api import expect
from processes import Daemon, wait_for
from tcp_relay import Relay

NOBODY = 65534
AS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with empty_server(tmp_path_factory.mktemp("store")) as served:
        yield served


def start_dashboard(folder, api, **variables):
    variables |= {"WARPWATCH_URL": api.url, "WARPWATCH_TOKEN": api.tokens["read"]}
    return Daemon(folder, "dashboard", "--port", "0", **variables)


def url_of(daemon):
    return wait_for(lambda: daemon.events("serving"))[-1]["dashboard"]


@pytest.fixture(scope="module")
def daemon(api, tmp_path_factory):
    with start_dashboard(tmp_path_factory.mktemp("dashboard"), api) as started:
        yield started


@pytest.fixture
def job_page(api):
    return f"jobs?job={api.client.submit('builtin:smoke', project='private')['id']}"


@pytest.fixture
def cancelled_job_page(api):
    return f"jobs?job={api.client.cancel(api.client.submit('builtin:smoke')['id'])['id']}"


def restart(daemon, *visitors):
    with ExitStack() as reconnections:
        for visitor in visitors:
            reconnections.enter_context(visitor.page.expect_websocket(timeout=60_000))
        daemon.child("warpwatch_dashboard").kill()
        app = visitors[0].page.get_by_test_id("stApp")
        expect(app).not_to_have_attribute("data-test-connection-state", "CONNECTED")
        assert "is not answering" in app.evaluate("e => getComputedStyle(e, '::after').content")
    for visitor in visitors:
        app = visitor.page.get_by_test_id("stApp")
        expect(app).to_have_attribute("data-test-connection-state", "CONNECTED")
        visitor.go(visitor.page.url.rpartition("/")[2])
        expect(visitor.page.get_by_role("dialog")).to_have_count(0)


def assert_is_signed_out(api, visitor):
    jobs = len(list(api.client.jobs()))
    visitor.press("Re-run")
    expect(visitor.page.get_by_role("dialog")).to_contain_text("This needs your own token")
    expect(visitor.main).not_to_contain_text("Signed in as")
    assert len(list(api.client.jobs())) == jobs


def assert_only_a_token_that_cancels_replaces_the_stored_one(api, visitor):
    visitor.sees("Signed in as report").press("Cancel")
    visitor.sign_in(api.tokens["read"])
    expect(visitor.page.get_by_role("dialog")).to_contain_text('the token has "read"')
    visitor.sees("Signed in as report")
    assert visitor.page.evaluate("localStorage['warpwatch-token']") == api.tokens["report"]
    visitor.sign_in(api.tokens["submit"])
    visitor.sees("is cancelled.", "Signed in as submit")


def test_a_sign_out_a_new_token_and_an_unsent_job_outlast_a_restart(api, daemon, browser, job_page):
    with Visitor(browser, url_of(daemon)) as staying, Visitor(browser, url_of(daemon)) as gone:
        staying.store_token(api.tokens["report"]).load(job_page)
        assert_only_a_token_that_cancels_replaces_the_stored_one(api, staying)
        staying.go("jobs?submit=1").add_files({"mm.py": "import warpwatch"})
        staying.sees("mm.py").main.get_by_role("textbox", name="Spec").fill("project: unsent")

        gone.store_token(api.tokens["admin"]).load("jobs?submit=1").sees("Signed in as admin")
        gone.add_files({"private.py": ""})
        gone.sees("private.py").press("Sign out")
        expect(gone.main).not_to_contain_text("Signed in as")
        expect(gone.sees("Choose files").main).not_to_contain_text("private.py")

        restart(daemon, gone.go(job_page), staying)
        assert_is_signed_out(api, gone)
        staying.press("Submit")
        staying.sees("has been queued.", "benchmarks: [mm.py]", "unsent", "Signed in as submit")


def test_a_sign_out_while_the_network_is_cut_holds_in_every_tab(
    api, daemon, browser, cancelled_job_page
):
    with Relay(url_of(daemon)) as network, Visitor(browser, network.url) as visitor:
        visitor.store_token(api.tokens["admin"]).load(cancelled_job_page).sees("Signed in as")
        first_tab = visitor.page
        second_tab = visitor.open_tab().load("result").sees("Signed in as").page
        network.cut()
        # The first tab reloads, which discards its session.
        with first_tab.expect_request(lambda request: request.is_navigation_request()):
            second_tab.get_by_role("button", name="Sign out").click(no_wait_after=True)
        # Both tabs wait for a reload that cannot arrive, and Chromium may retry it at any time.
        first_tab.close()
        second_tab.close()
        network.restore()
        assert_is_signed_out(api, visitor.open_tab().load(cancelled_job_page))


@AS_ROOT
def test_another_user_of_the_machine_needs_a_token_to_browse(api, daemon, browser, job_page):
    with Relay(url_of(daemon), NOBODY) as tunnel, Visitor(browser, tunnel.url) as visitor:
        visitor.load(job_page).sees("only to those who have a token")
        assert "private" not in visitor.page.content()
        visitor.sign_in(api.tokens["read"])
        visitor.sees("private")


@AS_ROOT
def test_with_the_login_switched_off_every_user_may_browse(api, browser, job_page, tmp_path):
    with (
        start_dashboard(tmp_path, api, WARPWATCH_DASHBOARD_LOGIN="false") as daemon,
        Relay(url_of(daemon), NOBODY) as tunnel,
        Visitor(browser, tunnel.url) as visitor,
    ):
        visitor.load("nowhere").sees('There is no page "nowhere".')
        expect(visitor.page.get_by_role("dialog")).to_have_count(0)  # Streamlit would open one.
        visitor.go(job_page).sees("private")
