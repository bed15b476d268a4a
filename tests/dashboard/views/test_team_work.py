"""A team sets a notification target, and works on an alert, in the browser."""

from browser_tools import Visitor, dashboard, empty_server
from notification_servers import Webhook
from playwright.sync_api import expect
from slowed_project import slowed_results

MARKUP = "![x](http://leak.test/x) <b>"


def test_an_alert_is_assigned_and_noted_and_a_target_is_added_and_removed(
    browser, tmp_path, monkeypatch
):
    monkeypatch.setenv("WARPWATCH_HOME", str(tmp_path))
    with (
        empty_server(tmp_path) as api,
        Webhook() as hook,
        dashboard(api.url, api.tokens["read"]) as url,
        Visitor(browser, url) as visitor,
    ):

        def type_in(box, text):
            field = visitor.settled().main.get_by_role("textbox", name=box, exact=True)
            field.fill(text)
            field.blur()
            return field

        for name in ("copy", "scan"):
            api.client.import_files(slowed_results(tmp_path, name), project="k")
        api.client.triage(1, "acknowledged")
        visitor.load("alert?mine=1").sees("Sign in to see").sign_in(api.tokens["admin"])
        visitor.sees("No alert matches")

        visitor.go("alert?id=1").sees("These results were imported.")
        note = type_in("Note", MARKUP)
        visitor.press("Add note")
        visitor.sees("The note was added", "note · admin", MARKUP)
        expect(note).to_have_value("")
        type_in("Assignee", MARKUP)
        visitor.press("Assign to")
        visitor.sees(f"is now assigned to {MARKUP}.").press("Unassign")
        visitor.sees("is now unassigned.").press("Assign to me")
        visitor.sees("is now assigned to admin.")
        assert api.client.alert(1)["state"] == "acknowledged"

        rows = visitor.go("alert").main.locator(".ww-row")
        expect(rows).to_have_count(2)
        visitor.main.get_by_text("Mine").click()
        expect(rows).to_have_count(1)
        visitor.sees("copy on H200", "acknowledged", "assigned to admin")

        visitor.go("settings?section=notifications").sees("no target of its own")
        address = type_in("Apprise URL", f"{hook.url}/hunter2")
        visitor.press("Add target")
        visitor.sees("Target 1 · json://")
        expect(address).to_have_value("")
        assert "hunter2" not in visitor.page.content()
        visitor.press("Test target 1")
        visitor.sees("A test message was sent").press("Remove target 1")
        visitor.press("Remove target 1 now")
        visitor.sees("Target 1 was removed.", "no target of its own")
        assert (hook.tries, api.client.notification_targets()) == (["/hook/hunter2"], [])
