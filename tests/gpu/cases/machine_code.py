import ctypes

import torch
import triton
import triton.language as tl

import warpwatch as ww
from warpwatch.environment.cubin import Cubin


@triton.jit
def scale(x, out, factor, block: tl.constexpr):
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + offsets, tl.load(x + offsets) * factor)


@ww.benchmark(axes={"block": [256, 1024], "factor": [2.0, 3.0]}, modes=["eager", "cudagraph"])
def scaled(block, factor, device):
    x, out = torch.randn(2, 2**16, device=device)

    def call():
        return scale[(2**16 // block,)](x, out, factor, block, num_warps=2)

    compiled = call()
    cubin = memoryview(compiled.asm["cubin"])
    print(Cubin(cubin).code_of("scale", cubin).hash, compiled.n_regs)
    return lambda: (call(), out)[1]


@ww.benchmark(modes=["eager"])
def libraries(device):
    a = torch.randn(512, 512, device=device, dtype=torch.bfloat16, requires_grad=True)
    image = torch.randn(4, 64, 32, 32, device=device, dtype=torch.bfloat16)
    weight = torch.randn(64, 64, 3, 3, device=device, dtype=torch.bfloat16)

    def call():
        torch.autograd.grad((a @ a).relu().sum(), a)
        return torch.nn.functional.conv2d(image, weight).clone()

    return call


@ww.benchmark(modes=["compile-cudagraph"])
def compiled(device):
    return ww.Case(lambda x: x.sin() * 2, args=(torch.randn(4096, device=device),))


@ww.benchmark(modes=["eager"])
def own_graph(device):
    x, graph = torch.randn(4096, device=device).neg_(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.neg_()
    return graph.replay


@ww.benchmark(modes=["eager"])
def holds_the_gil(device):
    """Once CUPTI has a subscriber, this call blocks with the GIL held, as a deadlock would."""
    from warpwatch.devices import cupti

    x = torch.randn(4096, device=device)

    def call():
        if cupti.is_attached():
            subscriber = ctypes.c_void_p()
            if cupti.library().cuptiSubscribe(
                ctypes.byref(subscriber), ctypes.CDLL(None).getpid, None
            ):
                ctypes.PyDLL(None).sleep(1000)
            cupti.library().cuptiUnsubscribe(subscriber)
        return x.neg()

    return call
