"""A tag is shown as text beside its commit, and names it in a link."""

from browser_tools import Visitor, dashboard, empty_server
from judged_jobs import Nights, sha
from playwright.sync_api import expect

from warpwatch_orchestrator.store.projects.tags import record_tags
from warpwatch_orchestrator.store.sql.database import write_transaction

HOSTILE = "<img/src=leak.png>$a$`b`"


def test_tags_are_shown_and_can_be_linked_to(browser, tmp_path):
    with (
        empty_server(tmp_path) as api,
        dashboard(api.url, api.tokens["read"]) as url,
        Visitor(browser, url) as visitor,
    ):
        nights = Nights(api.database)
        nights.quiet(100, 100, 100)
        alert = nights.run(130).alert
        with write_transaction(api.database) as connection:
            record_tags(connection, 1, {"v1": sha(1), "release/2.0": sha(3), HOSTILE: sha(4)})
        old, good, bad = "01010101 (v1)", "03030303 (release/2.0)", f"04040404 ({HOSTILE})"

        visitor.load("compare?kind=commits&a=v1&b=release/2.0")
        visitor.sees(f"A: job 1 · {old}", f"B: job 3 · {good}")
        assert (
            visitor.main.get_by_role("combobox", name="B", exact=True).input_value().strip() == good
        )
        visitor.go("compare?kind=commits&a=v9").sees('there is no "v9"')
        visitor.go("jobs").sees(old, good, bad)
        visitor.go(f"alert?id={alert.id}").sees(f"{good} → {bad}")
        visitor.marks("symbol").first.hover(force=True)
        expect(visitor.page.locator("#vg-tooltip-element")).to_contain_text(bad)
