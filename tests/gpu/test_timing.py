"""What is counted, and what is not. Kernels that wait on the card's own clock give the truth."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
CASES = Path(__file__).with_name("cases")
MODES = ("eager", "cudagraph")
WAYS = [f"{mode} {cache}" for mode in MODES for cache in ("cold", "warm")]


@pytest.fixture(scope="module")
def results(gpu):
    return gpu.run(CASES / "timing.py", modes=MODES, caches=("cold", "warm"))


def microseconds(result, metric="gpu_time"):
    assert result.status == "ok", (result.reason, result.log)
    return result.metrics[metric].value * 1e6


@pytest.mark.parametrize("way", WAYS)
class TestEveryWay:
    @pytest.mark.parametrize("wait", [5, 100])
    def test_a_known_wait_is_read_without_the_flush(self, results, way, wait):
        result = results[f"spin {wait} {way}"]
        assert wait <= microseconds(result) <= wait + 2
        assert microseconds(result) < microseconds(result, "wall_time") < wait + 45
        assert result.timer == "cupti"
        assert [(kernel.name, kernel.count) for kernel in result.kernels] == [("spin_kernel", 1)]

    def test_gaps_between_kernels_are_not_gpu_time(self, results, way):
        assert 50 <= microseconds(results[f"with_gaps {way}"]) <= 54
        assert results[f"with_gaps {way}"].kernels[0].count == 2

    def test_overlapping_streams_count_once(self, results, way):
        result = results[f"forked_stream {way}"]
        assert 200 <= microseconds(result) <= 215
        assert result.kernels[0].time > 220e-6

    def test_reset_is_untimed(self, results, way):
        assert 10 <= microseconds(results[f"slow_reset {way}"]) <= 12
        assert microseconds(results[f"slow_reset {way}"], "wall_time") < 100

    def test_a_users_fill_is_counted_and_the_flush_is_not(self, results, way):
        (kernel,) = results[f"fill {way}"].kernels
        assert "Fill" in kernel.name
        assert 0.5 < microseconds(results[f"fill {way}"]) < 20

    def test_copies_and_memsets_are_counted(self, results, way):
        assert "Memcpy HtoD" in {kernel.name for kernel in results[f"copies {way}"].kernels}
        assert sum(kernel.count for kernel in results[f"copies {way}"].kernels) == 2
        names = [kernel.name.lower() for kernel in results[f"reduction_with_memset {way}"].kernels]
        assert any("memset" in name for name in names), names

    def test_a_backward_pass_is_counted(self, results, way):
        result = results[f"backward {way}"]
        assert result.checked, result
        assert "tanh_backward" in result.kernels[0].name

    def test_rates_and_memory_follow_from_the_case(self, results, way):
        metrics = results[f"fits_in_l2 {way}"].metrics
        assert metrics["bandwidth"].value == pytest.approx(2**24 / metrics["gpu_time"].value)
        assert metrics["throughput"].value == pytest.approx(2**21 / metrics["gpu_time"].value)
        assert 2**23 <= metrics["peak_memory"].value < 2**23 + 2048

    @pytest.mark.parametrize("round", range(4))
    def test_both_times_and_all_modes_use_the_recorded_triton_config(self, results, way, round):
        result = results[f"tuned {round} {way}"]
        (chosen,) = result.triton_configs
        assert chosen.kernel == "tuned_kernel"
        assert microseconds(result) == pytest.approx(chosen.config["WAIT"] + 1, abs=1.5)
        assert result.triton_configs == results[f"tuned {round} eager cold"].triton_configs


@pytest.mark.parametrize("mode", MODES)
def test_a_cold_cache_is_slower_than_a_warm_one(results, mode):
    cold, warm = (microseconds(results[f"fits_in_l2 {mode} {cache}"]) for cache in ("cold", "warm"))
    assert cold > 1.1 * warm


def test_work_on_a_stream_that_is_never_joined_is_counted(results):
    assert 100 <= microseconds(results["unjoined_stream eager cold"]) <= 102
    assert microseconds(results["unjoined_stream eager cold"], "wall_time") > 100


def test_a_call_with_no_device_work_has_no_gpu_time(results):
    result = results["host_only eager cold"]
    assert "gpu_time" not in result.metrics
    assert any("no work on the GPU" in warning for warning in result.warnings)


def test_without_cupti_the_result_names_its_timer(gpu):
    results = gpu.run(CASES / "timing.py", modes=MODES, env={"WARPWATCH_NO_CUPTI": "1"})
    for name, timer, low, high in [
        ("spin 100 eager", "events", 100, 108),
        ("spin 100 cudagraph", "graph-difference", 99, 104),
        ("with_gaps eager", "events", 50, 60),
        ("slow_reset cudagraph", "events", 10, 20),
    ]:
        assert results[name].timer == timer
        assert low <= microseconds(results[name]) <= high, name
        assert "timed without CUPTI: WARPWATCH_NO_CUPTI is set" in results[name].warnings
