from datetime import UTC, datetime, timedelta

import pytest
from nights import BROKEN, micros, on_both_databases

from warpwatch.errors import BadInput, Conflict

NEXT_WEEK = datetime.now(UTC) + timedelta(days=7)


@pytest.fixture
def alert(nights):
    nights.quiet(100)
    return nights.run(120).alert


def test_an_acknowledged_alert_keeps_who_and_why_and_is_still_fixed_by_itself(nights, alert):
    nights.triage(alert, "acknowledged", "grace", "looking into it")
    nights.run(100)
    opened, acknowledged, fixed = nights.reread(alert).events
    assert (opened.state, acknowledged.state, fixed.state) == ("open", "acknowledged", "fixed")
    assert (acknowledged.by, acknowledged.note) == ("grace", "looking into it")


def test_after_an_expected_regression_a_return_is_an_improvement(nights, alert):
    nights.triage(alert, "expected")
    nights.quiet(120, 120)
    assert nights.run(100).kinds == ["improvement"]
    assert nights.reread(alert).state == "expected"


@on_both_databases
def test_an_unconfirmed_level_that_is_expected_is_the_baseline_at_once(nights):
    nights.quiet(100)
    nights.triage(nights.run(120, confirm=False).alert, "expected")
    assert (nights.series().baseline, nights.series().pinned) == (micros(120), micros(120))
    assert nights.quiet(120).reruns == 0


def test_expecting_one_step_does_not_accept_a_later_unconfirmed_one(nights, alert):
    later = nights.run(150, confirm=False).alert
    nights.triage(alert, "expected")
    night = nights.run(150)
    assert [(found.id, found.confirmed) for found in night.alerts] == [(later.id, True)]


def test_expecting_one_step_does_not_make_drift_of_a_later_one(nights, alert):
    nights.run(150)
    nights.triage(alert, "expected")
    nights.quiet(*[150] * 5)


def test_an_expected_failure_is_not_told_again(nights):
    nights.quiet(100)
    nights.triage(nights.run(BROKEN).alert, "expected")
    assert nights.quiet(BROKEN).verdict == "pass"


@on_both_databases
def test_a_mute_ends_on_its_date_and_says_so_once(nights, alert):
    nights.triage(alert, "muted", note="until the driver is out", until=NEXT_WEEK)
    nights.pass_time(NEXT_WEEK - timedelta(seconds=1))
    muted = nights.reread(alert)
    assert (muted.state, muted.muted_until) == ("muted", NEXT_WEEK.isoformat())
    for _ in range(2):
        nights.pass_time(NEXT_WEEK)
    reopened = nights.reread(alert)
    assert (reopened.state, reopened.muted_until) == ("open", None)
    assert nights.digests()[1:] == ["default: 1 regression reopened"]


def test_a_muted_series_that_gets_worse_is_not_heard_of_until_the_date(nights, alert):
    nights.triage(alert, "muted", until=NEXT_WEEK)
    night = nights.run(150)
    assert (night.alert.state, night.verdict, nights.digests()[1:]) == ("muted", "pass", [])
    nights.pass_time(NEXT_WEEK)
    assert [found.state for found in nights.alerts()] == ["open", "open"]


def test_a_mute_does_not_cover_other_cells_that_slow_with_it(nights):
    nights.quiet({"mm": 100, "copy": 100})
    nights.triage(nights.run({"mm": 120, "copy": 100}).alert, "muted", until=NEXT_WEEK)
    night = nights.run({"mm": 150, "copy": 150})
    assert {a.state: a.benchmarks for a in night.alerts} == {"muted": ["mm"], "open": ["copy"]}


def test_a_muted_alert_that_recovers_is_not_reopened(nights, alert):
    nights.triage(alert, "muted", until=NEXT_WEEK)
    nights.run(100)
    nights.pass_time(NEXT_WEEK)
    assert nights.reread(alert).state == "fixed"


def test_a_fixed_alert_that_is_taken_up_again_is_watched_again(nights, alert):
    nights.run(100)
    nights.triage(alert, "acknowledged")
    assert [(found.id, found.state) for found in nights.run(100).ended] == [(alert.id, "fixed")]


def test_triage_that_makes_no_sense_is_refused(nights, alert):
    with pytest.raises(BadInput, match="a mute needs a date"):
        nights.triage(alert, "muted")
    with pytest.raises(BadInput, match="has passed"):
        nights.triage(alert, "muted", until=NEXT_WEEK - timedelta(days=8))
    nights.run(100)
    with pytest.raises(Conflict, match="is fixed, so it has no level to accept"):
        nights.triage(alert, "expected")
