"""Starts the dashboard's real process, and drives its pages with Chromium."""

import csv
import io
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from api_server import serving_api
from playwright.sync_api import Error, expect, sync_playwright
from processes import free_port, missing, wait_for

from warpwatch_dashboard import launch_settings
from warpwatch_orchestrator.store.sql.database import open_database

expect.set_options(timeout=30_000)

BUG = "because of a bug in warpwatch"
"""What a page says in place of Streamlit's error screen."""

_SETTLED = """() => document.querySelector('[data-test-script-state="notRunning"]')
    && document.querySelector('.ww-text') && !document.querySelector('[data-stale="true"]')"""


@contextmanager
def chromium():
    names = ("chromium-headless-shell", "chromium", "chromium-browser")  # The fastest first.
    program = next(filter(None, map(shutil.which, names)), None) or missing("Chromium")
    with sync_playwright() as playwright:
        no_names = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[no_names])


@contextmanager
def empty_server(folder):
    """Serves the API of a new database."""
    with open_database(f"sqlite:///{folder}/store.db") as database, serving_api(database) as api:
        yield api


@contextmanager
def dashboard(api_url, token, planted_bug=""):
    """Starts the dashboard, and yields its URL. Its process first runs the code `planted_bug`."""
    port = free_port()
    main = f"{planted_bug}\nfrom warpwatch_dashboard.__main__ import main\nmain()"
    command = [sys.executable, "-P", "-c", main, f"--port={port}"]
    environment = launch_settings.environment(api_url, token, os.environ)
    with subprocess.Popen(command, env=environment) as process:

        def answers():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}", trust_env=False, timeout=60)

        try:
            wait_for(answers)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


class Visitor:
    """A browser tab. On exit, it asserts that no page had an error or contacted another host."""

    def __init__(self, browser, url):
        self.url, self.requests, self._errors = url, [], []
        self.expects_a_bug = False
        laptop = {"viewport": {"width": 1366, "height": 768}, "timezone_id": "America/Los_Angeles"}
        self._context = browser.new_context(**laptop)
        self.open_tab()

    def __enter__(self):
        return self

    def __exit__(self, _, failure, __):
        if failure:
            with suppress(Error):
                text = self.page.inner_text("body", timeout=5_000)
                failure.add_note(f"The page at {self.page.url} showed:\n{text[:2000]}")
        self._context.close()
        own = (self.url, self.url.replace("http", "ws"), "data:", "blob:")
        assert [url for url in self.requests if not url.startswith(own) or "leak" in url] == []
        assert self._errors == []

    def open_tab(self):
        """Opens a tab in the same browser profile. The other methods then use that tab."""
        self.page = self._context.new_page()
        self.page.set_default_timeout(30_000)
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("websocket", lambda socket: self.requests.append(socket.url))
        self.page.on("pageerror", lambda error: self._errors.append(error))
        self.main = self.page.get_by_test_id("stMain")
        return self

    def load(self, path=""):
        self.page.goto(f"{self.url}/{path}")
        return self.settled()

    def go(self, path):
        """Navigates as the dashboard's links do, which is quicker than loading the page."""
        if not self.page.url.startswith(self.url):
            return self.load(path)
        self.page.evaluate(
            """url => {
                history.pushState({}, '', url);
                window.seen = history.state;
                dispatchEvent(new PopStateEvent('popstate'));
            }""",
            f"{self.url}/{path}",
        )
        self.page.wait_for_function("history.state !== window.seen")
        return self.settled()

    def settled(self):
        self.page.wait_for_function(_SETTLED)
        errors = self.page.get_by_test_id("stException")
        if not self.expects_a_bug:
            errors = errors.or_(self.page.get_by_test_id("stAlertContentError"))
            errors = errors.or_(self.page.get_by_text(BUG))
        assert errors.count() == 0
        return self

    def sees(self, *texts):
        for text in texts:
            expect(self.main).to_contain_text(text)
        return self.settled()

    def follow(self, name):
        self.main.get_by_role("link", name=name, exact=True).first.click()

    def press(self, name):
        self.settled().page.get_by_role("button", name=name, exact=True).click()

    def switch(self, name):
        self.settled().main.get_by_role("radio", name=name, exact=True).click()

    def choose(self, label, option):
        self.settled().main.get_by_role("combobox", name=label).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def sign_in(self, token):
        self.page.get_by_role("textbox", name="Token").fill(token)
        self.page.get_by_role("button", name="Sign in", exact=True).click()

    def store_token(self, token):
        """Signs in before the first load, as if in an earlier visit."""
        self.page.goto(f"{self.url}/_stcore/health")
        self.page.evaluate("token => localStorage['warpwatch-token'] = token", token)
        return self

    def add_files(self, files):
        """Adds files, given as `{name: text}`, to the submit form."""
        chosen = [
            {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
            for name, text in files.items()
        ]
        self.settled().main.locator("input[type=file]").set_input_files(chosen)

    def rows(self, table):
        found = self.main.get_by_role("table", name=table, exact=True)
        expect(found).to_be_visible()
        return found.evaluate(
            "t => [...t.tBodies[0].rows].map(r => [...r.cells].map(cell => cell.textContent))"
        )

    def marks(self, kind):
        """Returns the charts' marks of one kind: symbol, area, rule, line or text."""
        return self.main.locator(f"g.role-mark.mark-{kind} > *")

    def download(self, name):
        with self.page.expect_download() as started:
            self.settled().main.locator(f".st-key-download-{name} button:visible").click()
        text = Path(started.value.path()).read_text("utf-8-sig")
        return list(csv.DictReader(io.StringIO(text, newline="")))
