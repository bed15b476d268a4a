"""Which worker does what next. The assignment is pure, so none of this starts Ray."""

import subprocess
import sys
from dataclasses import replace

import pytest
from queue_snapshots import HIGH, LOW, NORMAL, busy, discovering, entry, idle, job

from warpwatch_orchestrator.analysis.fair_share import Shares
from warpwatch_orchestrator.dispatch import assignment
from warpwatch_orchestrator.dispatch.assignment import (
    PrepareNode,
    RunDiscovery,
    RunJob,
    ShareCells,
    StopWork,
    claim_size,
)
from warpwatch_orchestrator.dispatch.snapshots import Snapshot, WorkerSnapshot


def assign(workers, jobs, **shares):
    return assignment.assign(Snapshot(workers, jobs, {"H100": Shares(**shares)}))


def test_the_assignment_does_not_import_ray():
    script = f"import sys, {assignment.__name__}; sys.exit('ray' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_nothing_happens_without_workers_or_without_jobs():
    assert assign([], [job(1)]) == assign([idle("a")], []) == []


def test_the_highest_priority_goes_first_and_then_the_oldest_job():
    jobs = [job(1, LOW), job(3, HIGH), job(2, HIGH)]
    assert assign([idle("a")], jobs) == [RunJob("a", 2, 100)]


def test_a_worker_runs_only_cells_of_its_device_model():
    jobs = [job(1, HIGH, {"A100": 5}), job(2, LOW, {"H100": 7, "A100": 9})]
    workers = [idle("a"), idle("b", "A100"), idle("c", "L4")]
    assert assign(workers, jobs) == [RunJob("a", 2, 7), RunJob("b", 1, 5)]


def test_a_worker_that_is_starting_gets_nothing_but_cells_are_left_for_it():
    assert assign([WorkerSnapshot("a", "H100"), idle("b")], [job(1)]) == [RunJob("b", 1, 25)]


@pytest.mark.parametrize(
    ("waiting", "workers", "size"),
    [(40, 1, 40), (5000, 1, 1000), (40, 2, 10), (100_000, 8, 1000), (3, 8, 1)],
)
def test_claims_are_capped_and_shrink_towards_the_end(waiting, workers, size):
    assert claim_size(waiting, workers) == size


@pytest.mark.parametrize(("waiting", "size"), [(90_000, 60), (30_000, 60), (7_500, 30), (300, 6)])
def test_claims_in_a_large_fleet_keep_their_least_size_until_the_last_ones(waiting, size):
    assert claim_size(waiting, 1000, min_claim=60) == size


def test_many_workers_that_claim_at_once_do_not_end_their_batches_at_once():
    names = [f"worker-{number}" for number in range(100)]
    large = replace(job(1, NORMAL, 20_000), ready_on=frozenset(names), min_claim=100)
    claims = [action.claim for action in assign([idle(name) for name in names], [large])]
    assert len(set(claims)) > 90
    assert (claims[0], claims[50], claims[-1]) == (150, 100, 51)


def test_each_claim_is_sized_from_what_the_earlier_ones_leave():
    assert assign([idle("a"), idle("b")], [job(1)]) == [RunJob("a", 1, 25), RunJob("b", 1, 18)]


def test_workers_that_a_small_job_does_not_need_go_to_the_next_job():
    actions = assign([idle("a"), idle("b")], [job(1, HIGH, 1), job(2, LOW, 8)])
    assert actions == [RunJob("a", 1, 1), ShareCells("b", 1, None), RunJob("b", 2, 2)]


def test_a_worker_runs_the_cells_it_holds_before_it_claims_more():
    assert assign([idle("a", unstarted_groups={1: 0})], [job(1)]) == [RunJob("a", 1, 0)]


def test_held_cells_wait_behind_a_more_urgent_job():
    worker = idle("a", unstarted_groups={1: 5})
    assert assign([worker], [job(1, LOW), job(2, HIGH)]) == [RunJob("a", 2, 100)]


def test_a_worker_runs_another_job_while_its_node_builds():
    actions = assign([idle("a")], [job(1, HIGH, 3, ready_on=""), job(2, LOW)])
    assert actions == [PrepareNode("a", 1, max_nodes=3), RunJob("a", 2, 100)]


def test_a_node_whose_build_failed_is_not_asked_again():
    failed = job(1, waiting=8, ready_on="b", failed_on=frozenset("a"))
    assert assign([idle("a"), idle("b")], [failed]) == [RunJob("b", 1, 2)]


