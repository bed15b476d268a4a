"""Whole bisections, on drawn times."""

import math
import random

import pytest

from warpwatch.model.cell import Cell
from warpwatch.model.errors import BadInput
from warpwatch.model.result import Metric, Result
from warpwatch_orchestrator.analysis.explanation.causes import UNBUILT
from warpwatch_orchestrator.analysis.trials.bisection_report import Candidate, describe
from warpwatch_orchestrator.analysis.trials.bisection_search import Search
from warpwatch_orchestrator.analysis.trials.rounds import RoundResult, Rounds

NO_IMPORT = Result("error", "bench.py:3: importing it raised NameError: x")
RAISES = Result("error", "RuntimeError: 3 tiles are too few (at bench.py:9)")


def bisect(outcome, count=64, noise=0.004, seed=0, cells=1, flukes=0.0, form="{:040}", metric=None):
    """`outcome(commit, cell)` is a factor or a result. The machine's speed wanders meanwhile."""
    draw, rounds, speed = random.Random(seed), Rounds(), 1.0
    names = list(map(form.format, range(count)))
    known = {p: Cell(f"b{p // 4}", {"n": p}, "eager", "cold", "default") for p in range(cells)}
    while True:
        search = Search(names, {p: c.benchmark for p, c in known.items()}, metric, rounds)
        if not (move := search.next_move()):
            return describe(1, list(map(Candidate, names)), known, search, rounds), rounds
        number, speed = rounds.last + 1, speed * math.exp(draw.gauss(0, 0.02))
        assert number < 400
        for index in move.candidates:
            for position in move.positions:
                if not isinstance(result := outcome(index, position), Result):
                    luck = math.exp(draw.gauss(0, noise)) * (1.3 if draw.random() < flukes else 1)
                    result = Result(
                        "ok", metrics={"gpu_time": Metric(5e-5 * result * speed * luck, "s")}
                    )
                rounds.add(RoundResult(number, names[index], position, "card", result))


def step_at(culprit, size=1.05, broken=()):
    return lambda index, _: NO_IMPORT if index in broken else size if index >= culprit else 1


def test_any_of_64_commits_is_named_after_trying_10_at_most():
    draw = random.Random(1)
    for culprit in range(1, 64):
        broken = draw.sample([n for n in range(1, 63) if n not in (culprit - 1, culprit)], 2)
        found, _ = bisect(step_at(culprit, broken=broken), seed=culprit)
        assert int(found.culprit) == culprit and len(found.probes) <= 10
        assert found.cells[0].change == pytest.approx(0.05, abs=0.012)


def test_noise_and_flukes_cost_rounds_and_name_no_innocent():
    runs = [bisect(step_at(20 + seed), noise=0.015, flukes=0.04, seed=seed) for seed in range(30)]
    right = [found.culprit and int(found.culprit) == 20 + n for n, (found, _) in enumerate(runs)]
    assert right.count(True) >= 27 and False not in right
    assert min(rounds.last for _, rounds in runs) > bisect(step_at(20))[1].last


def test_a_large_change_takes_one_round_for_each_commit_and_survives_outliers():
    assert bisect(step_at(41, 2.5))[1].last <= 14
    runs = [bisect(step_at(20 + seed, 1.55), flukes=0.1, seed=seed)[0] for seed in range(30)]
    assert [int(found.culprit) for found in runs] == list(range(20, 50))


def test_only_the_cells_that_show_it_best_are_measured_in_between():
    sizes = {5: 1.2, 6: 1.19, 7: 1.02, 12: 1.03}
    found, rounds = bisect(lambda n, cell: sizes.get(cell, 1) if n >= 9 else 1, cells=20)
    assert sorted(cell.params["n"] for cell in found.cells) == [5, 6]
    assert [p for p in range(20) if rounds.results(found.culprit, p)] == [5, 6]


def test_a_change_among_commits_that_do_not_run_gives_their_range():
    found, _ = bisect(step_at(30, broken=range(28, 33)))
    assert (found.outcome, found.culprit, found.suspects) == ("range", None, 6)
    assert (int(found.good), int(found.bad)) == (27, 33)


def test_a_long_broken_stretch_is_stepped_over():
    found, _ = bisect(step_at(60, broken=range(10, 50)))
    assert int(found.culprit) == 60 and len(found.probes) < 18


def test_a_creep_has_no_culprit():
    found, _ = bisect(lambda n, _: 1 + 0.002 * n)
    assert (found.outcome, found.culprit) == ("range", None)
    assert int(found.good) < 20 and int(found.bad) > 44


def test_one_of_two_steps_is_named_with_its_share():
    found, _ = bisect(lambda n, _: (1.1 if n >= 10 else 1) * (1.07 if n >= 50 else 1), noise=0.001)
    assert int(found.culprit) == 10 and "% of the whole change" in found.summary
    assert found.effect.startswith("gpu_time +10% in b0")  # The dashboard shows this part alone.


@pytest.mark.parametrize("size", [1, 0.8])
def test_ends_that_are_no_worse_have_no_culprit(size):
    for seed in range(10):
        found, _ = bisect(step_at(30, size), seed=seed, cells=3)
        assert (found.outcome, len(found.probes)) == ("no change", 2)


def test_a_new_failure_is_told_from_commits_that_fail_in_another_way():
    def outcome(index, _):
        return NO_IMPORT if index in (31, 32) else RAISES if index >= 45 else 1

    found, _ = bisect(outcome)
    assert int(found.culprit) == 45 and "too few" in found.cells[0].reason
    assert [probe.index for probe in found.probes if probe.standing == "skipped"] == [31, 32]


def test_a_commit_from_which_nothing_imports_is_a_culprit_too():
    assert int(bisect(lambda n, _: NO_IMPORT if n >= 7 else 1)[0].culprit) == 7


def test_a_failure_that_comes_and_goes_takes_more_passes_to_rule_out():
    calls = iter(range(10**6))
    found, _ = bisect(lambda n, _: RAISES if n >= 45 and next(calls) % 3 != 0 else 1)
    assert int(found.culprit) == 45
    assert all(probe.rounds > 3 for probe in found.probes[1:] if probe.standing == "good")


def test_a_bad_end_that_cannot_show_what_was_asked_is_no_culprit():
    missing = Result("error", "no such version", environment={UNBUILT: True})
    with pytest.raises(BadInput, match="x==3, cannot be installed: no such version"):
        bisect(lambda index, _: missing if index == 3 else 1, 4, form="x=={}")
    with pytest.raises(BadInput, match=r"no gpu_time, because it fails: bench\.py"):
        bisect(step_at(2, broken=[3]), 4, metric="gpu_time")
    with pytest.raises(BadInput, match='unknown watched metric "wall_time"'):
        bisect(step_at(2), 4, metric="wall_time")
