"""A newcomer's visit to a real server, and a dashboard that wants a login."""

from contextlib import ExitStack

from api_server import serving_api
from browser_tools import Visitor, dashboard
from playwright.sync_api import expect
from processes import Daemon, Gates, wait_for

from warpwatch_orchestrator.store.sql.database import open_database


def test_a_job_is_submitted_to_an_empty_server_and_seen_to_finish(browser, tmp_path):
    gates = Gates(tmp_path, 3, shut=[1])
    (tmp_path / "gated.py").write_text(gates.spec()["files"]["gated.py"])
    with Daemon(tmp_path / "server", "serve", "--port", "0", dashboard=True) as server:
        client = server.client()
        client.set_schedule("nightly", "30 2 29 2 *", "builtin:smoke")
        with Visitor(browser, server.events("serving")[0]["dashboard"]) as visitor:
            visitor.load().sees("No results yet", "warpwatch submit builtin:smoke --wait")
            visitor.follow("submit one from here")
            spec = visitor.main.get_by_role("textbox", name="Spec")

            # The file lies on the dashboard's machine, which must not send it.
            spec.fill(f"benchmarks: [{tmp_path}/gated.py]")
            visitor.press("Submit")
            visitor.sign_in(client.create_token("ada", "submit"))
            expect(visitor.main.get_by_role("alert")).to_contain_text("gated.py")
            expect(spec).to_have_value(f"benchmarks: [{tmp_path}/gated.py]")
            assert list(client.jobs()) == []

            spec.fill("confirm_seconds: 0")
            visitor.add_files(gates.spec()["files"])
            visitor.press("Submit")
            visitor.sees("Job 1 has been queued.")
            gates.reached(1)
            visitor.sees("running", "1 of 3")
            gates.open(1)
            visitor.sees("Measured 3 cells. There was no baseline", "Re-run")
            assert [row[0] for row in visitor.rows("values")] == [
                f"gated n={n} eager" for n in range(3)
            ]
            assert client.job(1)["submitted_by"] == "ada"

            client.drain(next(client.workers())["id"])
            visitor.main.get_by_role("button", name="Re-run").dblclick(delay=20)
            visitor.sees("Job 2 has been queued.")
            visitor.press("Cancel")
            visitor.sees("Job 2 is cancelled.")
            assert (client.job(2)["status"], client.job(2)["rerun_of"]) == ("cancelled", 1)

            visitor.go("jobs").sees("28 Feb")
            assert [row[:2] for row in visitor.rows("jobs")] == [
                ["job 2", "! cancelled"],
                ["job 1", "✓ done"],
            ]
            visitor.press("Pause")
            visitor.sees("Schedule nightly is paused.")
            assert client.schedule("nightly")["paused"]

            visitor.go("fleet").sees("1 worker: 1 drained.", "torch")
            visitor.press("Return to service")
            expect(visitor.page.get_by_role("dialog")).to_contain_text('needs the role "admin"')
            visitor.sign_in((server.home / "token").read_text())
            wait_for(lambda: next(client.workers())["status"] == "idle")
            visitor.sees("1 worker: 1 idle.")
            visitor.go("").sees("no clear verdict: job 2 was cancelled.", "Paused: nightly.")


def test_a_login_is_asked_for_once_and_an_outage_is_told_plainly(browser, tmp_path):
    with open_database(f"sqlite:///{tmp_path}/store.db") as database, ExitStack() as server:
        api = server.enter_context(serving_api(database))
        api.client.submit("builtin:smoke", project="secret")
        with dashboard(api.url, None) as url, Visitor(browser, url) as visitor:
            visitor.load("jobs?job=1").sees("only to those who have a token")
            visitor.sign_in(" ")
            visitor.sees("Paste a token first.")
            assert "secret" not in visitor.page.content()
            visitor.sign_in(api.client.create_token("guest", "read"))
            visitor.sees("Job 1", "secret")
            visitor.page.reload()
            visitor.sees("Job 1", "Signed in as guest")

            api.client.revoke_token("guest")
            visitor.sees("only to those who have a token")
            assert "secret" not in visitor.page.content()
            visitor.sign_in(api.tokens["read"])
            visitor.sees("Job 1")

            server.close()
            visitor.sees("The warpwatch server is not answering.")
            visitor.page.reload()
            visitor.sees("The warpwatch server is not answering.", "Try again")
            assert visitor.page.evaluate("localStorage['warpwatch-token']") == api.tokens["read"]