@pytest.mark.parametrize(
    ("priority", "action"), [(HIGH, RunJob("a", 1, 100)), (NORMAL, RunDiscovery("a", 9))]
)
def test_a_discovery_goes_before_jobs_of_the_same_priority(priority, action):
    assert assign([idle("a", discoveries=[entry(9)])], [job(1, priority)]) == [action]


@pytest.mark.parametrize(("priority", "actions"), [(HIGH, [StopWork("a")]), (NORMAL, [])])
def test_only_a_more_urgent_discovery_interrupts_a_batch(priority, actions):
    running = job(1)
    assert assign([busy("a", running, discoveries=[entry(9, priority)])], [running]) == actions


@pytest.mark.parametrize(("seconds", "actions"), [(1, []), (10, [StopWork("a")])])
def test_a_discovery_is_interrupted_only_after_a_grace_period(seconds, actions):
    assert assign([discovering("a", LOW, seconds)], [job(1, HIGH)]) == actions
    assert assign([discovering("a", LOW, seconds, discoveries=[entry(8, HIGH)])], []) == actions


def test_a_job_does_not_preempt_one_of_the_same_priority():
    later = job(2)
    assert assign([busy("a", later)], [job(1), later]) == []


def test_a_job_preempts_the_least_urgent_work_and_no_more_than_it_has_cells():
    low, normal = job(1, LOW, 0), job(2, NORMAL, 0)
    workers = [busy("a", normal), busy("b", low), busy("c", normal), busy("d", low, "A100")]
    assert assign(workers, [low, normal, job(3, HIGH, 2)]) == [StopWork("b"), StopWork("a")]


def test_a_worker_that_is_already_stopping_counts_as_preempted():
    low = job(1, LOW)
    assert assign([busy("a", low), busy("b", low, is_stopping=True)], [low, job(2, HIGH, 1)]) == []


def test_nothing_is_preempted_for_cells_that_an_idle_worker_takes():
    low = job(1, LOW)
    assert assign([busy("a", low), idle("b")], [low, job(2, HIGH, 1)]) == [RunJob("b", 2, 1)]


def test_nothing_is_preempted_until_the_node_has_the_urgent_jobs_code():
    low = job(1, LOW)
    actions = assign([busy("a", low)], [low, job(2, HIGH, 4, ready_on="")])
    assert actions == [PrepareNode("a", 2, max_nodes=4)]


def test_a_worker_leaves_a_later_job_for_the_reruns_that_it_holds():
    older, later = job(1, waiting=0, is_rerunning=True), job(2)
    workers = [busy("a", later, also_holds=[older]), busy("b", later)]
    assert assign(workers, [older, later]) == [StopWork("a")]


def test_reruns_do_not_interrupt_a_more_urgent_job():
    older, urgent = job(1, waiting=0, is_rerunning=True), job(2, HIGH)
    assert assign([busy("a", urgent, also_holds=[older])], [older, urgent]) == []


def test_a_late_worker_takes_a_share_from_the_busiest_worker_of_its_model():
    claimed = job(1, waiting={"H100": 0, "A100": 0})
    holders = [busy("a", claimed, groups=3), busy("b", claimed, groups=9)]
    workers = [*holders, busy("c", claimed, "A100", groups=50), idle("d")]
    assert assign(workers, [claimed]) == [ShareCells("d", 1, "b")]


@pytest.mark.parametrize(
    ("holder", "seconds_per_cell", "is_asked"),
    [
        ({"groups": 50}, 1, True),
        ({"groups": 50}, 0.5, False),
        ({"groups": 2}, 600, False),
        ({"groups": 50, "is_between_cells": False}, 1, False),
        ({"groups": 50, "is_stopping": True}, 1, False),
        ({"groups": 50, "is_in_gang_turn": True}, 1, False),
    ],
)
def test_workers_that_had_their_share_ask_again_for_one_that_is_far_behind(
    holder, seconds_per_cell, is_asked
):
    claimed = job(1, waiting=0, served=frozenset("abc"), seconds_per_cell=seconds_per_cell)
    workers = [busy("a", claimed, **{"is_between_cells": True} | holder), idle("b"), idle("c")]
    assert assign(workers, [claimed]) == ([ShareCells("b", 1, "a")] if is_asked else [])


def test_a_worker_with_few_groups_left_keeps_them():
    claimed = job(1, waiting=0)
    assert assign([busy("a", claimed, groups=2), idle("b")], [claimed]) == [
        ShareCells("b", 1, None)
    ]


