import pytest

from warpwatch.model.benchmark_info import PreviousName
from warpwatch.model.errors import BadInput
from warpwatch.model.result import Metric, Result
from warpwatch_orchestrator.app.alerts.thresholds import set_threshold
from warpwatch_orchestrator.spec.alert_requests import ThresholdRequest


def outcomes(comparison):
    return {row.benchmark: row.outcome for row in comparison.rows}


def test_names_stand_for_the_latest_finished_job_of_a_branch_or_commit(store, ask):
    store({"mm": 1}, sha="abcd01")
    store({"mm": 1}, sha="abcd02")
    store({"mm": 2}, branch="topic", sha="ffff03")
    store({"mm": 1}, branch="topic", done=False)
    found = ask("main", "topic")
    assert (found.a.job, found.b.job, found.verdict) == (2, 3, "fail")
    assert ask("ffff", "abcd01").rows[0].outcome == "better"
    assert ask(1, 4).reason == "Job 4 is not done: its status is cancelled."
    store({"mm": 1}, project="other")
    assert ask("main", 3).a.job == ask("main", "topic", project="default").a.job == 2
    for names, options, complaint in [
        (("abcd", 3), {}, "ambiguous: commit abcd01"),
        (("main", "topic"), {}, "or add --project"),
        (("topik", 1), {}, 'Did you mean "topic"'),
        (("%%%%", 1), {}, "not a branch or commit"),
        (("9" * 30,), {}, "there is no job"),
        ((), {"project": "otter"}, 'Did you mean "other"'),
        ((1, 2), {"threshold": float("nan")}, "--threshold"),
    ]:
        with pytest.raises(BadInput, match=complaint):
            ask(*names, **options)


def test_two_variants_of_one_job_are_compared(store, ask):
    first = store({"mm": {"old": 1, "new": 2}})
    store({"mm": {"old": 1, "new": 1}})
    assert (ask("old", "new").verdict, ask("old", "new", job=first).verdict) == ("pass", "fail")
    with pytest.raises(BadInput, match='unknown variant "knew"'):
        ask("old", "knew", job=first)


def test_other_device_models_are_compared_only_when_asked(store, ask):
    h100, a100 = store({"mm": 1}), store({"mm": 2}, models=["A100"])
    both = store({"mm": 1}, models=["A100", "H100"])
    with pytest.raises(BadInput, match="add --across-devices"):
        ask(h100, a100)
    assert ask(h100, a100, across_devices=True).verdict == "fail"
    with pytest.raises(BadInput, match="B ran on several models"):
        ask(h100, both, across_devices=True)
    assert [(r.device, r.outcome) for r in ask(both, h100).rows] == [
        ("A100", "missing"),
        ("H100", "same"),
    ]


def test_two_device_models_are_compared_in_one_job_or_by_their_latest(store, ask):
    both = store({"mm": 1}, models=["NVIDIA A100", "NVIDIA H100"])
    later = store({"mm": 2}, models=["NVIDIA A100"])
    store({"mm": 3}, models=["NVIDIA A100"], branch="topic")
    found = ask("h100", "A100")
    assert (found.a.kind, found.a.devices, found.a.job) == ("device", ["NVIDIA H100"], both)
    assert (found.b.job, found.rows[0].change) == (later, 1)
    assert outcomes(ask("H100", "A100", job=both)) == {"mm": "same"}
    for names, options, complaint in [
        (("nvidia", "H100"), {"job": both}, "ambiguous: it matches NVIDIA A100, NVIDIA H100"),
        (("H100", "h100"), {}, "are both NVIDIA H100"),
        (("H100", "B200"), {}, "is a device model, and can only be compared with another"),
        (("A100", "H100"), {"job": later}, 'unknown device model "H100"'),
    ]:
        with pytest.raises(BadInput, match=complaint):
            ask(*names, **options)


def test_the_flag_replaces_the_projects_thresholds(database, store, ask):
    a, b = store({"mm": 1}), store({"mm": 1.1})
    set_threshold(database, ThresholdRequest(benchmark="mm", metric="gpu_time", percent=20), "ada")
    assert (ask(a, b).verdict, ask(a, b, threshold=2).verdict) == ("pass", "fail")


def test_noise_comes_from_the_history_before_the_earlier_job(store, ask):
    for noisy in (1, 1.1, 0.95, 1.08):
        store({"noisy": noisy, "quiet": 1})
    a, b = store({"noisy": 1, "quiet": 1}), store({"noisy": 1.06, "quiet": 1.06})
    assert outcomes(ask(a, b)) == {"noisy": "same", "quiet": "worse"}


def test_a_value_is_the_median_of_its_result_and_reruns(store, ask):
    a, b = store({"mm": 1}), store({"mm": 2}, reruns=[{"mm": 1.002}, {"mm": 1}])
    assert (ask(a, b).rows[0].after, ask(a, b).verdict) == (1.002, "pass")


def test_a_renamed_benchmark_is_compared_with_its_former_self(store, ask):
    a = store({"old": 1, "other": 1})
    b = store({"new": 1, "other": 1}, branch="topic", formerly={"new": [PreviousName("old")]})
    assert outcomes(ask(a, b)) == outcomes(ask(b)) == {"new": "same", "other": "same"}
    assert outcomes(ask(a, b, benchmark="new")) == {"new": "same"}


def test_a_job_is_shown_what_it_lacks_of_the_last_tracked_one(store, ask):
    store(dict.fromkeys(["kept", "gone", "slow", "broken", "retimed"], 1))
    assert ask().reason.startswith("No value has a baseline")
    retimed = Result("ok", timer="events", metrics={"gpu_time": Metric(1.0, "s")})
    found = {"kept": 1, "slow": 2, "broken": Result("error", "no"), "retimed": retimed, "added": 1}
    assert outcomes(ask(store(found, branch="topic"))) == {
        "broken": "failed",
        "gone": "missing",
        "slow": "unclear",
        "retimed": "incomparable",
        "added": "new",
        "kept": "same",
    }
