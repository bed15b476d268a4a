"""Which commit is blamed, on one real server. The cells sleep, so changes are large and steady."""

import json
import sys

import pytest
from processes import Daemon, Repository, wait_for

BENCH = """
import time, warpwatch as ww
{}
"""
NAP = """
@ww.benchmark(modes=["eager"])
def {}():
    return lambda: time.sleep({})
"""
# Like pytest's, its filter does not take the names that its results have.
PROGRAM = """
import json, sys
rows = [{"name": "sum", "real_time": float(open("time").read()), "time_unit": "us"}]
others = [{"name": "other", "real_time": 1, "time_unit": "us"}]
json.dump({"context": {}, "benchmarks": others + rows * (not sys.argv[1:])}, sys.stdout)
"""


def bench(**milliseconds):
    naps = (NAP.format(name, time / 1000) for name, time in milliseconds.items())
    return {"bench.py": BENCH.format("".join(naps))}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with Daemon(folder, "serve", "--port", "0") as server, server.client() as found:
        yield found


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "kernels")


@pytest.fixture
def run(client, repository, request):
    """Submits the repository's files as they are. Gives the job and its alerts."""
    project = request.node.name[:50]
    client.set_threshold(50, project=project)  # Beyond any host's noise.

    def run(spec=repository.folder / "bench.py"):
        job = client.wait(client.submit(spec, project=project)["id"], timeout=250)
        assert job["status"] == "done", job["reason"]
        return job, client.alerts_of(job["id"])["alerts"]

    return run


@pytest.mark.long
def test_a_pull_request_is_judged_against_its_merge_base(client, repository, run):
    repository.commit(bench(slowed_on_main=8, sped_up_on_main=128))
    run()
    base = repository.commit(bench(slowed_on_main=40, sped_up_on_main=8))
    repository.git("checkout", "-qb", "feature")

    repository.commit({"README": "Only the docs change."})
    job, alerts = run()
    assert (job["verdict"], alerts) == ("pass", [])
    found = client.compare(job["id"])
    assert (found["verdict"], found["counts"]["same"]) == ("pass", 2)
    assert {row["note"] for row in found["rows"]} == {
        "A is the merge base, measured in rounds with B"
    }

    # Still faster than the last nightly, but four times as slow as its merge base.
    head = repository.commit(bench(slowed_on_main=40, sped_up_on_main=32))
    job, (alert,) = run()
    assert (job["verdict"], alert["kind"]) == ("fail", "regression")
    assert alert["benchmarks"] == ["sped_up_on_main"] and alert["changes"][0]["before"] < 0.02
    commits = alert["explanation"]["commits"]
    assert (commits["good"], commits["bad"], commits["count"]) == (base, head, 2)
    assert alert["explanation"]["control"]["merge_base"] == base


@pytest.mark.long
def test_cells_that_the_culprit_does_not_explain_are_split_off_and_searched(
    client, repository, run
):
    repository.commit(bench(first=6, twin=6, second=6))
    run()
    one = repository.commit(bench(first=60, twin=24, second=6))
    other = repository.commit(bench(first=60, twin=24, second=24))
    _, (alert,) = run()
    assert alert["cells"] == 3

    job = client.wait(client.bisect_alert(alert["id"])["id"], timeout=250)
    found, alert = client.bisection(job["id"]), client.alert(alert["id"])
    assert (found["culprit"], alert["benchmarks"], alert["cells"]) == (one, ["first", "twin"], 2)
    assert "second" not in alert["summary"]

    def split():
        return client.alert(found["split_into"])

    wait_for(lambda: (split()["explanation"]["bisection"] or {}).get("culprit"), 200)
    assert (split()["benchmarks"], split()["state"]) == (["second"], "open")
    assert split()["cause"].startswith(f"commit {other[:10]}")


def test_a_cell_that_narrow_leaves_out_is_measured_again_by_the_whole_command(repository, run):
    command = {"run": f"{sys.executable} program.py", "narrow": "-k {benchmark}"}
    spec = {"commands": {"tests": command}, "source": {"git": repository.url}}
    repository.commit({"program.py": PROGRAM, "time": "10"})
    run(spec)
    repository.commit({"time": json.dumps(30)})
    job, (alert,) = run(spec)
    assert (job["verdict"], alert["changes"][0]["reruns"]) == ("fail", [pytest.approx(30e-6)] * 4)
    assert alert["proof"] == "each value was re-run 4 times, in new processes"
    assert alert["explanation"]["control"]["blame"] == "code"
