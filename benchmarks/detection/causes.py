"""Benchmarks that are slower once `IS_PLANTED` is True, each for another reason. They need nvcc."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
import triton
import triton.language as tl
from torch.nn.attention import SDPBackend, sdpa_kernel

import warpwatch as ww

IS_PLANTED = False
Call = Callable[[], object]


@triton.jit
def matmul_kernel(a, b, c, n: tl.constexpr, precision: tl.constexpr) -> None:
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    columns = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, n, 32):
        inner = start + tl.arange(0, 32)
        left = tl.load(a + rows * n + inner[None, :])
        right = tl.load(b + inner[:, None] * n + columns)
        total = tl.dot(left, right, total, input_precision=precision)
    tl.store(c + rows * n + columns, total)


@triton.jit
def softmax_kernel(x, out, width: tl.constexpr) -> None:
    offsets = tl.program_id(0) * width + tl.arange(0, width)
    row = tl.load(x + offsets)
    weights = tl.exp(row - tl.max(row))
    tl.store(out + offsets, weights / tl.sum(weights))


@triton.jit
def double_kernel(x, out, count, block: tl.constexpr) -> None:
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + offsets, tl.load(x + offsets, offsets < count) * 2, offsets < count)


@triton.jit
def gather_kernel(x, indices, out, stride) -> None:
    offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + offsets, tl.load(x + tl.load(indices + offsets) * stride))


@ww.benchmark()
def register_spills(device: torch.device) -> Call:
    x, out = torch.randn(2, 1024, 16384, device=device)
    limit = 32 if IS_PLANTED else None
    return lambda: softmax_kernel[(1024,)](x, out, 16384, num_warps=8, maxnreg=limit)


@ww.benchmark()
def lost_vectorisation(device: torch.device) -> Call:
    x, out = torch.ones(2, 2**26, device=device, dtype=torch.int8)
    count = x.numel() - IS_PLANTED  # Triton vectorises only if it is a multiple of 16.
    return lambda: double_kernel[(2**14,)](x, out, count, 4096)


@ww.benchmark()
def lost_tensor_cores(device: torch.device) -> Call:
    a, b, c = torch.randn(3, 2048, 2048, device=device)
    return lambda: matmul_kernel[(32, 32)](a, b, c, 2048, "ieee" if IS_PLANTED else "tf32")


@ww.benchmark()
def num_warps(device: torch.device) -> Call:
    x, out = torch.randn(2, 8192, 1024, device=device)
    return lambda: softmax_kernel[(8192,)](x, out, 1024, num_warps=32 if IS_PLANTED else 4)


@ww.benchmark()
def autotune_config(device: torch.device) -> Call:
    x, out = torch.randn(2, 2**24, device=device)
    blocks = (64, 128) if IS_PLANTED else (128, 2048)
    tuned = triton.autotune([triton.Config({"block": b}) for b in blocks], ["count"])(double_kernel)
    return lambda: tuned[lambda config: (2**24 // config["block"],)](x, out, 2**24)


@ww.benchmark()
def bank_conflicts(device: torch.device) -> Call:
    return _extension_call("transpose", device, tile_row=32 if IS_PLANTED else 33)


@ww.benchmark()
def ptx_fallback(device: torch.device) -> Call:
    return _extension_call("warp_sums", device, is_ptx=IS_PLANTED)


@ww.benchmark()
def extra_copy(device: torch.device) -> Call:
    a, b = torch.randn(2, 2048, 2048, device=device, dtype=torch.bfloat16)
    return lambda: (a.t().contiguous() if IS_PLANTED else a.t()) @ b


@ww.benchmark()
def library_algorithm(device: torch.device) -> Call:
    q, k, v = torch.randn(3, 4, 16, 1024, 64, device=device, dtype=torch.bfloat16)

    @sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION if IS_PLANTED else SDPBackend.FLASH_ATTENTION)
    def attend() -> object:
        return torch.nn.functional.scaled_dot_product_attention(q, k, v)

    return attend


@ww.benchmark()
def other_argument(device: torch.device) -> Call:
    return _gather(torch.arange(2**22, device=device), stride=7 if IS_PLANTED else 2)


@ww.benchmark()
def other_data(device: torch.device) -> Call:
    return _gather((torch.randperm if IS_PLANTED else torch.arange)(2**22, device=device), stride=2)


def _gather(indices: torch.Tensor, stride: int) -> Call:
    x, out = torch.randn(2**25, device=indices.device), torch.empty(2**22, device=indices.device)
    return lambda: gather_kernel[(2**12,)](x, indices, out, stride)


def _extension_call(
    kernel: str, device: torch.device, tile_row: int = 33, is_ptx: bool = False
) -> Call:
    x, out = torch.randn(2, 4096, 4096, device=device)
    launch = getattr(_build(tile_row, is_ptx), f"launch_{kernel}")
    return lambda: launch(ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(out.data_ptr()), 4096)


@cache
def _build(tile_row: int, is_ptx: bool) -> ctypes.CDLL:
    library = Path(tempfile.mkdtemp(), f"row_{tile_row}{'_ptx' * is_ptx}.so")
    target = "-gencode=arch=compute_75,code=compute_75" if is_ptx else "-arch=native"
    flags = ["-shared", "-Xcompiler=-fPIC", target, f"-DTILE_ROW={tile_row}"]
    source = Path(__file__).with_name("causes.cu")
    subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
    return ctypes.CDLL(str(library))
