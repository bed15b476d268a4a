"""The four common collectives of `torch.distributed`, with sizes and rates as nccl-tests has them.

`size` is the bytes of a rank's larger buffer. `bandwidth` is then the `algbw` of nccl-tests, and
`bus_bandwidth` is its `busbw`. Each reference uses only broadcasts, which no benchmark here times.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import distributed

import warpwatch as ww

_AXES: dict[str, list[object]] = {"size": [2**12, 2**18, 2**24, 2**28], "dtype": [torch.bfloat16]}
_GPUS = [2, 4, 8]
_MAX_SIZE_ON_CPU = 2**18
# nccl-tests rounds the part of each rank down to a multiple of this many bytes.
_ALIGNMENT = 16
# torch 2.13 renamed these two.
_all_gather = getattr(distributed, "all_gather_single", None) or distributed.all_gather_into_tensor
_reduce_scatter = (
    getattr(distributed, "reduce_scatter_single", None) or distributed.reduce_scatter_tensor
)


@ww.benchmark(name="collectives.all_reduce", gpus=_GPUS, axes=_AXES)
def all_reduce(
    size: int, dtype: torch.dtype, rank: int, world_size: int, device: torch.device
) -> ww.Case:
    source = _own_input(size, dtype, rank, world_size, device).flatten()
    # It is a reduce-scatter and then an all-gather, so the data crosses the links twice.
    return _case(
        lambda buffer: distributed.all_reduce(buffer),
        (source.clone(),),
        lambda buffer: _sum(_of_each_rank(buffer)),
        source,
        passes=2,
        reset=lambda buffer: buffer.copy_(source),
    )


@ww.benchmark(name="collectives.all_gather", gpus=_GPUS, axes=_AXES)
def all_gather(
    size: int, dtype: torch.dtype, rank: int, world_size: int, device: torch.device
) -> ww.Case:
    parts = _own_input(size, dtype, rank, world_size, device)
    output = torch.empty_like(parts).flatten()
    return _case(
        partial(_all_gather, output),
        (parts[0].clone(),),
        lambda part: torch.cat(list(_of_each_rank(part))),
        output,
    )


@ww.benchmark(name="collectives.reduce_scatter", gpus=_GPUS, axes=_AXES)
def reduce_scatter(
    size: int, dtype: torch.dtype, rank: int, world_size: int, device: torch.device
) -> ww.Case:
    parts = _own_input(size, dtype, rank, world_size, device)
    return _case(
        partial(_reduce_scatter, torch.empty_like(parts[0])),
        (parts.flatten(),),
        lambda whole: _sum(_own_parts(whole)),
        parts,
    )


@ww.benchmark(name="collectives.all_to_all", gpus=_GPUS, axes=_AXES)
def all_to_all(
    size: int, dtype: torch.dtype, rank: int, world_size: int, device: torch.device
) -> ww.Case:
    source = _own_input(size, dtype, rank, world_size, device).flatten()
    return _case(
        partial(distributed.all_to_all_single, torch.empty_like(source)),
        (source,),
        lambda whole: torch.cat(list(_own_parts(whole))),
        source,
    )


def _case(
    call: Callable[[torch.Tensor], object],
    args: tuple[torch.Tensor],
    reference: Callable[[torch.Tensor], torch.Tensor],
    larger_buffer: torch.Tensor,
    passes: int = 1,
    reset: Callable[[torch.Tensor], object] | None = None,
) -> ww.Case:
    """In each of its `passes`, a rank sends all parts of the buffer except its own."""
    size, ranks = larger_buffer.nbytes, distributed.get_world_size()
    bus_bytes = passes * size * (ranks - 1) / ranks
    return ww.Case(call, args, reference=reference, reset=reset, bytes=size, bus_bytes=bus_bytes)


def _own_input(
    size: int, dtype: torch.dtype, rank: int, world_size: int, device: torch.device
) -> torch.Tensor:
    """Returns one row for each rank. No two ranks have the same values."""
    if world_size == 1:
        raise ww.Skip("a collective needs at least 2 ranks")
    if device.type == "cpu" and size > _MAX_SIZE_ON_CPU:
        raise ww.Skip("too large for a CPU")
    if not (part_bytes := size // world_size // _ALIGNMENT * _ALIGNMENT):
        raise ww.Skip(f"{world_size} ranks need a size of at least {world_size * _ALIGNMENT} bytes")
    generator = torch.Generator(device).manual_seed(torch.initial_seed() * world_size + rank)
    shape = (world_size, part_bytes // dtype.itemsize)
    # Sums of small whole numbers are exact in any order, even in bfloat16.
    return torch.randint(1, 5, shape, generator=generator, device=device).to(dtype)


def _of_each_rank(own: torch.Tensor) -> Iterator[torch.Tensor]:
    for source in range(distributed.get_world_size()):
        received = own.clone()
        distributed.broadcast(received, source)
        yield received


def _own_parts(whole: torch.Tensor) -> Iterator[torch.Tensor]:
    """Yields the part of each rank's `whole` that is meant for this rank."""
    for other in _of_each_rank(whole):
        yield other.chunk(distributed.get_world_size())[distributed.get_rank()].clone()


def _sum(tensors: Iterator[torch.Tensor]) -> torch.Tensor:
    first = next(tensors)
    return sum(tensors, first.double()).to(first.dtype)
