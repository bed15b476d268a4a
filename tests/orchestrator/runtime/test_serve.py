"""`warpwatch serve` with no settings but a folder, used as a team would use it."""

import json
import signal
import stat
import sys
import sysconfig
import venv
from datetime import datetime

import pytest
from processes import (
    DISPATCHER,
    Daemon,
    Gates,
    Repository,
    free_port,
    in_this_process,
    is_alive,
    wait_for,
)

BREAKS_WITH_A_FILE = """
import importlib.abc, importlib.util, os, sys

class Finder(importlib.abc.MetaPathFinder):
    def find_spec(self, name, *_):
        if name == "warpwatch.runner.measurement_loop":
            import torch
            mm = torch.mm
            torch.mm = lambda *inputs: mm(*inputs) + os.path.exists({flag!r})

sys.meta_path.insert(0, Finder())
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One worker, whose matrix products are wrong while the file `broken` is there."""
    folder = tmp_path_factory.mktemp("server")
    (folder / "site").mkdir()
    (folder / "site/sitecustomize.py").write_text(
        BREAKS_WITH_A_FILE.format(flag=str(folder / "broken"))
    )
    secrets = {
        "WARPWATCH_TOKEN_OF_SLACK": "hunter2",
        "PGPASSWORD": "hunter2",
        "WARPWATCH_NODE_NAME": "serve",
        "WARPWATCH_PRUNE_OLDER_THAN": "2w",
    }
    with Daemon(
        folder, "serve", "--port", free_port(), PYTHONPATH=str(folder / "site"), **secrets
    ) as server:
        yield server


@pytest.fixture
def client(server):
    with server.client_that_cancels_its_jobs() as client:
        yield client


@pytest.fixture
def remote(warpwatch, server, client):
    """The command, on a machine that shares nothing with the server."""
    warpwatch.environ |= {
        "WARPWATCH_URL": client.url,
        "WARPWATCH_TOKEN": (server.home / "token").read_text(),
    }
    return warpwatch


def test_the_first_start_leaves_a_private_token_that_local_commands_find(server, client):
    assert stat.S_IMODE((server.home / "token").stat().st_mode) == 0o600
    listed = server.command.json("jobs", "--limit", "1000")["jobs"]
    assert [job["id"] for job in listed] == [job["id"] for job in client.jobs()]
    secret = server.command("token", "create", "viewer", "--role", "read").stdout
    refused = server.command("submit", "builtin:smoke", status=2, WARPWATCH_TOKEN=secret.strip())
    assert 'needs the role "submit"' in refused.stderr
    assert secret.strip() not in server.log


def test_local_files_travel_with_the_job_and_no_secret_reaches_them(remote, client, write):
    write("mylib/__init__.py", "from .sizes import N")
    write("mylib/sizes.py", "N = 3")
    write("data/word.txt", "hello")
    source = """
        import mylib

        @ww.benchmark(axes={"n": [mylib.N]}, modes=["eager"])
        def travels(n):
            print(open("data/word.txt").read(), os.environ["GIVEN"])
            print([k for k, v in os.environ.items() if "hunter2" in v or k.startswith("RAY_")])
            return int

        @ww.benchmark(modes=["eager"])
        def fails():
            raise ValueError("no")
    """
    write("benchmarks/bench.py", source)
    write("job.yaml", "benchmarks: [benchmarks/]\nvariants: {default: {env: {GIVEN: there}}}")
    document = remote.json("submit", "job.yaml", "--wait", "--details", status=1)
    good, bad = document["results"]
    assert (good["params"], good["log"]) == ({"n": 3}, "hello there\n[]\n")
    assert bad["reason"] == "ValueError: no (at benchmarks/bench.py:13)"
    assert (client.log(good["id"]), client.samples(good["id"])) == (good["log"], good["samples"])
    assert remote.json("results", "--details") == document


def test_a_rerun_needs_none_of_the_files_and_a_broken_file_is_bad_input(remote, write):
    file = write("bench.py", "@ww.benchmark(modes=['eager'])\ndef one():\n    return int")
    job = remote.json("submit", file, "--confirm-seconds", 0)["job"]["id"]
    file.write_text("import warpwatch\ndef (")
    again = remote.json("jobs", "rerun", job, "--wait")
    assert (again["job"]["rerun_of"], again["results"][0]["status"]) == (job, "ok")
    assert "bench.py:2: syntax error" in remote("submit", file, "--wait", status=2).stdout
    assert "syntax error" in remote("jobs", "--status", "failed").stdout


