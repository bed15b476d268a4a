"""What the queue's rules add up to over time, on a simulated fleet. Times are in seconds."""

import random

import pytest
from queue_snapshots import HIGH, LOW, NORMAL, entry
from simulated_queue import OVERDUE_SECONDS, Fleet, Job

from warpwatch_orchestrator.analysis.fair_share import Shares, advanced


def share(fleet, *jobs):
    return sum(fleet.time_of[job] for job in jobs) / fleet.time_of.total()


@pytest.mark.parametrize("project", [1, 2])
@pytest.mark.parametrize("arrives", [610, 640, 900])
def test_a_short_comparison_does_not_wait_for_a_bisection(project, arrives):
    earlier, bisection = Job(0, 600, 1), Job(1, 1, 4, rounds=42)
    a, b = Job(arrives, 1, 1, project), Job(arrives, 1, 1, project, rounds=4)
    fleet = Fleet(1, [earlier, bisection, a, b]).run()
    assert b.took <= 60 and b.ended < bisection.ended
    assert fleet.left_blocks == []


def test_a_comparison_in_its_rounds_does_not_wait_for_a_later_long_job():
    comparison, long = Job(0, 1, 2, rounds=20), Job(10, 3000, 1)
    Fleet(1, [comparison, long]).run(until=[comparison])
    assert comparison.took < 2.2 * (20 * 6)


def test_the_jobs_of_one_project_run_in_order_and_are_not_interrupted():
    jobs = [Job(n, cells, 1) for n, cells in enumerate([200, 5, 100, 1])]
    assert Fleet(1, jobs).run().switches == 0
    assert sorted(jobs, key=lambda job: job.ended) == jobs


@pytest.mark.parametrize("workers", [1, 2, 3, 8])
def test_projects_get_equal_time_whatever_they_submit(workers):
    projects = [
        [Job(0, 100_000, 1, project=1)],
        [Job(0, 100 * workers, 3, project=2) for _ in range(3)],
        [Job(0, 1000, 60, project=3)],
    ]
    fleet = Fleet(workers, [job for jobs in projects for job in jobs]).run(limit=1500)
    assert [share(fleet, *jobs) for jobs in projects] == pytest.approx([1 / 3] * 3, abs=0.05)
    assert fleet.switches < workers * 1500 / 30


def test_time_alone_on_the_workers_is_not_held_against_a_project():
    long, other = Job(0, 5000, 1), Job(1000, 5000, 1, project=2)
    fleet = Fleet(1, [long, other]).run(limit=1200)
    assert 80 < fleet.time_of[other] < 130


def test_a_bisection_gets_its_worker_while_its_project_has_another():
    bisection = Job(0, 1, 2, rounds=10)
    endless = [Job(5, 100_000, 1, project) for project in (2, 1)]
    fleet = Fleet(2, [bisection, *endless]).run(until=[bisection], limit=1000)
    assert bisection.ended and fleet.switches < 25


@pytest.mark.parametrize(("workers", "seconds"), [(1, 1), (1, 200), (2, 5), (8, 5)])
def test_an_overdue_nightly_gets_a_quarter_of_a_busy_fleet(workers, seconds):
    nightly = Job(0, 100_000, seconds, priority=LOW)
    urgent = Job(0, 100_000, 2, priority=HIGH)
    fleet = Fleet(workers, [nightly, urgent], now=OVERDUE_SECONDS - 100).run(limit=100)
    assert nightly.unfinished == nightly.cells
    fleet.run(limit=3000 // workers)
    assert share(fleet, nightly) == pytest.approx(0.25, abs=0.06)
    assert (nightly.cells - nightly.unfinished) * seconds > fleet.time_of[nightly] / 2


def test_what_a_nightly_is_owed_outlasts_its_build_but_not_the_day():
    nightly, urgent = entry(1, LOW, is_overdue=True), entry(2, HIGH)
    owed = advanced(Shares(), [urgent], [nightly], 120)
    for absent, on_turn in [(10, {LOW}), (600, set())]:
        shares = advanced(owed, [urgent], [], absent)
        assert not shares.on_turn
        assert advanced(shares, [urgent], [nightly], 1).on_turn == on_turn


def test_a_long_cell_ends_although_short_jobs_keep_interrupting_it():
    nightly = Job(0, 1, 300, priority=LOW)
    short = [Job(OVERDUE_SECONDS + at, 1, 2) for at in range(0, 2000, 100)]
    Fleet(1, [nightly, *short], now=OVERDUE_SECONDS).run(until=[nightly])
    assert nightly.ended < OVERDUE_SECONDS + 700


@pytest.mark.parametrize("seed", range(12))
def test_on_a_random_day_every_job_ends_and_only_a_higher_priority_splits_a_block(seed):
    draw = random.Random(seed)
    jobs = [
        Job(
            draw.choice([0, OVERDUE_SECONDS]) + draw.randrange(300),
            draw.choice([1, 3, 20]),
            draw.choice([1, 2, 12]),
            project=draw.randrange(3),
            priority=draw.choice([LOW, NORMAL, NORMAL, HIGH]),
            rounds=draw.choice([0, 0, 4]),
        )
        for _ in range(12)
    ]
    needed = sum((job.cells + 2 * job.rounds) * (job.seconds + 1) + 1 for job in jobs)
    fleet = Fleet(draw.choice([1, 2, 4]), jobs, now=OVERDUE_SECONDS).run()
    assert all(job.ended for job in jobs)
    assert all(other.priority > job.priority for job, other in fleet.left_blocks)
    assert fleet.time_of.total() < 1.1 * needed
