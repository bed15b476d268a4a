"""Packages, controls, A against B and bisection, on one real server."""

import json

import pytest
from notification_servers import Webhook
from processes import DISPATCHER, Daemon, Repository, wait_for
from wheels import Wheels

import warpwatch as ww

BENCH = """
import os, time, warpwatch as ww, naps

@ww.benchmark(modes=["eager"])
def nap():
    {}
    seconds = naps.SECONDS * {} * float(os.environ.get("TIMES", 1))
    return lambda: time.sleep(seconds)
"""


def bench(times=1, line=""):
    return {"bench.py": BENCH.format(line, times)}


@pytest.fixture(scope="module")
def hook():
    with Webhook() as found:
        yield found


@pytest.fixture(scope="module")
def server(tmp_path_factory, hook):
    folder = tmp_path_factory.mktemp("server")
    with Daemon(folder, "serve", "--port", "0", WARPWATCH_NOTIFY=hook.url) as found:
        yield found


@pytest.fixture(scope="module")
def client(server):
    with server.client() as found:
        yield found


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    return Wheels(tmp_path_factory.mktemp("index") / "wheels")


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "kernels")


def done(client, job):
    job = client.wait(job["id"], timeout=250)
    assert job["status"] == "done", job["reason"]
    return job


@pytest.mark.long
def test_new_packages_are_told_from_new_code_and_their_versions_searched(
    client, wheels, repository
):
    wheels.publish("naps", "1", "SECONDS = 0.002")
    variants = {
        "next": {"pip": [*wheels.options, "naps"]},
        "gone": {"pip": [*wheels.options, "gone"]},
    }
    spec = {"benchmarks": "bench.py", "source": {"git": repository.url}, "project": "packages"}
    spec |= {"variants": variants, "bisect": True}
    repository.commit(bench())
    first = done(client, client.submit(spec))
    built, unbuilt = client.results(first["id"], details=True)
    assert first["packages"] == {"next": [*wheels.options, "--no-deps", "naps==1"]}
    assert client.environment(built["environment"])["facts"]["packages"] == {"naps": "1"}
    assert (built["status"], unbuilt["status"]) == ("ok", "error") and "gone" in unbuilt["log"]

    wheels.publish("naps", "2", "raise ImportError('a bad release')")
    wheels.publish("naps", "3", "SECONDS = 0.01")
    repository.commit(bench(line="pass"))
    second = done(client, client.submit(spec))
    (alert,) = client.alerts_of(second["id"])["alerts"]
    control = alert["explanation"]["control"]
    assert (control["job"], control["blame"]) == (first["id"], "packages")
    assert control["code_alone"] < 1 < control["variant_alone"]
    assert (
        alert["cause"] == "package naps: 1 → 3" and "naps==3" in alert["explanation"]["reproduce"]
    )
    assert done(client, client.rerun(first["id"]))["packages"] == first["packages"]

    job = client.bisect(spec, package="naps", versions=["1", "2", "3"], only_variants="next")
    found = client.bisection(done(client, job)["id"])
    assert (found["outcome"], found["good"], found["bad"]) == ("range", "naps==1", "naps==3")
    assert "a bad release" in found["probes"][1]["reason"]
    assert client.alert(alert["id"])["explanation"]["bisection"] is None


