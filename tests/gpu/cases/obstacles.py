"""Each way for a capture to fail. The comment on a line names the cell that must point at it."""

import ctypes

import torch

import warpwatch as ww

WAYS = """tensor pinned raw_copy stale_upload item nonzero backward_sync malloc side_stream
unjoined default_stream empty own_graph"""


class Waits(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, upstream):
        torch.cuda.current_stream().synchronize()  # backward_sync
        return upstream * 2


@ww.benchmark(axes={"way": WAYS.split()})  # empty
def obstacle(way, device):
    x, out, host = (
        torch.randn(256, device=device),
        torch.zeros(256, device=device),
        torch.randn(256),
    )
    pinned, side, cuda = host.pin_memory(), torch.cuda.Stream(), ctypes.CDLL("libcuda.so.1")
    target, source = ctypes.c_uint64(out.data_ptr()), ctypes.c_void_p(host.data_ptr())
    leaf = torch.randn(256, device=device, requires_grad=True)

    def raw_copy():
        cuda.cuMemcpyHtoD_v2(target, source, ctypes.c_size_t(1024))  # raw_copy
        return x + out

    def stale_upload():
        """As an extension does that uploads a descriptor from its stack."""
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        host.fill_(1)
        cuda.cuMemcpyHtoDAsync_v2(target, source, ctypes.c_size_t(1024), stream)  # stale_upload
        host.fill_(7)
        return x + out

    def malloc():
        block = ctypes.c_uint64()
        cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(1024))  # malloc
        cuda.cuMemFree_v2(block)
        return x + 1

    def side_stream():
        with torch.cuda.stream(side):
            return x + 1  # side_stream

    def unjoined():
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            return x + 1  # unjoined

    def default_stream():
        with torch.cuda.stream(torch.cuda.default_stream()):
            return torch.neg(x, out=out)  # default_stream

    def empty():
        return out if torch.cuda.is_current_stream_capturing() else torch.neg(x, out=out)

    if way == "own_graph" and torch.cuda.current_stream() != torch.cuda.default_stream():
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            x.sum().item()  # own_graph
    return {
        "tensor": lambda: x + torch.tensor([1.0], device=device),  # tensor
        "pinned": lambda: out.copy_(pinned),  # pinned
        "item": lambda: x.sum().item(),  # item
        "nonzero": lambda: x.nonzero(),  # nonzero
        "backward_sync": lambda: torch.autograd.grad(Waits.apply(leaf), leaf, x),
        **{f.__name__: f for f in (raw_copy, stale_upload, malloc, side_stream, unjoined)},
        **{f.__name__: f for f in (default_stream, empty)},
    }.get(way, x.neg)
