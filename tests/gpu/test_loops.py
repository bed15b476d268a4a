from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
SOURCE = Path(__file__).with_name("cases") / "loops.py"


@pytest.fixture(scope="module")
def results(gpu):
    return gpu.run(SOURCE, modes=("eager", "cudagraph"))


def spins(result):
    assert result.timer == "cupti", result
    return sum(kernel.count for kernel in result.kernels if kernel.name == "spin_kernel")


@pytest.mark.parametrize("mode", ["eager", "cudagraph"])
@pytest.mark.parametrize("rounds", [0, 7])
def test_gpu_time_counts_every_iteration(results, rounds, mode):
    result = results[f"spinning {rounds} {mode}"]
    assert (spins(result), result.checked) == (rounds, True)
    assert 100 * rounds < result.metrics["gpu_time"].value * 1e6 < 110 * rounds + 15


def test_loops_nest(results):
    assert spins(results["nested cudagraph"]) == 6


def test_a_loop_that_cupti_would_undercount_gets_another_timer(results):
    result = results["made_before_cupti eager"]
    assert result.timer == "events"
    assert result.metrics["gpu_time"].value > 700e-6


def test_before_cuda_12_6_only_a_cooperative_kernel_in_a_while_node_is_unsupported(gpu):
    """The driver's version is replaced. That the kernel is cooperative is found on the card."""
    variant = {"OLDER_DRIVER": "12.4"}
    results = gpu.run(SOURCE, env=variant)
    refused = results.pop("greedy 16 640 8 while-node")
    assert refused.status == "unsupported"
    assert refused.reason.startswith("a cooperative kernel in a conditional node needs a driver")
    assert [result.checked for result in results.values()] == [True] * 5
