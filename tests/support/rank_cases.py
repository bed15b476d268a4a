"""Benchmarks with ranks that go wrong in one way each. They run on the CPU and on GPUs."""

import os
import signal
import time

import torch
from torch import distributed

import warpwatch as ww

FAULTS = ["skips", "raises", "is_wrong", "raises_later", "crashes", "hangs", "caches", "none"]


def summed(x):
    total = x.clone()
    distributed.all_reduce(total)
    return total


def gathered_sum(x):
    parts = [torch.empty_like(x) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, x)
    return sum(parts)


@ww.benchmark(gpus=2, axes={"fault": FAULTS})
def last_rank(fault, rank, world_size, device):
    """Only the last rank has the fault. The others are then waiting in a collective."""
    fault = fault if rank == world_size - 1 else "none"
    print("process", os.getpid())
    if fault == "skips":
        raise ww.Skip("not today")
    if fault == "raises":
        raise ValueError("no good")
    calls, cache = [], []

    def call(x):
        calls.append(None)
        if len(calls) == 8 and fault == "raises_later":
            raise ValueError("the eighth call")
        if len(calls) == 8 and fault == "crashes":
            os.kill(os.getpid(), signal.SIGSEGV)
        if len(calls) == 8 and fault == "hangs":
            time.sleep(600)
        total = summed(x)
        if fault == "caches":
            cache[:] = cache or [total.tolist()]
            return torch.tensor(cache[0], device=device)
        return total + (fault == "is_wrong")

    x = torch.randn(world_size, 256, device=device)[rank].clone()
    return ww.Case(call, (x,), reference=gathered_sum)
