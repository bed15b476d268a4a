import math
import random

import pytest

from warpwatch.model.api.threshold import Threshold
from warpwatch_orchestrator.analysis.detection import drift
from warpwatch_orchestrator.analysis.detection.baseline import baselines
from warpwatch_orchestrator.analysis.detection.screen import Past, Sensitivity, bands
from warpwatch_orchestrator.model.history import History
from warpwatch_orchestrator.model.metric_rules import RULES, rule_for


def baseline_of(values, marks=None, metric="gpu_time"):
    return baselines([History(values, marks or {})], [RULES[metric]])[0]


def test_a_series_with_no_value_that_counts_has_no_baseline():
    assert baseline_of([]) is None
    assert baseline_of([1.0], {0: "stray"}) is None


def test_the_level_is_that_since_the_last_confirmed_change_without_doubted_values():
    found = baseline_of([1, 1, 1, 1, 2, 9, 2, 5], {4: "start", 5: "stray", 7: "pending"})
    assert (found.level, list(found.latest), found.pending) == (2, [2, 2], [5])
    assert [found.side(value) for value in (1, 2, 3)] == [-1, 0, 1]


def test_many_marked_histories_each_get_the_band_of_the_values_that_count():
    draw, rule, histories, pasts = random.Random(0), RULES["compile_time"], [], []
    for _ in range(1100):
        values = [draw.lognormvariate(0, 0.3) for _ in range(draw.choice([2, 9, 59, 61, 90]))]
        share, kinds = draw.choice([0, 0.1, 0.5]), ["start", "pending", "machine", *["stray"] * 9]
        marks = {i: draw.choice(kinds) for i in range(1, len(values)) if draw.random() < share}
        histories.append(History(values, marks))
        shifted = [value + rule.offset for value in values]
        counted = [i for i in range(len(values)) if marks.get(i, "start") == "start"][-60:]
        starts = [i for i in counted if i in marks]
        recent = range(max([0, len(values) - 40, *starts]), len(values))
        outliers = [shifted[i] for i in recent if marks.get(i) == "stray"]
        pasts.append(Past([shifted[i] for i in counted], [*map(counted.index, starts)], outliers))
    expected = bands(pasts, [Sensitivity(rule.floor, 2.6, rule.prior)] * len(pasts))
    found = baselines(histories, [rule] * len(histories))
    assert [(each.noise, each.rise, each.fall) for each in found] == [
        (band.noise, math.log(band.high / band.level), math.log(band.level / band.low))
        for band in expected
    ]


def test_the_detectable_change_shrinks_with_history_but_not_below_the_floor():
    sizes = [baseline_of([1e-3] * nights).detectable for nights in (1, 3, 10, 60)]
    assert sizes == sorted(sizes, reverse=True)
    assert sizes[0] < 0.05
    assert 0.01 < sizes[-1] < 0.011


def test_a_tenth_of_a_microsecond_is_no_change_in_the_shortest_kernel():
    short = baseline_of([1.65e-6] * 30)
    assert (short.side(1.75e-6), short.side(1.85e-6)) == (0, 1)
    assert baseline_of([20e-6] * 30).side(20.3e-6) == 1


@pytest.mark.parametrize(("metric", "rise"), [("recompiles", 1), ("peak_memory", 2**20)])
def test_a_rise_from_zero_is_seen(metric, rise):
    found = baseline_of([0, 0], metric=metric)
    assert (found.level, found.side(0), found.side(rise)) == (0, 0, 1)


@pytest.mark.parametrize(
    ("metric", "benchmark", "floor"),
    [
        ("gpu_time", "gemm", 0.02),
        ("gpu_time", "conv.backward", 0.03),
        ("wall_time", "conv.backward", 0.04),
        ("wall_time", "conv.forward", 0.06),
        ("gpu_time", "odd[1]", 0.07),
        ("compile_time", "conv.forward", RULES["compile_time"].floor),
    ],
)
def test_the_threshold_that_names_a_series_most_closely_wins(metric, benchmark, floor):
    given = [
        Threshold("p", None, None, 2),
        Threshold("p", "conv.*", None, 3),
        Threshold("p", "conv.*", "wall_time", 4),
        Threshold("p", "conv.forward", None, 6),
        Threshold("p", "odd[1]", None, 7),
    ]
    assert rule_for(metric, benchmark, given).floor == floor


def test_a_creep_that_is_never_a_suspect_is_drift_from_the_pin():
    values = [1e-3 * 1.0004**night for night in range(120)]
    nights = [(baseline_of(values[max(n - 60, 0) : n]), values[n]) for n in range(5, 120)]
    assert not any(baseline.side(value) for baseline, value in nights)
    drifted = [drift.has_drifted(baseline, value, pin=1e-3) for baseline, value in nights]
    assert not any(drifted[:60])
    assert all(drifted[-30:])


def test_a_step_moves_the_pin_and_keeps_what_had_crept_up_before_it():
    crept = baseline_of([102.0] * 10)
    assert drift.pin_after_step(crept, after=204, pin=100) == pytest.approx(200)
    assert drift.pin_after_step(crept, after=50, pin=100) == 50
