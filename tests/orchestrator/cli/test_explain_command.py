"""From a commit to its explanation, through Ray. The benchmark replays results from a GPU."""

import os

import pytest
from planted_slowdowns import RESULTS, install_mock_ncu
from processes import Command, Repository

BENCH = """
import json, os, pathlib
import warpwatch as ww
from warpwatch.model.json_encoding import decode
from warpwatch.model.result import Result
from warpwatch.runner.cell_runner import CellRunner

SIDE = {side}

def replay(runner, position, set_up, repeatable):
    name = runner._batch.cells[position].params["name"]
    recorded = json.loads(pathlib.Path("{results}").read_text())[name]
    return decode(Result, recorded[SIDE if name == "bank_conflicts" else 0])

CellRunner.measure = replay

@ww.benchmark(axes={{"name": ["bank_conflicts", "other_data", "other_argument"]}}, modes=["eager"])
def planted(name):
    return lambda: pathlib.Path(os.environ["SIDE"]).write_text(["before", "after"][SIDE])
"""
CAUSE = "`transpose` went from 47.8 µs to 94.7 µs and its code changed: its shared memory"


@pytest.fixture(scope="module")
def warpwatch(tmp_path_factory):
    """Its store has a run of one commit, and a run of the next that raised alert 1."""
    folder = tmp_path_factory.mktemp("explain")
    install_mock_ncu(folder / "bin")
    repository, command = Repository(folder / "kernels"), Command(folder)
    command.folder = repository.folder
    command.environ["PATH"] = f"{folder / 'bin'}:{os.environ['PATH']}"
    for side in (0, 1):
        repository.commit({"bench.py": BENCH.format(side=side, results=RESULTS)})
        command.output = command("run", "bench.py", status=side).stdout
    return command


def test_a_confirmed_alert_has_counters_from_both_commits_and_offers_their_reports(warpwatch):
    assert f"{CAUSE} bank conflicts went from 92,253 to 16,472,916" in warpwatch.output
    arguments = (warpwatch.folder.parent / "bin" / "arguments").read_text()
    assert "--clock-control none" in arguments and "regex:transpose " in arguments

    folder = warpwatch.folder.parent / "reports"
    text = warpwatch("explain", "1", "--reports", str(folder)).stdout
    assert "+IMAD R, R, 0x80, R" in text and "short scoreboard stalls (ncu)" in text
    assert [path.read_text() for path in sorted(folder.iterdir())] == ["after", "before"]


def test_changed_only_spends_rounds_on_the_changed_kernel_and_explains_it(warpwatch):
    report = str(warpwatch.folder.parent / "report.json")
    line = ("compare", "HEAD~1", "HEAD", "bench.py", "--changed-only", "--report", report)
    comment = warpwatch(*line, "--format", "markdown", status=1).stdout
    assert CAUSE.replace("`", "") in comment and "<details>" not in comment
    rows = warpwatch.json("compare", status=1)["rows"]
    found = {
        r["params"]["name"]: (r["outcome"], r["rounds"]) for r in rows if r["metric"] == "gpu_time"
    }
    assert found.pop("bank_conflicts")[0] == "worse"
    assert found == {"other_data": ("same code", 1), "other_argument": ("same code", 0)}
