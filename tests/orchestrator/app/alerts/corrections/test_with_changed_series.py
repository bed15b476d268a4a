"""Excluding and deleting jobs whose series have been retired or joined."""

import pytest
from imported_histories import nightly, steady

from warpwatch_orchestrator.app.corrections.projects import delete_project
from warpwatch_orchestrator.app.series import join, retire
from warpwatch_orchestrator.app.summaries.series import list_series
from warpwatch_orchestrator.spec.series_requests import JoinRequest, RetirementRequest, SeriesChoice
from warpwatch_orchestrator.store.projects.cell_filter import CellFilter
from warpwatch_orchestrator.store.series.series_queries import list_points
from warpwatch_orchestrator.store.sql.pages import PageRequest

MM = RetirementRequest(project="default", benchmark="mm")


def open_alerts(nights):
    return [alert.kind for alert in nights.alerts() if alert.state == "open"]


def values_by_benchmark(database):
    found, _ = list_series(database, CellFilter(), None, PageRequest(), "active")
    return {s.benchmark: len(list_points(database, s.id, None, PageRequest())[0]) for s in found}


def test_an_exclusion_opens_no_alert_of_a_retired_series(nights, correct):
    nights.quiet(100, 100)
    nights.run(130)
    recovery = nights.run(100)
    retire.retire(nights.database, MM, "ada")
    correct("exclude", recovery.job)
    assert open_alerts(nights) == []
    retire.restore(nights.database, MM, "ada")
    assert open_alerts(nights) == ["regression"]


def test_restoring_a_series_does_not_reopen_the_alert_of_a_deleted_job(nights, correct):
    nights.quiet(100, 100)
    bad = nights.run(130)
    retire.retire(nights.database, MM, "ada")
    correct("delete", bad.job)
    retire.restore(nights.database, MM, "ada")
    assert open_alerts(nights) == []


@pytest.mark.parametrize("verb", ["exclude", "delete"])
def test_a_slowdown_at_a_join_goes_with_the_import_before_it(nights, load, correct, verb):
    database = nights.database
    old = load(nightly(steady(10, 8), "old"))
    load(nightly(steady(13, 5), "new", first=8))
    renamed = JoinRequest(project="default", benchmark="new", renamed_from="old")
    join.join(database, renamed, "ada", ())
    assert (open_alerts(nights).count("regression"), values_by_benchmark(database)) == (
        1,
        {"new": 13},
    )
    correct(verb, old.job.id, whole_import=True)
    assert (open_alerts(nights), values_by_benchmark(database)) == ([], {"new": 5})
    join.unjoin(database, SeriesChoice(project="default", benchmark="new"), "ada", ())
    assert values_by_benchmark(database) == {"new": 5}
    if verb == "exclude":
        correct("include", old.job.id, whole_import=True)
        assert values_by_benchmark(database) == {"old": 8, "new": 5}
        assert "regression" not in open_alerts(nights)
    delete_project(database, "default", "ada")
    assert values_by_benchmark(database) == {}
