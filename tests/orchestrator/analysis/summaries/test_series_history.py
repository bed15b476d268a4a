from datetime import UTC, datetime

import pytest

from warpwatch_orchestrator.analysis.summaries.series_history import times_of
from warpwatch_orchestrator.model.result_views import TimelineEntry


def days_of(*runs):
    """Each run is the day of its commit, the day that it was measured, its job and its purpose."""
    entries = [
        TimelineEntry(
            day(made), 0, day(measured), result, job, purpose, 1, str(made), None, "ok", None
        )
        for result, (made, measured, job, purpose) in enumerate(runs)
    ]
    return [moment.day for moment in times_of(entries).values()]


def day(number):
    return datetime(2026, 1, number, tzinfo=UTC)


def test_the_nights_of_one_commit_stand_apart():
    assert days_of((1, 2, 1, "tracked"), (1, 3, 2, "tracked"), (1, 4, 3, "tracked")) == [2, 3, 4]


def test_a_late_run_of_an_old_commit_stands_at_that_commit_with_its_reruns():
    late = [(3, 20, 9, "tracked"), (3, 21, 9, "confirmation")]
    branch = (4, 25, 10, "ad hoc")
    assert days_of((1, 2, 1, "tracked"), *late, branch, (5, 6, 2, "tracked")) == [2, 3, 3, 25, 6]


def test_a_commit_dated_in_the_future_does_not_turn_time_back():
    assert days_of((28, 9, 2, "tracked"), (29, 5, 1, "tracked")) == [5, 5]


def test_the_start_of_a_bisection_stands_between_the_runs_of_the_commits_around_it():
    assert days_of((1, 2, 1, "tracked"), (3, 20, 9, "bisect"), (5, 6, 2, "tracked")) == [2, 3, 6]
    assert days_of((1, 4, 1, "tracked"), (3, 20, 9, "bisect"), (5, 6, 2, "tracked")) == [4, 4, 6]
    assert days_of((1, 2, 1, "tracked"), (3, 20, 9, "bisect")) == [2, 3]


def test_the_start_of_a_bisection_stands_at_the_run_of_its_commit():
    assert days_of((1, 4, 1, "tracked"), (1, 20, 9, "bisect"), (5, 6, 2, "tracked")) == [4, 4, 6]


@pytest.mark.parametrize(("environment", "value"), [(1, 150), (3, 101)])
def test_the_good_version_of_a_package_stands_at_the_run_that_it_repeats(environment, value):
    runs = [(2, "tracked", 1, 100), (3, "tracked", 2, 150), (9, "bisect", environment, value)]
    entries = [
        TimelineEntry(day(1), 0, day(n), n, n, purpose, env, "same", None, "ok", None, value=value)
        for n, purpose, env, value in runs
    ]
    assert [moment.day for moment in times_of(entries).values()] == [2, 3, 2]


def test_the_newest_commit_of_a_backfill_is_at_its_own_date_too():
    entries = [
        TimelineEntry(day(made), 0, day(20), made, made, "tracked", 1, None, None, "ok", None)
        for made in (1, 5)
    ]
    backfilled = [entry._replace(trial="backfill") for entry in entries]
    assert [moment.day for moment in times_of(backfilled).values()] == [1, 5]
