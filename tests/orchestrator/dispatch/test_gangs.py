"""How cells that need several GPUs get them."""

import math
import random
from collections import Counter

import pytest

from warpwatch_orchestrator.dispatch.current_work import TURN_SECONDS
from warpwatch_orchestrator.dispatch.gangs import members_with
from warpwatch_workers.cluster.reservations import GpuRequest


def test_a_gang_is_a_fixed_run_of_neighbours_with_its_leader_first():
    assert [members_with(leader, range(6), 4) for leader in (0, 3, 5)] == [
        [0, 1, 2, 3],
        [3, 0, 1, 2],
        [5, 2, 3, 4],
    ]
    assert members_with(1, range(2), 4) == [1, 0]


def test_each_cell_gets_its_number_of_gpus_on_a_node_that_has_so_many(cluster_of):
    cluster = cluster_of({"a": ("H100", 2), "b": ("H100", 8)})
    cluster.submit("job", 6, gpus=[1, 2, 4, 8])
    cluster.run()
    assert Counter(len(ran.devices) for ran in cluster.ran) == {1: 6, 2: 6, 4: 6, 8: 6}


@pytest.mark.parametrize(("node", "limit"), [(4, math.inf), (8, 4)])
def test_a_cell_that_can_never_fit_does_not_wait(cluster_of, node, limit):
    cluster = cluster_of({"a": ("H100", node)}, max_gpus=limit)
    cluster.submit("job", 1, gpus=[4, 8])
    cluster.run()
    assert {ran.gpus: ran.fits for ran in cluster.ran} == {4: True, 8: False} and cluster.now < 20


def test_a_large_cell_asks_for_a_whole_node_and_gives_up_after_the_worker_timeout(cluster_of):
    cluster = cluster_of({"a": ("H100", 1)}, can_grow=True)
    cluster.submit("job", 1, gpus=[4, 8])
    cluster.run(10)
    assert cluster.open_requests == [GpuRequest(4, accelerator="H100")]
    cluster.nodes["b"] = ("H100", 4)
    cluster.run(30)
    assert [(ran.gpus, ran.fits) for ran in cluster.ran] == [(4, True)]
    cluster.run()
    assert not cluster.ran[1].fits and cluster.now > 600


def test_a_large_cell_waits_for_other_ray_jobs_however_long_they_take(cluster_of):
    cluster = cluster_of({"a": ("H100", 4)})
    cluster.taken = {"a3"}
    cluster.submit("job", 1, gpus=[4])
    cluster.run(700)
    assert (cluster.ran, cluster.reserved) == ([], set())
    cluster.taken = set()
    cluster.run()
    assert [ran.fits for ran in cluster.ran] == [True]


@pytest.mark.parametrize(("first", "second"), [(1, 4), (4, 1), (4, 4)])
def test_two_projects_take_turns_whatever_the_size_of_their_cells(cluster_of, first, second):
    cluster = cluster_of({"a": ("H100", 4)})
    cluster.submit("long", 1000 // first, gpus=[first], project=1)
    cluster.run(15)
    cluster.run(until=cluster.submit("short", 4, gpus=[second], project=2))
    assert cluster.now < 15 + 3 * TURN_SECONDS
    assert all(ran.fits for ran in cluster.ran)


@pytest.mark.parametrize(("first", "second"), [(1, 4), (4, 1)])
def test_a_higher_priority_interrupts_at_once(cluster_of, first, second):
    cluster = cluster_of({"a": ("H100", 4)})
    cluster.submit("long", 1000 // first, gpus=[first], priority=0)
    cluster.run(15)
    cluster.run(until=cluster.submit("urgent", 2, gpus=[second], priority=2))
    assert cluster.now < 15 + 12


def test_a_gang_stops_when_a_followers_reservation_is_lost(cluster_of):
    cluster = cluster_of({"a": ("H100", 2)})
    cluster.submit("job", 40, gpus=[2])
    cluster.run(15)
    (follower,) = (worker for worker in cluster.dispatcher.workers.values() if worker.leader)
    (lost,) = (r for r in cluster.reservations if r.granted.gpu_ids == [follower.name])
    lost.is_lost = True
    cluster.taken = cluster.lost = {follower.name}
    cluster.run(2)
    cluster.lost = set()
    before = len(cluster.ran)
    cluster.run(10)
    assert 0 < before == len(cluster.ran)


def test_an_overdue_large_cell_is_not_starved_by_small_urgent_ones(cluster_of):
    cluster = cluster_of({"a": ("H100", 4)})
    cluster.submit("urgent", 600, priority=2)
    cluster.run(15)
    cluster.run(until=cluster.submit("nightly", 2, gpus=[4], priority=0, is_overdue=True))
    assert len(cluster.cells_of("urgent")) < 300


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_jobs_ends_with_every_cell_run_at_its_size(cluster_of, seed):
    draw = random.Random(seed)
    nodes = {"a": ("H100", draw.choice([1, 2, 3, 6])), "b": ("H100", 8), "c": ("H100", 4)}
    cluster = cluster_of(nodes, max_gpus=draw.choice([8, 10, math.inf]))
    expected = set()
    for name in "pqrst":
        sizes, cells = draw.sample([1, 2, 3, 4, 8], draw.randint(1, 3)), draw.randint(1, 12)
        cluster.submit(name, cells, sizes, priority=draw.randrange(3), project=draw.randrange(2))
        expected |= {(name, gpus, n) for gpus in sizes for n in range(cells)}
        cluster.taken = set(draw.sample(cluster.free("b"), len(cluster.free("b")) // 2))
        cluster.dispatcher.held_devices.add(draw.choice(["a0", "b5", "c1"]))
        cluster.run(draw.randint(1, 15))
        cluster.dispatcher.held_devices.clear()
    cluster.taken = set()
    cluster.run()
    assert sorted((r.job, r.gpus, r.n) for r in cluster.ran if r.fits) == sorted(expected)
    cluster.run(10)
    assert cluster.reservations == []
