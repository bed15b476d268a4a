"""Joining series, undoing that, and exports that have joins and retirements."""

import shlex

import pytest
from imported_histories import Importer, nightly, steady
from judged_jobs import TARGETS, micros, on_both_databases

from warpwatch.model.benchmark_info import PreviousName
from warpwatch.model.errors import BadInput, Conflict
from warpwatch_orchestrator.app.export_results import export
from warpwatch_orchestrator.app.imports.file_rows import ImportOptions
from warpwatch_orchestrator.app.imports.import_results import import_files
from warpwatch_orchestrator.app.series import join as joining
from warpwatch_orchestrator.app.series.retire import retire
from warpwatch_orchestrator.app.summaries.series import list_series, read_series
from warpwatch_orchestrator.formats.files import open_files
from warpwatch_orchestrator.spec.series_requests import JoinRequest, RetirementRequest, SeriesChoice
from warpwatch_orchestrator.store.imports.export_rows import ExportScope
from warpwatch_orchestrator.store.projects.cell_filter import CellFilter
from warpwatch_orchestrator.store.series.series_queries import list_points
from warpwatch_orchestrator.store.sql.pages import PageRequest

OLD, SLOWER = nightly(steady(10, 8), "old"), nightly(steady(13, 4), "new", 8)


@pytest.fixture
def load(nights, tmp_path):
    return Importer(nights.database, tmp_path)


def join(nights, old=None, new=None, **options):
    if isinstance(old, str):
        options |= {"project": "default", "renamed_from": old, "benchmark": new}
        old = new = None
    return joining.join(nights.database, JoinRequest(old=old, new=new, **options), "ada", TARGETS)


def unjoin(nights, *ids, **filters):
    return joining.unjoin(nights.database, SeriesChoice(series=ids, **filters), "ada", TARGETS)


def all_series(nights, project=None, status="active"):
    found, _ = list_series(nights.database, CellFilter(project), None, PageRequest(), status)
    return [series for series in found if series.metric != "wall_time"]


def ids(nights):
    return {series.benchmark: series.id for series in all_series(nights)}


def histories(nights, project=None):
    """Returns each series' baseline, pin, values and marks."""
    return {
        (series.benchmark, *series.params.values()): (
            series.baseline,
            series.pinned,
            [
                (p.value, p.mark)
                for p in list_points(nights.database, series.id, None, PageRequest())[0]
            ],
        )
        for series in all_series(nights, project)
    }


def counts(nights, project=None):
    return {" ".join(map(str, key)): len(h[2]) for key, h in histories(nights, project).items()}


def open_alerts(nights):
    return [(alert.kind, alert.summary) for alert in nights.alerts() if alert.state == "open"]


@on_both_databases
def test_a_join_gives_the_history_and_the_alert_that_one_name_would_have_had(nights, load):
    load(OLD + SLOWER)
    before = ids(nights)
    assert join(nights, before["old"], before["new"], dry_run=True).count == 1
    assert ids(nights) == before
    done = join(nights, before["old"], before["new"])
    assert sorted((alert.kind, alert.state) for alert in done.alerts) == [
        ("regression", "open"),
        ("silence", "fixed"),
    ]
    assert done.alerts[0].changes[0].benchmark == "old"
    assert "1 regression" in nights.digests()[-1]
    assert read_series(nights.database, before["old"]).id == before["new"]
    found = open_alerts(nights)
    load([line._replace(name="new") for line in OLD + SLOWER], project="control")
    assert histories(nights, "default") == histories(nights, "control")
    assert open_alerts(nights) == found * 2


def test_later_imports_of_either_name_continue_it_and_a_repeat_adds_nothing(nights, load):
    load(OLD + SLOWER)
    join(nights, "old", "new")
    assert load(OLD + SLOWER).imported.added == 0
    load(nightly([10], "new", 12) + nightly([10, 10], "old", 13))
    assert (counts(nights), open_alerts(nights)) == ({"new": 15}, [])
    both = load(nightly([10], "new", 15) + nightly([10], "old", 15))
    assert 'a run has both "old" and the cell that it was joined to' in both.imported.notes[-1]


