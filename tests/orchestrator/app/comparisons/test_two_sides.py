import math
import random
from dataclasses import replace

import pytest

from warpwatch.model.api.comparison import Side
from warpwatch_orchestrator.analysis.comparison.conditions import Conditions
from warpwatch_orchestrator.analysis.comparison.measured_cells import (
    MeasuredCell,
    Reading,
    pair_cells,
)
from warpwatch_orchestrator.analysis.comparison.outliers import max_outliers
from warpwatch_orchestrator.analysis.comparison.two_sides import judge_pairs
from warpwatch_orchestrator.analysis.comparison.verdict import build_comparison

SIDE = Side("job", "default", ["H100"], 1, "done")


def cell(n=0, status="ok", method="", xfail=None, **metrics):
    readings = {
        name: Reading(n, "s", method, value, was_rerun=True)
        if isinstance(value, list)
        else Reading(n, "s", method, [value])
        for name, value in metrics.items()
    }
    identity = ("mm", {"n": n}, "eager", "cold", "default", "H100")
    return MeasuredCell(*identity, n, status, "why", xfail, readings, f'{{"n":{n}}}')


def judge(a, b, **conditions):
    def read(pairs):
        return [Conditions(**conditions)] * len(pairs)

    rows = judge_pairs(pair_cells(a, b, ()), [], read)
    return build_comparison(SIDE, SIDE, [row.as_record() for row in rows])


def thousand(seed):
    noise = random.Random(seed)
    return [
        cell(n, gpu_time=math.exp(noise.gauss(0, 0.004)), wall_time=math.exp(noise.gauss(0, 0.02)))
        for n in range(1000)
    ]


@pytest.mark.parametrize(
    ("a", "b", "outcome", "verdict"),
    [
        (cell(wall_time=1), cell(wall_time=1.5), "worse", "fail"),
        (cell(wall_time=1), cell(wall_time=0.5), "better", "pass"),
        (cell(wall_time=1), cell(wall_time=1.06), "same", "pass"),
        (cell(wall_time=1), cell(wall_time=1.11), "unclear", "no verdict"),
        (cell(wall_time=1), cell(wall_time=0.9), "unclear", "pass"),
        (cell(wall_time=1), cell(wall_time=[2, 1, 1.01]), "same", "pass"),
        (cell(wall_time=1), cell(wall_time=[0.7, 1, 1.4]), "unclear", "no verdict"),
        (cell(peak_memory=0), cell(peak_memory=512), "same", "pass"),
        (cell(recompiles=0), cell(recompiles=1), "worse", "fail"),
        (cell(gpu_time=0), cell(gpu_time=0), "same", "pass"),
        (cell(gpu_time=1), cell(status="crashed"), "failed", "fail"),
        (None, cell(status="crashed"), "failed", "fail"),
        (cell(gpu_time=1), cell(status="crashed", xfail="known"), "missing", "no verdict"),
        (cell(gpu_time=1), cell(status="skipped"), "missing", "no verdict"),
        (cell(gpu_time=1, wall_time=1), None, "missing", "no verdict"),
        (cell(gpu_time=1, wall_time=1), cell(wall_time=1), "missing", "no verdict"),
        (None, cell(gpu_time=1), "new", "pass"),
        (cell(status="error"), cell(gpu_time=1), "failed before", "pass"),
        (cell(status="unsupported"), cell(status="unsupported"), "skipped", "pass"),
        (cell(gpu_time=1), cell(gpu_time=9, method="events"), "incomparable", "no verdict"),
        (cell(compile_time=1, method="cached"), cell(compile_time=9), "incomparable", "pass"),
    ],
)
def test_each_kind_of_difference_has_its_outcome_and_verdict(a, b, outcome, verdict):
    steady = cell(1, peak_memory=1)
    found = judge(*([steady, side] if side else [steady] for side in (a, b)))
    assert (found.rows[0].outcome, found.verdict) == (outcome, verdict)


def test_nothing_comparable_gives_no_verdict():
    assert judge([cell(status="skipped")], [cell(gpu_time=1)]).verdict == "no verdict"


