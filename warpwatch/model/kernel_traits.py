"""The recorded facts about a kernel as rows of text, for the terminal and the dashboard."""

from collections.abc import Callable, Sequence

from .api.result_diff import KernelDiff
from .result import Kernel
from .units import show_quantity


def show_shape(sizes: Sequence[int]) -> str:
    """Returns a grid or a block without its trailing ones, such as `32×8`."""
    used = max((index for index, size in enumerate(sizes) if size != 1), default=0)
    return "×".join(f"{size:,}" for size in sizes[: used + 1])


def _bytes(size: int | None) -> str:
    return "" if size is None else f"{size:,} B"


MACHINE_CODE_TRAITS: dict[str, Callable[[Kernel], str]] = {
    "grid": lambda kernel: show_shape(kernel.grid or ()),
    "block": lambda kernel: show_shape(kernel.block or ()),
    "registers": lambda kernel: "" if kernel.registers is None else str(kernel.registers),
    "shared memory": lambda kernel: _bytes(kernel.shared_memory),
    "spills": lambda kernel: _bytes(kernel.spills),
    "occupancy": lambda k: "" if k.occupancy is None else show_quantity(k.occupancy, "ratio"),
    "code": lambda kernel: kernel.code or "",
}
"""Each function returns an empty text for a kernel that has no machine code."""


def trait_rows(pair: KernelDiff) -> list[tuple[str, str, str]]:
    """Returns the name, the value before and the value after of all that is known about it."""
    traits = {
        "time": lambda kernel: show_quantity(kernel.time, "s"),
        "launches": lambda kernel: f"{kernel.count:,}",
    } | MACHINE_CODE_TRAITS
    rows = [
        (name, show(pair.before) if pair.before else "", show(pair.after) if pair.after else "")
        for name, show in traits.items()
    ]
    for suffix, changes in ((" in the code", pair.instructions), (" (ncu)", pair.counters)):
        rows += [
            (c.name + suffix, show_quantity(c.before, c.unit), show_quantity(c.after, c.unit))
            for c in changes
        ]
    return [row for row in rows if any(row[1:])]
