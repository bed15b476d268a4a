import os

import psutil
import torch
from torch import distributed

import warpwatch as ww
from warpwatch.devices import cupti


def summed(x):
    total = x.clone()
    distributed.all_reduce(total)
    return total


@ww.benchmark(gpus=[1, 2])
def row_parallel(rank, world_size, device):
    """A linear layer whose weight is split over the ranks."""
    x, weight = (torch.randn(world_size, 256, 256, device=device) for _ in range(2))
    connections = psutil.Process().net_connections()
    print("addresses", *(connection.laddr.ip for connection in connections), "pid", os.getpid())

    def call(x, weight):
        output = x[rank] @ weight[rank]
        distributed.all_reduce(output)
        return output

    return ww.Case(
        call, (x, weight), reference=lambda x, w: (x @ w).sum(0), flops=2 * 256**3, atol=1e-3
    )


@ww.benchmark(gpus=2, modes=["cudagraph"])
def stream(device):
    calls = [(torch.randn(size, device=device),) for size in (3, 5, 9)]
    return ww.Case(summed, calls=calls, buckets=[8, 16])


# The first cell gets its second pass from new ranks, because the others end its own.
@ww.benchmark(gpus=2, modes=["cudagraph"], axes={"fault": ["none", "item", "host_value"]})
def in_graph(fault, rank, device):
    def call(x):
        total = summed(x)
        if rank == 1 and fault == "item":
            total.sum().item()
        if rank == 1 and fault == "host_value":
            return total * (2 if torch.cuda.is_current_stream_capturing() else 1)
        return total

    return ww.Case(call, (torch.randn(1024, device=device),))


@ww.benchmark(gpus=2, modes=["eager"], axes={"fault": ["device_assert", "too_fast", "idle"]})
def on_device(fault, rank, device):
    x, index = torch.randn(1024, device=device), torch.tensor([rank * 9999], device=device)
    if fault == "device_assert":
        return lambda: summed(x[index])
    if fault == "too_fast":
        return ww.Case(summed, (x,), bus_bytes=1e15 * rank)
    return ww.Case(lambda x: None if rank else -x, (x,), reference=lambda x: None if rank else -x)


@ww.benchmark(gpus=2)
def without_cupti(rank, device):
    if rank == 1:
        cupti._KINDS = ()  # CUPTI then records nothing in this process.
    return ww.Case(summed, (torch.randn(1024, device=device),), reference=summed)