def test_a_worker_asks_for_a_share_only_once():
    claimed = job(1, waiting=0, served=frozenset("ab"))
    assert assign([busy("a", claimed, groups=9), idle("b")], [claimed]) == []


def test_a_late_worker_gets_the_code_before_it_takes_a_share():
    claimed = job(1, waiting=0, ready_on="a")
    assert assign([busy("a", claimed, groups=9), idle("b")], [claimed]) == [PrepareNode("b", 1)]


def test_the_snapshots_are_not_changed():
    waiting = {"H100": 100}
    assign([idle("a")], [job(1, waiting=waiting)])
    assert waiting == {"H100": 100}


def test_cells_that_a_worker_has_left_for_another_job_go_to_an_idle_worker():
    left, other = job(1, waiting=0, served=frozenset("ab")), job(2, waiting=0, is_rerunning=True)
    workers = [busy("a", other, also_holds=[left]), idle("b")]
    assert assign(workers, [left, other]) == [ShareCells("b", 1, "a")]


def test_the_project_that_has_had_less_time_goes_first():
    jobs = [job(1, project=1), job(2, project=2)]
    assert assign([idle("a")], jobs, used={(NORMAL, 1): 1}) == [RunJob("a", 2, 100)]


def test_projects_divide_idle_workers_however_many_jobs_each_has():
    jobs = [job(1, project=1), job(2, project=1), job(3, project=2)]
    assert [run.job for run in assign(list(map(idle, "abcd")), jobs)] == [1, 3, 1, 3]


@pytest.mark.parametrize(
    ("lead", "is_between_cells", "stops"), [(25, True, True), (25, False, False), (15, True, False)]
)
def test_a_project_far_behind_interrupts_between_two_cells(lead, is_between_cells, stops):
    first, second = job(1, project=1), job(2, project=2)
    worker = busy("a", first, is_between_cells=is_between_cells)
    assert assign([worker], [first, second], used={(NORMAL, 1): lead}) == [StopWork("a")] * stops


def test_a_new_project_takes_half_of_the_workers():
    first, second = job(1, project=1), job(2, project=2)
    workers = [busy(name, first, is_between_cells=True) for name in "abcd"]
    assert assign(workers, [first, second]) == [StopWork("a"), StopWork("b")]


def test_a_job_in_rounds_yields_between_blocks_but_not_between_the_arms_of_one():
    bisection, later = job(1, waiting=0, is_in_rounds=True), job(2)
    holds, used = {"unstarted_groups": {1: 0}}, {bisection.entry.lane: 99}
    assert assign([idle("a", **holds)], [bisection, later], used=used) == [RunJob("a", 2, 100)]
    between_arms = idle("a", running=bisection.entry, block_seconds=99, **holds)
    assert assign([between_arms], [bisection, later], used=used) == [RunJob("a", 1, 0)]
    in_an_arm = busy("a", bisection, block_seconds=99, is_between_cells=True)
    assert assign([in_an_arm], [bisection, later], used=used) == []


@pytest.mark.parametrize(("seconds", "waits"), [(5, True), (15, False)])
def test_a_higher_priority_waits_only_for_a_short_block(seconds, waits):
    jobs = bisection, _ = job(1, waiting=0, is_in_rounds=True), job(2, HIGH)
    assert assign([busy("a", bisection, block_seconds=seconds)], jobs) == [StopWork("a")][waits:]
    worker = idle("a", running=bisection.entry, block_seconds=seconds, unstarted_groups={1: 0})
    assert [run.job for run in assign([worker], jobs)] == [1 if waits else 2]


def test_an_overdue_priority_takes_its_turn_on_a_quarter_of_the_workers():
    nightly, urgent = job(1, LOW, is_overdue=True), job(2, HIGH)
    workers = [busy(name, urgent, is_between_cells=name != "a") for name in "abcd"]
    assert assign(workers, [nightly, urgent], on_turn={LOW}) == [StopWork("b")]
    assert assign([busy("a", nightly)], [nightly, urgent], on_turn={LOW}) == []


@pytest.mark.parametrize(
    ("is_overdue", "lost", "stops"), [(True, 2, False), (True, 1, True), (False, 9, True)]
)
def test_an_overdue_job_that_keeps_losing_its_cell_may_finish_it(is_overdue, lost, stops):
    nightly = job(1, LOW, is_overdue=is_overdue, lost_attempts=lost)
    assert assign([busy("a", nightly)], [nightly, job(2, HIGH)]) == [StopWork("a")] * stops
