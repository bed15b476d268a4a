from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def results(gpu):
    return gpu.run(Path(__file__).with_name("cases") / "replays.py", modes=("eager", "cudagraph"))


def test_a_kernel_left_out_of_the_capture_cannot_pass_on_stale_output(results):
    bad = {name: result.status for name, result in results.items() if name.startswith("bad")}
    assert len(bad) == 8
    assert {status for name, status in bad.items() if name.endswith("eager")} == {"ok"}
    for name in [name for name in bad if name.startswith("bad_left_out") and "graph" in name]:
        assert results[name].capture_failure.kind == "other_stream"
    unexplained = results["bad_last_kernel_left_out cudagraph"]
    assert (unexplained.status, unexplained.metrics) == ("wrong_result", {})
    assert "on fresh inputs" in unexplained.reason


@pytest.mark.parametrize("into", ["new", "buffer"])
def test_a_kernel_that_writes_nothing_does_not_inherit_the_last_providers_answer(results, into):
    assert results[f"stale {into} writes eager"].checked
    assert results[f"stale {into} idle eager"].status == "wrong_result"


def test_in_place_stateful_random_and_index_kernels_pass(results):
    good = {name: result for name, result in results.items() if name.startswith("good")}
    assert len(good) == 26
    assert {name: (r.reason, r.log) for name, r in good.items() if r.status != "ok"} == {}
    assert [name for name, r in good.items() if not r.checked and "training" not in name] == []
    assert [w for r in good.values() for w in r.warnings if "not checked" in w] == []


def test_a_call_that_never_repeats_itself_is_timed_but_not_called_checked(results):
    result = results["host_counter cudagraph"]
    assert (result.status, result.checked) == ("ok", False)
    assert "replay was not checked: output differs between two eager calls" in result.warnings
