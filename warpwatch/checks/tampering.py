"""Notices a benchmark that has replaced a function on which the timers or the checks rely."""

import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch

from .tolerance import Implausible

_OWN_PACKAGES = ("warpwatch.checks.", "warpwatch.timers.", "warpwatch.devices.", "warpwatch.ranks.")
# A file that is written for a GPU may replace these, in order to run on the CPU.
_FOR_GPUS = (torch.cuda, torch.cuda.Event, torch.cuda.CUDAGraph)
_OTHERS = {
    torch: ("equal", "isclose"),
    torch.Tensor: ("clone", "copy_", "count_nonzero"),
    torch.cuda: ("Event", "synchronize"),
    torch.cuda.Event: ("elapsed_time", "record"),
    torch.cuda.CUDAGraph: ("replay",),
    statistics: ("median", "median_grouped"),
}


class TrustedFunctions:
    """The functions as they are now. Create it before any benchmark is imported."""

    def __init__(self) -> None:
        places = [(owner, name) for owner, names in _OTHERS.items() for name in names]
        for name, module in list(sys.modules.items()):
            if name.startswith(_OWN_PACKAGES):
                places += _functions_in(module)
        self._originals = [(owner, name, getattr(owner, name)) for owner, name in places]

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Raises `Implausible` after the block if any was replaced, and puts that one back."""
        try:
            yield
        finally:
            self._check()

    def _check(self) -> None:
        replaced = []
        for owner, name, original in self._originals:
            is_used = owner not in _FOR_GPUS or torch.cuda.is_initialized()
            if is_used and getattr(owner, name, None) != original:
                setattr(owner, name, original)
                replaced.append(f"{getattr(owner, '__name__', owner)}.{name}")
        if replaced:
            raise Implausible(f"it replaced {replaced[0]}, which warpwatch measures with")


def _functions_in(module: ModuleType) -> Iterator[tuple[Any, str]]:
    """Yields the owner and name of each function and class, and of each of its own methods."""
    for name, value in vars(module).items():
        if callable(value):
            yield module, name
        if isinstance(value, type) and value.__module__ == module.__name__:
            yield from ((value, key) for key, member in vars(value).items() if callable(member))
