"""The example in the guide to several GPUs, through the commands, with its ranks on the CPU."""

import json
import re
from pathlib import Path

import pytest
from processes import Command, in_this_process

GUIDE = Path(__file__).parents[3] / "docs" / "guides" / "measure-several-gpus.md"
ONE_CELL = ("bench.py", "--axis", "gpus=3", "--axis", "tokens=32", "--mode", "eager")


@pytest.fixture
def command(tmp_path):
    (tmp_path / "bench.py").write_text(
        re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.S)[0]
    )
    return Command(tmp_path)


def test_a_run_stores_and_shows_each_ranks_time(command):
    (result,) = command.json("run", *ONE_CELL)["results"]
    assert (result["status"], result["checked"], result["params"]["gpus"]) == ("ok", True, 3)
    times = [rank["metrics"]["wall_time"] for rank in result["ranks"]]
    assert (len(times), max(times)) == (3, result["metrics"]["wall_time"]["value"])
    shown = in_this_process("results --details", WARPWATCH_HOME=command.environ["WARPWATCH_HOME"])
    assert re.search(r"^ +spread +\d", shown, re.M)
    assert re.findall(r"rank (\d): wall_time \d", shown) == ["0", "1", "2"]


def test_profile_writes_a_trace_for_each_rank(command):
    traces = command.json("profile", *ONE_CELL, "--trace", "t.json")["traces"]
    assert [Path(trace).name for trace in traces] == [f"t.rank{rank}.json" for rank in range(3)]
    for trace in traces:
        events = json.loads(Path(trace).read_text())["traceEvents"]
        assert sum(event["name"] == "gloo:all_reduce" for event in events) == 5


def test_profile_ends_all_ranks_if_one_fails(command):
    source = (command.folder / "bench.py").read_text()
    failing = source.replace(
        "    x = ", "    __import__('time').sleep(600 / (rank - 1) ** 2)\n    x = "
    )
    (command.folder / "bench.py").write_text(failing)
    printed = command("profile", *ONE_CELL, status=3).stderr
    assert "ZeroDivisionError" in printed
    assert "rank 1 ended with status 1" in printed
    assert not command.processes()
