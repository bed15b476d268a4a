"""Whole jobs on a card, through Ray and the store."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
EXAMPLE = Path(__file__).parents[2] / "examples" / "job.yaml"


@pytest.fixture
def warpwatch(tmp_path):
    def warpwatch(*arguments):
        command = [sys.executable, "-m", "warpwatch", *arguments, "--json"]
        environ = os.environ | {"WARPWATCH_DB": f"sqlite:///{tmp_path}/store.db"}
        done = subprocess.run(command, env=environ, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr
        return json.loads(done.stdout)

    return warpwatch


def test_every_cell_is_checked_timed_and_stored_with_its_build(warpwatch):
    document = warpwatch("run", EXAMPLE, "--gpus", "1")
    assert {(r["status"], r["checked"], r["timer"]) for r in document["results"]} == {
        ("ok", True, "cupti")
    }
    assert warpwatch("results") == document
    for facts in document["environments"].values():
        assert [name for name, value in facts.items() if value is None and "git" not in name] == []
        assert "-gencode" in facts["gencode_flags"]
    tuned = [
        r
        for r in document["results"]
        if r["benchmark"] == "rms_norm" and r["params"]["provider"] == "triton"
    ]
    assert {config["kernel"] for r in tuned for config in r["triton_configs"]} == {
        "rms_norm_kernel"
    }
    kernels = {
        r["variant"]: r["kernels"][0]["name"]
        for r in document["results"]
        if r["params"]["provider"] == "torch"
    }
    assert kernels["default"] != kernels["tf32"]


def test_profile_traces_a_graphs_kernels(warpwatch, tmp_path):
    warpwatch(
        "profile",
        "builtin:softmax",
        "--axis",
        "provider=triton",
        "--mode",
        "cudagraph",
        "--trace",
        "t.json",
    )
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert sum(event["name"] == "_softmax" for event in events) == 5


def test_doctor_finds_nothing_wrong_with_an_idle_card(warpwatch):
    assert warpwatch("doctor")["findings"] == []