@on_both_databases
def test_unjoining_gives_each_name_its_values_and_withdraws_the_alert(nights, load):
    load(OLD + SLOWER)
    before, first_ids, silence = histories(nights), ids(nights), open_alerts(nights)
    join(nights, "old", "new")
    unjoin(nights, first_ids["new"])
    assert (histories(nights), ids(nights), open_alerts(nights)) == (before, first_ids, silence)
    join(nights, "old", "new")
    assert [kind for kind, _ in open_alerts(nights)] == ["regression"]
    load(nightly([13], "old", 12) + nightly([13], "new", 13))
    unjoin(nights, first_ids["old"])
    assert counts(nights) == {"old": 9, "new": 5}
    with pytest.raises(BadInput, match="none of these series was joined"):
        unjoin(nights, first_ids["new"])


def test_undoing_the_second_of_two_joins_keeps_the_first(nights, load):
    load(nightly([10] * 3, "a") + nightly([10] * 2, "b", 3) + nightly([10], "c", 5))
    first_ids = ids(nights)
    join(nights, "a", "b")
    join(nights, "b", "c")
    assert counts(nights) == {"c": 6}
    unjoin(nights, first_ids["b"])
    assert counts(nights) == {"b": 5, "c": 1}
    join(nights, "b", "c")
    unjoin(nights, first_ids["a"], first_ids["b"])
    assert counts(nights) == {"a": 3, "b": 2, "c": 1}


def test_an_alert_of_the_old_name_goes_with_its_values_even_if_it_was_retired(nights, load):
    load(nightly(steady(10, 8) + steady(13, 4), "old") + nightly([13], "new", 12))
    (alert,) = nights.alerts()
    retire(nights.database, RetirementRequest(project="default", benchmark="old"), "ada")
    join(nights, "old", "new")
    assert [(a.id, a.state, a.changes[0].series) for a in nights.alerts()] == [
        (alert.id, "open", ids(nights)["new"])
    ]


@on_both_databases
def test_a_measured_slowdown_at_the_join_is_found_and_the_next_run_confirms_it(nights):
    nights.quiet(*[{"old": 100}] * 6, {"new": 130})
    before = histories(nights)
    (alert,) = join(nights, "old", "new").alerts
    assert (alert.kind, alert.confirmed, alert.changes[0].before) == (
        "regression",
        False,
        micros(100),
    )
    unjoin(nights, project="default")
    assert (histories(nights), open_alerts(nights)) == (before, [])
    (alert,) = join(nights, "old", "new").alerts
    assert nights.run({"new": 130}).alert.id == alert.id
    nights.quiet(*[{"new": 130}] * 2)
    assert [ended.id for ended in nights.run({"old": 100}).ended] == [alert.id]


def test_unjoining_reopens_an_alert_that_the_other_cell_had_ended(nights):
    nights.quiet(*[{"old": 100}] * 3)
    alert = nights.run({"old": 120}).alert
    nights.triage(alert, "acknowledged")
    nights.quiet({"new": 100}, {"new": 100})
    join(nights, "old", "new")
    nights.run({"new": 100})
    assert nights.reread(alert).state == "fixed"
    unjoin(nights, project="default")
    assert nights.reread(alert).state == "acknowledged"
    assert (nights.series("old").baseline, nights.series("new").baseline) == (
        micros(120),
        micros(100),
    )


def test_unjoining_one_cell_leaves_a_shared_alert_to_the_others(nights):
    nights.quiet(*[{"old n=1": 100, "old n=2": 100}] * 3, {"new n=1": 150, "new n=2": 120})
    (alert,) = join(nights, "old", "new").alerts
    assert unjoin(nights, project="default", param=["n=1"]).alerts == []
    left = nights.reread(alert)
    assert (left.state, left.cells, left.change) == ("open", 1, pytest.approx(0.2))


def test_a_join_keeps_what_re_runs_decided(nights):
    nights.quiet(*[{"old": 100}] * 3)
    nights.run({"old": 150}, again={"old": 100})
    alert = nights.run({"old": 120}).alert
    nights.quiet({"new": 120})
    marks = [mark for _, mark in histories(nights)["old",][2]]
    assert join(nights, "old", "new").alerts == []
    assert [mark for _, mark in histories(nights)["new",][2]] == [None, *marks]
    assert nights.reread(alert).state == "open"


