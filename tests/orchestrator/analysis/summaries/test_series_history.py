from datetime import UTC, datetime

from warpwatch_orchestrator.analysis.summaries.series_history import times_of
from warpwatch_orchestrator.model.result_views import TimelineEntry


def days_of(*runs):
    """Each run is the day of its commit, the day that it was measured, its job and its purpose."""
    entries = [
        TimelineEntry(day(made), 0, day(measured), result, job, purpose, 1, None, None, "ok", None)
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


def test_the_start_of_a_search_stands_at_its_commit_and_moves_no_other_run():
    assert days_of((1, 4, 1, "tracked"), (3, 20, 9, "bisect"), (5, 6, 2, "tracked")) == [4, 3, 6]


def test_the_newest_commit_of_a_backfill_is_at_its_own_date_too():
    entries = [
        TimelineEntry(day(made), 0, day(20), made, made, "tracked", 1, None, None, "ok", None)
        for made in (1, 5)
    ]
    backfilled = [entry._replace(trial="backfill") for entry in entries]
    assert [moment.day for moment in times_of(backfilled).values()] == [1, 5]
