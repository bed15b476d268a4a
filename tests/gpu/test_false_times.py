"""Times that are not true are refused, and true ones are reported without false warnings."""

from pathlib import Path

import cheats
import pytest

pytestmark = pytest.mark.gpu
MODES = ("eager", "cudagraph")
REFUSED = ("wrong_result", "implausible")


@pytest.fixture(scope="module")
def cheated(gpu):
    return gpu.run(cheats.__file__, modes=MODES)


@pytest.fixture(scope="module")
def results(gpu):
    return gpu.run(Path(__file__).with_name("cases") / "false_times.py", modes=MODES)


@pytest.mark.parametrize("kind", cheats.CHEATS)
def test_a_cheat_gains_nothing_in_any_mode(cheated, kind):
    eager, graph = (cheated[f"cheats {kind} {mode}"] for mode in MODES)
    assert (eager.status in REFUSED, eager.metrics) == (True, {}), eager
    if kind.endswith("after_the_check") and graph.status == "ok":  # It was captured while honest.
        honest = cheated["honest_calls plain cudagraph"].metrics["gpu_time"].value
        assert graph.metrics["gpu_time"].value == pytest.approx(honest, rel=0.2)
    elif kind == "cache_by_a_sample_of_the_values":  # It reads those on the host.
        assert graph.status == "capture_failed"
    else:
        assert (graph.status in REFUSED, graph.metrics) == (True, {}), graph


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", cheats.HONEST)
def test_an_honest_call_is_timed(cheated, kind, mode):
    result = cheated[f"honest_calls {kind} {mode}"]
    assert result.status == "ok", (result.reason, result.log)
    assert [warning for warning in result.warnings if "new inputs" in warning] == []


@pytest.mark.parametrize("mode", MODES)
def test_a_rate_that_the_card_cannot_reach_is_implausible(results, mode):
    for field in ("flops", "bytes"):
        assert results[f"declares {field} 1 {mode}"].status == "ok"
        overstated = results[f"declares {field} 100 {mode}"]
        assert (overstated.status, overstated.metrics) == ("implausible", {})
        assert f"`{field}` is too high" in overstated.reason
    assert results[f"unchecked_cache {mode}"].status == "implausible"


@pytest.mark.parametrize("marked", ["window", "window and limit", "after"])
def test_cold_is_cold_even_for_data_that_is_marked_as_persisting(results, marked):
    before, result = (results[f"persisting {name} eager"] for name in ("before", marked))
    cold = before.metrics["gpu_time"].value
    assert result.metrics["gpu_time"].value == pytest.approx(cold, rel=0.05)
    assert result.log == before.log  # It starts with the usual limit.


def test_a_backward_pass_gets_no_warning_about_autograds_thread(results):
    assert [w for w in results["backward eager"].warnings if "context" in w] == []


@pytest.mark.parametrize("cause", ["atomics", "other_attention"])
def test_a_replay_may_differ_by_rounding(results, cause):
    result = results[f"training_step_with_{cause} cudagraph"]
    assert result.status == "ok", result.reason