def test_it_prunes_by_itself_if_it_is_told_to(server):
    pruned = wait_for(lambda: server.events("pruned"))[0]
    age = datetime.fromisoformat(pruned["time"]) - datetime.fromisoformat(pruned["before"])
    assert age.days == 14
    said = in_this_process("serve --prune-older-than 12h", status=2)
    assert "--prune-older-than: write an age of at least a day" in said


def test_cancelling_ends_a_cell_or_an_import_that_hangs(remote, client, tmp_path):
    gates = Gates(tmp_path, 3, shut=[1])
    job = client.submit(gates.spec())["id"]
    stuck = gates.reached(1)
    wait_for(lambda: client.job(job)["cells_done"])
    assert remote.json("jobs", "cancel", job)["job"]["status"] == "cancelled"
    wait_for(lambda: not is_alive(stuck))
    assert len(remote.json("jobs", "watch", job, status=3)["results"]) == 1

    job = client.submit(
        {"benchmarks": ["a.py"], "files": {"a.py": "import time; time.sleep(900)"}}
    )["id"]
    wait_for(lambda: next(client.workers())["job"] == job)
    client.cancel(job)
    gates.open(1)
    gates.assert_each_has_one_result(client, client.submit(gates.spec())["id"])


def test_an_import_error_that_is_no_valid_text_is_still_told(client):
    job = client.submit({"benchmarks": ["a.py"], "files": {"a.py": r"raise OSError('a\udc80')"}})
    assert client.wait(job["id"], timeout=60)["reason"] == r"a.py:1: OSError: a\udc80"


def test_local_commands_keep_their_server_when_a_second_one_comes_and_goes(server, client):
    wait_for(lambda: list(client.workers()))
    second = server.command.start("serve", "--port", "0", "--no-dashboard")
    assert json.loads(second.stderr.readline())["event"] == "serving"
    second.terminate()
    second.communicate()
    assert server.command.json("workers")["workers"][0]["id"] == "serve-cpu-0"


def test_a_killed_runner_and_a_killed_actor_cost_no_cell(client, tmp_path):
    gates = Gates(tmp_path, 4, shut=[1, 2])
    job = client.submit(gates.spec())["id"]
    gates.reached(1).parent().kill()
    gates.reached(1, times=2)
    gates.open(1)
    gates.reached(2).parent().parent().kill()
    gates.reached(2, times=2)
    gates.open(2)
    gates.assert_each_has_one_result(client, job)


def test_a_drained_worker_takes_nothing_and_a_job_without_one_ends(remote, client, tmp_path):
    gates = Gates(tmp_path, 3, shut=[1])
    job = client.submit(gates.spec())["id"]
    stuck = gates.reached(1)
    remote("workers", "drain", "serve", "--reason", "[red]fan")
    wait_for(lambda: not is_alive(stuck) and next(client.workers())["status"] == "drained")
    assert "by local: [red]fan" in remote("workers").stdout
    gates.open(1)
    hopeless = client.wait(client.submit(gates.spec(worker_timeout=1))["id"], timeout=60)
    assert (hopeless["status"], "(1 drained)" in hopeless["reason"]) == ("failed", True)
    assert ("(1 drained)" in client.job(job)["note"], len(gates.tries(1))) == (True, 1)
    remote("workers", "undrain", "serve-cpu-0")
    gates.assert_each_has_one_result(client, job)


def test_a_device_that_keeps_failing_is_set_aside_and_its_failures_are_not_kept(server, client):
    source = (
        "import torch, warpwatch as ww\n"
        "@ww.benchmark(axes={'n': range(1, 15)}, modes=['eager'])\n"
        "def mm(n):\n"
        "    x = torch.ones(n, n)\n"
        "    return ww.Case(torch.mm, args=(x, x), reference=lambda a, b: a @ b)"
    )
    (broken := server.command.folder / "broken").touch()
    job = client.submit({"benchmarks": ["mm.py"], "files": {"mm.py": source}})["id"]
    worker = wait_for(lambda: next(client.workers(status="set_aside"), None))
    assert "a matrix product came out wrong" in worker["reason"]
    broken.unlink()
    client.undrain(worker["id"])
    job = client.wait(job, timeout=120)
    assert (job["cells_done"], job["cells_failed"]) == (14, 0)


