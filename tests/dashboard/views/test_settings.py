"""A team's admin visits the dashboard with a limited token, and uses the Settings page."""

from browser_tools import Visitor, dashboard, empty_server
from slowed_project import slowed_results

import warpwatch as ww


def test_a_team_sees_only_its_project_and_manages_it(browser, tmp_path):
    with (
        empty_server(tmp_path) as api,
        dashboard(api.url, api.tokens["read"]) as url,
        Visitor(browser, url) as visitor,
    ):

        def type_in(box, text):
            field = visitor.settled().main.get_by_role("textbox", name=box, exact=True)
            field.fill(text)
            field.blur()

        api.client.import_files(slowed_results(tmp_path, "hidden"), project="others")
        api.client.import_files(slowed_results(tmp_path, "copy"), project="kernels")
        visitor.load("settings?section=tokens").press("Sign in as an admin")
        visitor.sign_in(api.client.create_token("ada", "admin", ["kernels"]))
        visitor.sees("with the role admin in kernels")

        type_in("Name", "bob")
        visitor.press("Create")
        visitor.sees("Created the token bob.", "It cannot be shown again.")
        with ww.Client(api.url, visitor.main.locator(".ww-command pre").inner_text()) as bob:
            assert bob.whoami() == {"name": "bob", "role": "read", "projects": ["kernels"]}
        visitor.choose("Token to revoke", "bob")
        visitor.press("Revoke")
        visitor.sees("Revoked bob.")
        assert [row[0] for row in visitor.rows("tokens")] == ["bob", "ada"]

        visitor.switch("Thresholds")
        type_in("Percent", "ten")
        visitor.press("Set")
        visitor.sees("Give the threshold as a number")
        type_in("Benchmark or glob", "<b>co*")
        type_in("Percent", "7.5%")
        visitor.press("Set")
        visitor.sees("The threshold is now 7.5%.")
        assert visitor.rows("thresholds") == [["<b>co*", "gpu_time and wall_time", "7.5%"]]

        visitor.switch("Audit log")
        visitor.sees("the times of <b>co* from the default to 7.5%", "revoked the read token bob")

        visitor.go("alert?id=1").sees("There is no alert 1.")
        for page in ("", "alert", "series", "jobs"):
            text = visitor.go(page).settled().main.inner_text()
            assert ("hidden" in text, "others" in text) == (False, False), page

        visitor.go("settings?section=pruning").press("Count")
        visitor.sign_in(api.tokens["admin"])
        visitor.sees("This deletes the samples and logs of 0 results").press("Prune")
        visitor.sees("Deleted the samples and logs of 0 results")

        visitor.go("settings?section=project&project=others")
        type_in("New name", "scratch")
        visitor.press("Rename project")
        visitor.sees('Renamed "others" to "scratch"', "Rename or delete scratch")
        visitor.press("Delete project")
        visitor.sees("cannot be undone").press("Delete for good")
        visitor.sees('Deleted project "scratch"')
        assert [project["name"] for project in api.client.projects()] == ["kernels"]
