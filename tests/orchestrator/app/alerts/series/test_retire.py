"""Retiring and restoring series: the lists, the alerts, and series that run again."""

from datetime import UTC, datetime, time, timedelta

import pytest
from imported_histories import FAILS, FIRST_DAY, Importer, nightly, steady
from judged_jobs import BROKEN, on_both_databases
from sqlalchemy import select

from warpwatch.model.errors import BadInput
from warpwatch_orchestrator.analysis.explanation.phrases import evidence
from warpwatch_orchestrator.app.series import retire
from warpwatch_orchestrator.app.summaries.series import list_series
from warpwatch_orchestrator.spec.series_requests import RetirementRequest
from warpwatch_orchestrator.store.projects.cell_filter import CellFilter
from warpwatch_orchestrator.store.results.facets import read_facets
from warpwatch_orchestrator.store.sql.pages import PageRequest
from warpwatch_orchestrator.store.sql.tables import audit_log

SLOWER = steady(10, 8) + steady(13, 4)


@pytest.fixture
def load(nights, tmp_path):
    return Importer(nights.database, tmp_path)


def change(nights, action=retire.retire, **choice):
    return action(nights.database, RetirementRequest(**{"project": "default"} | choice), "ada")


def restore(nights, **choice):
    return change(nights, retire.restore, **choice)


def listed(nights, status="active"):
    found, _ = list_series(nights.database, CellFilter(), None, PageRequest(), status)
    return sorted({series.benchmark for series in found})


def live(nights):
    """Returns the benchmarks of each alert that needs attention, by its id."""
    alerts = (a for a in nights.alerts() if a.state in ("open", "acknowledged", "muted"))
    return {alert.id: sorted({c.benchmark for c in alert.changes}) for alert in alerts}


@on_both_databases
def test_a_retired_benchmark_leaves_the_lists_and_is_not_silent(nights):
    nights.quiet({"mm n=1": 100, "mm n=2": 100, "conv": 50})
    assert change(nights, benchmark="conv", dry_run=True).count == 2
    assert listed(nights) == ["conv", "mm"]
    change(nights, benchmark="conv")
    done = change(nights, benchmark="mm", param=["n=2"])
    assert [(s.params, s.retired_by) for s in done.series] == [({"n": "2"}, "ada")] * 2
    assert (listed(nights), listed(nights, "retired")) == (["mm"], ["conv", "mm"])
    facets = read_facets(nights.database, "default", "mm")
    assert (facets.benchmarks, facets.axes) == (["mm"], {"n": ["1"]})
    nights.quiet(*[{"mm n=1": 100}] * 4)
    with nights.database.connect() as connection:
        log = connection.execute(select(audit_log.c.by, audit_log.c.summary)).all()
    assert [(by, text.partition(" (")[0]) for by, text in log] == [
        ("ada", "retired 2 series of conv"),
        ("ada", "retired 2 series of mm"),
    ]


def test_a_cell_with_a_time_that_is_not_retired_still_goes_silent(nights):
    nights.quiet({"mm": 100, "conv": 50})
    assert change(nights, series=[nights.series("conv").id]).other_metrics == 1
    nights.quiet(*[{"mm": 100}] * 2)
    assert nights.run({"mm": 100}).kinds == ["silence"]


def test_a_silence_alert_says_how_to_retire_its_series(nights, load):
    load(nightly(steady(10, 12)) + nightly(steady(10, 8), "scan"))
    (alert,) = nights.alerts()
    command = f"warpwatch series retire --alert {alert.id}"
    assert ("retire", f"if it was removed on purpose: {command}") in evidence(alert)
    assert change(nights, alert=alert.id).alerts == [alert.id]
    load(nightly(steady(10, 4), first=12))
    assert (live(nights), listed(nights)) == ({}, ["gemm"])
    assert restore(nights, alert=alert.id).alerts == [alert.id]
    assert live(nights) == {alert.id: ["scan"]}


