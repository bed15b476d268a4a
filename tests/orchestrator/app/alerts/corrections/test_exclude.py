"""Excluding and including jobs: what happens to alerts, baselines, verdicts and every reader."""

from unittest.mock import patch

import pytest
import store_snapshots as snapshots
from imported_histories import nightly, steady
from judged_jobs import BROKEN, TARGETS, micros, on_both_databases, sha

from warpwatch.model.errors import Conflict, NotFound
from warpwatch_orchestrator.app.alerts.measured.finish_job import finish_job
from warpwatch_orchestrator.app.alerts.thresholds import pin_job
from warpwatch_orchestrator.app.comparisons.compare import ComparisonQuery, compare
from warpwatch_orchestrator.app.corrections import history_review, recompute
from warpwatch_orchestrator.app.export_results import export
from warpwatch_orchestrator.app.imports.file_rows import ImportOptions
from warpwatch_orchestrator.app.imports.import_results import import_files
from warpwatch_orchestrator.app.summaries import series as summaries
from warpwatch_orchestrator.formats.files import open_files
from warpwatch_orchestrator.store.imports.export_rows import ExportScope
from warpwatch_orchestrator.store.jobs.job_queries import JobFilter, list_jobs, read_job_with_spec
from warpwatch_orchestrator.store.results.facets import read_facets
from warpwatch_orchestrator.store.results.result_queries import (
    ResultFilter,
    list_results,
    read_job_report,
)
from warpwatch_orchestrator.store.series.series_queries import list_points
from warpwatch_orchestrator.store.sql.pages import PageRequest


def verdict(nights, night):
    return read_job_with_spec(nights.database, night.job).verdict


@on_both_databases
def test_an_alert_of_the_job_is_withdrawn_and_comes_back_with_its_triage(nights, correct):
    nights.quiet(100, 100)
    bad = nights.run(130)
    nights.triage(bad.alert, "acknowledged")
    assert correct("exclude", bad.job) == [(bad.alert.id, "withdrawn")]
    assert correct("exclude", bad.job) == []
    assert nights.reread(bad.alert).events[-1].note == f"ada excluded job {bad.job}"
    assert (nights.series().baseline, nights.digests()[-1]) == (micros(100), "default: 1 withdrawn")
    with pytest.raises(Conflict, match="rests on a job that is excluded"):
        nights.triage(bad.alert, "open")
    with pytest.raises(Conflict, match="is excluded"):
        pin_job(nights.database, bad.job, "ada")
    later = nights.quiet(100, 100, 100)
    assert correct("include", bad.job) == [(bad.alert.id, "fixed")]
    assert nights.reread(bad.alert).events[-1].job == later.job
    assert correct("exclude", later.job) == [(bad.alert.id, "acknowledged")]


@pytest.mark.parametrize("value", [130, BROKEN])
def test_an_alert_that_the_job_had_closed_opens_again(nights, correct, value):
    nights.quiet(100, 100)
    first, bad, second = nights.run(value).alert, nights.run(100), nights.run(value)
    assert correct("delete", bad.job) == [(first.id, "open"), (second.alert.id, "withdrawn")]
    assert verdict(nights, second) == "pass"
    assert [alert.id for alert in nights.run(100).ended] == [first.id]


def test_a_slowdown_that_the_job_hid_is_found_from_the_stored_reruns(nights, correct):
    good = nights.quiet(100, 100)
    bad, hidden = nights.run(200), nights.run(130)
    assert (hidden.kinds, hidden.verdict) == (["improvement"], "pass")
    correct("delete", bad.job)
    (found,) = snapshots.alerts(nights.database)
    assert (found.kind, found.job, found.confirmed) == ("regression", hidden.job, True)
    assert (found.change, found.explanation.commits.good) == (pytest.approx(0.3), sha(2))
    assert (verdict(nights, hidden), verdict(nights, good)) == ("fail", "pass")
    withdrawn = nights.reread(bad.alert)
    assert (withdrawn.state, withdrawn.job, withdrawn.changes) == ("withdrawn", None, [])


