"""The alerts of imported history: backfills, triage, notifications and noisy machines."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from imported_histories import FAILS, Importer, Line, commit_of, nightly, steady
from judged_jobs import MODEL, on_both_databases

from warpwatch_orchestrator.app.alerts.thresholds import pin_job
from warpwatch_orchestrator.app.imports import import_results
from warpwatch_orchestrator.formats.files import open_files
from warpwatch_orchestrator.store.jobs.job_queries import read_job_with_spec

NEXT_WEEK = datetime.now(UTC) + timedelta(days=7)


@pytest.fixture
def load(nights, tmp_path):
    return Importer(nights.database, tmp_path)


def millis(value):
    return pytest.approx(value * 1e-3, rel=0.005)


def fails(report):
    return any(a.confirmed and (a.kind, a.state) == ("regression", "open") for a in report.alerts)


def digests(nights):
    return [title.partition(";")[0] for title in nights.digests()]


def commits_of(alert):
    return int(alert.explanation.commits.good), int(alert.explanation.commits.bad)


def test_earlier_results_show_a_step_that_later_ones_had_alone_hidden(nights, load):
    load(nightly(steady(15, 3), first=19))
    assert fails(load(nightly(steady(10, 10))))
    assert not fails(load(nightly(steady(15, 4), first=22)))
    (alert,), series = nights.alerts(), nights.series("gemm", "time")
    assert (alert.change, commits_of(alert)) == (pytest.approx(0.5, abs=0.01), (9, 19))
    assert (series.baseline, series.pinned) == (millis(15), millis(15))
    assert series.detectable < 0.04
    assert digests(nights) == ["default: 1 regression"]


def test_a_nightly_step_is_sent_when_seen_confirmed_and_fixed(nights, load):
    reports = load.by_night(nightly([*steady(10, 4), *steady(15, 5), *steady(10, 4)]))
    verdicts = [read_job_with_spec(nights.database, r.job.id).verdict for r in reports]
    assert verdicts == [None, *["pass"] * 3, *["no verdict"] * 2, "fail", *["pass"] * 6]
    assert [n for n, report in enumerate(reports) if fails(report)] == [6]
    assert digests(nights) == [
        "default, job 5: 1 unconfirmed regression",
        "default, job 7: 1 regression now confirmed",
        "default, job 12: 1 fixed",
    ]


def test_a_long_history_reports_only_what_is_still_slow_and_recent_gains(nights, load):
    fixed = nightly([*steady(10, 10), *steady(15, 10)] * 4 + steady(10, 20), "fixed")
    faster = nightly([*steady(20, 10), *steady(15, 80), *steady(10, 10)], "faster")
    load(fixed + faster + nightly([*steady(10, 10), *steady(15, 90)], "slower"))
    assert [(a.kind, a.benchmarks, commits_of(a)) for a in nights.alerts()] == [
        ("regression", ["slower"], (9, 10)),
        ("improvement", ["faster"], (89, 90)),
    ]
    assert len(nights.digests()) == 1


@on_both_databases
@pytest.mark.parametrize("state", ["open", "acknowledged", "muted", "expected", "fixed"])
def test_filling_in_a_gap_keeps_the_alert_and_its_triage_and_sends_nothing(nights, load, state):
    load(nightly(steady(10, 6)) + nightly(steady(15, 4), first=20))
    (alert,) = nights.alerts()
    nights.triage(alert, state, until=NEXT_WEEK if state == "muted" else None)
    load(nightly([*steady(10, 4), *steady(15, 10)], first=6))
    (after,) = nights.alerts()
    assert (after.id, after.state, len(nights.digests())) == (alert.id, state, 1)
    assert commits_of(after) == ((5, 20) if state in ("expected", "fixed") else (9, 10))


def test_an_alert_is_split_when_its_series_turn_out_to_have_changed_apart(nights, load):
    for_both = [*steady(10, 6), *[None] * 10, *steady(15, 4)]
    load(nightly(for_both, "a") + nightly(for_both, "b"))
    nights.triage(nights.alerts()[0], "acknowledged")
    load(nightly(steady(15, 10), "a", 6) + nightly(steady(10, 10), "b", 6))
    assert sorted((a.benchmarks, a.state, commits_of(a)) for a in nights.alerts()) == [
        (["a"], "acknowledged", (5, 6)),
        (["b"], "acknowledged", (15, 16)),
    ]
    assert len(nights.digests()) == 1


def test_a_step_that_was_only_three_spikes_is_withdrawn(nights, load):
    load(nightly([*steady(10, 6), 15, None, 15, None, 15]))
    load(nightly([10, None, 10, None, 10], first=7))
    assert [(alert.confirmed, alert.state) for alert in nights.alerts()] == [(True, "withdrawn")]
    assert nights.series("gemm", "time").baseline == millis(10)


@pytest.mark.parametrize("nights_slow", [1, 4], ids=["unconfirmed", "confirmed"])
def test_a_mute_does_not_cover_a_further_step(nights, load, nights_slow):
    load(nightly(steady(10, 6) + steady(20, nights_slow)))
    nights.triage(nights.alerts()[0], "muted", until=NEXT_WEEK)
    reports = load.by_night(nightly(steady(200, 3), first=6 + nights_slow))
    assert any(map(fails, reports))


def test_an_accepted_level_and_a_chosen_pin_outlast_a_backfill(nights, load):
    load(nightly([*steady(10, 6), 15], first=10))
    nights.triage(nights.alerts()[0], "expected")
    load(nightly(steady(10, 5), first=5))
    assert nights.series("gemm", "time").baseline == millis(15)
    pin_job(nights.database, load(nightly([15.2], first=17)).job.id, "ada")
    load(nightly(steady(10, 5)))
    assert nights.series("gemm", "time").pinned == 15.2e-3
    assert [alert.state for alert in nights.alerts()] == ["expected"]


def test_drift_that_is_accepted_is_measured_from_there_on(nights, load):
    creeping = nightly([round(10 * 1.001**day, 4) for day in range(160)])
    load(creeping[:80])
    nights.triage(nights.alerts()[0], "expected")
    load(creeping[80:85])
    assert [(alert.kind, alert.state) for alert in nights.alerts()] == [("drift", "expected")]
    load(creeping[85:])
    assert [alert.state for alert in nights.alerts()] == ["expected", "open"]


def test_a_failure_is_confirmed_by_a_second_and_fixed_by_a_value(nights, load):
    states = []
    for line in nightly([10, FAILS, FAILS, FAILS, 10]):
        load([line])
        states.append([(alert.kind, alert.confirmed, alert.state) for alert in nights.alerts()])
    confirmed = [("failure", True, "open")]
    assert states == [
        [],
        [("failure", False, "open")],
        confirmed,
        confirmed,
        [("failure", True, "fixed")],
    ]


def test_commits_of_one_day_in_separate_files_keep_the_order_of_their_arrival(nights, load):
    for number, value in enumerate([*steady(15, 4), 10.1, 10.2, 10, 10.05]):
        load([Line(0, "gemm", value, commit_of(number))])
    assert [commits_of(alert) for alert in nights.alerts()] == [(3, 4)]
    assert nights.series("gemm", "time").baseline == millis(10.075)


@pytest.mark.parametrize("device", ["H100", "B200"], ids=["repeated", "another"])
def test_the_next_import_judges_an_unjudged_one_and_fails_only_for_its_own_results(
    nights, load, monkeypatch, device
):
    def interrupt(*_):
        raise KeyboardInterrupt

    lines = nightly([*steady(10, 6), *steady(15, 3)])
    with monkeypatch.context() as patch:
        patch.setattr(import_results.ImportJudge, "judge", interrupt)
        with pytest.raises(KeyboardInterrupt):
            load(lines)
    is_repeated = device == "H100"
    report = load(lines if is_repeated else nightly(steady(10, 9)), device=device)
    assert (fails(report), len(nights.alerts())) == (is_repeated, 1)


def test_history_imported_behind_measured_runs_keeps_what_their_reruns_found(nights, tmp_path):
    nights.quiet(100, 100, 100)
    measured = nights.run(120).alert
    rows = "".join(
        f"mm,gpu_time,{v},us,eager,cold,2025-01-0{n}\n" for n, v in enumerate(steady(80, 6), 1)
    )
    (file := tmp_path / "old.csv").write_text(f"name,metric,value,unit,mode,cache,date\n{rows}")
    with nights.database.begin() as connection:  # A table cannot name its timer.
        connection.exec_driver_sql("UPDATE points SET method = ''")
    import_results.import_files(
        nights.database, open_files(file, file.name), import_results.ImportOptions(device=MODEL)
    )
    assert nights.reread(measured).events == measured.events
    assert nights.reread(measured).changes[0].reruns == measured.changes[0].reruns
    assert [round(alert.change, 2) for alert in nights.alerts()] == [0.2, 0.25]
    assert nights.series().baseline == pytest.approx(120e-6)


def shared_runners(seed):
    """Ten unchanged benchmarks. A third of the runs land on a machine that is 15% slower."""
    draw = random.Random(seed)
    for day in range(40):
        slow = 1.15 if draw.random() < 1 / 3 else 1
        for number in range(10):
            yield Line(day, f"b{number}", round(10 * slow * draw.gauss(1, 0.02), 3))


def test_a_level_that_has_come_and_gone_is_not_confirmed_again(load):
    assert sum(map(fails, load.by_night(shared_runners(1)))) <= 1


def test_a_known_level_that_stays_is_confirmed_in_the_end(load):
    load(nightly([*steady(10, 10), *steady(12, 3), *steady(10, 10)]))
    reports = load.by_night(nightly(steady(12, 7), first=23))
    assert [(alert.kind, alert.confirmed) for alert in reports[0].alerts] == [("regression", False)]
    assert list(map(fails, reports)) == [False] * 6 + [True]


def test_a_step_from_a_lucky_start_is_withdrawn_once_the_noise_is_known(nights, load):
    lines = nightly([10, 10, 10.9, 11, 10.95, *[10.4, 11.5, 10.5, 11.3, 10.9, 11.1] * 6])
    assert fails(load(lines[:5]))
    load(lines[5:])
    assert [(alert.confirmed, alert.state) for alert in nights.alerts()] == [(True, "withdrawn")]
    assert not fails(load(lines, project="at-once"))