@on_both_databases
def test_a_shared_alert_stays_open_for_its_other_series_and_gets_them_back(nights):
    nights.quiet({"mm": 100, "conv": 100})
    alert = nights.run({"mm": 110, "conv": 150}).alert
    until = datetime(2999, 1, 1, tzinfo=UTC)
    nights.triage(alert, "muted", until=until)
    assert change(nights, benchmark="conv").shared_alerts == [alert.id]
    assert live(nights) == {alert.id: ["mm"]}
    assert nights.reread(alert).change == pytest.approx(0.1)
    assert change(nights, benchmark="mm").alerts == [alert.id]
    assert live(nights) == {}
    assert restore(nights).alerts == [alert.id]
    again = nights.reread(alert)
    assert (again.state, again.muted_until) == ("muted", until.isoformat())
    assert (again.summary, again.changes) == (alert.summary, alert.changes)
    assert list(live(nights)) == [alert.id]


def test_a_shared_alert_ends_when_its_other_series_recover(nights, load):
    load(nightly(SLOWER) + nightly(SLOWER, "scan"))
    (alert,) = nights.alerts()
    change(nights, benchmark="scan")
    load(nightly(steady(10, 4), first=12))
    assert (nights.reread(alert).state, live(nights)) == ("fixed", {})
    restore(nights, benchmark="scan")
    assert list(live(nights).values()) == [["scan"]]


def test_restoring_one_series_reopens_the_alert_only_for_it(nights, load):
    load(nightly(SLOWER) + nightly(SLOWER, "scan"))
    (alert,) = nights.alerts()
    change(nights)
    restore(nights, benchmark="scan")
    assert live(nights) == {alert.id: ["scan"]}
    restore(nights, benchmark="gemm")
    assert live(nights) == {alert.id: ["gemm", "scan"]}


def test_restoring_keeps_what_a_person_has_decided_since(nights):
    nights.quiet(100)
    alert = nights.run(120).alert
    change(nights)
    nights.triage(alert, "fixed")
    assert (restore(nights).alerts, live(nights)) == ([], {})


@pytest.mark.parametrize(("result", "kind"), [(130, "regression"), (BROKEN, "failure")])
def test_a_retired_cell_that_runs_again_is_restored_and_judged(nights, result, kind):
    nights.quiet(100)
    change(nights)
    nights.quiet(100, branch="feature")
    assert listed(nights) == []
    assert (nights.run(result).kinds, listed(nights)) == ([kind], ["mm"])


@pytest.mark.parametrize("value", [13, FAILS])
def test_a_new_import_reopens_the_alert_but_an_archive_does_not(nights, load, value):
    load(nightly(SLOWER, first=10))
    (alert,) = nights.alerts()
    change(nights)
    load(nightly(steady(10, 10)))
    assert (listed(nights), live(nights)) == ([], {})
    load(nightly([value], first=22))
    assert listed(nights) == ["gemm"]
    assert nights.reread(alert).events[-1].note == "its series were restored because they ran again"


def test_a_retired_project_does_not_report_that_its_imports_have_stopped(nights, load):
    later = datetime.combine(FIRST_DAY, time(), UTC) + timedelta(30)
    load(nightly(steady(10, 8)))
    change(nights)
    nights.pass_time(later)
    assert nights.alerts() == []
    restore(nights)
    nights.pass_time(later)
    (alert,) = nights.alerts()
    assert dict(evidence(alert))["retire"].endswith("warpwatch series retire --project default")
    assert change(nights).alerts == restore(nights).alerts == [alert.id]


def test_a_choice_that_is_empty_or_spans_projects_changes_nothing(nights):
    nights.quiet({"mm": 100})
    nights.quiet({"conv": 100}, project="other")
    mm, conv = nights.series("mm").id, nights.series("conv").id
    for choice, message in (
        ({"project": None}, "name the series"),
        ({"project": None, "benchmark": "mm"}, "filters need a project"),
        ({"project": None, "series": [mm, conv]}, "of different projects"),
        ({"series": [conv]}, f"there is no series {conv}"),
        ({"series": [mm], "mode": "eager"}, "not both"),
        ({"benchmark": "mmm"}, 'Did you mean "mm"'),
        ({"param": ["n=1"]}, "no series of the project"),
        ({"alert": 99}, "there is no alert 99"),
    ):
        with pytest.raises(BadInput, match=message):
            change(nights, **choice)
    assert listed(nights) == ["conv", "mm"]
