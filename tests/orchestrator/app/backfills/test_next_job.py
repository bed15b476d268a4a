"""Whole backfills on made-up results: what they measure, find and leave in history."""

import random

import pytest
from judged_jobs import ENVIRONMENT, Nights, sha, took
from simulated_backfill import SimulatedBackfill

from warpwatch.model.errors import BadInput, NotFound
from warpwatch.model.result import Metric, Result
from warpwatch_orchestrator.app.comparisons.compare import ComparisonQuery, compare
from warpwatch_orchestrator.app.summaries.series import read_series_with_steps
from warpwatch_orchestrator.store.sql.database import open_database


@pytest.fixture
def store(tmp_path):
    with open_database(f"sqlite:///{tmp_path}/store.db") as engine:
        yield engine


def on_a_cpu(micros):
    return Result("ok", metrics={"wall_time": Metric(micros * 1e-6, "s")}, environment=ENVIRONMENT)


def slower_from(commit, before=100, after=130):
    return lambda number: {"mm": after if number >= commit else before}


def test_a_step_between_two_tags_is_found_in_few_runs_of_the_cells_that_moved(database):
    def cells_at(number):
        moved = {f"norm n={n}": 100 * (1 + n / 10 * (number >= 11)) for n in (1, 5)}
        return moved | {f"mm n={n}": 100 for n in range(28)}

    backfill = SimulatedBackfill(database, 36, cells_at)
    report = backfill.run(samples=None, tags=[23])
    (step,) = report.steps
    assert (step.commit, step.subject, step.kind) == (sha(11), "change 11", "regression")
    assert (step.params, step.metric, step.change) == ({"n": "5"}, "gpu_time", pytest.approx(0.5))
    assert [cell.params["n"] for cell in step.cells] == ["5", "1"]
    assert [sample.commit for sample in report.samples] == [sha(1), sha(23), sha(36)]
    assert backfill.runs.total() <= 17 and backfill.cell_runs.total() <= 3 * 30 + 23

    runs = backfill.runs.total()
    again = backfill.run(samples=None, tags=[23])
    assert (again.status, again.jobs, again.steps) == ("done", [], report.steps)
    assert backfill.runs.total() == runs

    nights = Nights(database)
    assert (nights.alerts(), nights.digests()) == ([], [])
    assert nights.quiet(cells_at(36), commit=37).verdict == "pass"
    assert nights.run(cells_at(36) | {"norm n=5": 170}).alert.changes[0].before == pytest.approx(
        150e-6
    )


def test_several_steps_in_one_gap_and_in_different_benchmarks_are_told_apart(store):
    def cells_at(number):
        mm = 100 * 1.2 ** ((number >= 5) + (number >= 20))
        return {"mm": mm, "conv": 50 if number >= 20 else 100, "norm": 100 + 4 * (number >= 31)}

    backfill = SimulatedBackfill(store, 40, cells_at)
    report = backfill.run(samples=2)
    expected = [(4, 5, {"mm"}), (19, 20, {"mm"}), (19, 20, {"conv"}), (30, 31, {"norm"})]
    assert backfill.steps(report) == expected
    assert [step.kind for step in report.steps].count("improvement") == 1
    shown = read_series_with_steps(store, Nights(store).series("mm").id).steps
    assert [(step.commit, round(step.change, 2)) for step in shown] == [
        (sha(5), 0.2),
        (sha(20), 0.2),
    ]


def test_broken_commits_are_stepped_over_and_hide_a_step_in_a_range(store):
    def cells_at(number):
        is_broken = number < 4 or number in (15, 16, 17, 30)
        return None if is_broken else {"mm": 100 + 50 * (number >= 6) + 100 * (number >= 16)}

    backfill = SimulatedBackfill(store, 30, cells_at)
    report = backfill.run(samples=4)
    assert backfill.steps(report) == [(5, 6, {"mm"}), (14, 18, {"mm"})]
    hidden = report.steps[1]
    assert (hidden.commit, hidden.commits, hidden.is_gradual) == (None, 4, False)
    assert report.samples[0].skipped_because == "it does not build"
    assert backfill.run(samples=4).jobs == []
    assert {job.commit for job in backfill.run(samples=4, retry=True).jobs} >= {sha(1), sha(30)}


def test_if_no_commit_runs_the_next_call_tries_again(store):
    report = SimulatedBackfill(store, 5, lambda number: None).run(samples=2)
    assert (report.status, report.bad_input) == ("stopped", True)
    assert report.reason == f"no commit could be measured. At {sha(5)[:10]}: it does not build"
    assert len(SimulatedBackfill(store, 5, slower_from(3)).run(samples=2).steps) == 1


def test_a_gradual_change_is_a_range(store):
    backfill = SimulatedBackfill(store, 40, lambda number: {"mm": 100 + number / 2})
    (step,) = backfill.run(samples=2).steps
    assert (step.commit, step.commits, step.is_gradual) == (None, 39, True)


def test_cells_that_come_and_go_are_no_step_and_no_silence(store):
    def cells_at(number):
        return {"mm": 100, "old" if number < 10 else "new": 10 * number if number in (1, 20) else 5}

    report = SimulatedBackfill(store, 20, cells_at).run(samples=2)
    assert (report.status, report.steps, len(report.jobs)) == ("done", [], 2)
    Nights(store).quiet(*[cells_at(20)] * 4, commit=20)


