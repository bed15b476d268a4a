"""Times a matrix in a plain loop, with warpwatch's set-up and checks but Triton's timers."""

import time
from functools import partial

import torch
import triton.testing

from warpwatch.checks.reference import ReferenceCheck
from warpwatch.checks.replay import check_replay
from warpwatch.checks.unwritten_memory import poisoned_allocations
from warpwatch.devices.cuda import CudaDevice
from warpwatch.devices.launch import seed_all
from warpwatch.engine.prepared_case import PreparedCase
from warpwatch.model.batch import SourceFile
from warpwatch.model.cell import Cell
from warpwatch.sources.loader import load_benchmarks


def run(source: str, directory: str, cells: list[Cell]) -> float:
    """Returns the loop's seconds, without the time to import the file and start CUDA."""
    file = SourceFile(source, directory)
    benchmarks = {benchmark.name: benchmark for benchmark in load_benchmarks(file)}
    gpu = CudaDevice()
    started = time.perf_counter()
    for cell in cells:
        assert cell.mode
        set_up = partial(benchmarks[cell.benchmark].set_up, cell.params, gpu.torch_device)
        with gpu.use_stream_for(cell.mode):
            seed_all(0)
            with poisoned_allocations(gpu.torch_device):
                prepared = PreparedCase(set_up(), cell.mode)
            check = ReferenceCheck(prepared.checked_case, gpu.torch_device)
            call = prepared.launch.call
            prepared.warm_up()
            check.run()
            if graphed := prepared.capture_graphs():
                check_replay(prepared.plain_case, prepared.initial_state, graphed, set_up)
                triton.testing.do_bench_cudagraph(call)
            else:
                triton.testing.do_bench(call)
    torch.cuda.synchronize()
    return time.perf_counter() - started
