"""Who may browse the dashboard, and whose token makes a change."""

import os

import pytest
from api_server import serving_api
from browser_tools import Visitor
from playwright.sync_api import expect
from processes import Daemon, wait_for
from tcp_relay import Relay

from warpwatch_orchestrator.store.sql.database import open_database

NOBODY = 65534
AS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with (
        open_database(f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db") as database,
        serving_api(database) as served,
    ):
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


def sign_in_and_reload(visitor, page, token):
    visitor.load(page).press("Cancel")
    visitor.sign_in(token)
    visitor.sees("is cancelled.", "Signed in as")
    visitor.page.wait_for_function("localStorage['warpwatch-token']")
    visitor.page.reload()
    visitor.sees("Signed in as", "Re-run")


def restart(daemon, visitor):
    with visitor.page.expect_websocket(timeout=60_000):
        daemon.child("warpwatch_dashboard").kill()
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


def test_a_sign_out_outlasts_a_restart_of_the_server(api, daemon, browser, job_page):
    with Visitor(browser, url_of(daemon)) as visitor:
        sign_in_and_reload(visitor, job_page, api.tokens["admin"])
        visitor.press("Sign out")
        expect(visitor.main).not_to_contain_text("Signed in as")
        restart(daemon, visitor.sees("Re-run"))
        assert_is_signed_out(api, visitor)


def test_a_sign_out_while_the_network_is_cut_holds_in_every_tab(api, daemon, browser, job_page):
    with Relay(url_of(daemon)) as network, Visitor(browser, network.url) as visitor:
        sign_in_and_reload(visitor, job_page, api.tokens["admin"])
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
        assert_is_signed_out(api, visitor.open_tab().load(job_page))


def test_only_a_token_that_makes_the_change_replaces_the_one_that_is_signed_in(
    api, daemon, browser, job_page
):
    with Visitor(browser, url_of(daemon)) as visitor:
        visitor.load(job_page).page.evaluate(
            "token => localStorage['warpwatch-token'] = token", api.tokens["report"]
        )
        visitor.load(job_page).sees("Signed in as report").press("Cancel")
        visitor.sign_in(api.tokens["read"])
        expect(visitor.page.get_by_role("dialog")).to_contain_text('the token has "read"')
        visitor.sees("Signed in as report")
        assert visitor.page.evaluate("localStorage['warpwatch-token']") == api.tokens["report"]

        visitor.sign_in(api.tokens["submit"])
        visitor.sees("is cancelled.", "Signed in as submit")
        restart(daemon, visitor)
        visitor.press("Re-run")
        visitor.sees("has been queued.", "Signed in as submit")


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
        visitor.load(job_page).sees("private")