@pytest.mark.parametrize("seed", range(4))
def test_a_noisy_host_neither_makes_a_step_nor_hides_one(store, seed):
    noise = random.Random(seed)

    def cells_at(number):
        times = {f"steady n={n}": 1000 for n in range(5)} | {"mm": 2000 if number >= 14 else 1000}
        factors = (noise.lognormvariate(0, 0.1) * noise.choice([1] * 7 + [1.8]) for _ in times)
        return {name: on_a_cpu(time * next(factors)) for name, time in times.items()}

    backfill = SimulatedBackfill(store, 30, cells_at)
    assert backfill.steps(backfill.run(samples=5)) == [(13, 14, {"mm"})]


@pytest.mark.parametrize("values", [{11: 130}, {11: 200}, {11: 130, 21: 200}])
def test_an_outlier_neither_hides_a_step_nor_becomes_the_baseline(store, values):
    outliers = {number: [value] for number, value in values.items()}

    def cells_at(number):
        return {"mm": (outliers.get(number) or [130 if number >= 15 else 100]).pop()}

    backfill = SimulatedBackfill(store, 21, cells_at)
    assert backfill.steps(backfill.run(samples=3)) == [(14, 15, {"mm"})]
    assert Nights(store).series().baseline == pytest.approx(130e-6)


def test_an_interrupted_backfill_measures_only_the_rest(store):
    backfill = SimulatedBackfill(store, 9, lambda _: {f"mm n={n}": 100 for n in range(5)})
    stopped = backfill.run(samples=2, cancel_after=2)
    assert (stopped.status, stopped.reason) == ("stopped", "job 1 was cancelled: interrupted")
    report = backfill.run(samples=2)
    assert [job.cells for job in report.jobs] == [3, 5]
    assert [sample.cells_ok for sample in report.samples] == [5, 5]


@pytest.mark.parametrize("split_round", [1, 5])
def test_an_interruption_within_a_round_neither_hides_a_step_nor_repeats_its_search(
    store, split_round
):
    backfill = SimulatedBackfill(store, 9, slower_from(4))
    backfill.split_round = split_round
    assert backfill.steps(backfill.run(samples=2)) == [(3, 4, {"mm"})]
    assert backfill.runs.total() <= 16


@pytest.mark.parametrize("max_jobs", [3, 100])
def test_older_values_do_not_enter_the_baseline_of_newer_history(store, max_jobs):
    nights = Nights(store)
    nights.quiet(130, commit=50)
    SimulatedBackfill(store, 20, slower_from(18, 80, 100)).run(samples=8, max_jobs=max_jobs)
    assert nights.series().baseline == pytest.approx(130e-6)
    assert nights.quiet(130, commit=51).reruns == 0


def test_an_ordinary_job_is_used_as_a_sample_and_its_pin_moves_with_a_later_step(store):
    nights = Nights(store)
    nights.quiet(*[100] * 6, commit=1)
    backfill = SimulatedBackfill(store, 20, slower_from(12))
    assert backfill.steps(backfill.run(samples=3)) == [(11, 12, {"mm"})]
    assert 1 not in [backfill.numbers[job.commit] for job in backfill.run(samples=4).jobs]
    nights.quiet(*[130] * 7, commit=21)


def test_commits_that_ran_an_earlier_version_of_the_benchmark_are_measured_again(store):
    backfill = SimulatedBackfill(store, 9, lambda _: {"mm": 100})
    counts = [len(backfill.run(samples=2, files={"b.py": text}).jobs) for text in "aab"]
    assert counts == [2, 0, 2]


def test_one_metric_can_be_searched(store):
    def cells_at(number):
        memory = {"peak_memory": Metric(2**20 * (1 + (number >= 3)), "B")}
        return {"mm": took(100 + 50 * (number >= 7), metrics=memory)}

    backfill = SimulatedBackfill(store, 9, cells_at)
    assert [s.commit for s in backfill.run(samples=2, metric="peak_memory").steps] == [sha(3)]
    assert [s.commit for s in backfill.run(samples=2).steps] == [sha(3), sha(7)]
    with pytest.raises(BadInput, match='Did you mean "gpu_time"'):
        backfill.run(samples=2, metric="gpu_tim")


def test_backfilled_commits_can_be_compared_but_are_not_the_latest_job_of_their_branch(database):
    def outcomes(a, b):
        rows = compare(database, ComparisonQuery(a, b)).rows
        return {row.benchmark: row.outcome for row in rows if row.metric in ("gpu_time", None)}

    def cells_at(number):
        return slower_from(7)(number) | {"conv": 50}

    SimulatedBackfill(database, 12, cells_at).run(samples=2)
    assert outcomes(sha(1), sha(12)) == {"mm": "worse", "conv": "same"}
    assert outcomes(sha(6), sha(7)) == {"mm": "worse"}
    with pytest.raises(NotFound, match='"main" is not a branch or commit with a finished job'):
        outcomes(sha(1), "main")

    Nights(database).run({"mm": 100, "conv": 50}, commit=12)
    assert outcomes(sha(1), sha(12)) == {"mm": "same", "conv": "same"}


def test_a_launch_bound_time_that_passed_screening_by_chance_is_not_searched(store):
    def cells_at(number):
        is_host_busy = number == 20 and backfill.runs[number] < 5
        times = {"gpu_time": 20e-6, "wall_time": 400e-6 if is_host_busy else 200e-6}
        metrics = {name: Metric(seconds, "s") for name, seconds in times.items()}
        return Result("ok", timer="cupti", metrics=metrics, environment=ENVIRONMENT)

    backfill = SimulatedBackfill(store, 20, cells_at)
    assert backfill.run(samples=2).steps == []
    assert backfill.runs.keys() == {1, 20} and backfill.runs[20] > 5
