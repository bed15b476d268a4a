"""As such files are written for Triton: with no word of warpwatch."""

import os

import torch
import triton
import triton.language as tl
from triton.testing import Benchmark, do_bench, do_bench_cudagraph, perf_report

DEVICE = triton.runtime.driver.active.get_active_torch_device()
STEPS = int(os.environ.get("STEPS", "1000"))


@triton.autotune([triton.Config({"BLOCK": block}) for block in (32, 1024)], key=["n"])
@triton.jit
def churn_kernel(x, out, n, steps, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < n)
    for _ in range(steps):
        value = value * 0.999 + 0.5
    tl.store(out + at, value, at < n)


def churn(x):
    out = torch.empty_like(x)
    churn_kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, out, x.numel(), STEPS)
    return out


assert churn(torch.zeros(8, device=DEVICE)).isfinite().all()
LINES = ["triton", "graphed", "backward", "events"]


@perf_report(Benchmark(["M", "N"], [(1024, 2048)], "how", LINES, LINES, "churn", {}, ylabel="GB/s"))
def benchmark(M, N, how):
    x = torch.randn(M, N, device=DEVICE, requires_grad=how == "backward")
    if how == "triton":
        ms, _, _ = triton.testing.do_bench(lambda: churn(x), quantiles=[0.5, 0.2, 0.8])
    elif how == "graphed":
        ms = do_bench_cudagraph(lambda: churn(x))
    elif how == "backward":
        y = x.sin()
        ms = do_bench(lambda: y.backward(x, retain_graph=True), grad_to_none=[x])
    else:
        churn(x)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in "ab")
        start.record()
        for _ in range(200):
            churn(x)
        end.record()
        end.synchronize()
        ms = start.elapsed_time(end) / 200
    return 2 * x.nbytes / ms / 1e6


benchmark.run(print_data=True, show_plots=True)
