"""A `perf_report` file and a compiled program, on a card."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from warpwatch.model.batch import Batch
from warpwatch.model.benchmark_info import Variant
from warpwatch.model.cell import Cell
from warpwatch_orchestrator.app.imports.command_results import read_command_outputs
from warpwatch_orchestrator.spec.hints import Hints
from warpwatch_orchestrator.store.imports.known_cells import KnownCells
from warpwatch_orchestrator.store.sql.database import open_database

pytestmark = pytest.mark.gpu

PROGRAM = r"""
#include <cstdio>
__global__ void nothing() {}
int main() {
    int cards = 0;
    cudaGetDeviceCount(&cards);
    nothing<<<1, 1>>>();
    printf("name,value,unit\ncards,%d,count\n", cards);
    return cudaDeviceSynchronize();
}
"""


def test_a_plots_points_get_our_times_and_agree_with_the_files_own_timer(gpu):
    results = gpu.run(Path(__file__).parent / "cases" / "plots.py", modes=("eager", "cudagraph"))
    found = {name.removeprefix("churn 1024 2048 "): result for name, result in results.items()}
    own = found["events eager"].metrics["bandwidth"]
    assert (own.better, found["events cudagraph"].status) == ("higher", "unsupported")
    for name in ("triton eager", "triton cudagraph", "graphed eager"):
        result = found[name]
        assert (result.timer, [k.name for k in result.kernels]) == ("cupti", ["churn_kernel"]), name
        rate = result.metrics["bandwidth"].value
        assert rate == pytest.approx(2**24 / result.metrics["gpu_time"].value)
        assert rate == pytest.approx(own.value, rel=0.15)
    assert not any("add" in k.name.lower() for k in found["backward eager"].kernels)
    assert found["backward eager"].metrics["gpu_time"].value > 0


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_command_has_the_card_and_its_programs_architectures_are_recorded(gpu, write):
    source = write("program.cu", PROGRAM)
    flags = ["-gencode", "arch=compute_75,code=compute_75"]
    subprocess.run(["nvcc", *flags, source, "-o", source.with_suffix("")], check=True)
    cells = {0: Cell("command:c", {}, None, None, "default")}
    batch = Batch("command:c", str(source.parent), Variant(), cells, 60, 60)
    gpu.start(replace(batch, command="./program"))
    results = {}
    while not (report := gpu.worker.next_report()).done:
        results |= report.results
    results |= report.results
    with open_database(f"sqlite:///{source.parent}/empty.db") as database:
        known = KnownCells(database, "default")
        own, outputs = read_command_outputs("c", Hints(), results[0], known, gpu.device.model)
    ((_, cards),) = outputs.values()
    assert (own.status, cards.compatibility) == ("ok", "ptx") and "-gencode" in own.warnings[0]
    assert cards.environment["extensions"] == {"program": ["compute_75"]}
    assert (cards.environment["gpu"], cards.metrics["count"].value > 0) == (gpu.device.model, True)
