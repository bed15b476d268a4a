import pytest
from judged_jobs import micros, on_both_databases

from warpwatch.model.errors import Conflict
from warpwatch_orchestrator.app.alerts.thresholds import pin_job


@pytest.fixture
def drifted(nights):
    """From 100 µs, which is pinned, to 110 µs. Gives the night that tells of it."""
    first = nights.quiet(100)
    nights.triage(nights.run(110).alert, "expected")
    pin_job(nights.database, first.job, "ada")
    nights.quiet(110, 110, 110)
    return nights.run(110)


def test_a_creep_too_slow_for_any_night_to_suspect_is_told_once_as_drift(nights):
    assert not any(nights.run(100 + 0.12 * step).reruns for step in range(32))
    (alert,) = nights.alerts()
    assert (alert.kind, alert.changes[0].before) == ("drift", micros(100.24))


def test_drift_passes_and_ends_when_it_is_undone(nights, drifted):
    assert (drifted.kinds, drifted.verdict) == (["drift"], "pass")
    assert drifted.alert.summary.startswith("gpu_time +10% (100 µs → 110 µs) over several runs")
    nights.quiet(110)
    assert [(a.id, a.state) for a in nights.run(100).ended] == [(drifted.alert.id, "fixed")]


def test_pinning_a_later_job_ends_the_drift(nights, drifted):
    pin_job(nights.database, drifted.job, "ada")
    assert [alert.id for alert in nights.run(110).ended] == [drifted.alert.id]


def test_drift_that_is_expected_is_measured_anew_from_there(nights, drifted):
    nights.triage(drifted.alert, "expected")
    assert nights.series().pinned == micros(110)
    nights.quiet(110)


def test_a_step_is_not_told_again_as_drift(nights):
    nights.quiet(*[100] * 5)
    nights.run(120)
    nights.quiet(*[120] * 5)
    assert nights.series().pinned == micros(120)


@on_both_databases
def test_a_pin_takes_a_jobs_values_but_not_its_flukes(nights):
    nights.quiet({"mm": 100, "copy": 100})
    night = nights.quiet({"mm": 100.5, "copy": 150}, again={"copy": 100})
    pin_job(nights.database, night.job, "ada")
    assert (nights.series("mm").pinned, nights.series("copy").pinned) == (micros(100.5), None)


def test_only_a_tracked_job_that_is_over_can_be_pinned(nights):
    with pytest.raises(Conflict, match="it is on feature, not on main"):
        pin_job(nights.database, nights.run(100, branch="feature").job, "ada")
    with pytest.raises(Conflict, match="is not finished"):
        pin_job(nights.database, nights.measure(100).id, "ada")
