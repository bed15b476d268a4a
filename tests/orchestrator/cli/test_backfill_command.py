"""The real command, on real timing noise: locally, and on a server."""

import json
import signal

import pytest
from git_repositories import clone_of
from notification_servers import Webhook
from processes import Daemon, Repository, in_this_process

BENCH = """
import time, warpwatch as ww, naps

@ww.benchmark(modes=["eager"])
def nap():
    return lambda: time.sleep(naps.SECONDS)
"""


def naps(seconds, extra=""):
    return {"naps/__init__.py": f"SECONDS = {seconds}\n{extra}"}


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "kernels")


def test_the_merge_between_two_tags_is_found_though_the_backfill_is_interrupted(
    warpwatch, repository, tmp_path
):
    for number in range(4):
        repository.commit(naps(0.002, "import gone" * (number == 1)) | {"news": str(number)})
        if number < 2:
            repository.git("tag", f"v{number}")
    repository.git("checkout", "-qb", "idea", "@~1")
    repository.commit(naps(0.008))
    repository.git("checkout", "-q", "main")
    repository.git("merge", "-q", "--no-ff", "-m", "Take the idea", "idea")
    merge = repository.git("rev-parse", "HEAD")
    repository.commit({"bench.py": BENCH})
    clone = clone_of(repository, tmp_path / "clone")  # As in CI, only origin has the branch.
    clone.git("checkout", "-q", "--detach")
    clone.git("branch", "-qD", "main")
    warpwatch.folder, refs = clone.folder, clone.git("show-ref", "--head")
    line = ("backfill", "bench.py", "--range", "v0..", "--tags")

    first = warpwatch.start(*line)
    assert any(" again" in said for said in first.stderr)
    first.send_signal(signal.SIGINT)
    printed, said = first.communicate()
    assert first.returncode == 130 and "run the same command again" in said
    assert "skipped  naps/__init__.py:2: No module named 'gone'" in printed

    found = warpwatch.json(*line)
    (step,) = found["steps"]
    assert (step["commit"], step["subject"], step["benchmark"]) == (merge, "Take the idea", "nap")
    assert found["jobs"][0]["trial"] == "search"
    assert (merge, "tracked") in [(job["commit"], job["purpose"]) for job in found["jobs"]]
    again = warpwatch(*line)
    assert f"at {merge[:10]}: Take the idea" in again.stdout and "Ran no job" in again.stdout
    assert "starting workers" not in again.stderr
    assert merge[:10] in warpwatch("series", "show", 1).stdout
    assert (clone.git("show-ref", "--head"), clone.git("status", "-s")) == (refs, "")


@pytest.mark.long
def test_a_server_backfills_a_source_at_low_priority_and_refuses_an_installed_copy(
    repository, tmp_path
):
    shas = [repository.commit({"bench.py": BENCH} | naps(0.008))]
    shas += [repository.commit(naps(0.008) | {"broken": ""})]
    repository.git("rm", "-q", "broken")
    shas += [repository.commit(naps(0.002))]
    installed = tmp_path / "site-packages"
    (installed / "naps").mkdir(parents=True)
    (installed / "naps/__init__.py").write_text("SECONDS = 0.001\n")
    other = Repository(tmp_path / "other")
    other.commit({"src/" + name: text for name, text in naps(0.002).items()})
    other.commit({"bench.py": f"import sys; sys.path.insert(0, '{installed}')\n{BENCH}"})
    (folder := tmp_path / "server").mkdir()
    source = {"git": repository.url, "build": "test ! -e broken"}
    (folder / "job.json").write_text(json.dumps({"benchmarks": "bench.py", "source": source}))
    with (
        Webhook() as hook,
        Daemon(folder, "serve", "--port", "0", WARPWATCH_NOTIFY=hook.url) as server,
        server.client() as client,
    ):
        url = {"WARPWATCH_URL": client.url}
        found = server.command.json("backfill", "job.json", "--range", f"{shas[0]}..main", **url)
        (step,) = found["steps"]
        assert (step["kind"], step["commit"]) == ("improvement", None)
        assert (step["good"], step["bad"]) == (shas[0], shas[2])
        assert "source.build" in found["samples"][1]["skipped_because"]
        assert {job["priority"] for job in found["jobs"]} == {"low"}
        assert (list(client.alerts()), hook.bodies) == ([], [])

        ordinary = client.wait(client.submit(other.folder / "bench.py")["id"])
        line = ("backfill", other.folder / "bench.py", "--range", "HEAD~1..HEAD")
        assert "imported the installed copy" in server.command(*line, status=3, **url).stderr
        assert [result["job"] for result in client.results(project="other")] == [ordinary["id"]]


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("--range main", '--range: "main" is not a range'),
        ("--range HEAD~1...main", "is not a range"),
        ("--range v9..main", 'has no commit "v9"'),
        ("--range main..HEAD~1", "Put the older commit first"),
        ("--range HEAD~1.. --tags", "--tags: HEAD~1.. has no tags"),
        ("--range HEAD~1.. --tags --samples 3", "Give one of them"),
    ],
)
def test_a_bad_range_is_refused(repository, tmp_path, flags, problem):
    repository.commit(naps(0.002))
    repository.commit({"bench.py": BENCH})
    line = f"backfill {repository.folder}/bench.py {flags}"
    assert problem in in_this_process(line, status=2, WARPWATCH_HOME=str(tmp_path / "state"))