def test_a_thousand_unchanged_cells_pass():
    assert judge(thousand(1), thousand(2)).verdict == "pass"


@pytest.mark.parametrize(
    ("changed", "verdict"),
    [
        ([cell(gpu_time=1.13, wall_time=1)], "no verdict"),
        ([cell(gpu_time=1, wall_time=1.6)], "no verdict"),
        ([cell(gpu_time=[1.13] * 3, wall_time=1)], "fail"),
        ([cell(gpu_time=1.13, wall_time=1.6)], "fail"),
        ([cell(gpu_time=1.5, wall_time=1)], "fail"),
        ([cell(n, gpu_time=1.06, wall_time=1) for n in range(20)], "fail"),
    ],
    ids=["lone", "lone wall", "re-run", "both times", "too far", "too many"],
)
def test_a_far_value_in_a_large_job_fails_only_if_something_bears_it_out(changed, verdict):
    assert judge(thousand(1), changed + thousand(2)[len(changed) :]).verdict == verdict


@pytest.mark.parametrize(
    ("gpu_times", "verdict"),
    [
        ([1.13], "pass"),
        ([1.03] * 12 + [0.97] * 8, "pass"),
        ([1.03] * 12, "no verdict"),
        ([1.06] * 20, "fail"),
        ([1.5], "fail"),
    ],
    ids=["an outlier", "noise both ways", "all slower", "too many", "too far"],
)
def test_with_the_same_code_doubtful_values_pass_unless_they_lean_one_way(gpu_times, verdict):
    before = [cell(n, gpu_time=1) for n in range(1000)]
    after = [cell(n, gpu_time=time) for n, time in enumerate(gpu_times)] + before[len(gpu_times) :]
    assert judge(before, after, is_unchanged=True).verdict == verdict
    assert judge(before, after).verdict != "pass"


def test_a_change_within_the_results_own_margins_is_none():
    a, b = [cell(gpu_time=1)], [cell(gpu_time=1.03)]
    assert judge(a, b).verdict == "fail"
    b[0].readings["gpu_time"] = b[0].readings["gpu_time"]._replace(margin=0.04)
    assert judge(a, b).verdict == "pass"


@pytest.mark.parametrize(
    ("gpu_time", "wall_times", "is_unchanged", "verdict"),
    [
        (0.1, [1.8, 0.6], True, "pass"),
        (0.1, [1.8, 0.6], False, "no verdict"),
        (0.1, [1.8, 1.8], True, "no verdict"),
        (0.1, [9, 0.6], True, "fail"),
        (1, [1.4, 1], False, "fail"),
    ],
    ids=["same code", "other code", "all slower", "too far", "mostly on the GPU"],
)
def test_an_unsteady_host_widens_launch_times(gpu_time, wall_times, is_unchanged, verdict):
    before = [cell(n, gpu_time=gpu_time, wall_time=1) for n in range(2)]
    after = [cell(n, gpu_time=gpu_time, wall_time=time) for n, time in enumerate(wall_times)]
    assert judge(before, after).verdict == "fail"
    host = {"host": 0.25 if gpu_time < 1 else 0.1}
    assert judge(before, after, shifts=host, is_unchanged=is_unchanged).verdict == verdict


def test_half_as_much_again_on_a_cpu_fails_however_large_the_job():
    before = [cell(n, wall_time=1) for n in range(1000)]
    assert judge(before, [cell(wall_time=1.5), *before[1:]]).verdict == "fail"


def test_small_jobs_are_allowed_no_strays():
    assert [max_outliers(rows) for rows in (17, 100, 1000)] == [0, 1, 6]


def test_the_mean_leaves_out_cells_with_no_value():
    before = [cell(n, gpu_time=1) for n in range(3)]
    after = [cell(0, gpu_time=4), cell(1, gpu_time=1), replace(cell(2), status="crashed")]
    (mean,) = judge(before, after).means
    assert (mean.change, mean.rows) == (pytest.approx(1), 2)