def test_a_join_builds_on_a_declared_rename(nights):
    renamed = {"b": [PreviousName("a")]}
    nights.quiet({"a": 100})
    nights.quiet({"b": 100}, renamed=renamed)
    nights.quiet({"c": 100})
    join(nights, "b", "c")
    nights.quiet({"b": 100}, renamed=renamed)
    assert counts(nights) == {"c": 4}
    unjoin(nights, project="default")
    nights.measure({"a": 100})
    assert counts(nights) == {"b": 4, "c": 1}


@pytest.mark.parametrize(
    ("header", "cells", "flags", "joined"),
    [
        (
            "n,dtype",
            ["1,fp32", "2,fp32"],
            "--new-param dtype=fp32",
            {"mm fp32 1": 3, "mm fp32 2": 3},
        ),
        ("size", ["1", "2"], "--renamed-param n=size", {"mm 1": 3, "mm 2": 3}),
    ],
)
def test_an_import_names_the_command_that_joins_changed_params(
    nights, write, header, cells, flags, joined
):
    def load(header, cells, days):
        rows = [f"mm,5,ms,2025-01-0{day},{cell}\n" for day in days for cell in cells]
        path = write(f"{days[0]}.csv", f"name,value,unit,date,{header}\n" + "".join(rows))
        return import_files(nights.database, open_files(path, "x.csv"), ImportOptions(device="X"))

    load("n", ["1", "2", "3"], [1, 2])
    assert load(header, cells, [3]).notes[-1].endswith(f"series join --benchmark mm {flags}")
    flag, value = shlex.split(flags)
    done = join(nights, project="default", benchmark="mm", **{flag[2:].replace("-", "_"): [value]})
    assert [(cell.params, cell.reason) for cell in done.skipped] == [
        ({"n": 3}, "no new cell matches it")
    ]
    assert counts(nights) == joined | {"mm 3": 2}


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (SLOWER, {"project": "other"}, "are of different projects"),
        (SLOWER, {"device": "B200"}, "they are on different devices"),
        (nightly([13], "new", 8, "MiB"), {}, "different (units|metrics)"),
        (nightly([13, 13], "new", 7), {}, "both were being run on 2025-01-08"),
        (nightly([13] * 8, "new"), {}, "both were being run from 2025-01-01 to 2025-01-08"),
    ],
)
def test_a_join_that_makes_no_sense_is_refused(nights, load, lines, options, message):
    load(OLD)
    load(lines, **options)
    before = histories(nights)
    with pytest.raises(BadInput, match=message):
        join(nights, *ids(nights).values())
    assert histories(nights) == before


def test_cells_of_one_job_or_of_a_running_job_are_not_joined(nights):
    nights.quiet({"a": 100, "b": 100})
    nights.quiet({"c": 100})
    a, b, c = (nights.series(name).id for name in "abc")
    for pair, message in (
        ((a, a), "to itself"),
        ((a, b), "has a value of both"),
        ((a, nights.series("c", "wall_time").id), "different metrics, gpu_time and wall_time"),
    ):
        with pytest.raises(BadInput, match=message):
            join(nights, *pair)
    job = nights.measure({"c": 100})
    with pytest.raises(Conflict, match=f'job {job.id} is measuring "c eager"'):
        join(nights, a, c)


@on_both_databases
def test_an_export_keeps_joins_and_retirements(nights, load, tmp_path):
    def copy(project):
        path = tmp_path / "export.jsonl"
        path.write_bytes(b"".join(export(nights.database, "jsonl", ExportScope("default"))))
        return import_files(
            nights.database, open_files(path, path.name), ImportOptions(project=project)
        )

    load(nightly([10] * 2, "older", -2) + OLD + nightly([1] * 3, "gone"))
    copy("partial")
    load(SLOWER)
    join(nights, "older", "old")
    join(nights, "old", "new")
    retire(nights.database, RetirementRequest(project="default", benchmark="gone"), "ada")
    copy("copy")
    copy("partial")
    assert histories(nights, "copy") == histories(nights, "default")
    assert counts(nights, "partial") == {"new": 14, "gone": 3}
    (gone,) = all_series(nights, "copy", "retired")
    assert (gone.benchmark, gone.retired_by) == ("gone", "ada")
    load(nightly([13], "older", 12), project="copy")
    unjoin(nights, project="copy", benchmark="new")
    assert copy("copy").added == 0
    assert counts(nights, "copy") == {"old": 11, "new": 4}
