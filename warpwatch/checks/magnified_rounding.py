"""Decides whether rounding explains why a graph's replay differs from an eager call.

A library may choose other kernels under capture, as `transformers` does for attention. Those round
differently, and a deep model or an optimizer magnifies that. Another eager call shows by how much:
its inputs differ from those of the first only by rounding.
"""

import torch

from .tolerance import select_elements, typical_magnitude, wide_dtype

# A replay may be this many times as far from the first eager call as the other eager call is,
_TIMES_NOISE = 2
# but no farther than this share of the distance by which the call changes the tensor.
_MAX_SHARE_OF_EFFECT = 0.5
# A tensor that holds at most this share of all outputs may be nothing but rounding. An example is
# the gradient of a bias that is followed by a normalization.
_MINOR_SHARE = 0.01


def is_rounding(
    before: torch.Tensor | None,
    eager: torch.Tensor | None,
    replayed: torch.Tensor | None,
    nearby: torch.Tensor | None,
    all_elements: int,
) -> bool:
    """Takes one tensor before the calls, and after each of them. It is None where it is absent.

    `all_elements` counts the elements of all tensors that the call returns or writes.
    """
    if eager is None or replayed is None or nearby is None:
        return False
    if not eager.shape == replayed.shape == nearby.shape:
        return False
    values = [tensor.detach().to(eager.device) for tensor in (eager, replayed, nearby)]
    if before is None or before.shape != eager.shape:
        values.append(torch.zeros_like(eager))
    else:  # The call may update only a small part of it.
        values.append(before.detach().to(eager.device))
        changed = (values[0] != values[-1]) | (values[1] != values[-1])
        values = [select_elements(tensor, changed) for tensor in values]
    error, noise, effect = (_distance(other, values[0]) for other in values[1:])
    is_minor = eager.numel() <= _MINOR_SHARE * all_elements
    return error <= _TIMES_NOISE * noise and (is_minor or error <= _MAX_SHARE_OF_EFFECT * effect)


def _distance(values: torch.Tensor, wanted: torch.Tensor) -> float:
    """Returns the norm of the relative errors. Each is at most 1, so no element can dominate."""
    wide = wide_dtype(values, wanted)
    values, wanted = values.to(wide).flatten(), wanted.to(wide).flatten()
    errors = (values - wanted).abs() / (wanted.abs() + typical_magnitude(wanted, wide))
    is_equal = (values == wanted) | (values.isnan() & wanted.isnan())
    return float(errors.nan_to_num_(1).clamp_(max=1).masked_fill_(is_equal, 0).norm())
