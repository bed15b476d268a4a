"""Whether two tensors agree, and how to say where they do not."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch

_RTOL = {
    torch.float64: 1e-9,
    torch.complex128: 1e-9,
    torch.float32: 1e-4,
    torch.complex64: 1e-4,
    torch.float16: 5e-3,
    torch.bfloat16: 2e-2,
}
_FP8_RTOL = 0.25
TF32_RTOL = 5e-3
# Masks are filled with such values. They say nothing about the size of the real ones.
_SENTINELS_FROM = 1e9
_CHUNK = 2**25


class WrongResult(AssertionError):
    pass


@dataclass(frozen=True)
class Tolerance:
    """An element passes if `|actual - expected| <= atol + rtol * |expected|`."""

    rtol: float | None = None
    atol: float | None = None
    floor: float = 0.0
    """The least default `rtol`, where the inputs are coarser than the output."""


def coarsest(dtypes: Iterable[torch.dtype]) -> float:
    """The default `rtol` for a result computed from these. FP8 inputs convert exactly."""
    return max((_RTOL.get(dtype, 0.0) for dtype in dtypes), default=0.0)


def difference(actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance) -> str | None:
    """None if they agree. Otherwise the rest of a sentence that begins with the tensor's name."""
    if actual.shape != expected.shape:
        return f"has shape {tuple(actual.shape)}, not {tuple(expected.shape)}"
    inexact = actual.is_floating_point() or actual.is_complex()
    rtol = tolerance.rtol
    if rtol is None:
        rtol = max(_RTOL.get(actual.dtype, _FP8_RTOL), coarsest([expected.dtype]), tolerance.floor)
        rtol = rtol if inexact else 0.0
    both_whole = not (inexact or expected.is_floating_point() or expected.is_complex())
    exact = both_whole and not rtol and not tolerance.atol
    wide = torch.int64 if exact else _wide_dtype(actual, expected)
    got, want = actual.detach().reshape(-1), expected.detach().to(actual.device).reshape(-1)
    if not want.numel():
        return None
    atol = tolerance.atol
    if atol is None:
        # Sums cancel, so an element near zero carries the rounding of the typical one.
        atol = rtol * _typical_size(want, wide) if rtol else 0.0
    wrong, first = 0, None
    for start in range(0, want.numel(), _CHUNK):
        a, e = got[start : start + _CHUNK].to(wide), want[start : start + _CHUNK].to(wide)
        bad = a != e if exact else ~torch.isclose(a, e, rtol, atol, equal_nan=True)
        if count := int(bad.count_nonzero()):
            wrong += count
            at = int(bad.to(torch.uint8).argmax())
            first = first or (start + at, a[at].item(), e[at].item())
    if first is None:
        return None
    flat, found, wanted = first
    index: list[int] = []
    for size in reversed(actual.shape):
        flat, position = divmod(flat, size)
        index.insert(0, position)
    form, limits = ("", "") if exact else (".6g", f" (rtol={rtol:.3g}, atol={atol:.3g})")
    return (
        f"differs in {wrong:,} of {want.numel():,} elements{limits}: "
        f"at {index} it is {found:{form}}, not {wanted:{form}}"
    )


def _wide_dtype(*tensors: torch.Tensor) -> torch.dtype:
    single = all(t.is_floating_point() and t.element_size() <= 4 for t in tensors)
    if any(tensor.is_complex() for tensor in tensors):
        return torch.complex128
    return torch.float32 if single else torch.float64


def _typical_size(values: torch.Tensor, wide: torch.dtype) -> float:
    """The root mean square of the ordinary values."""
    squares, count = 0.0, 0.0
    for chunk in values.split(_CHUNK):
        size = chunk.to(wide).abs()
        ordinary = size < _SENTINELS_FROM
        if chunk.dtype == torch.float16:
            ordinary &= size < torch.finfo(torch.float16).max
        squares += float(torch.linalg.vector_norm(torch.where(ordinary, size, 0))) ** 2
        count += int(ordinary.count_nonzero())
    return float((squares / count) ** 0.5) if count else 0.0
