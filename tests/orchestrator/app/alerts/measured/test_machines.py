from datetime import UTC, datetime, timedelta

from judged_jobs import BROKEN, CALIBRATION, micros, on_both_databases, took

USUAL = {"a": 100, "b": 100, "c": 100}


def throttled(time):
    return took(time, calibration=CALIBRATION | {"compute": 1.2e-3})


def test_one_slow_card_is_one_alert_about_it_until_it_is_as_usual(nights):
    nights.quiet(100)
    night = nights.run(120, elsewhere=100)
    assert (night.kinds, night.verdict) == (["machine"], "no verdict")
    assert night.alert.summary.startswith("only on GPU-0, gpu_time +20%")
    assert night.alert.cause == "this worker, because another GPU of the same model is not affected"

    nights.quiet(120, elsewhere=100)
    assert nights.series().baseline == micros(100)
    nights.quiet(100, card="GPU-1")
    assert [(a.id, a.state) for a in nights.run(100).ended] == [(night.alert.id, "fixed")]


def test_a_slowdown_on_both_cards_is_a_regression(nights):
    nights.quiet(100)
    assert nights.run(120, elsewhere=120).kinds == ["regression"]


def test_cells_that_slow_with_the_calibration_blame_the_machine_until_it_recovers(nights):
    nights.quiet(USUAL)
    alert = nights.run(dict.fromkeys(USUAL, throttled(120))).alert
    assert (alert.kind, alert.cells) == ("machine", 3)
    assert (
        alert.cause == "the machine's fixed speed tests took longer too: +20% for the GPU's clock"
    )
    night = nights.run(USUAL)
    assert (night.alerts, [found.state for found in night.ended]) == ([], ["fixed"])


def test_a_cell_that_slows_by_more_than_the_calibration_is_a_regression(nights):
    nights.quiet(100)
    assert nights.run(throttled(200)).kinds == ["regression"]


def test_a_single_cell_beside_a_slow_calibration_blames_the_machine_only_the_second_time(nights):
    nights.quiet(USUAL)
    assert nights.quiet(USUAL | {"a": throttled(120)}).verdict == "no verdict"
    assert nights.series("a").baseline == micros(100)
    assert nights.run(USUAL | {"a": throttled(120)}).kinds == ["machine"]


def test_a_few_slow_cells_of_a_large_job_blame_the_machine_only_the_fifth_time(nights):
    usual = USUAL | {f"other{number}": 100 for number in range(40)}
    few_slow = usual | dict.fromkeys(USUAL, throttled(120))
    nights.quiet(usual)
    for _ in range(4):
        assert nights.quiet(few_slow).verdict == "no verdict"
    assert nights.run(few_slow).kinds == ["machine"]


@on_both_databases
def test_more_slow_cells_join_the_alert_that_their_card_has(nights):
    nights.quiet(USUAL)
    alert = nights.run(USUAL | {"a": 120}, elsewhere=USUAL).alert
    nights.quiet(USUAL | {"a": 120, "b": 120}, elsewhere=USUAL)
    alert = nights.reread(alert)
    assert {change.benchmark for change in alert.changes} == {"a", "b"}
    assert (alert.cells, alert.benchmarks) == (2, ["a", "b"])


def test_a_cell_that_fails_on_one_card_alone_blames_that_card(nights):
    nights.quiet(100)
    alert = nights.run(BROKEN, elsewhere=100).alert
    assert alert.kind == "machine"
    assert alert.summary.startswith("only on GPU-0, now failing: mm")
    nights.quiet(BROKEN, elsewhere=100)
    assert [found.state for found in nights.run(100).ended] == ["fixed"]


def test_a_slower_machine_that_is_expected_sets_the_baseline(nights):
    nights.quiet(USUAL)
    slow = dict.fromkeys(USUAL, throttled(120))
    nights.triage(nights.run(slow).alert, "expected")
    night = nights.quiet(slow)
    assert (night.verdict, night.reruns) == ("pass", 0)


def test_muting_a_card_does_not_mute_a_regression_of_its_cells(nights):
    nights.quiet(100)
    alert = nights.run(120, elsewhere=100).alert
    nights.triage(alert, "muted", until=datetime.now(UTC) + timedelta(days=7))
    night = nights.run(150, card="GPU-1")
    assert (night.alert.kind, night.alert.state, night.verdict) == ("regression", "open", "fail")


def test_faster_launches_of_unchanged_code_are_no_improvement(nights):
    nights.quiet(*[took(10, wall=145)] * 4)
    assert nights.quiet(took(10, wall=85)).verdict == "pass"
    assert nights.quiet(took(10, wall=145)).verdict == "pass"


def test_faster_launches_are_an_improvement_if_the_code_or_the_time_on_the_gpu_changed(nights):
    usual = {"a": took(50, wall=145), "b": took(50, wall=145)}
    nights.quiet(*[usual] * 4)
    usual["a"] = took(25, wall=85)
    changes = nights.run(usual).alert.changes
    assert {change.metric for change in changes} == {"gpu_time", "wall_time"}
    assert nights.run(usual | {"b": took(50, wall=85)}, source="bb").kinds == ["improvement"]
