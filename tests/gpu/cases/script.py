"""A plain script in the styles that real projects use. It has no import of warpwatch."""

import json
import os

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch
import triton
import triton.language as tl
from torch._inductor.runtime.benchmarking import benchmarker
from torch.utils.benchmark import Timer
from triton.testing import do_bench, do_bench_cudagraph


@triton.autotune([triton.Config({"BLOCK": block}) for block in (256, 1024)], key=["n"])
@triton.jit
def double_kernel(source, target, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + offsets, 2 * tl.load(source + offsets, offsets < n), offsets < n)


def double(x):
    out = torch.empty_like(x)
    double_kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, out, len(x))
    return out


x = torch.randn(2**20, device="cuda", requires_grad=True)
y, ones = x.sin(), torch.ones_like(x)
double(x)
own_graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(own_graph):
    ones.mul_(1)

times = {
    "tuned": do_bench(lambda: double(x), return_mode="median"),
    "backward": do_bench(lambda: y.backward(ones, retain_graph=True), grad_to_none=[x]),
    "graphed": do_bench_cudagraph(lambda: torch.cos(ones)),
    "inductor": benchmarker.benchmark_gpu(lambda: torch.exp(ones)),
    "timer": Timer("torch.relu(x)", globals={"x": ones}).blocked_autorange().median,
    "own graph": do_bench(own_graph.replay),
}
print(json.dumps(times))
