from datetime import UTC, datetime, timedelta

import pytest
from judged_jobs import BROKEN, on_both_databases

from warpwatch.model.result import Result
from warpwatch_dashboard.viewmodels.night_summary import stopped_clause
from warpwatch_orchestrator.app import schedules
from warpwatch_orchestrator.spec.schedule import ScheduleSpec
from warpwatch_orchestrator.spec.schema import validate_as
from warpwatch_orchestrator.store.jobs.endings import finish

BOTH, ONE = {"mm": 100, "copy": 100}, {"mm": 100}


class Nightly:
    """A schedule, and a clock that goes from one of its slots to the next."""

    def __init__(self, database):
        self._database, self.now = database, datetime.now(UTC)
        given = {"cron": "0 2 * * *", "spec": {"benchmarks": ["builtin:smoke"]}}
        spec = validate_as(ScheduleSpec, given, "")
        schedules.save_schedule(database, "nightly", spec, "ada", self.now, replace=False)

    @property
    def next_slot(self):
        return datetime.fromisoformat(schedules.read_schedule(self._database, "nightly").next_at)

    def fire(self):
        self.now = self.next_slot
        (firing,) = schedules.fire_due(self._database, self.now, 10)
        return firing.job


@pytest.fixture
def nightly(nights):
    return Nightly(nights.database)


@on_both_databases
def test_a_cell_missing_from_three_runs_of_a_spec_is_silent_until_it_returns(nights):
    nights.quiet(BOTH, ONE, ONE)
    night = nights.run(ONE)
    assert (night.kinds, night.verdict) == (["silence"], "pass")
    assert night.alert.summary == "no new results from copy eager on H100"
    nights.quiet(ONE)
    assert [(a.id, a.state) for a in nights.run(BOTH).ended] == [(night.alert.id, "fixed")]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (ONE, "silence"),
        (ONE | {"copy": Result("skipped", "no triton")}, "silence"),
        (ONE | {"copy": BROKEN}, "failure"),
    ],
    ids=["gone", "skipped", "failing"],
)
def test_a_schedule_tells_of_a_lost_cell_on_the_first_night(nights, nightly, cells, kind):
    nights.quiet(BOTH, queued=nightly.fire())
    assert nights.run(cells, queued=nightly.fire()).kinds == [kind]
    nights.quiet(cells, queued=nightly.fire())


def test_a_cell_that_another_job_has_measured_since_is_not_silent(nights, nightly):
    nights.quiet(BOTH, queued=nightly.fire())
    nights.quiet({"copy": 100})
    nights.quiet(ONE, queued=nightly.fire())


@on_both_databases
def test_a_schedule_that_no_server_fires_is_told_once_and_ends_with_its_next_job(nights, nightly):
    nights.pass_time(nightly.next_slot + timedelta(minutes=1))
    assert nights.alerts() == []
    for hours in (1, 30):
        nights.pass_time(nightly.next_slot + timedelta(hours=hours))
    (alert,) = nights.alerts()
    assert (alert.kind, alert.summary) == ("silence", "schedule nightly has not run as planned")
    assert stopped_clause([alert]) == "; a schedule has not run"  # It reads the summary.
    assert alert.cause.endswith("but no server has started it")

    job = nightly.fire()
    nights.pass_time(nightly.now)
    assert nights.reread(alert).state == "open"
    nights.run(100, queued=job)
    nights.pass_time(nightly.now)
    assert nights.digests() == ["default: 1 silence", "default: 1 fixed"]


def test_a_schedule_whose_jobs_keep_failing_is_told_once(nights, nightly):
    jobs = []
    for _ in range(2):
        jobs.append(nightly.fire())
        finish(nights.database, jobs[-1], "failed", "git fetch failed\nits output")
        nights.pass_time(nightly.now)
    assert [a.cause for a in nights.alerts()] == [f"its job {jobs[0]} failed: git fetch failed"]


def test_a_schedule_that_is_stuck_behind_its_last_job_is_silent(nights, nightly):
    job = nightly.fire()
    nightly.fire()
    nights.pass_time(nightly.now)
    (alert,) = nights.alerts()
    assert alert.cause == f"its latest run was skipped: its last job, {job}, is still queued."


def test_a_paused_schedule_is_not_silent(nights, nightly):
    schedules.set_paused(nights.database, "nightly", True, "ada", nightly.now)
    nights.pass_time(nightly.now + timedelta(days=9))
    assert nights.alerts() == []


def test_removing_a_schedule_ends_its_alert(nights, nightly):
    late = nightly.next_slot + timedelta(hours=1)
    nights.pass_time(late)
    schedules.remove_schedule(nights.database, "nightly", "ada")
    nights.pass_time(late)
    assert [alert.state for alert in nights.alerts()] == ["fixed"]
