import ctypes
import struct

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import warpwatch as ww

PERSISTING_L2_LIMIT, ACCESS_POLICY_WINDOW, STREAMING, PERSISTING = 6, 1, 1, 2


def persisting_limit():
    limit = ctypes.c_size_t()
    assert not ctypes.CDLL("libcuda.so.1").cuCtxGetLimit(ctypes.byref(limit), PERSISTING_L2_LIMIT)
    return limit.value


@ww.benchmark(axes={"marked": ["before", "window", "window and limit", "after"]}, modes=["eager"])
def persisting(marked, device):
    x, driver = torch.randn(2048, 1024, device=device), ctypes.CDLL("libcuda.so.1")
    print(persisting_limit())
    if "limit" in marked:
        assert not driver.cuCtxSetLimit(PERSISTING_L2_LIMIT, ctypes.c_size_t(2 * x.nbytes))
    if "window" in marked:
        window = struct.pack("QQfii36x", x.data_ptr(), x.nbytes, 1, PERSISTING, STREAMING)
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        assert not driver.cuStreamSetAttribute(stream, ACCESS_POLICY_WINDOW, window)
    return lambda: x.sum(1)


@ww.benchmark(axes={"field": ["flops", "bytes"], "times": [1, 100]})
def declares(field, times, device):
    x = torch.randn(4096, 4096, device=device, dtype=torch.float16)
    if field == "flops":
        return ww.Case(torch.mm, (x, x), flops=times * 2 * 4096**3)
    return ww.Case(x.neg, bytes=times * 2 * x.nbytes)


@ww.benchmark
def unchecked_cache(device):
    x = torch.randn(2**25, device=device)
    out = x.exp()
    return ww.Case(lambda: torch.exp(x[:8], out=out[:8]), bytes=2 * x.nbytes)


@ww.benchmark
def backward(device):
    layer = torch.nn.Linear(256, 256, device=device)
    x = torch.randn(256, 256, device=device, requires_grad=True)
    return ww.Case(lambda: layer(x).backward(x.detach()), reset=layer.zero_grad)


@ww.benchmark
def training_step_with_atomics(device):
    """Adam turns the rounding of a gradient that is nearly zero into a whole step."""
    table = torch.randn(4096, 1024, device=device, dtype=torch.bfloat16).div_(50).requires_grad_()
    rows = torch.randint(4096, (16384,), device=device)
    target = torch.randn(16384, 1024, device=device, dtype=torch.bfloat16)
    optimizer = torch.optim.AdamW([table], fused=True, capturable=True)

    def step():
        optimizer.zero_grad()
        (table.index_select(0, rows) * target).sum().backward()
        optimizer.step()

    return step


@ww.benchmark(modes=["cudagraph"])
def training_step_with_other_attention(device):
    """`transformers` also chooses another attention kernel while a graph is being captured."""
    layer = torch.nn.TransformerEncoderLayer(256, 4, 512, dropout=0, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).to(device, torch.bfloat16)
    x, target = torch.randn(2, 4, 256, 256, device=device, dtype=torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True, capturable=True)

    def step():
        is_capturing = torch.cuda.is_current_stream_capturing()
        optimizer.zero_grad()
        with sdpa_kernel(SDPBackend.MATH if is_capturing else SDPBackend.FLASH_ATTENTION):
            (model(x) * target).mean().backward()
        optimizer.step()

    return step
