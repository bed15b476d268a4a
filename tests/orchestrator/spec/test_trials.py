"""Which jobs a request needs. A server and a local command queue the same ones."""

from warpwatch_orchestrator.spec.submission import Submission
from warpwatch_orchestrator.spec.trials import BisectionRequest, ComparisonRequest, jobs_of

SMOKE = {"benchmarks": ["builtin:smoke"]}


def test_a_plain_job_is_no_trial():
    submission = Submission(**SMOKE)
    assert jobs_of(submission) == [(submission, None)]


def test_both_sides_of_a_comparison_share_a_codebase_and_b_follows_a():
    request = ComparisonRequest(a=SMOKE, b=SMOKE | {"codebase": {"name": "k"}}, threshold=3)
    (a, trial_a), (b, trial_b) = jobs_of(request)
    assert a.codebase.name == b.codebase.name == "k"
    assert (trial_a.after(6).against, trial_b.after(7).against) == (None, 7)
    assert trial_b.question == {"threshold": 3, "seconds": 1800, "changed_only": False}


def test_a_bisection_lists_its_cells_at_the_good_commit():
    request = BisectionRequest(spec=SMOKE | {"source": {"git": "/k"}}, good="v1", bad="v2")
    ((submission, trial),) = jobs_of(request)
    assert (submission.source.ref, trial.kind, trial.after(6).against) == ("v1", "bisect", None)
