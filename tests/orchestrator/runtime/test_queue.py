"""The order in which a real server with one worker runs jobs, and what waiting jobs are told."""

import pytest
from processes import Daemon, Gates, Repository, free_port, in_this_process, wait_for

from warpwatch_workers.worker.device_lock import DeviceLock

INTERRUPTS_BLOCKS_AT_ONCE = """
import importlib.abc, sys

class Finder(importlib.abc.MetaPathFinder):
    def find_spec(self, name, *_):
        if name == "warpwatch_orchestrator.dispatch.intake":  # So that a test need not wait.
            sys.modules["warpwatch_orchestrator.dispatch.assignment"]._BLOCK_GRACE_SECONDS = 0

sys.meta_path.insert(0, Finder())
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    (site := folder / "site").mkdir()
    (site / "sitecustomize.py").write_text(INTERRUPTS_BLOCKS_AT_ONCE)
    variables = {"PYTHONPATH": str(site), "WARPWATCH_NODE_NAME": "queue"}
    with Daemon(folder, "serve", "--port", free_port(), **variables) as server:
        yield server


@pytest.fixture
def client(server):
    with server.client_that_cancels_its_jobs() as client:
        yield client


def test_an_interactive_job_gets_ahead_of_a_running_nightly(client, tmp_path):
    nightly, quick = Gates(tmp_path, 4, shut=[2]), Gates(tmp_path, 2)
    client.set_schedule("nightly", "@monthly", nightly.spec())
    slow = client.fire_schedule("nightly")["id"]
    nightly.reached(2)
    wait_for(lambda: next(client.workers())["doing"] == "gated n=2 eager")
    quick.assert_each_has_one_result(client, client.submit(quick.spec())["id"])
    assert client.job(slow)["status"] == "running"
    nightly.open(2)
    nightly.assert_each_has_one_result(client, slow)
    assert len(nightly.tries(1)) == 1


def test_waiting_jobs_show_their_places_and_a_device_that_is_held(server, client, tmp_path):
    def waiting(job):
        return wait_for(lambda: (found := client.job(job))["waiting"] and found)

    model = wait_for(lambda: next(client.workers(status="idle"), None))["device"]
    lock, spec = DeviceLock("queue-cpu-0"), Gates(tmp_path, 1).spec
    wait_for(lock.try_acquire)
    try:
        first = client.submit(spec(project="busy"))["id"]
        held = f"Waiting for {model}, which another warpwatch on its host is using."
        wait_for(lambda: client.job(first)["waiting"] == held)
        second, third = (client.submit(spec(project="busy"))["id"] for _ in range(2))
        other = client.submit(spec(project="other"))["id"]
        assert waiting(other)["waiting"].endswith("while another warpwatch is using the device.")
        assert waiting(other)["queue_position"] < waiting(third)["queue_position"] == 4
        variables = {"WARPWATCH_HOME": str(server.home)}
        for command in ("jobs", f"jobs show {first}"):
            said = " ".join(in_this_process(command, **variables).split())
            assert f"number 1 in the queue. {held}" in said
        assert client.cancel(third)["waiting"] is None
    finally:
        lock.release()
    ended = [client.wait(job, timeout=60) for job in (first, other, second)]
    assert {(j["status"], j["waiting"], j["queue_position"]) for j in ended} == {
        ("done", None, None)
    }


LOGS_ITS_ARM = """
import os, time, warpwatch as ww

@ww.benchmark(modes=["eager"])
def logged():
    with open({log!r}, "a+") as log:
        print({arm!r}, end="", file=log)
        number = log.tell()
    while os.path.exists({log!r} + str(number)):
        time.sleep(0.02)
    return lambda: time.sleep(0.002)
"""


def test_other_jobs_run_between_rounds_and_never_split_one(client, tmp_path):
    (log := tmp_path / "log").touch()

    def spec(arm):
        files = {"b.py": LOGS_ITS_ARM.format(log=str(log), arm=arm)}
        return {"benchmarks": ["b.py"], "files": files, "confirm_seconds": 0}

    for number in (3, 7):  # These calls block.
        (tmp_path / f"log{number}").touch()
    sides = {"a": spec("a"), "b": spec("b"), "threshold": 1000}
    comparison = client._queue_job("comparisons", sides)["id"]
    wait_for(lambda: log.read_text() == "aba")
    equal = client.submit(spec("="), project="equal")["id"]
    wait_for(lambda: client.job(equal)["queue_position"] == 1)
    (tmp_path / "log3").unlink()
    wait_for(lambda: len(log.read_text()) == 7)
    client.submit(spec("!"), priority="high")
    assert client.wait(comparison, timeout=60)["verdict"] == "pass"
    # The first runs, a round, the other project, a round that is interrupted, and that one again.
    assert log.read_text().startswith("ab" + "ab" + "=" + "ba" + "!" + "ba" + "ab")
    assert client.compare(comparison)["rows"][0]["rounds"] == log.read_text().count("a") - 2


def test_slow_builds_and_a_less_urgent_import_hold_no_job_up(client, tmp_path):
    (repository := Repository(tmp_path / "kernels")).commit({"b.py": ""})
    for n in range(3):
        client.submit(
            {"benchmarks": ["b.py"], "source": {"git": repository.url, "build": f"sleep 90{n}"}}
        )
    hanging = {"benchmarks": ["a.py"], "files": {"a.py": "import time; time.sleep(900)"}}
    slow = client.submit(hanging, priority="low")["id"]
    wait_for(lambda: next(client.workers())["job"] == slow)
    gates = Gates(tmp_path, 2)
    gates.assert_each_has_one_result(client, client.submit(gates.spec())["id"])
    assert client.job(slow)["status"] == "queued"