BUILT = """
import built, warpwatch as ww

@ww.benchmark(modes=["eager"])
def uses_the_build():
    print(built.VERSION)
    return int
"""
BUILD = 'cp version.py "$(python -c "import site; print(site.getsitepackages()[0])")/built.py"'


def test_commits_of_a_git_source_take_their_places_in_history(client, tmp_path):
    repository = Repository(tmp_path / "kernels")
    old = repository.commit({"bench/b.py": BUILT, "version.py": "VERSION = 1"})
    new = repository.commit({"version.py": "VERSION = 2"})

    def measure(**source):
        spec = {
            "benchmarks": ["bench"],
            "source": {"git": repository.url, "build": BUILD, **source},
        }
        return finished(client.submit(spec, project="git", confirm_seconds=0))

    def finished(job):
        job = client.wait(job["id"], timeout=120)
        return job, [found["log"] for found in client.results(job["id"], details=True)]

    first, logs = measure()
    assert (first["commit"], first["branch"], first["purpose"], logs) == (
        new,
        "main",
        "tracked",
        ["2\n"],
    )
    assert measure(ref=old[:10])[1] == ["1\n"]
    rebased = repository.commit({"version.py": "VERSION = 3"}, "--amend")
    assert (measure(ref="main")[1], finished(client.rerun(first["id"]))[1]) == (["3\n"], ["2\n"])
    (series,) = client.series(project="git", metric="wall_time")
    assert [p["commit"] for p in client.points(series["id"], purpose="tracked")] == [
        rebased,
        new,
        new,
        old,
    ]
    failed, _ = measure(build="echo no nvcc; exit 7")
    assert (failed["bad_input"], failed["reason"]) == (
        True,
        "on serve: source.build: it failed, exit status 7:\nno nvcc",
    )
    assert 'Did you mean "main"' in measure(ref="mian")[0]["reason"]


def test_a_variant_runs_under_the_interpreter_that_it_names(client, tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    python = str(tmp_path / "other/bin/python")
    next(tmp_path.glob("other/lib/*/site-packages")).joinpath("torch.pth").write_text(
        sysconfig.get_path("purelib")
    )
    source = "import sys, warpwatch as ww\n@ww.benchmark(modes=['eager'])\n"
    source += "def one():\n    print(sys.prefix)\n    return int"
    spec = {"benchmarks": ["b.py"], "files": {"b.py": source}}
    job = client.wait(
        client.submit(spec, variants={"own": {}, "other": {"python": python}})["id"], timeout=120
    )
    assert [r["log"].strip() for r in client.results(job["id"], details=True)] == [
        sys.prefix,
        str(tmp_path / "other"),
    ]
    job = client.wait(
        client.submit(spec, variants={"x": {"python": "/no/python"}})["id"], timeout=120
    )
    assert job["reason"] == 'on serve: python: there is no interpreter "/no/python".'


def test_a_job_outlives_the_private_ray(server, client, tmp_path):
    gates = Gates(tmp_path, 3, shut=[1])
    job = client.submit(gates.spec())["id"]
    gates.reached(1)
    next(process for process in server.family() if process.name() == "raylet").kill()
    gates.reached(1, times=2)
    gates.open(1)
    gates.assert_each_has_one_result(client, job)


def test_a_job_outlives_a_stopped_server_and_a_killed_one(server, client, tmp_path):
    gates = Gates(tmp_path, 5, shut=[1, 3])
    job = client.submit(gates.spec())["id"]
    gates.reached(1)
    family = server.family()
    assert server.stop() == 0
    assert list(filter(is_alive, family)) == []
    gates.open(1)
    server.start()
    gates.reached(3)
    family = server.family()
    server.child(DISPATCHER).kill()
    server.stop(signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, family)))
    gates.open(3)
    server.start()
    gates.assert_each_has_one_result(client, job)  # The client waits for the server.
    assert [len(gates.tries(n)) for n in (0, 4)] == [1, 1]
    assert all("event" in json.loads(line) for line in server.log.splitlines())
