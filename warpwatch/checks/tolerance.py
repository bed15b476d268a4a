"""Compares two tensors within a tolerance, and describes where they differ."""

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
_SAMPLE_SIZE = 2048
_PRIME = 2_654_435_761  # The stride for sampling. A prime does not line up with any row length.
# A maximum this many times the next value is a mask value, and not typical of the data.
_MASK_FACTOR = 30
_TAIL_FACTOR = 8  # The typical magnitude is at most this many times the median.
# A smaller integer tensor counts as this size when `outliers` is applied, so that one index may
# differ because rounding broke a tie.
_MIN_INDEX_COUNT = 16
_CHUNK = 2**25  # Elements are compared this many at a time, to limit the memory used.


class WrongResult(AssertionError):
    """A call's outputs are not the expected ones. The cell's status is `wrong_result`."""


class Implausible(AssertionError):
    """A call's time cannot be that of its work. The cell's status is `implausible`."""


@dataclass(frozen=True)
class Tolerance:
    """An element passes if `|actual - expected| <= atol + rtol * |expected|`."""

    rtol: float | None = None
    atol: float | None = None
    floor: float = 0.0
    """The smallest default `rtol`. It matters if the inputs are less precise than the output."""
    outliers: float = 0.0
    """The fraction of elements that may differ, for example because rounding broke a tie."""


@dataclass(frozen=True)
class Difference:
    count: int
    """The number of elements that are outside the tolerance."""
    text: str


def coarsest_rtol(dtypes: Iterable[torch.dtype]) -> float:
    """Returns the default `rtol` for a result computed from these dtypes.

    FP8 does not count, because FP8 inputs convert exactly to wider types.
    """
    return max((_RTOL.get(dtype, 0.0) for dtype in dtypes), default=0.0)


def describe_difference(
    actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance
) -> str | None:
    """Returns None if the tensors agree, or else text such as "has shape (2,), not (3,)"."""
    difference = find_difference(actual, expected, tolerance)
    return difference.text if difference else None


def find_difference(
    actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance
) -> Difference | None:
    """Returns None if the tensors agree."""
    if actual.shape != expected.shape:
        shapes = f"has shape {tuple(actual.shape)}, not {tuple(expected.shape)}"
        return Difference(max(actual.numel(), expected.numel(), 1), shapes)
    inexact = actual.is_floating_point() or actual.is_complex()
    rtol = tolerance.rtol
    if rtol is None:
        own_rtol = _RTOL.get(actual.dtype, _FP8_RTOL)
        rtol = max(own_rtol, coarsest_rtol([expected.dtype]), tolerance.floor) if inexact else 0.0
    both_integer = not (inexact or expected.is_floating_point() or expected.is_complex())
    exact = both_integer and not rtol and not tolerance.atol
    wide = torch.int64 if exact else wide_dtype(actual, expected)
    got, want = actual.detach().reshape(-1), expected.detach().to(actual.device).reshape(-1)
    if not want.numel():
        return None
    atol = tolerance.atol
    if atol is None:
        # An element near zero may be a sum of large terms, so its rounding error is that of a
        # typical element.
        underflow = torch.finfo(actual.dtype).smallest_normal if inexact else 0.0
        atol = rtol * max(typical_magnitude(want, wide), underflow) if rtol else 0.0
    wrong_count, first_wrong = 0, None
    for start in range(0, want.numel(), _CHUNK):
        a, e = got[start : start + _CHUNK].to(wide), want[start : start + _CHUNK].to(wide)
        bad = a != e if exact else ~torch.isclose(a, e, rtol, atol, equal_nan=True)
        if count := int(bad.count_nonzero()):
            wrong_count += count
            at = int(bad.to(torch.uint8).argmax())
            first_wrong = first_wrong or (start + at, a[at].item(), e[at].item())
    size_for_outliers = want.numel() if inexact else max(want.numel(), _MIN_INDEX_COUNT)
    if first_wrong is None or wrong_count <= tolerance.outliers * size_for_outliers:
        return None
    flat_index, actual_value, expected_value = first_wrong
    index: list[int] = []
    for size in reversed(actual.shape):
        flat_index, position = divmod(flat_index, size)
        index.insert(0, position)
    form, limits = ("", "") if exact else (".6g", f" (rtol={rtol:.3g}, atol={atol:.3g})")
    return Difference(
        wrong_count,
        f"differs in {wrong_count:,} of {want.numel():,} elements{limits}: "
        f"at {index} it is {actual_value:{form}}, not {expected_value:{form}}",
    )


def select_elements(tensor: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    """Returns `tensor[index]`, also for FP8, which torch cannot index."""
    return tensor.view(torch.uint8)[index].view(tensor.dtype) if _is_fp8(tensor) else tensor[index]


def _is_fp8(tensor: torch.Tensor) -> bool:
    return tensor.element_size() == 1 and tensor.is_floating_point()


def wide_dtype(*tensors: torch.Tensor) -> torch.dtype:
    single = all(t.is_floating_point() and t.element_size() <= 4 for t in tensors)
    if any(tensor.is_complex() for tensor in tensors):
        return torch.complex128
    return torch.float32 if single else torch.float64


def typical_magnitude(values: torch.Tensor, wide: torch.dtype) -> float:
    """Returns the root mean square of a sample, ignoring mask values and long tails."""
    count = values.numel()
    indices = torch.arange(min(count, _SAMPLE_SIZE), device=values.device) * _PRIME % count
    sample = select_elements(values, indices)
    magnitudes = sample.cpu().to(wide).abs().double()
    magnitudes = magnitudes[magnitudes.isfinite() & (magnitudes > 0)]
    if not magnitudes.numel():
        if _is_fp8(values) or count <= _SAMPLE_SIZE:
            return 0.0
        # The sample missed the few nonzero elements of a sparse tensor, so sample only those.
        nonzero = values[values.isfinite() & (values != 0)]
        return typical_magnitude(nonzero, wide) if 0 < nonzero.numel() < count else 0.0
    below_max = magnitudes[magnitudes < magnitudes.max()]
    if below_max.numel() and below_max.max() * _MASK_FACTOR < magnitudes.max():
        magnitudes = below_max
    return min(float(magnitudes.square().mean().sqrt()), _TAIL_FACTOR * float(magnitudes.median()))
