"""Re-runs and judging when there are many workers, or many suspects."""

import threading

import pytest
from scripted_cluster import ScriptedCluster

from warpwatch_orchestrator.dispatch.rerun_scheduler import RerunScheduler
from warpwatch_orchestrator.dispatch.rerun_workers import RerunWorkers
from warpwatch_orchestrator.dispatch.worker_demand import demand_of
from warpwatch_orchestrator.dispatch.workloads import workloads_of


@pytest.fixture
def running(cluster_of):
    """A job that the four GPUs a0 to a3 are working on, and those workers."""
    cluster = cluster_of({"a": ("H100", 4)})
    job = cluster.submit("long", cells=400)
    cluster.run(seconds=10)
    assert len(job.served) == 4
    return job, cluster.dispatcher.usable


def test_a_cell_runs_again_where_it_was_measured(running):
    assert RerunWorkers(*running).choose(0, "a2").name == "a2"


def test_reruns_on_another_device_are_spread_over_the_workers(running):
    workers = RerunWorkers(*running)
    others = [workers.choose(0, f"a{n}", elsewhere=True).name for n in range(4)]
    assert others == ["a1", "a2", "a3", "a0"]


def test_a_worker_with_the_jobs_code_is_preferred_but_not_required(running):
    job, usable = running
    job.served -= {"a1", "a2"}
    assert RerunWorkers(job, usable).choose(0, "a0", elsewhere=True).name == "a3"
    job.served.remove("a3")
    assert RerunWorkers(job, usable).choose(0, "a0", elsewhere=True).name == "a1"


def test_the_only_worker_has_no_other_and_runs_everything(running):
    job, usable = running
    workers = RerunWorkers(job, usable[:1])
    assert workers.has_any(0) and not workers.has_any(0, besides="a0")
    assert workers.choose(0, "a0", elsewhere=True) is workers.choose(0, "gone") is usable[0]
    assert RerunWorkers(job, []).choose(0, "a0") is None


def test_a_job_keeps_its_devices_while_it_is_screened_but_starts_no_node(running):
    job, usable = running
    job.is_completing = True
    screened = demand_of(workloads_of([job], usable)["H100"])
    job.recorder.is_rerunning = True
    rerunning = demand_of(workloads_of([job], usable)["H100"])
    assert (screened.if_free, screened.at_least, rerunning.if_free) == (4, 1, 1)


@pytest.mark.parametrize("suspects", [3, 5000])
def test_many_suspects_are_judged_beside_the_dispatcher(database, monkeypatch, suspects):
    job = ScriptedCluster(database, monkeypatch, {}).submit("job", cells=1)
    scheduler, threads = RerunScheduler(job, [], list), []
    scheduler.suspects = suspects

    def steps():
        threads.append((yield from scheduler.compute(threading.get_ident)))
        yield from scheduler.compute(lambda: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        list(steps())
    is_on_a_thread = threads != [threading.get_ident()]
    assert is_on_a_thread == (suspects == 5000 and database.dialect.name == "postgresql")
