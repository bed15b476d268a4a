"""The normalisation before each layer."""

import torch

import warpwatch as ww

WIDTH = 1024


@ww.benchmark(axes={"tokens": [64, 256]})
def layer_norm(tokens: int, device: torch.device) -> ww.Case:
    x = torch.randn(tokens, WIDTH, device=device)
    return ww.Case(
        lambda x: torch.nn.functional.layer_norm(x, [WIDTH]),
        args=(x,),
        reference=lambda x: (x - x.mean(1, True)) / (x.var(1, False, True) + 1e-5).sqrt(),
        bytes=2 * x.nbytes,
    )
