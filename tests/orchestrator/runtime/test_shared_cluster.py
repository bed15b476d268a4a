"""A server on a cluster that has an autoscaler and another Ray job. The tests share the cluster."""

import ipaddress
from contextlib import suppress

import psutil
import pytest
from autoscaling_cluster import AutoscalingCluster
from processes import Daemon, Gates, wait_for

# GPUs in a node, and the most nodes.
GROUPS = {"H100": (2, 1), "L4": (1, 1)}

TWO_RANKS = """
import os, time, torch, warpwatch as ww

@ww.benchmark(gpus=2, modes=["eager"])
def reduce(gpus):
    while not os.path.exists({gate!r}):
        time.sleep(0.02)
    return lambda: torch.distributed.all_reduce(torch.ones(8))
"""


@pytest.fixture(scope="module")
def cluster():
    with AutoscalingCluster(GROUPS, idle_seconds=6) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def server(cluster, tmp_path_factory):
    variables = cluster.variables | {"WARPWATCH_IDLE_SECONDS": "2"}
    with Daemon(tmp_path_factory.mktemp("server"), "serve", "--port", 0, **variables) as server:
        yield server


@pytest.fixture
def client(server):
    with server.client_that_cancels_its_jobs() as client:
        yield client


def waiting(client, job, text):
    wait_for(lambda: text in (client.job(job)["waiting"] or ""))


def test_a_job_starts_its_type_of_node_survives_its_preemption_and_lets_it_go(
    cluster, server, client, tmp_path
):
    wait_for(lambda: not cluster.nodes())
    gates = Gates(tmp_path, 2, shut=[1])
    job = client.submit(gates.spec(devices=["l4"]))["id"]
    waiting(client, job, "Waiting for a node with L4, which Ray has been asked to start.")
    gates.reached(1)
    ((first, group),) = cluster.nodes().items()
    assert group == "L4"

    addresses = set()
    for process in cluster.processes():
        with suppress(psutil.NoSuchProcess):
            addresses |= {e.ip for s in process.net_connections() for e in (s.laddr, s.raddr) if e}
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses)

    cluster.preempt(first)
    gates.reached(1, times=2)
    assert list(cluster.nodes().values()) == ["L4"] and first not in cluster.nodes()
    gates.open(1)
    gates.assert_each_has_one_result(client, job)
    assert server.events("worker lost")[-1]["reason"] == "its node was pre-empted"
    wait_for(lambda: not cluster.nodes())


def test_gpus_are_shared_with_another_ray_job(cluster, client, tmp_path):
    theirs = [cluster.other_job("take", "H100") for _ in range(2)]
    gates = Gates(tmp_path, 8, shut=range(8))
    job = client.submit(gates.spec(devices=["H100"]))["id"]
    waiting(client, job, "Waiting for another Ray job to release NVIDIA H100")
    assert [w["doing"] for w in client.workers(device="H100")] == ["left to other Ray jobs"] * 2

    cluster.other_job("release", theirs[1])
    runner = gates.reached(0).parent()
    assert runner.environ()["CUDA_VISIBLE_DEVICES"] == theirs[1][-1]
    assert wait_for(lambda: [w["id"][-5:] for w in client.workers(status="busy")]) == theirs[1:]
    gates.open(*range(8))
    gates.assert_each_has_one_result(client, job)

    assert cluster.other_job("take", "H100") == theirs[1]  # It waits until the GPU is released.

    cluster.other_job("release", theirs[1])
    files = {"b.py": TWO_RANKS.format(gate=str(tmp_path / "gate"))}
    job = client.submit({"benchmarks": ["b.py"], "files": files, "devices": ["H100"]})["id"]
    waiting(client, job, "Waiting for a node on which 2 of NVIDIA H100 are free.")
    cluster.other_job("release", theirs[0])
    doing = ["reduce gpus=2 eager"] * 2
    wait_for(lambda: [worker["doing"] for worker in client.workers(device="H100")] == doing)
    assert cluster.other_job("free", "GPU") == 0
    (tmp_path / "gate").touch()
    (result,) = client.results(client.wait(job, timeout=60)["id"])
    assert (result["status"], len(result["ranks"])) == ("ok", 2)