def test_a_withdrawn_failure_does_not_hide_the_next_one(nights, correct):
    nights.quiet(100)
    correct("exclude", nights.run(BROKEN).job)
    assert nights.run(BROKEN).kinds == ["failure"]


def test_a_machine_alert_is_withdrawn_or_opens_again(nights, correct):
    nights.quiet(100, 100)
    slow, usual = nights.run(130, elsewhere=100), nights.run(100)
    assert (slow.kinds, [alert.state for alert in usual.ended]) == (["machine"], ["fixed"])
    assert correct("exclude", usual.job) == [(slow.alert.id, "open")]
    assert correct("exclude", slow.job) == [(slow.alert.id, "withdrawn")]
    nights.quiet({"conv": 100})
    assert correct("include", slow.job) == [(slow.alert.id, "open")]


def test_an_alert_moves_to_the_next_job_that_shows_its_change(nights, correct):
    nights.quiet(100, 100)
    bad, same = nights.run(130), nights.quiet(130)
    correct("delete", bad.job)
    moved = nights.reread(bad.alert)
    assert (moved.state, moved.job, moved.confirmed) == ("open", same.job, False)
    assert (nights.run(130).alert.id, nights.reread(moved).confirmed) == (moved.id, True)


def test_an_expected_level_stays_accepted_without_its_first_job(nights, correct):
    nights.quiet(*[100] * 5)
    bad = nights.run(130)
    nights.triage(bad.alert, "expected")
    nights.quiet(130)
    assert correct("exclude", bad.job) == [(bad.alert.id, "expected")]
    nights.quiet(130)
    assert (nights.series().baseline, nights.series().pinned) == (micros(130), micros(130))


def test_a_pin_on_the_job_moves_to_other_values_and_back(nights, correct):
    nights.quiet(*[100] * 5)
    pinned = nights.quiet(100.5)
    pin_job(nights.database, pinned.job, "ada")
    correct("exclude", pinned.job)
    assert nights.series().pinned == micros(100)
    correct("include", pinned.job)
    assert nights.series().pinned == micros(100.5)


def test_a_branch_that_was_judged_against_the_job_is_cleared(nights, correct):
    nights.quiet(100, 100)
    bad, branch = nights.run(70), nights.run(100, branch="topic")
    assert branch.verdict == "fail"
    assert (branch.alert.id, "withdrawn") in correct("exclude", bad.job)
    assert verdict(nights, branch) == "pass"


def test_silence_follows_the_jobs_that_remain(nights, correct):
    nights.quiet({"mm": 100, "old": 100})
    bad = nights.quiet({"mm": 100, "old": 100, "typo": 100})
    nights.quiet(100, 100)
    third, fourth = nights.run(100), nights.quiet(100)
    correct("delete", bad.job)
    assert nights.reread(third.alert).benchmarks == ["old"]
    assert correct("exclude", third.job) == [(third.alert.id, "open")]
    assert nights.reread(third.alert).job == fourth.job
    assert correct("exclude", fourth.job) == [(third.alert.id, "withdrawn")]


def test_a_running_job_is_refused_and_is_judged_against_what_remains(nights, correct):
    nights.quiet(100, 100)
    bad = nights.run(70)
    queue, evidence, _ = nights.rerun(100)
    with pytest.raises(Conflict, match=f"job {queue.id} has not ended"):
        correct("exclude", queue.id)
    correct("delete", bad.job)
    finish_job(nights.database, evidence, TARGETS)
    assert read_job_with_spec(nights.database, queue.id).verdict == "pass"
    assert snapshots.alerts(nights.database) == []


