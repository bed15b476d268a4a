import math
import random
from collections import Counter

import pytest

from warpwatch.model.api.threshold import Threshold
from warpwatch.model.result import Metric, Result
from warpwatch_orchestrator.analysis.comparison.interleaved import A, B, judge
from warpwatch_orchestrator.analysis.comparison.measured_cells import (
    CellPair,
    MeasuredCell,
    Reading,
)
from warpwatch_orchestrator.analysis.detection.baseline import baselines
from warpwatch_orchestrator.analysis.detection.confirmation import SuspectedChange
from warpwatch_orchestrator.analysis.trials import control
from warpwatch_orchestrator.analysis.trials.control import (
    NEW,
    NEW_CODE,
    NEW_VARIANT,
    OLD,
    ControlInput,
)
from warpwatch_orchestrator.analysis.trials.rounds import RoundResult, Rounds
from warpwatch_orchestrator.model.history import History
from warpwatch_orchestrator.model.metric_rules import RULES

BROKEN = Result("error", "ValueError")


def play(rounds, times, draw=None, noise=0.0, worker="card"):
    number = rounds.last + 1
    for arm, time in times.items():
        luck = math.exp(draw.gauss(0, noise)) if draw else 1
        if not isinstance(result := time, Result):
            result = Result(
                "ok", timer="cupti", metrics={"gpu_time": Metric(time * luck * 1e-6, "s")}
            )
        rounds.add(RoundResult(number, arm, 0, worker, result))


def compared(b, seed=0, noise=0.0035, thresholds=()):
    """Against 50 µs, on a card whose clock moves by more than that between rounds."""
    draw, rounds = random.Random(seed), Rounds()
    first = {"gpu_time": Reading(1, "s", "cupti", [5e-5])}
    cell = MeasuredCell(
        "mm", {}, "eager", "cold", "default", "H100", 1, "ok", None, None, first, "{}"
    )
    while (judged := judge([CellPair(cell, cell)], rounds, thresholds)).unsettled:
        clock = draw.choice([1, 1.0075, 1.03])
        play(rounds, {A: 50 * clock, B: b if isinstance(b, Result) else b * clock}, draw, noise)
    return judged.rows[0]


@pytest.mark.parametrize(("b", "outcome"), [(50.5, "worse"), (50, "same"), (49.5, "better")])
def test_one_percent_resolves_and_a_passes_against_itself(b, outcome):
    rows = [compared(b, seed).as_record() for seed in range(150)]
    assert Counter(row.outcome for row in rows)[outcome] >= 147
    assert sum(row.interval.low <= b / 50 - 1 <= row.interval.high for row in rows) >= 143
    assert sum(row.rounds for row in rows) / len(rows) < 10


def test_a_threshold_lets_a_real_but_smaller_change_pass():
    assert compared(51.5, thresholds=[Threshold("p", None, None, 5)]).outcome == "same"


def test_what_no_rounds_can_settle_has_no_verdict():
    row = compared(50, noise=0.2)
    assert (row.outcome, row.verdict, row.note) == (
        "unclear",
        "no verdict",
        "still undecided after 64 rounds",
    )


def test_a_cell_that_runs_once_and_then_fails_has_failed():
    assert compared(BROKEN).outcome == "failed"


def test_turns_on_two_cards_are_not_held_against_each_other():
    rounds = Rounds()
    play(rounds, {A: 50, B: 50})
    rounds.add(RoundResult(1, B, 0, "another card", rounds.results(A, 0)[0].result))
    assert rounds.steps(A, B, 0, "gpu_time") == {}


def asked(value, variant_change=None):
    (baseline,) = baselines(
        [History([v * 1e-6 for v in (100, 100.2, 99.9) * 3])], [RULES["gpu_time"]]
    )
    return ControlInput(
        0, "gpu_time", SuspectedChange(baseline, value * 1e-6, 1), True, variant_change
    )


def controlled(question, *each_round):
    rounds = Rounds()
    while control.is_open(question, rounds):
        play(rounds, each_round[rounds.last % len(each_round)])
    return control.reading(question, rounds), control.evidence(question, rounds, 7)


def test_a_change_that_a_faster_clock_hides_shows_beside_its_control():
    reading, evidence = controlled(asked(102.2), {OLD: 99.2, NEW: 101})
    assert (reading, evidence.blame) == ("differs", "code")
    assert evidence.change == pytest.approx(0.018, abs=0.001)


@pytest.mark.parametrize(
    ("code", "packages", "blame"),
    [
        (120, 100, "code"),
        (100, 120, "packages"),
        (110, 110, "both"),
        (100, 100, "together"),
        (100, BROKEN, "packages"),
        (BROKEN, 100, "code"),
        (BROKEN, BROKEN, None),
    ],
)
def test_code_and_packages_are_crossed(code, packages, blame):
    times = {OLD: 100, NEW: 120, NEW_CODE: code, NEW_VARIANT: packages}
    assert controlled(asked(120, "packages"), times)[1].blame == blame


def test_a_failure_is_crossed_too():
    times = {OLD: 100, NEW: BROKEN, NEW_CODE: 100, NEW_VARIANT: BROKEN}
    assert controlled(ControlInput(0, None, None, True, "packages"), times)[1].blame == "packages"


def test_a_control_that_is_as_slow_clears_the_code_but_not_the_change():
    reading, evidence = controlled(asked(120), {OLD: 120, NEW: 120})
    assert (reading, evidence.blame) == ("alike", "neither")


def test_a_level_that_the_control_reaches_too_is_no_change():
    turns = ({OLD: 103.4, NEW: 103.4}, {OLD: 100, NEW: 103.4}, {OLD: 103.4, NEW: 100})
    assert controlled(asked(103.4), *turns) == ("two levels", None)


def test_a_control_that_no_longer_runs_says_nothing():
    assert controlled(asked(120), {OLD: BROKEN, NEW: 120}) == (None, None)


def on_a_host(seed, slowdown=1.0, has_same_source=False):
    """A control on a host that is half as fast for about half of the turns."""
    draw, rounds = random.Random(seed), Rounds()
    (baseline,) = baselines([History([2e-3, 2.002e-3, 1.999e-3] * 4)], [RULES["wall_time"]])
    charge = SuspectedChange(baseline, 4e-3 * slowdown, 1)
    question = ControlInput(0, "wall_time", charge, True, None, has_same_source=has_same_source)
    while control.is_open(question, rounds):
        times = {OLD: 2e-3, NEW: 2e-3 * slowdown}
        loads = {arm: draw.choice([1, 2]) * draw.uniform(1, 1.1) for arm in times}
        metrics = {arm: {"wall_time": Metric(times[arm] * loads[arm], "s")} for arm in times}
        play(rounds, {arm: Result("ok", metrics=its) for arm, its in metrics.items()})
    return control.reading(question, rounds)


def test_a_noisy_host_does_not_make_the_same_code_differ_from_its_control():
    assert Counter(on_a_host(seed) for seed in range(200))["differs"] <= 1
    assert Counter(on_a_host(seed, slowdown=3) for seed in range(50))["differs"] == 50


def test_the_code_is_not_blamed_for_a_slowdown_that_the_old_code_mostly_shows_too():
    reading, evidence = controlled(asked(165), {OLD: 150, NEW: 165})
    assert (reading, evidence.blame) == ("differs", "partly")
    assert evidence.change == pytest.approx(0.1)
