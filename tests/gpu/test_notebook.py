import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

SCRIPT = """
import torch, warpwatch as ww
from spinning import spinner

def measure(mode):
    found = ww.measure(spinner(100), mode=mode)
    assert found.timer == "cupti" and 100e-6 <= found.gpu_time <= 102e-6, found

def profiled():
    with torch.profiler.profile() as profiler:
        spinner(50)()
        torch.cuda.synchronize()
    assert any(event.name == "spin_kernel" for event in profiler.events())

state = torch.cuda.get_rng_state()
for mode in ["eager", "cudagraph"] * 5:
    measure(mode)
assert torch.equal(state, torch.cuda.get_rng_state())
for mode in ["eager", "cudagraph"]:
    profiled()
    measure(mode)
with torch.profiler.profile():
    assert ww.measure(spinner(100)).timer == "events"
step, spin = torch.zeros((), device="cuda"), spinner(100)

def looping():
    step.zero_()
    ww.while_loop(lambda: step < 3, lambda: (spin(), step.add_(1)))

found = ww.measure(looping, mode="cudagraph")
assert found.timer == "cupti" and 300e-6 < found.gpu_time < 345e-6, found
for size in (8, 9):
    case = ww.Case(torch.sin, args=(torch.randn(size, device="cuda"),), reference=torch.sin)
    counts = ww.measure(case, mode="compile-cudagraph").metrics
    assert (counts["graphs_recorded"].value, counts["recompiles"].value) == (1, 0), counts
print("finished")
"""


def test_measure_repeats_and_lives_beside_torch_profiler():
    cases = Path(__file__).with_name("cases")
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=cases, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "finished\n"), done.stderr
