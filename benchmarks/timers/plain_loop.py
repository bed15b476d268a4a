"""The peer for a whole matrix: one process, warpwatch's set-up and checks, and Triton's timers."""

import time
from functools import partial

import torch
import triton.testing

from warpwatch.checks.reach import reach
from warpwatch.checks.reference import ReferenceCheck
from warpwatch.checks.replay import check_replay
from warpwatch.checks.unwritten import poisoned_allocations
from warpwatch.engine.card import Card
from warpwatch.engine.launch import eager, seed
from warpwatch.graphs.capture import capture
from warpwatch.records import Cell
from warpwatch.runner.loading import load


def run(source: str, directory: str, cells: list[Cell]) -> float:
    """Seconds, with the import and CUDA's start left out."""
    benchmarks = {found.name: found for found in load(source, directory)}
    card = Card()
    started = time.perf_counter()
    for cell in cells:
        set_up = partial(benchmarks[cell.benchmark].set_up, cell.params, card.device)
        with card.launching_as(cell.mode):
            seed(0)
            with poisoned_allocations(card.device):
                case = set_up()
            call, as_set_up, check = (
                eager(case).call,
                reach(case),
                ReferenceCheck(case, card.device),
            )
            call()
            check.run()
            if cell.mode == "cudagraph":
                check_replay(case, as_set_up, capture(call), set_up)
                triton.testing.do_bench_cudagraph(call)
            else:
                triton.testing.do_bench(call)
    torch.cuda.synchronize()
    return time.perf_counter() - started
