from types import SimpleNamespace

from warpwatch_dashboard.viewmodels.job_order import newest_code_first


def test_a_backfills_newest_commit_comes_before_its_small_last_jobs():
    trials = [None, "backfill", "backfill", "search", "backfill", None]
    jobs = [SimpleNamespace(id=number, trial=trial) for number, trial in enumerate(trials, 1)]
    assert [job.id for job in newest_code_first(jobs)] == [6, 1, 2, 3, 4, 5]
