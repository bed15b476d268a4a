"""Which GPUs of a shared cluster the dispatcher holds, and which it asks the autoscaler for."""

import pytest

from warpwatch_orchestrator.dispatch.worker_demand import Demand, Workload, demand_of
from warpwatch_workers.cluster.reservations import GpuRequest
from warpwatch_workers.cluster.shared_cluster import accelerator_type_in


def used_by(cluster, name):
    return {gpu for ran in cluster.cells_of(name) for gpu in ran.devices}


def test_gpus_are_held_only_while_there_is_work_and_for_the_idle_period(cluster_of):
    cluster = cluster_of({"a": ("H100", 4), "b": ("L4", 1)})
    cluster.run(10)
    assert cluster.reservations == cluster.actors == []
    cluster.submit("job", 200)
    cluster.run()
    assert used_by(cluster, "job") == cluster.reserved == {"a0", "a1", "a2", "a3"}
    cluster.run(7)
    assert cluster.reservations == cluster.actors == []


def test_a_small_job_takes_one_gpu_and_a_larger_one_fills_a_node_first(cluster_of):
    cluster = cluster_of({"a": ("H100", 8), "b": ("H100", 8)})
    cluster.submit("small", 5)
    cluster.run()
    cluster.submit("larger", 30)
    cluster.run()
    assert used_by(cluster, "small") == {"a0"}
    assert {"a0", "a1", "a2"} <= used_by(cluster, "larger") < {f"a{n}" for n in range(8)}


def test_a_gpu_that_another_job_holds_is_used_only_once_it_is_free(cluster_of):
    cluster = cluster_of({"a": ("H100", 2)})
    cluster.taken = {"a0", "a1"}
    cluster.submit("job", 100)
    cluster.run(20)
    assert (cluster.ran, cluster.open_requests) == ([], [GpuRequest(accelerator="H100")])
    assert "another Ray job" in cluster.dispatcher.allocator.place_of(["H100"]).waiting
    cluster.taken = {"a0"}
    cluster.run()
    assert (used_by(cluster, "job"), cluster.open_requests) == ({"a1"}, [])


def test_more_nodes_are_asked_for_only_when_a_job_has_shown_that_it_is_long(cluster_of):
    cluster = cluster_of({"a": ("H100", 1)}, can_grow=True)
    cluster.submit("job", 1100)
    cluster.run(20)
    assert cluster.open_requests == []
    cluster.run(100)
    assert cluster.open_requests == [GpuRequest(accelerator="H100")] * 2
    cluster.nodes["b"] = ("H100", 8)
    cluster.run(10)
    assert (len(used_by(cluster, "job")), cluster.open_requests) == (9, [])


def test_the_limit_holds_and_a_model_with_no_gpu_gets_one_from_another(cluster_of):
    cluster = cluster_of({"a": ("H100", 8), "b": ("L4", 2)}, max_gpus=3)
    cluster.submit("long", 600)
    cluster.run(20)
    assert len(cluster.reserved) == 3
    cluster.run(until=cluster.submit("other", 5, model="L4"))
    assert len(cluster.cells_of("long")) < 150
    cluster.run(20)
    assert {gpu[0] for gpu in cluster.reserved} == {"a"} and len(cluster.reserved) == 3


def test_a_drained_gpu_that_ray_grants_is_passed_over_and_then_released(cluster_of):
    cluster = cluster_of({"a": ("H100", 2)})
    cluster.dispatcher.held_devices.add("a0")
    cluster.submit("job", 9)
    cluster.run(9)
    assert used_by(cluster, "job") == cluster.reserved == {"a1"}


def test_a_released_gpu_whose_worker_once_failed_to_start_is_tried_again(cluster_of):
    cluster = cluster_of({"a": ("H100", 2)})
    cluster.run(1)
    first, _ = cluster.dispatcher.workers.values()
    first.stop("it could not start")
    cluster.submit("job", 100)
    cluster.run()
    assert used_by(cluster, "job") == {"a0", "a1"}


def test_a_gpu_whose_reservation_is_lost_is_not_used_again(cluster_of):
    cluster = cluster_of({"a": ("H100", 1)})
    cluster.submit("job", 9)
    cluster.run(6)
    cluster.reservations[0].is_lost, cluster.taken = True, {"a0"}
    cluster.run(9)
    assert cluster.actors == [] and 0 < len(cluster.ran) < 9
    cluster.taken = set()
    cluster.run()
    assert {ran.n for ran in cluster.ran} == set(range(9))


def test_cells_of_a_node_that_leaves_run_on_the_next_one(cluster_of):
    cluster = cluster_of({"a": ("H100", 1)}, can_grow=True)
    cluster.submit("job", 9)
    cluster.run(7)
    cluster.remove_node("a")
    cluster.run(5)
    assert "a node with H100" in cluster.dispatcher.allocator.place_of(["H100"]).waiting
    cluster.nodes["b"] = ("H100", 1)
    cluster.run()
    assert {ran.n for ran in cluster.ran} == set(range(9)) and used_by(cluster, "job") == {
        "a0",
        "b0",
    }


@pytest.mark.parametrize(
    ("workloads", "expected"),
    [
        ([], Demand(0, 0)),
        ([Workload()], Demand(1, 1)),
        ([Workload()] * 20, Demand(20, 4)),
        ([Workload(3000, 3000, 0)], Demand(300, 1)),
        ([Workload(3000, 180_000, 60)], Demand(3000, 2)),  # Only its first cell was slow.
        ([Workload(3000, 3000, 1000)], Demand(300, 10)),
        ([Workload(1, 9000, 9000)], Demand(1, 1)),
    ],
)
def test_demand(workloads, expected):
    assert demand_of(workloads) == expected


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        ("h100", "H100"),
        ("NVIDIA A100-SXM4-80GB", "A100"),
        ("NVIDIA L40S", "L40S"),
        ("rtx pro 6000", "RTX-PRO-6000"),
        ("NVIDIA GB200", "GB200"),
        ("H10", None),
    ],
)
def test_a_devices_name_gives_rays_accelerator_type(device, expected):
    assert accelerator_type_in(device) == expected


def test_a_worker_that_began_alone_does_not_keep_its_large_claim(cluster_of):
    cluster = cluster_of({"a": ("H100", 1)})
    cluster.submit("nightly", cells=1100)
    cluster.run(seconds=20)
    cluster.nodes["b"] = ("H100", 3)
    cluster.run()
    assert len(cluster.ran) == 1100
    assert cluster.now < 1100 / 4 + 60