def test_an_interrupted_exclusion_is_finished_by_repeating_it(nights, correct):
    nights.quiet(100)
    bad = nights.run(130)
    with (
        patch.object(recompute, "review_history", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        correct("exclude", bad.job)
    assert correct("exclude", bad.job) == [(bad.alert.id, "withdrawn")]


@on_both_databases
def test_no_reader_shows_the_job_but_its_own(nights, correct):
    database, good = nights.database, nights.quiet({"mm": 100, "conv": 100})
    bad = nights.run({"mm": 130, "conv": BROKEN, "typo": 100})
    correct("exclude", bad.job)
    mm, conv, everything = nights.series().id, nights.series("conv").id, PageRequest()
    assert {name for name, _ in snapshots.baselines(database)} == {"conv", "mm"}
    assert read_facets(database, "default", None).benchmarks == ["conv", "mm"]
    assert [point.job for point in list_points(database, mm, None, everything)[0]] == [good.job]
    assert [point.job for point in summaries.read_history(database, mm, 50).points] == [good.job]
    assert summaries.read_history(database, conv, 50).failures == []
    assert summaries.read_sparklines(database, [mm], 9)[0].values == [micros(100)]
    assert {r.job for r in list_results(database, None, ResultFilter(), everything).results} == {
        good.job
    }
    assert compare(database, ComparisonQuery()).b.job == good.job
    assert compare(database, ComparisonQuery("main")).b.job == good.job
    with pytest.raises(NotFound):
        compare(database, ComparisonQuery(sha(1), sha(2)))
    assert b"typo" not in b"".join(export(database, "csv", ExportScope()))
    assert b"typo" in b"".join(export(database, "csv", ExportScope(job=bad.job)))
    report = read_job_report(database, bad.job)
    assert (report.job.excluded, len(report.results), bool(report.reruns)) == (True, 3, True)
    after = nights.quiet({"mm": 100, "conv": 100})
    assert compare(database, ComparisonQuery(job=after.job)).verdict == "pass"


def test_an_export_keeps_the_job_and_its_exclusion(nights, correct, tmp_path):
    nights.quiet(100, 100)
    correct("exclude", nights.run(130).job)
    file = tmp_path / "all.jsonl"
    file.write_bytes(b"".join(export(nights.database, "jsonl", ExportScope())))
    snapshots.empty(nights.database)
    import_files(nights.database, open_files(file, file.name), ImportOptions())
    jobs, _ = list_jobs(nights.database, JobFilter(), PageRequest())
    assert [job.excluded for job in jobs] == [True, False, False]
    assert nights.series().baseline == micros(100)
    correct("include", jobs[0].id)
    assert nights.series().baseline == micros(130)


def test_a_long_series_resumes_from_its_stored_alerts(nights, load, correct, monkeypatch):
    monkeypatch.setattr(history_review, "_EARLIER_VALUES", 0)
    (old,) = load(nightly(steady(10, 6) + steady(13, 110))).alerts
    pinned = nights.series("gemm", "time").pinned
    wrong = load(nightly(steady(10, 3), first=116))
    (again,) = load(nightly(steady(13, 3), first=119)).alerts
    changed = correct("delete", wrong.job.id, whole_import=True)
    assert changed == [(old.id, "open"), (again.id, "withdrawn")]
    assert [mark for *_, mark in snapshots.marks(nights.database)] == ["start"]
    assert nights.series("gemm", "time").pinned == pytest.approx(pinned, rel=0.005)


def test_a_whole_import_is_excluded_with_one_call(nights, load, correct):
    load(nightly(steady(10, 8)))
    before = snapshots.decisions(nights.database)
    wrong = load(nightly(steady(10_000, 4), first=8))
    (alert,) = wrong.alerts
    assert correct("exclude", wrong.job.id, whole_import=True) == [(alert.id, "withdrawn")]
    assert snapshots.decisions(nights.database) == before
    assert load(nightly(steady(10_000, 4), first=8)).imported.added == 0
    assert load(nightly(steady(10, 4), first=8)).alerts == []
    with pytest.raises(Conflict, match="was not imported"):
        correct("exclude", nights.run(100).job, whole_import=True)
