"""Gives a case's tensors new values in place, so that an old answer is no longer right."""

import bisect
from collections.abc import Callable, Iterable, Iterator

import torch

from warpwatch.authoring.case import Case
from warpwatch.devices.launch import seed_all
from warpwatch.ranks.agreement import on_all_ranks, on_any_rank, was_raised_on_all_ranks

from .snapshot import storage_address, storage_bytes
from .tensor_discovery import CaseState, discover_state

_FRESH_SEED = 1


def floating_inputs(tensors: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    """Returns the tensors to rescale. A module's weights count only if there is nothing else.

    An honest call may convert its weights once, and keep the result.
    """
    floats = [tensor for tensor in tensors if tensor.is_floating_point() and tensor.numel()]
    return [tensor for tensor in floats if not isinstance(tensor, torch.nn.Parameter)] or floats


def load_fresh(target: CaseState, set_up: Callable[[], Case]) -> bool:
    """Runs set-up with another seed and copies its tensors in. True if that gave new data."""
    seed_all(_FRESH_SEED)
    states_before = _generator_states()
    try:
        source = discover_state(set_up())
    except torch.OutOfMemoryError:
        if not was_raised_on_all_ranks():
            raise
        return False
    # An index drawn for other sizes could point outside these tensors.
    if on_any_rank(source.numbers != target.numbers or _layout(source) != _layout(target)):
        return False
    address_ranges = sorted(
        (storage_address(t), storage_address(t) + storage_bytes(t).numel())
        for t in source.tensors.values()
    )
    for path, tensor in source.tensors.items():
        if not _contains_pointers(tensor, address_ranges):
            storage_bytes(target.tensors[path]).copy_(storage_bytes(tensor))
    # The data is not new if set-up chose its own seed, or drew no random numbers.
    return on_all_ranks(
        torch.initial_seed() == _FRESH_SEED and _generator_states() != states_before
    )


def rescale(tensors: Iterable[torch.Tensor], factor: float | None = None) -> None:
    """Changes the floating-point tensors in place, without a second set-up.

    Multiplying by a factor in (0.25, 1) keeps signs, ranges and indices valid. Unless `factor` is
    given, each element gets its own, because with a common one a stale ratio would still be right.
    """
    for values in _floating_storages(tensors):
        wide = values.float() if values.element_size() == 1 else values
        values.copy_(wide.mul_(factor or torch.empty_like(wide).uniform_(0.25, 1)))


def change_by_rounding(tensors: Iterable[torch.Tensor]) -> None:
    """Moves a random half of the floating-point elements to the next value towards zero."""
    for values in _floating_storages(tensors):
        if values.element_size() > 1:  # In FP8, the next value is too far away.
            factors = torch.empty_like(values).bernoulli_(0.5)
            values.mul_(factors.mul_(-torch.finfo(values.dtype).eps / 2).add_(1))


def _floating_storages(tensors: Iterable[torch.Tensor]) -> Iterator[torch.Tensor]:
    """Yields each storage behind the floating-point tensors once, as a tensor of their dtype."""
    storages = {storage_address(t): t for t in tensors if t.is_floating_point() and t.numel()}
    for tensor in storages.values():
        storage = storage_bytes(tensor)
        if storage.numel() % tensor.element_size() == 0 and "float4" not in str(tensor.dtype):
            yield storage.view(tensor.dtype)


def _generator_states() -> list[bytes]:
    states = [torch.get_rng_state()]
    if torch.cuda.is_initialized():
        states.append(torch.cuda.get_rng_state())
    return [bytes(state.tolist()) for state in states]


def _layout(state: CaseState) -> dict[str, object]:
    return {
        path: (t.shape, t.stride(), t.storage_offset(), t.dtype, t.untyped_storage().nbytes())
        for path, t in state.tensors.items()
    }


def _contains_pointers(tensor: torch.Tensor, address_ranges: list[tuple[int, int]]) -> bool:
    """True for a table of pointers or a TMA descriptor, which must not be overwritten.

    A copy from the second set-up would point at that set-up's tensors. Such a tensor is recognised
    by its first 8 bytes, which are an address in one of the sorted `address_ranges`.
    """
    if tensor.is_floating_point() or storage_bytes(tensor).numel() < 8:
        return False
    first_word = int(storage_bytes(tensor)[:8].view(torch.int64))
    index = bisect.bisect_right(
        address_ranges, first_word, key=lambda address_range: address_range[0]
    )
    return index > 0 and first_word < address_ranges[index - 1][1]
