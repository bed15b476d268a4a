from dataclasses import replace

import pytest

from warpwatch.model.result import Kernel, Metric, Result
from warpwatch.ranks.merged_result import (
    merge_problems,
    merge_successes,
    own_part,
    without_shared_times,
)


def measured(gpu, wall, memory=0, **fields):
    metrics = {
        "gpu_time": Metric(gpu, "s"),
        "wall_time": Metric(wall, "s"),
        "bandwidth": Metric(8 / gpu, "B/s"),
        "bandwidth_share": Metric(1 / gpu, "ratio"),
        "peak_memory": Metric(memory, "B"),
    }
    samples = {"gpu_time": [gpu], "wall_time": [wall]}
    return Result("ok", checked=True, metrics=metrics, samples=samples, **fields)


def values(result):
    return {name: metric.value for name, metric in result.metrics.items()}


def test_each_time_is_that_of_the_rank_that_was_slowest_in_it():
    merged = merge_successes([measured(1, 9), measured(4, 5), measured(2, 3, memory=64)])
    assert values(merged) == {
        "gpu_time": 4,
        "wall_time": 9,
        "bandwidth": 2,
        "bandwidth_share": 0.25,
        "peak_memory": 64,
        "rank_spread": 0.75,
    }
    assert merged.samples == {"gpu_time": [4], "wall_time": [9]}
    assert [rank.metrics["gpu_time"] for rank in merged.ranks] == [1, 4, 2]


def test_one_ranks_warning_disturbance_or_missing_check_applies_to_the_cell():
    first = measured(2, 2, warnings=["both"], environment={"gpu_uuid": "GPU-a"})
    second = measured(3, 3, warnings=["both", "own"], environment={"gpu_uuid": "GPU-b"})
    merged = merge_successes([replace(first, checked=False, disturbed=True), second])
    assert (merged.checked, merged.disturbed) == (False, True)
    assert merged.warnings == ["both", "own (rank 1)"]
    assert merged.environment == {"gpu_uuid": "GPU-a"}
    assert [rank.gpu_uuid for rank in merged.ranks] == ["GPU-a", "GPU-b"]


def test_new_ranks_can_continue_from_the_merged_result_of_a_first_pass():
    merged = merge_successes([measured(1, 9, warnings=["own"]), measured(4, 5)])
    assert merge_successes([own_part(merged, rank) for rank in range(2)]) == merged


def test_other_code_on_a_quicker_rank_changes_the_kernels_hash():
    def kernels(hash_on_rank_1):
        slow = measured(5, 5, kernels=[Kernel("mm", 1, 5, launches_hash="a")])
        own = [Kernel("mm", 1, 1, launches_hash=hash_on_rank_1), Kernel("copy", 1, 2)]
        return merge_successes([slow, measured(3, 3, kernels=own)]).kernels

    assert [(kernel.name, kernel.time) for kernel in kernels("a")] == [("mm", 5), ("copy", 2)]
    assert kernels("a")[0].launches_hash != kernels("b")[0].launches_hash


@pytest.mark.parametrize(
    ("problems", "status", "reason"),
    [
        ({0: "skipped", 2: "error"}, "error", "rank 2: error"),
        ({3: "error", 0: "error", 1: "error"}, "error", "ranks 0, 1 and 3: error"),
        (dict.fromkeys(range(4), "skipped"), "skipped", "skipped"),
    ],
)
def test_a_failure_comes_before_a_skip(problems, status, reason):
    _, result = merge_problems({rank: Result(name, name) for rank, name in problems.items()}, 4)
    assert (result.status, result.reason) == (status, reason)


def test_ranks_that_shared_a_gpu_give_no_metrics():
    result = without_shared_times(merge_successes([measured(1, 2), measured(1, 2)]))
    assert (result.status, result.metrics, result.samples) == ("skipped", {}, {})
