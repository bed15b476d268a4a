"""The routes of alerts and their kin, on a history that is stored without any worker."""

import time
from datetime import UTC, date, datetime, timedelta, timezone
from functools import partial

import pytest
from processes import in_this_process

import warpwatch as ww
from warpwatch_orchestrator.app.alerts.periodic_checks import run_periodic_checks

RUNS_A_LEVEL = 6


@pytest.fixture
def history(api, nightly, store_nightly):
    """One real cell, whose `gpu_time` doubles halfway. Gives its first value."""
    row = next(row for row in nightly["results"] if row["status"] == "ok")
    nightly["results"], timed = [row], row["metrics"]["gpu_time"]
    usual = timed["value"]
    for factor in [1] * RUNS_A_LEVEL + [2] * RUNS_A_LEVEL:
        timed["value"] = usual * factor
        store_nightly(api.database)
        run_periodic_checks(api.database, [], datetime.now(UTC))
    return usual


def test_a_step_is_listed_counted_compared_and_triaged_in_the_tokens_name(api, history):
    client, bad = api.client, RUNS_A_LEVEL + 1
    (alert,) = client.alerts(state="open", kind="regression", project="default")
    assert (alert["job"], alert["change"]) == (bad, pytest.approx(1))
    assert [client.alert(alert["id"])] == client.alerts_of(bad)["alerts"] == [alert]
    for other in ({"state": "fixed"}, {"kind": "drift"}, {"project": "other"}, {"job": 1}):
        assert list(client.alerts(**other)) == []
    series = alert["changes"][0]["series"]
    assert [step["job"] for step in client.steps(series)["steps"]] == [bad]
    worst = client.compare(bad - 1, bad)["rows"][0]
    assert (worst["metric"], worst["change"]) == ("gpu_time", pytest.approx(1))

    assert client.steps(series)["series"]["pinned"] != history
    client.pin(1)
    client.set_threshold(40, benchmark=worst["benchmark"])
    found = client.steps(series)["series"]
    assert (found["pinned"], found["detectable"]) == (history, pytest.approx(0.4, abs=0.01))
    assert [threshold["percent"] for threshold in client.thresholds()] == [40]
    assert client.set_threshold(None, benchmark=worst["benchmark"]) == []

    assert 'warpwatch_alerts{kind="regression"} 1' in api.http.get("/metrics").text
    with ww.Client(api.url, client.create_token("ada", "report")) as theirs:
        muted = theirs.triage(alert["id"], "muted", note="<b>\0", until=date(2999, 1, 31))
    last = muted["events"][-1]
    assert (last["by"], last["note"]) == ("ada", r"<b>\x00")
    assert (muted["state"], muted["muted_until"]) == ("muted", "2999-01-31T23:59:59+00:00")
    assert 'warpwatch_alerts{kind="regression"} 0' in api.http.get("/metrics").text


def test_the_commands_print_the_same_from_a_server_as_from_its_database(api, history, database_url):
    remote = partial(in_this_process, WARPWATCH_URL=api.url, WARPWATCH_TOKEN=api.tokens["report"])
    assert "--project must come after" in remote("thresholds --project other set 5", status=2)
    for change in ("thresholds set 40", "series pin 1", "alerts mute 1 --until 2999-01-31"):
        remote(change)
    readings = ["alerts --all", "alerts show 1", "series", "series show 1", "thresholds"]
    printed = list(map(remote, readings))
    assert ("muted until 2999-01-31" in printed[0], "40%" in printed[-1]) == (True, True)
    assert [in_this_process(line, WARPWATCH_DB=database_url) for line in readings] == printed


@pytest.mark.parametrize("hours", [-12, 14])
def test_a_mute_until_today_lasts_to_the_end_of_the_users_day(api, history, monkeypatch, hours):
    now = datetime.now(timezone(timedelta(hours=hours))) + timedelta(minutes=1)
    remote = partial(in_this_process, WARPWATCH_URL=api.url, WARPWATCH_TOKEN=api.tokens["report"])
    try:
        monkeypatch.setenv("TZ", f"LOCAL{-hours:+}")  # POSIX counts hours to the west.
        time.tzset()
        printed = remote(f"alerts mute 1 --until {now.date()}")
    finally:
        monkeypatch.undo()
        time.tzset()
    assert printed == f"Alert 1 is muted until {now.date()} 23:59 LOCAL.\n"
    until = datetime.fromisoformat(api.client.alert(1)["muted_until"])
    assert until == now.replace(hour=23, minute=59, second=59, microsecond=0)


REFUSED = [
    ("GET alerts/9", None, 404, "there is no alert 9"),
    ("GET alerts?job=99", None, 404, "no job 99"),
    ("GET alerts?state=opne", None, 422, "state"),
    ("GET jobs/99/alerts", None, 404, "no job 99"),
    ("GET jobs/99/reruns", None, 404, "no job 99"),
    ("GET series/999/steps", None, 404, "no series 999"),
    ("GET comparisons?a=1&b=2&threshold=nan", None, 422, "threshold"),
    ("POST alerts/9/triage", {"state": "fixed"}, 404, "there is no alert 9"),
    ("POST alerts/1/triage", {"state": "mute"}, 422, "or 'muted'"),
    ("POST alerts/1/triage", {"state": "muted"}, 422, "a mute needs a date"),
    ("POST alerts/1/triage", {"state": "muted", "until": "2001-01-01"}, 422, "has passed"),
    ("POST alerts/1/triage", {"state": "muted", "until": 5}, 422, "is not a date"),
    ("POST alerts/1/triage", {"state": "fixed", "by": "eve"}, 422, 'unknown key "by"'),
    ("POST alerts/1/triage", {"state": "fixed", "note": "x" * 2001}, 422, "note"),
    ("POST jobs/99/pin", None, 404, "no job 99"),
    ("PUT thresholds", {}, 422, "percent"),
    ("PUT thresholds", {"percent": 0.01}, 422, "from 0.1 to 10000"),
    ("PUT thresholds", {"percent": 3, "metric": "gpu_tim"}, 422, 'Did you mean "gpu_time"?'),
    ("PUT thresholds", {"percent": None}, 404, "no threshold is set"),
]


def test_bad_requests_are_refused_with_the_cause_and_change_nothing(api, history):
    before = api.client.alert(1)
    for route, body, status, cause in REFUSED:
        answer = api(*route.split(), json=body)
        assert (answer.status_code, cause in answer.json()["error"]) == (status, True), answer.text
    queued = api.client.submit({"benchmarks": ["builtin:smoke"]})["id"]
    with pytest.raises(ww.ClientError, match="is not finished") as caught:
        api.client.pin(queued)
    assert caught.value.status == 409
    assert (api.client.alert(1), api.client.thresholds()) == (before, [])
