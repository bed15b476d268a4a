"""Checks that the work which a case declares could be done in the time that was measured.

The limits are generous multiples of the GPU's measured ceilings, so that only a rate which is far
out of reach is refused.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch

from warpwatch.model.units import show_quantity

from .snapshot import storage_address
from .tolerance import Implausible

COPY = "copy"
"""The name of the ceiling for bandwidth. The others are named after number formats."""

# Structured sparsity doubles the peak rate, and a GEMM reaches only four fifths of the peak.
_TIMES_GEMM = 2.5
_MEMORY_TIMES_COPY = 1.5
_L2_TIMES_COPY = 5


@dataclass(frozen=True)
class DeclaredWork:
    flops: float
    bytes: float
    narrowest_bits: int | None
    """The size of the smallest number format among the case's tensors."""
    tensor_bytes: int
    """The total size of the case's tensors."""
    bus_bytes: float = 0

    @staticmethod
    def of(flops: float, bytes: float, tensors: Iterable[torch.Tensor]) -> "DeclaredWork":
        on_gpu = {storage_address(tensor): tensor for tensor in tensors if tensor.is_cuda}.values()
        # Bytes may hold quantized numbers. Wider integers are indices.
        numbers = (t for t in on_gpu if t.is_floating_point() or t.element_size() == 1)
        bits = min((8 * tensor.element_size() for tensor in numbers), default=None)
        return DeclaredWork(flops, bytes, bits, sum(t.untyped_storage().nbytes() for t in on_gpu))


def check_rates(
    work: DeclaredWork, seconds: float, ceilings: Mapping[str, float], l2_bytes: int
) -> None:
    """Raises `Implausible` if no kernel could do the work in `seconds` on this GPU."""
    if work.tensor_bytes and (work.flops or work.bytes or work.bus_bytes) and seconds <= 0:
        raise Implausible("it declares flops or bytes, and does no work on the GPU")
    if seconds <= 0:
        return
    gemm, copy = _gemm_ceiling(work.narrowest_bits, ceilings), ceilings.get(COPY)
    if gemm and work.flops > _TIMES_GEMM * gemm * seconds:
        raise Implausible(_describe("flops", work.flops, seconds, "FLOP/s", "a GEMM", gemm))
    if copy:
        # Data that is used twice may stay in the cache. A case that declares less than the size
        # of its tensors uses only parts of them, and may use the same part each time.
        from_memory = work.tensor_bytes - l2_bytes if work.bytes >= work.tensor_bytes else 0
        fastest = max(from_memory / _MEMORY_TIMES_COPY, work.bytes / _L2_TIMES_COPY) / copy
        if seconds < fastest:
            raise Implausible(_describe("bytes", work.bytes, seconds, "B/s", "a copy", copy))
        # No link between two GPUs is faster than the memory of one.
        if work.bus_bytes > _MEMORY_TIMES_COPY * copy * seconds:
            raise Implausible(
                _describe("bus_bytes", work.bus_bytes, seconds, "B/s", "a copy", copy)
            )


def _gemm_ceiling(bits: int | None, ceilings: Mapping[str, float]) -> float:
    """A kernel may compute in a narrower format than its tensors have, as autocast does."""
    half = ceilings.get("float16", 0)
    by_bits = {
        16: half,
        32: max(ceilings.get("float32", 0), ceilings.get("tf32", 0), half / 2),
        64: ceilings.get("float64", 0),
    }
    return by_bits.get(bits or 8, max(ceilings.get("float8", 0), 2 * half))


def _describe(field: str, work: float, seconds: float, unit: str, peer: str, ceiling: float) -> str:
    return (
        f"its `{field}` in {show_quantity(seconds, 's')} would be "
        f"{show_quantity(work / seconds, unit)}, and {peer} on this GPU reaches "
        f"{show_quantity(ceiling, unit)}. The call skips work, or `{field}` is too high"
    )
