"""Alerts under plain `warpwatch run`. The benchmarks sleep, so changes are large and steady."""

import getpass
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from notification_servers import Webhook
from processes import Command, Repository, in_this_process

PLAIN, ODD = "plain", "it's odd, $HOME"
BENCH = """
import os, time, warpwatch as ww
from pauses import PAUSES

@ww.benchmark(axes={"kind": list(PAUSES)}, modes=["eager"])
def naps(kind):
    print(os.getpid())
    return lambda: time.sleep(PAUSES[kind])
"""
QUICK, SLOW = 0.005, 0.05
DASHBOARD = "https://bench.test"


def pauses(plain, odd):
    return {"pauses.py": f"PAUSES = { ({PLAIN: plain, ODD: odd}) }"}


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """Three runs: all is well; one cell is slower; so is the other, and nothing is re-run."""
    repository = Repository(tmp_path_factory.mktemp("alerts") / "kernels")
    warpwatch = Command(repository.folder)
    ignored = {".gitignore": ".state\n__pycache__"}
    quickly = partial(in_this_process, WARPWATCH_HOME=warpwatch.environ["WARPWATCH_HOME"])
    with Webhook() as hook:
        warpwatch.environ["WARPWATCH_NOTIFY"] = hook.url
        warpwatch.environ["WARPWATCH_DASHBOARD_URL"] = DASHBOARD
        quickly("thresholds set 100% --benchmark nap*")  # Beyond any host's noise.
        good = repository.commit({"bench.py": BENCH} | ignored | pauses(QUICK, QUICK))
        warpwatch("run", "bench.py")
        repository.commit({"README": "a commit that is never measured"})
        bad = repository.commit(pauses(SLOW, QUICK))
        slower = warpwatch.json("run", "bench.py", "--details", status=1)
        digests = hook.received
        repository.commit(pauses(SLOW, SLOW))
        unproved = warpwatch("run", "bench.py", "--confirm-seconds", 0).stdout
        yield SimpleNamespace(**locals())
    assert warpwatch.processes() == []


def test_a_slower_commit_fails_the_run_with_one_alert_that_other_processes_confirmed(story):
    (alert,) = story.slower["alerts"]
    (change,) = alert["changes"]
    assert (alert["kind"], alert["confirmed"], change["params"]) == (
        "regression",
        True,
        {"kind": PLAIN},
    )
    commits = alert["explanation"]["commits"]
    assert (commits["good"], commits["bad"], commits["count"]) == (story.good, story.bad, 2)
    first, reruns = story.slower["results"][0], story.slower["reruns"]
    assert change["reruns"] == [r["metrics"]["wall_time"]["value"] for r in reruns]
    assert len({run["log"] for run in (first, *reruns)}) == 1 + len(reruns) >= 4
    (digest,) = story.digests
    assert alert["summary"] in digest["message"]
    assert f"{DASHBOARD}/alert?id=1" in digest["message"]
    shown = story.quickly("alerts show 1", WARPWATCH_DASHBOARD_URL=DASHBOARD)
    assert f"dashboard {DASHBOARD}/alert?id=1" in shown


def test_without_a_budget_an_alert_is_unconfirmed_and_a_lasting_one_is_not_raised_again(story):
    document = json.loads(story.quickly("results --json"))
    (alert,) = document["alerts"]
    assert (alert["id"], alert["confirmed"], document["reruns"]) == (2, False, [])
    assert [change["params"] for change in alert["changes"]] == [{"kind": ODD}]
    assert "Alert 2, unconfirmed regression" in story.unproved


def test_an_alerts_command_measures_just_its_cell_in_a_shell(story):
    commands = [re.search(r"reproduce +(.*)", story.quickly(f"alerts show {n}"))[1] for n in (1, 2)]
    assert [command.split()[0] for command in commands] == ["warpwatch", "printf"]
    environ = story.warpwatch.environ
    path = f"{Path(sys.executable).parent}{os.pathsep}{environ['PATH']}"

    def follow(command, node):
        variables = environ | {"PATH": path, "WARPWATCH_NODE_NAME": node}
        options = {"shell": True, "cwd": story.repository.folder, "env": variables}
        return json.loads(subprocess.check_output(f"{command} --json", **options))

    with ThreadPoolExecutor() as pool:  # On nodes of their own, or they would take turns.
        documents = list(pool.map(follow, commands, ["reproducing-1", "reproducing-2"]))
    for document, kind in zip(documents, (PLAIN, ODD), strict=True):
        (result,) = document["results"]
        assert (result["params"], document["job"]["id"]) == ({"kind": kind}, None)
        assert result["metrics"]["wall_time"]["value"] >= SLOW


def test_triage_says_who_did_it_and_a_mute_takes_an_alert_off_the_list(story):
    quickly = story.quickly
    quickly("alerts acknowledge 1 --note '[red]on it'")
    assert re.search(rf"acknowledged +{getpass.getuser()} +\[red]on it", quickly("alerts show 1"))
    assert re.findall(r"^Alert (\d)", quickly("alerts"), re.MULTILINE) == ["2", "1"]
    assert '--until: "friday" is not a date' in quickly("alerts mute 2 --until friday", status=2)
    assert quickly("alerts mute 2 --until 2999-01-31") == (
        f"Alert 2 is muted until 2999-01-31 23:59 {datetime(2999, 1, 31).astimezone():%Z}.\n"
    )
    assert re.findall(r"^Alert (\d)", quickly("alerts"), re.MULTILINE) == ["1"]
    assert "No open alert" in quickly("alerts --state open")


def test_a_series_shows_its_new_baseline_and_what_its_threshold_lets_it_detect(story):
    found = json.loads(story.quickly("series --metric wall_time --json"))["series"]
    by_kind = {series["params"]["kind"]: series for series in found}
    assert by_kind[ODD]["baseline"] < SLOW <= by_kind[PLAIN]["baseline"]
    assert by_kind[PLAIN]["detectable"] >= 1
    assert re.search(r"default +nap\* +both times +100%", story.quickly("thresholds"))
