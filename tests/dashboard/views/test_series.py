"""Retiring and joining series in Chromium."""

import re

from browser_tools import Visitor, dashboard, empty_server
from imported_histories import Importer, nightly, steady
from playwright.sync_api import expect


def test_series_are_retired_restored_joined_and_unjoined(browser, tmp_path):
    with empty_server(tmp_path) as api, dashboard(api.url, api.tokens["read"]) as url:
        lines = nightly(steady(10, 8), "![old](leak)") + nightly(steady(13, 4), "new", 8)
        Importer(api.database, tmp_path)(lines)
        with Visitor(browser, url).store_token(api.tokens["report"]) as visitor:
            # A menu closes when the page scrolls, so all the controls must be in view.
            visitor.page.set_viewport_size({"width": 1366, "height": 1600})
            visitor.load("alert?id=1").sees("warpwatch series retire --alert 1")
            visitor.press("Retire its series")
            visitor.sees("Retired 1 series in the project default. Closed alert 1.")
            expect(visitor.go("series").sees("new").main).not_to_contain_text("![old](leak)")

            visitor.go("series?id=1&edit=1").sees("![old](leak) was retired by report")
            visitor.press("Restore")
            visitor.sees("Reopened alert 1.")

            visitor.go("series?id=2&edit=1").choose("Old benchmark", "![old](leak)")
            expect(visitor.page).to_have_url(re.compile("old_benchmark=%21"))
            visitor.choose("Old series", "![old](leak)")
            visitor.press("Count similar")
            visitor.sees("Would join 1 pair")
            visitor.press("Join")
            visitor.sees("Alert 2 (regression) is open", "new continues ![old](leak).")
            visitor.go("result?id=1").follow("History")
            visitor.sees("new continues")
            assert len(visitor.go("series?id=1&edit=1").rows("values")) == 12
            visitor.press("Unjoin")
            assert len(visitor.sees("Unjoined 1 pair").rows("values")) == 4
