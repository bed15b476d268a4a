"""Pairs up the kernels of two results, and picks the pairs that account for the change."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import product

from warpwatch.model.api.result_diff import KernelDiff
from warpwatch.model.result import Kernel

from .names import brief_name, only_moves_data

_MAX_KERNELS = 3
# A kernel counts if it has this share of the largest change, and this share of the call's time.
_SHARE_OF_LARGEST, _SHARE_OF_CALL = 0.1, 0.01
_SIMILAR_NAMES = 0.7
_MAX_CANDIDATES = 20


def leading_changes(before: Sequence[Kernel], after: Sequence[Kernel]) -> list[KernelDiff]:
    """Returns the few kernels that differ most. Those that moved like the whole call come first.

    If no kernel's time moved, it returns those whose code, launch or arguments differ.
    """
    pairs = _pairs(before, after)
    direction = 1 if sum(pair.added_time for pair in pairs) >= 0 else -1
    largest = max((abs(pair.added_time) for pair in pairs), default=0)
    notable = max(_SHARE_OF_LARGEST * largest, _SHARE_OF_CALL * sum(k.time for k in before))
    moved = [pair for pair in pairs if abs(pair.added_time) > notable]
    chosen = moved or [pair for pair in pairs if not is_same_work(pair.before, pair.after)]
    chosen.sort(key=lambda pair: (pair.added_time * direction < 0, -abs(pair.added_time)))
    return chosen[:_MAX_KERNELS]


def is_same_work(before: Kernel | None, after: Kernel | None) -> bool:
    """False if anything that was recorded on both sides differs, apart from the time."""
    if not (before and after and (before.name, before.count) == (after.name, after.count)):
        return False
    if not (before.code and after.code):
        return True
    hashes = [(kernel.launches_hash, kernel.arguments_hash) for kernel in (before, after)]
    return hashes[0] == hashes[1]


def _pairs(before: Sequence[Kernel], after: Sequence[Kernel]) -> list[KernelDiff]:
    """Pairs by name, and then by similar names, such as those of two tilings of one GEMM."""
    vanished, appeared, pairs = list(before), [], []
    for new in after:
        if old := next((kernel for kernel in vanished if kernel.name == new.name), None):
            vanished.remove(old)
            pairs.append(KernelDiff(old, new))
        else:
            appeared.append(new)
    candidates = product(vanished[:_MAX_CANDIDATES], appeared[:_MAX_CANDIDATES])
    ranked = sorted(((_similarity(*pair), *pair) for pair in candidates), key=lambda item: -item[0])
    for similarity, old, new in ranked:
        if similarity >= _SIMILAR_NAMES and old in vanished and new in appeared:
            vanished.remove(old)
            appeared.remove(new)
            pairs.append(KernelDiff(old, new))
    # The longest kernel that is left on each side probably does the same job.
    if (
        vanished
        and appeared
        and only_moves_data(vanished[0].name) == only_moves_data(appeared[0].name)
    ):
        pairs.append(KernelDiff(vanished.pop(0), appeared.pop(0)))
    return [
        *pairs,
        *(KernelDiff(old, None) for old in vanished),
        *(KernelDiff(None, new) for new in appeared),
    ]


def _similarity(old: Kernel, new: Kernel) -> float:
    if only_moves_data(old.name) != only_moves_data(new.name):
        return 0
    return SequenceMatcher(None, brief_name(old.name), brief_name(new.name)).ratio()
