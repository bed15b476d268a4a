import itertools
import random
import statistics
from dataclasses import replace

import pytest

from warpwatch.timers.stopping_rules import Extension, StoppingRule, margin, median, sample

RULE = StoppingRule(precision=0.005, budget_seconds=100, target_samples=12, max_seconds=1000)


def run(times, rule=RULE):
    """Samples a made-up call, on a clock that advances by what was drawn."""
    drawn = []

    def draw(count):
        drawn.extend(itertools.islice(times, count))
        return drawn[-count:]

    return sample(draw, rule, now=lambda: sum(drawn)), drawn


def noisy(sigma, seed=0):
    generator = random.Random(seed)
    return (generator.gauss(1, sigma) for _ in itertools.count())


def test_a_steady_call_stops_at_the_least_number_of_samples():
    timing, drawn = run(noisy(0.001))
    assert (len(timing.samples), len(drawn), timing.settled) == (12, 13, True)


def test_a_noisy_call_is_sampled_until_it_is_precise():
    timing, _ = run(noisy(0.015))
    assert len(timing.samples) > 12
    assert timing.margin <= RULE.precision


def test_a_very_noisy_call_ends_with_its_budget_and_says_how_imprecise_it_is():
    timing, drawn = run(noisy(0.2))
    assert 90 < sum(drawn) < 110
    assert timing.margin > RULE.precision


def test_only_a_short_call_that_is_still_imprecise_gets_the_extension():
    rule = replace(RULE, precision=0.001, budget_seconds=20)
    for_short = replace(rule, extension=Extension(0.01, 500, max_call_seconds=2))
    timing, drawn = run(noisy(0.05), for_short)
    assert (timing.margin <= 0.01, 50 < len(drawn) < 500) == (True, True)
    assert len(run(noisy(0.01), for_short)[1]) <= 21
    assert len(run(noisy(0.05), replace(rule, extension=Extension(0.01, 500, 0.5)))[1]) <= 21


def test_a_change_of_level_late_in_the_extension_still_settles():
    rule = replace(RULE, budget_seconds=20, extension=Extension(0.002, 120, max_call_seconds=2))
    times = (value * (1.1 if index > 70 else 1) for index, value in enumerate(noisy(0.02)))
    timing, _ = run(times, rule)
    assert (timing.settled, timing.median) == (True, pytest.approx(1.1, abs=0.02))


def test_a_quick_call_is_warmed_up_within_its_first_draw():
    counts = []
    timing = sample(lambda n: counts.append(n) or [9.0] + [1.0] * (n - 1), RULE, is_quick=True)
    assert (counts, timing.samples) == ([13], [1.0] * 12)


def test_slow_first_calls_are_dropped_as_warm_up():
    warming = (value * (1 + 0.8**index) for index, value in enumerate(noisy(0.001)))
    timing, _ = run(warming)
    assert timing.settled
    assert timing.median == pytest.approx(1, abs=0.01)


def test_a_call_that_never_settles_says_so():
    timing, drawn = run(1 + 0.05 * index for index in itertools.count())
    assert not timing.settled
    assert timing.samples == drawn[-len(timing.samples) :]


def test_a_very_slow_call_makes_do_with_three_samples():
    assert len(run(itertools.repeat(2000.0))[0].samples) == 3


def test_the_median_moves_by_less_than_a_tick_when_one_sample_does():
    low, high = [96.0] * 11 + [128.0] * 10, [96.0] * 10 + [128.0] * 11
    assert statistics.median(high) - statistics.median(low) == 32
    assert 0 < median(high, resolution=32) - median(low, resolution=32) < 4


def test_the_margin_covers_the_true_median_about_95_times_in_100():
    batches = [list(itertools.islice(noisy(0.02, seed), 60)) for seed in range(400)]
    covered = sum(abs(median(batch) - 1) <= margin(batch) for batch in batches)
    assert 360 <= covered <= 395
