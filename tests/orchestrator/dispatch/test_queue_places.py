"""A waiting job's place in the queue, and its sentence."""

from queue_snapshots import HIGH, LOW, NORMAL, busy, entry, idle, job

from warpwatch_orchestrator.analysis.fair_share import Shares
from warpwatch_orchestrator.dispatch.queue_places import queue_places
from warpwatch_orchestrator.dispatch.snapshots import Snapshot

WAITING = "Waiting for a worker with H100"


def places(workers, jobs, unplanned=(), **shares):
    snapshot = Snapshot(workers, jobs, {"H100": Shares(**shares)})
    return queue_places(snapshot, dict(unplanned))


def test_jobs_are_numbered_by_priority_and_then_by_age_whether_planned_or_not():
    running = job(1)
    worker = busy("a", running, discoveries=[entry(4)])
    assert places([worker], [running, job(2, LOW), job(3)], {entry(5): ["H100"]}) == {
        3: (1, f"{WAITING}, behind 1 running job."),
        4: (2, f"{WAITING}, behind 1 running job and 1 waiting job."),
        5: (3, f"{WAITING}, behind 1 running job and 2 waiting jobs."),
        2: (4, f"{WAITING}, behind 1 running job and 3 waiting jobs (4 of a higher priority)."),
    }


def test_projects_alternate_and_the_one_that_has_had_less_goes_first():
    jobs = [job(n, project=1 if n < 5 else 2) for n in range(1, 7)]
    found = places([busy("a", jobs[0])], jobs, used={(NORMAL, 1): 5})
    assert sorted(found, key=found.get) == [5, 2, 6, 3, 4]


def test_a_job_has_its_best_place_of_all_its_models_and_none_once_it_runs_on_one():
    first, second = job(1, HIGH), job(2, HIGH, {"A100": 1})
    workers = [busy("a", first), busy("b", second, "A100")]
    both = job(4, waiting={"H100": 1, "A100": 1})
    found = places(workers, [first, second, job(3), both])
    assert found[4].position == 1 and "A100" in found[4].waiting
    assert places([workers[0], busy("b", both, "A100")], [first, both]) == {}


def test_a_device_that_another_process_holds_is_named_to_every_job_behind_it():
    first = job(1)
    assert places([busy("a", first, is_waiting_for_device=True)], [first, job(2)]) == {
        1: (1, "Waiting for H100, which another warpwatch on its host is using."),
        2: (2, f"{WAITING}, behind 1 waiting job, while another warpwatch is using the device."),
    }
    assert places([busy("a", first, is_waiting_for_device=True), busy("b", first)], [first]) == {}


def test_a_job_between_its_rounds_waits_only_while_it_has_one_queued():
    running, bisection = job(2), job(1, waiting=0, is_in_rounds=True)
    assert places([busy("a", running, also_holds=[bisection])], [bisection, running])[1][0] == 1
    assert places([busy("a", running)], [bisection, running]) == {}


def test_a_job_that_lacks_a_worker_or_its_code_has_no_place():
    jobs = [job(1, ready_on=""), job(2, waiting={"A100": 1})]
    no_worker = (None, "Waiting for a worker, because none that can run it is ready.")
    assert places([idle("a")], jobs, {entry(3): []}) == {
        1: (None, "Waiting for its code to be fetched and built."),
        2: no_worker,
        3: no_worker,
    }


def test_a_job_between_two_of_its_batches_is_not_waiting():
    found = places([idle("a", unstarted_groups={1: 5})], [job(1), job(2)])
    assert found == {2: (1, f"{WAITING}, behind 1 running job.")}