def test_a_schedule_bisects_by_itself_through_a_restart(server, client, hook, repository):
    good = repository.commit(bench() | {".gitignore": "naps.py", "naps.py": "SECONDS = 0.002"})
    keys = {"bisect": True, "include": repository.folder / "naps.py"}  # No commit has that file.
    client.set_schedule("nightly", "0 0 29 2 *", repository.folder / "bench.py", **keys)
    done(client, client.fire_schedule("nightly"))
    shas = [repository.commit(bench(1 if n < 5 else 5) | {"news": str(n)}) for n in range(12)]
    client.set_schedule("nightly", "0 0 29 2 *", repository.folder / "bench.py", **keys)
    night = done(client, client.fire_schedule("nightly"))
    (alert,) = client.alerts_of(night["id"])["alerts"]
    assert alert["explanation"]["control"]["blame"] == "code"

    def bisection():
        return client.alert(alert["id"])["explanation"]["bisection"] or {"probes": []}

    wait_for(lambda: len(bisection()["probes"]) > 2)
    server.child(DISPATCHER).kill()
    job = client.bisect_alert(alert["id"])
    assert (job["id"], job["submitted_by"], job["commit"]) == (
        bisection()["job"],
        "warpwatch",
        good,
    )
    done(client, job)
    assert job["id"] in [event["job"] for event in server.events("job resumed")]
    assert (bisection()["culprit"], bisection()["good"]) == (shas[5], shas[4])
    assert client.alert(alert["id"])["cause"] == f'commit {shas[5][:10]}, "change 7", by Tester'
    wait_for(lambda: any("has been bisected" in str(sent) for sent in hook.bodies))
    tracked = client.points(alert["changes"][0]["series"], purpose="tracked")
    assert len(list(tracked)) == 2


def test_a_failure_is_bisected_over_a_commit_that_does_not_build(client, repository):
    steps = [{}, {"build": "false"}, {"build": "true"}, bench(line="1 / 0"), {"news": ""}]
    steps[0] = bench() | {"naps.py": "SECONDS = 0.001", "build": "true"}
    shas = [repository.commit(files) for files in steps]
    job = client.bisect(repository.folder / "bench.py", good=shas[0], bad="main", build="sh build")
    found = client.bisection(done(client, job)["id"])
    assert found["culprit"] == shas[3] and "ZeroDivisionError" in found["cells"][0]["reason"]

    job = client.bisect(repository.folder / "bench.py", good=shas[3], bad="main", priority="low")
    assert job["priority"] == "low"
    assert "no cell runs at the good end" in client.wait(job["id"])["reason"]
    assert "no cell runs at the good end" in client.bisection(job["id"])["summary"]
    with pytest.raises(ww.ClientError, match="Submit that again"):
        client.rerun(job["id"])


def test_refs_and_variants_are_measured_in_turn(server, client, repository):
    extra = "\n@ww.benchmark(modes=['eager'])\ndef dropped():\n    return int\n"
    repository.commit({"bench.py": bench()["bench.py"] + extra, "naps.py": "SECONDS = 0.002"})
    repository.commit(bench(3) | {"naps.py": "SECONDS = 0.002\nNEW = int"})
    new = "import warpwatch as ww\nfrom naps import NEW\n@ww.benchmark(modes=['eager'])\n"
    (repository.folder / "new.py").write_text(new + "def new():\n    return NEW\n")
    spec = {"benchmarks": "bench.py", "variants": {"slow": {"env": {"TIMES": "4"}}, "default": {}}}
    (repository.folder / "job.json").write_text(json.dumps(spec))

    def compare(*words, status):
        line = ("compare", *words[:2], repository.folder / words[2], "--threshold", "50")
        line += ("--priority", "high")
        return server.command.json(*line, status=status, WARPWATCH_URL=client.url)

    found = compare("HEAD~1", ".", ".", status=1)
    assert [(row["benchmark"], row["outcome"]) for row in found["rows"]] == [
        ("nap", "worse"),
        ("dropped", "missing"),
        ("new", "new"),
    ]
    assert found["rows"][0]["rounds"] >= 4 and client.compare(found["b"]["job"]) == found
    b = client.job(found["b"]["job"])
    assert (b["purpose"], b["verdict"], b["against"]) == ("ad hoc", "fail", found["a"]["job"])
    assert b["priority"] == client.job(b["against"])["priority"] == "high"

    found = compare("slow", "default", "job.json", status=0)
    assert (found["a"]["variant"], found["rows"][0]["outcome"]) == ("slow", "better")
    job = client.submit_comparison("main", "main", repository.folder / "bench.py", threshold=50)
    assert client.compare(done(client, job)["id"])["counts"]["same"] == 1
