import random

import torch
import triton
import triton.language as tl
from spinning import spinner

import warpwatch as ww


@ww.benchmark(axes={"microseconds": [5, 100]})
def spin(microseconds):
    return spinner(microseconds)


@ww.benchmark
def with_gaps():
    first, second = spinner(20), spinner(30)

    def call():
        first()
        sum(range(20_000))
        second()

    return call


@ww.benchmark
def forked_stream():
    short, long, side = spinner(20), spinner(200), torch.cuda.Stream()

    def call():
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            long()
        short()
        torch.cuda.current_stream().wait_stream(side)

    return call


@ww.benchmark(modes=["eager"])
def unjoined_stream():
    work, side = spinner(100), torch.cuda.Stream()

    def call():
        with torch.cuda.stream(side):
            work()

    return call


@ww.benchmark
def slow_reset():
    return ww.Case(spinner(10), reset=spinner(300))


@ww.benchmark
def fill(device):
    return torch.empty(2**20, dtype=torch.int32, device=device).zero_


@ww.benchmark
def copies(device):
    a, b = torch.randn(2, 2**20, device=device)
    host = torch.randn(2**16).pin_memory()

    def call():
        b.copy_(a)
        a[: 2**16].copy_(host, non_blocking=True)

    return call


@ww.benchmark
def reduction_with_memset(device):
    return ww.Case(torch.sum, args=(torch.randn(2**24, device=device),))


@ww.benchmark
def backward(device):
    x = torch.randn(512, 512, device=device, requires_grad=True)
    y, upstream = x.tanh(), torch.randn(512, 512, device=device)
    return ww.Case(
        lambda: torch.autograd.grad(y, x, upstream, retain_graph=True),
        reference=lambda: upstream * (1 - x.tanh() ** 2),
    )


@ww.benchmark
def fits_in_l2(device):
    x = torch.randn(2**21, device=device)
    return ww.Case(torch.neg, args=(x,), flops=2**21, bytes=2 * x.nbytes)


@ww.benchmark(modes=["eager"])
def host_only():
    return lambda: sum(range(100))


def coin_toss(call, quantiles):
    return [random.SystemRandom().random()] * len(quantiles)


@triton.autotune([triton.Config({"WAIT": 10 * n}) for n in range(1, 7)], key=[], do_bench=coin_toss)
@triton.jit
def tuned_kernel(out, WAIT: tl.constexpr):
    start = tl.extra.cuda.globaltimer()
    now = start
    while now - start < WAIT * 1000:
        now = tl.extra.cuda.globaltimer()
    tl.store(out, 1.0)


@ww.benchmark(axes={"round": range(4)})
def tuned(round, device):
    out = torch.zeros(1, device=device)
    return lambda: tuned_kernel[(1,)](out)


@ww.benchmark(modes=["cudagraph"])
def ends_the_child(device):
    """So that the cells above get their second pass in a process that never tuned them."""
    x = torch.ones(1, device=device)
    return x.item
