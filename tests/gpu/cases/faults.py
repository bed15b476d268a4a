import torch

import warpwatch as ww

hoard = []


@ww.benchmark(
    axes={
        "fault": ["before", "host_copy", "item", "device_assert", "out_of_memory", "hang", "after"]
    }
)
def faulty(fault, device):
    x = torch.randn(1024, device=device)
    beyond = torch.tensor([10**6], device=device)
    calls = []

    def hang():
        calls.append(None)
        torch.cuda._sleep(10**10 if len(calls) > 1 else 1)

    return {
        "host_copy": lambda: x + torch.tensor([1.0], device=device),
        "item": lambda: x.sum().item(),
        "device_assert": lambda: x[beyond],
        "out_of_memory": lambda: torch.empty(2**42, device=device),
        "hang": hang,
    }.get(fault, x.neg)


@ww.benchmark(axes={"round": [1, 2]}, modes=["eager"])
def hoarding(round, device):
    if not any(held is round for held, _ in hoard):
        size = torch.cuda.mem_get_info()[1] * 6 // 10
        hoard.append((round, torch.empty(size, dtype=torch.uint8, device=device).untyped_storage()))
    return torch.ones(8, device=device).neg
