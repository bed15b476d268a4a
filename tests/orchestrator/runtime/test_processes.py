"""What a job does with processes and sockets, when all goes well and when it does not."""

import ipaddress
import json
import os
import signal
import subprocess
import sys
from collections import defaultdict

import psutil
import pytest
from processes import is_alive, wait_for

STALLS = """
    import subprocess

    @ww.benchmark(axes={"n": range(5)}, modes=["eager"])
    def stalls(n):
        if n == 3:
            subprocess.Popen(["sleep", "600"], start_new_session=True)
            open("stalled", "w").close()
            while not os.path.exists("go on"):
                time.sleep(0.05)
        return int
"""


@pytest.fixture
def stalled(warpwatch, write):
    """A job that has finished three cells and is stuck in the fourth."""
    process = warpwatch.start("run", write("stalls.py", STALLS), "--json")
    wait_for((warpwatch.folder / "stalled").exists)
    family = psutil.Process(process.pid).children(recursive=True)
    yield process, family
    wait_for(lambda: not any(map(is_alive, family)), seconds=30)


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)]
)
def test_an_interrupt_keeps_what_was_measured_and_leaves_no_process(
    warpwatch, stalled, send, number
):
    process, family = stalled
    send(process.pid, number)
    stdout, stderr = process.communicate(timeout=60)
    document = json.loads(stdout)
    assert (process.returncode, document["job"]["status"]) == (130, "cancelled")
    assert [result["params"]["n"] for result in document["results"]] == [0, 1, 2]
    assert "Traceback" not in stderr
    assert list(filter(is_alive, family)) == []
    assert warpwatch.json("results") == document


def test_a_killed_command_leaves_its_results_and_a_failed_job(warpwatch, stalled):
    wait_for(lambda: len(warpwatch.json("results")["results"]) == 3)
    assert warpwatch.json("results")["job"]["status"] == "running"
    (head,) = (member for member in stalled[1] if member.name() == "gcs_server")
    rays_folder = head.environ()["HOME"]
    stalled[0].kill()
    stalled[0].wait()
    wait_for(lambda: not os.path.exists(rays_folder))
    document = warpwatch.json("results")
    assert (document["job"]["status"], len(document["results"])) == ("failed", 3)


def test_ray_stays_on_loopback_and_a_killed_actor_costs_no_cell(warpwatch, stalled):
    process, family = stalled
    sockets = [
        s for member in [psutil.Process(process.pid), *family] for s in member.net_connections()
    ]
    addresses = {
        ipaddress.ip_address(end.ip.removeprefix("::ffff:"))
        for s in sockets
        for end in (s.laddr, s.raddr)
        if end
    }
    assert addresses
    assert all(address.is_loopback for address in addresses)
    (head,) = (member for member in family if member.name() == "gcs_server")
    assert os.path.exists(os.path.join(head.environ()["HOME"], "ray_bootstrap_config.yaml"))
    scripts = {os.path.basename(word) for member in family for word in member.cmdline()}
    assert "janitor.py" in scripts and not scripts & {
        "dashboard.py",
        "log_monitor.py",
        "monitor.py",
    }
    assert not scripts & {"ray::DashboardAgent", "ray::RuntimeEnvAgent"}

    (actor,) = (member for member in family if member.name().startswith("ray::Worker"))
    actor.kill()
    (warpwatch.folder / "go on").touch()
    results = json.loads(process.communicate(timeout=120)[0])["results"]
    assert [(r["params"]["n"], r["status"]) for r in results] == [(n, "ok") for n in range(5)]


def test_a_cell_that_kills_its_worker_is_found_and_the_rest_run(warpwatch, write):
    source = """
        import psutil

        @ww.benchmark(axes={"kills": [True, False]}, modes=["eager"])
        def cell(kills):
            if kills:
                command = next(p for p in psutil.Process().parents() if "run" in p.cmdline())
                for process in command.children(recursive=True):
                    if process.name().startswith("ray::Worker"):
                        process.kill()
                time.sleep(60)
            return int
    """
    results = warpwatch.json("run", write("kills.py", source), status=1)["results"]
    assert [(r["status"], r["reason"]) for r in results] == [
        ("crashed", "its worker died each time it ran"),
        ("ok", None),
    ]


def test_several_workers_share_one_matrix_and_keep_each_shape_together(warpwatch, write):
    source = """
        @ww.benchmark(axes={"provider": ["a", "b"], "n": range(8)}, modes=["eager"])
        def cell(provider, n):
            print(os.getppid())
            return int
    """
    document = warpwatch.json(
        "run", write("shared.py", source), "--details", WARPWATCH_CPU_WORKERS="2"
    )
    runners = defaultdict(list)
    for result in document["results"]:
        runners[result["params"]["n"]].append(result["log"])
    assert [(len(logs), len(set(logs))) for logs in runners.values()] == [(2, 1)] * 8
    assert len({logs[0] for logs in runners.values()}) == 2


OTHER_RAY = """
import contextlib, os, sys
from warpwatch_workers.cluster import ray_internals
from warpwatch_workers.cluster.embedded_ray import embedded_ray

ray_internals.without_agents = contextlib.nullcontext  # Other people's clusters have them.
with embedded_ray(1):
    import ray

    print(ray.get_runtime_context().gcs_address, os.environ["RAY_AUTH_TOKEN"], flush=True)
    for _ in sys.stdin:
        print(ray.get(ray.remote(lambda: len(ray._private.state.jobs())).remote()), flush=True)
"""


def test_another_ray_is_left_alone_unless_it_is_named_as_the_cluster(warpwatch, write):
    source = write("one.py", "@ww.benchmark(modes=['eager'])\ndef one():\n    return int")
    with subprocess.Popen(
        [sys.executable, "-c", OTHER_RAY], stdin=-1, stdout=-1, text=True
    ) as other:

        def its_drivers():
            print(file=other.stdin, flush=True)
            return int(other.stdout.readline())

        address, token = other.stdout.readline().split()
        assert warpwatch.json("run", source, RAY_ADDRESS=address)["job"]["status"] == "done"
        assert its_drivers() == 1
        access = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": token,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        again = warpwatch.json("run", source, "--no-store", WARPWATCH_RAY=address, **access)
        assert again["results"][0]["status"] == "ok"
        assert its_drivers() == 2
