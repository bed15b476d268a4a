"""Saving and restoring a case's tensors, so that two calls can start from the same state.

It works on whole storages, as bytes. That keeps views and aliases as they are, and leaves
autograd's version counters alone, so a retained backward graph stays valid.
"""

from collections.abc import Iterable

import torch

from warpwatch.checks.reach import is_plain

POISON = 0xFF
"""As every byte of a float, NaN."""


def raw(tensor: torch.Tensor) -> torch.Tensor:
    """All the bytes of the storage that `tensor` views."""
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def settle() -> None:
    """Waits for work that a call left on other streams."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


class Snapshot:
    def __init__(self, tensors: Iterable[torch.Tensor]) -> None:
        settle()
        storages = {address(tensor): tensor for tensor in tensors if is_plain(tensor)}
        self._saved = {key: (raw(tensor), keep(raw(tensor))) for key, tensor in storages.items()}

    def restore(self) -> None:
        settle()
        for live, saved in self._saved.values():
            live.copy_(saved)
        settle()

    def holds(self, tensor: torch.Tensor) -> bool:
        return is_plain(tensor) and address(tensor) in self._saved

    def has_changed(self, tensor: torch.Tensor) -> bool:
        """Also true of a tensor that did not exist at the time."""
        if not self.holds(tensor):
            return True
        live, saved = self._saved[address(tensor)]
        word = torch.int64 if live.numel() and live.numel() % 8 == 0 else torch.uint8
        return not torch.equal(live.view(word), saved.to(live.device).view(word))


def keep(tensor: torch.Tensor) -> torch.Tensor:
    """A copy, on the host if the card has no room for it."""
    try:
        return tensor.detach().clone()
    except torch.OutOfMemoryError:
        return tensor.detach().cpu()


def overwrite_freed(sizes: Iterable[int], device: torch.device) -> None:
    """Poisons the blocks that allocations of these sizes will get next.

    A kernel that writes nothing to `torch.empty` would otherwise find the right answer there.
    """
    held = [torch.full((size,), POISON, dtype=torch.uint8, device=device) for size in sizes]
    settle()
    del held
