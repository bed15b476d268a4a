import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def results(gpu):
    source = Path(__file__).with_name("cases") / "faults.py"
    return gpu.run(source, modes=("eager", "cudagraph"), timeout=1.5)


@pytest.mark.parametrize(
    ("cell", "status", "words"),
    [
        ("host_copy cudagraph", "capture_failed", "at faults.py:"),
        ("item cudagraph", "capture_failed", "at faults.py:"),
        ("device_assert eager", "crashed", "device-side assert"),
        ("out_of_memory eager", "out_of_memory", "Tried to allocate"),
        ("hang eager", "timeout", "after 1.5 s"),
    ],
)
def test_each_fault_gets_its_own_status_and_reason(results, cell, status, words):
    result = results[f"faulty {cell}"]
    assert (result.status, result.metrics) == (status, {})
    assert words in result.reason


def test_the_cells_around_the_faults_are_measured(results):
    for cell in [
        "before eager",
        "before cudagraph",
        "host_copy eager",
        "item eager",
        "after cudagraph",
    ]:
        assert results[f"faulty {cell}"].timer == "cupti", cell


def test_memory_that_an_earlier_cell_kept_does_not_fail_a_later_one(results):
    assert [results[f"hoarding {round} eager"].status for round in (1, 2)] == ["ok", "ok"]


def test_stopping_during_a_hang_still_finishes_the_cells_before_it(gpu, write):
    source = """
        @ww.benchmark(axes={"n": range(4)})
        def cell(n, device):
            time.sleep(60 * (n == 2))
            return torch.ones(8, device=device).neg
    """
    gpu.start(gpu.batch(write("stalls.py", source)))
    while (report := gpu.worker.next_report()).current != 2:
        assert not report.results
    results = gpu.worker.close().results
    assert {position: result.timer for position, result in results.items()} == {
        0: "cupti",
        1: "cupti",
    }


def test_a_gpu_shared_with_another_process_is_flagged(gpu, write):
    source = write(
        "shared.py", "@ww.benchmark\ndef neg(device):\n    return torch.ones(8, device=device).neg"
    )
    script = "import torch; torch.ones(1, device='cuda'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1) as other:
        other.stdout.readline()
        shared = gpu.run(source)["neg"]
        assert gpu.worker._runners.get().ceilings().is_disturbed
        other.communicate(b"\n")
    alone = gpu.run(source)["neg"]
    assert (shared.status, shared.disturbed) == ("ok", True)
    assert "disturbed: another process was using the GPU" in shared.warnings
    assert not alone.disturbed
    assert not gpu.worker._runners.get().ceilings().is_disturbed
