import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer


@triton.jit
def spin_kernel(out, nanoseconds):
    start = globaltimer()
    now = start
    while now - start < nanoseconds:
        now = globaltimer()
    tl.store(out, 1.0)


def spinner(microseconds):
    out = torch.zeros(1, device="cuda")
    return lambda: spin_kernel[(1,)](out, microseconds * 1000, num_warps=1)
