"""Combines a grid's dimensions into the axes that a heat map or a scaling chart offers.

Params that vary together, such as `m`, `n` and `k` in a list of shapes, form one axis. As separate
axes they would make a grid that is mostly empty.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, combinations

from warpwatch.model.cell import PROVIDER

from .grid import ABSENT, NON_PARAMS, GridEntry, dimensions, used_dimensions

Step = tuple[str, ...]
"""A position on an axis: a value for each of the axis' dimensions."""

_MAX_FILL = 0.5
"""Params vary together if at most this share of the combinations of their values has a cell."""


@dataclass(frozen=True)
class Axis:
    """Some dimensions that are shown as one. An axis without any has one step, which is `()`."""

    names: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return ", ".join(self.names)

    def step_of(self, entry: GridEntry) -> Step:
        return tuple(entry.position[name] for name in self.names)

    def split(self, entries: Sequence[GridEntry]) -> dict[Step, list[GridEntry]]:
        """Returns the entries at each step that has any, in the order of the steps."""
        groups = defaultdict(list)
        for entry in entries:
            groups[self.step_of(entry)].append(entry)
        values = dimensions(entries)
        ranks = [{v: i for i, v in enumerate(values.get(name, ()))} for name in self.names]
        order = sorted(groups, key=lambda step: list(map(dict.get, ranks, step)))
        return {step: groups[step] for step in order}

    def label(self, step: Step) -> str:
        """Returns text such as `m=64 n=128`. It leaves out the params that the step lacks."""
        pairs = [f"{name}={value}" for name, value in zip(self.names, step, strict=True)]
        present = [pair for pair, value in zip(pairs, step, strict=True) if value != ABSENT]
        return " ".join(present or pairs)


def joined(axes: Iterable[Axis]) -> Axis:
    return Axis(tuple(chain.from_iterable(axis.names for axis in axes)))


def find_axes(entries: Sequence[GridEntry], beside: Axis | None = None) -> list[Axis]:
    """Returns axes that tell all the entries apart: those of params first, then by most steps.

    With `beside`, the axes leave out its dimensions, and the params that those determine.
    """
    names = [name for name, values in dimensions(entries).items() if len(values) > 1]
    columns = {name: [entry.position[name] for entry in entries] for name in names}
    sizes: dict[Axis, int] = {}

    def size(*axes: Axis) -> int:
        if (axis := joined(axes)) not in sizes:
            sizes[axis] = len(set(zip(*map(columns.__getitem__, axis.names), strict=True)))
        return sizes[axis]

    def fill(pair: tuple[Axis, Axis]) -> float:
        return size(*pair) / (size(pair[0]) * size(pair[1]))

    axes = [Axis((name,)) for name in names]
    if beside and beside.names:
        axes = [a for a in axes if size(beside, a) > size(beside) or _is_line(a, beside)]
    of_providers = _params_of_some_providers(entries)

    def can_join(pair: tuple[Axis, Axis]) -> bool:
        both = set(joined(pair).names)
        is_allowed = both <= {PROVIDER, *of_providers} or PROVIDER not in both
        return is_allowed and both.isdisjoint(NON_PARAMS) and fill(pair) <= _MAX_FILL

    while pair := min(filter(can_join, combinations(axes, 2)), key=fill, default=None):
        axes[axes.index(pair[0])] = Axis(tuple(sorted(joined(pair).names, key=names.index)))
        axes.remove(pair[1])
    return sorted(axes, key=lambda axis: (axis.names[0] in NON_PARAMS, -size(axis)))


def _is_line(axis: Axis, along: Axis) -> bool:
    """True for a provider, mode and so on. A curve never joins two, even if no step has both."""
    return axis.names[0] in (PROVIDER, *NON_PARAMS) and axis.names[0] not in along.names


def _params_of_some_providers(entries: Sequence[GridEntry]) -> set[str]:
    """Returns the params that some provider never has. Only those can join the providers' axis.

    Otherwise providers that were measured at different sizes would not get a curve each.
    """
    by_provider = defaultdict(list)
    for entry in entries:
        by_provider[entry.position.get(PROVIDER)].append(entry)
    used = [used_dimensions(group) for group in by_provider.values()]
    return {name for names in used for name in names if not all(name in other for other in used)}
