"""From an alert's button to its culprit. The test stands in for the workers."""

from api_server import serving_api
from browser_tools import Visitor, dashboard
from dashboard_store import MARKUP
from judged_jobs import Nights, sha
from sqlalchemy import update

from warpwatch.model.api.alert import BisectedCell, Bisection, Probe
from warpwatch_orchestrator.app.alerts.finish_trial import end_bisection
from warpwatch_orchestrator.store.sql.database import open_database, write_transaction
from warpwatch_orchestrator.store.sql.tables import jobs


def test_an_alert_is_bisected_from_its_page(browser, tmp_path):
    with (
        open_database(f"sqlite:///{tmp_path}/store.db") as database,
        serving_api(database) as api,
        dashboard(api.url, api.tokens["read"]) as url,
        Visitor(browser, url) as visitor,
    ):
        nights = Nights(database)
        nights.quiet(100, 100)
        alert = nights.run(130, commit=9).alert
        visitor.load(f"alert?id={alert.id}").press("Bisect")
        visitor.sign_in(api.tokens["submit"])
        visitor.sees("did not record which repository")

        with write_transaction(database) as connection:
            connection.execute(update(jobs).values(repository={"git": "/kernels"}))
        visitor.press("Bisect")
        visitor.sees("Job 4 is bisecting this alert.", "Searching: the search has not started")
        job = api.client.job(4)
        assert (job["alert"], job["spec"]["source"]["ref"]) == (alert.id, sha(2))

        cell = BisectedCell(
            "mm", {}, "eager", "cold", "default", 4, "s", 1e-4, 1.3e-4, 0.3, 0.29, 0.31
        )
        probes = [Probe(sha(5), 3, MARKUP, "skipped", 2, None, MARKUP)]
        found = {"culprit": sha(7), "subject": MARKUP, "cells": [cell], "probes": probes}
        page = "https://git.test/team/kernels/pull/12"
        found |= {"author": "Ann", "commit_url": "javascript:leak()", "pull_request_url": page}
        end_bisection(database, Bisection(4, "culprit", "x: slower", suspects=1, **found), [])
        visitor.sees(f"The culprit: {sha(7)[:8]}", f"Cause: commit {sha(7)[:10]}", MARKUP)
        visitor.sees("by Ann")
        (link,) = visitor.page.locator("a.ww-external").all()
        assert (link.inner_text(), link.get_attribute("href")) == ("Pull request 12", page)
        assert link.get_attribute("target") == "_blank"
        assert visitor.rows("bisected-cells")[0][:3] == ["mm eager", "100 µs", "130 µs"]
        assert not [request for request in visitor.requests if "leak" in request]
