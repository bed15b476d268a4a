"""One program a row, with the whole row in registers."""

import torch
import triton
import triton.language as tl


@triton.jit
def _softmax(x, out, cols, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    index = tl.program_id(0).to(tl.int64) * cols + column
    row = tl.load(x + index, column < cols, other=-float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + index, weights * (1 / tl.sum(weights, axis=0)), column < cols)


@triton.jit
def _layer_norm(x, weight, bias, out, cols, eps, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    inside = column < cols
    index = tl.program_id(0).to(tl.int64) * cols + column
    row = tl.load(x + index, inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, axis=0) / cols, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, axis=0) / cols + eps)
    scaled = centred * scale * tl.load(weight + column, inside).to(tl.float32)
    tl.store(out + index, scaled + tl.load(bias + column, inside).to(tl.float32), inside)


def _shape_of_launch(cols: int) -> dict[str, int]:
    block = triton.next_power_of_2(cols)
    return {"BLOCK": block, "num_warps": min(max(block // 512, 1), 16)}


def softmax(x: torch.Tensor) -> torch.Tensor:
    rows, cols = x.shape
    out = torch.empty_like(x)
    _softmax[(rows,)](x, out, cols, **_shape_of_launch(cols))
    return out


def layer_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    rows, cols = x.shape
    out = torch.empty_like(x)
    _layer_norm[(rows,)](x, weight, bias, out, cols, 1e-5, **_shape_of_launch(cols))
    return out
