"""The rounds that a job plans after its re-runs."""

from judged_jobs import Nights, took

from warpwatch.model.json_encoding import decode
from warpwatch.model.profile import Profile
from warpwatch.model.result import Kernel
from warpwatch_orchestrator.analysis.trials.control import OLD
from warpwatch_orchestrator.analysis.trials.rounds import RoundResult, Rounds
from warpwatch_orchestrator.app.rounds.controls import control_rounds
from warpwatch_orchestrator.app.rounds.round_plan import MeasuredJob
from warpwatch_orchestrator.model.job_benchmark import JobBenchmark
from warpwatch_orchestrator.spec.run_config import RunConfig
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_orchestrator.store.jobs.job_queries import read_job_record


def kernel(microseconds, **fields):
    return took(microseconds, kernels=[Kernel("k", 1, microseconds * 1e-6, code="aa")], **fields)


def measured_job(database, queue):
    with database.connect() as connection:
        record = read_job_record(connection, queue.id)
    benchmarks = decode(dict[str, JobBenchmark], record.benchmarks)
    config = RunConfig(None, ".", Spec.model_validate(record.spec), benchmarks)
    return MeasuredJob(record, queue, config, Rounds())


def test_the_worst_of_many_slower_cells_gets_a_control_and_a_profile(database):
    # The worst cell is the noisiest, so ten others are further outside their usual range.
    nights, steady = Nights(database), [f"mm n={n}" for n in range(10)]
    for noisy in (100, 90, 110, 95, 105, 100):
        nights.run(dict.fromkeys(steady, kernel(100)) | {"mm n=noisy": kernel(noisy)})
    slower = dict.fromkeys(steady, kernel(200)) | {"mm n=noisy": kernel(220)}
    queue, confirmation, _ = nights.rerun(slower, env={"MODE": "slow"})
    job = measured_job(database, queue)

    arms_of_worst, plans = set(), control_rounds(job, confirmation)
    plan = next(plans)
    while plan:
        number = job.rounds.last + 1
        for arm in plan.arms:
            for position in plan.positions:
                result = kernel(100 if arm.name == OLD else 200, profile=Profile())
                job.rounds.add(RoundResult(number, arm.name, position, "GPU-0", result))
                if arm.cells[position].cell.params == {"n": "noisy"}:
                    arms_of_worst.add(arm.name)
        try:
            plan = plans.send(True)
        except StopIteration:
            plan = None
    assert arms_of_worst == {"last good", "new", "profile before", "profile after"}
