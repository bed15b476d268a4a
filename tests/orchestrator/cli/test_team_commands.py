"""The commands that assign alerts and set notification targets, locally and on a server."""

import getpass
import json
from datetime import UTC, datetime
from functools import partial

import pytest
from notification_servers import Webhook
from processes import in_this_process
from slowed_project import slowed_results

from warpwatch_orchestrator.notify.outbox_sender import OutboxSender

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_team_sets_a_target_and_assigns_an_alert(api, database_url, tmp_path, is_remote):
    server = {"WARPWATCH_URL": api.url, "WARPWATCH_TOKEN": api.tokens["admin"]}
    where = server if is_remote else {"WARPWATCH_DB": database_url}
    run = partial(in_this_process, WARPWATCH_HOME=str(tmp_path / "api-state"), **where)
    me = "admin" if is_remote else getpass.getuser()

    def listed(flags):
        return [alert["id"] for alert in json.loads(run(f"alerts {flags} --json"))["alerts"]]

    with Webhook() as hook:
        assert "has no jobs yet" in run(f"notify add {hook.url}/hunter2 --project k --label chat")
        assert run("notify test --project k") == "target 1 (json://): sent.\n"
        for name in ("copy", "scan"):
            run(f"import {slowed_results(tmp_path, name)} --project k", status=1)
        assert run(f"alerts assign 1 {me} -m look") == f"Alert 1 is assigned to {me}.\n"
        if is_remote:  # A local command sends by itself.
            OutboxSender(api.database, []).deliver(datetime.now(UTC))
    assert [sent["event"] for sent in hook.received] == ["test", "digest", "digest", "assignment"]
    assignment = hook.received[-1]
    assert (assignment["by"], assignment["note"]) == (me, "look")
    assert assignment["alerts"][0]["assignee"] == me

    run("alerts acknowledge 1")
    run("alerts note 1 'first\nsecond'")
    filters = ("", "--mine", f"--assignee {me}", "--assignee bo", "--state open")
    assert list(map(listed, filters)) == [[2, 1], [1], [1], [], [2]]
    shown = run("alerts show 1")
    assert f"acknowledged · assigned to {me}" in shown and "   second\n" in shown
    assert "These results were imported" in run("alerts reproduce 1", status=2)
    run("alerts unassign 1")
    assert f"No open or acknowledged alert is assigned to {me}." in run("alerts --mine")
    assert "not both" in run("alerts --mine --assignee bo", status=2)
    assert "assignee: it is empty" in run("alerts assign 1 ' '", status=2)
    assert "note: it is empty" in run("alerts note 1 ' '", status=2)
    assert "there is no alert 9" in run("alerts note 9 text", status=2)

    targets = run("notify list --project k") + run("notify list --project k --json")
    assert "chat" in targets and "hunter2" not in targets
    assert "has no notification target 1" in run("notify remove 1 --project other", status=2)
    assert run("notify remove 1 --project k") == "Target 1 was removed.\n"
    assert "No target." in run("notify list --project k")
