"""`--changed-only` beside the full comparison, on drawn times."""

import math
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from warpwatch.model.batch import CODE_USED, CodeUsed
from warpwatch.model.result import Kernel, Metric, Result
from warpwatch_orchestrator.analysis.comparison.interleaved import A, B, judge
from warpwatch_orchestrator.analysis.comparison.measured_cells import (
    CellPair,
    MeasuredCell,
    Reading,
)
from warpwatch_orchestrator.analysis.comparison.same_code import group_unchanged
from warpwatch_orchestrator.analysis.comparison.verdict import verdict_of
from warpwatch_orchestrator.analysis.trials.rounds import RoundResult, Rounds

KERNEL = Kernel("k", 1, 1e-5, code="aa", launches_hash="bb", arguments_hash="cc")
NOISE = {"gpu_time": 0.004, "wall_time": 0.03}
CELLS = 100


def compare(factors, unchanged, environment=None):
    """`factors` has B's slowdowns by position and metric. Returns the rows and the cells run."""
    draw, rounds, runs = random.Random(0), Rounds(), 2 * CELLS

    def values(arm, position):
        slower = {m: factors.get((position, m), 1) if arm == B else 1 for m in NOISE}
        return {m: 1e-4 * slower[m] * math.exp(draw.gauss(0, NOISE[m])) for m in NOISE}

    def first(arm, position):
        readings = {m: Reading(1, "s", "", [v]) for m, v in values(arm, position).items()}
        key = ("mm", {"n": position}, "eager", "cold", "default", "H100")
        return MeasuredCell(*key, position, "ok", None, None, readings, str(position), position)

    pairs = [CellPair(first(A, position), first(B, position)) for position in range(CELLS)]
    while (judged := judge(pairs, rounds, [], unchanged)).unsettled:
        number = rounds.last + 1
        for position in judged.unsettled:
            for arm in (A, B):
                metrics = {m: Metric(v, "s") for m, v in values(arm, position).items()}
                result = Result("ok", metrics=metrics, environment=environment or {})
                rounds.add(RoundResult(number, arm, position, "card", result))
                runs += 1
    return [row.as_record() for row in judged.rows], runs


def all_but(*changed):
    return {position: 0 for position in range(CELLS) if position not in changed}


def worse(rows):
    return {(row.params["n"], row.metric) for row in rows if row.outcome == "worse"}


def test_one_changed_kernel_gets_the_full_comparisons_verdict_in_a_third_of_the_runs():
    factors = {(7, "gpu_time"): 1.03}
    (full, all_runs), (rows, runs) = compare(factors, {}), compare(factors, all_but(7))
    assert worse(rows) == worse(full) == set(factors)
    assert runs < all_runs / 3
    assert {row.outcome for row in rows if row.params["n"] != 7} == {"same code"}


@pytest.mark.parametrize("slowdown", [((9, "wall_time"), 1.25), ((9, "gpu_time"), 1.03)])
def test_a_slowdown_on_the_host_or_from_other_data_is_caught_in_the_same_code(slowdown):
    assert worse(compare(dict([slowdown]), all_but())[0]) == {slowdown[0]}


def test_unchanged_code_passes_unless_both_sides_loaded_one_binary():
    assert verdict_of(compare({}, all_but())[0]) == "pass"
    shared = {CODE_USED: vars(CodeUsed("aa", in_working_tree=["/repo/libk.so"]))}
    assert {row.outcome for row in compare({}, all_but(), shared)[0]} == {"incomparable"}


@pytest.mark.parametrize(
    ("kernels", "is_same"),
    [
        ([replace(KERNEL, time=2e-5)], True),
        ([replace(KERNEL, launches_hash="other")], False),
        ([replace(KERNEL, arguments_hash="other")], False),
        ([replace(KERNEL, count=2)], False),
        ([KERNEL, Kernel("Memcpy DtoD", 1, 1e-6)], False),
    ],
)
def test_code_is_the_same_only_if_every_launch_is(kernels, is_same):
    a, b = (SimpleNamespace(benchmark="mm", variant="", kernels=k) for k in ([KERNEL], kernels))
    assert group_unchanged([(4, a, b), (5, a, b)]) == ({4: 4, 5: 4} if is_same else {})


@pytest.mark.parametrize("kernels", [[], [Kernel("k", 1, 1e-5)]])
def test_a_cell_whose_code_is_unknown_is_never_the_same(kernels):
    result = SimpleNamespace(benchmark="mm", variant="", kernels=kernels)
    assert group_unchanged([(0, result, result)]) == {}
