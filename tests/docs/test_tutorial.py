"""Runs the shell blocks of docs/tutorial.md, in order, as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from folders import ROOT
from processes import Command, Daemon, wait_for

BLOCKS = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.M | re.S)
GIT_USER = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Ada"), ("EMAIL", "ada@example.com"))
}


@pytest.mark.timeout(600)
@pytest.mark.long
def test_the_tutorial_finds_the_slow_commit_and_measures_its_fix(tmp_path):
    environ = Command(tmp_path).environ | GIT_USER
    environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environ["PATH"]])
    project = tmp_path / "warpwatch-tutorial"
    *blocks, last_block = BLOCKS
    for block in blocks:
        done = subprocess.run(
            ["bash", "-e", "-c", block],
            cwd=project if project.exists() else tmp_path,
            env=environ,
            capture_output=True,
            text=True,
        )
        print(block, done.stdout, done.stderr, sep="\n")
        assert done.returncode == (1 if "# exit status 1" in block else 0)

    # The tutorial's port may be taken on the machine that runs the tests.
    with Daemon(tmp_path, *last_block.split()[1:], "--port", "0", dashboard=True) as server:
        with server.client() as client:
            alert = client.alert(1)
            last_results = list(client.results(next(client.jobs())["id"]))
        url = wait_for(lambda: server.events("serving"))[-1]["dashboard"]
        assert httpx.get(url, trust_env=False, timeout=60).is_success
    slow_commit = subprocess.check_output(
        ["git", "rev-parse", ":/Simplify"], cwd=project, text=True
    )
    assert (alert["kind"], alert["confirmed"]) == ("regression", True)
    # Whether the alert is already `fixed` depends on the host's noise.
    slow_time = min(change["after"] for change in alert["changes"])
    assert max(it["metrics"]["wall_time"]["value"] for it in last_results) < slow_time / 3
    assert alert["explanation"]["bisection"]["culprit"] == slow_commit.strip()
