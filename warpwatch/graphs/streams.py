"""A case's stream of calls, each on its own inputs, run as one."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

from warpwatch.definition import Case
from warpwatch.graphs.sizes import Size, bucket_for

Step = Callable[[], Any]


def as_one_call(case: Case) -> Case:
    """With no padding. Its answer is the list of its calls' answers."""
    if case.calls is None:
        return case
    reference = case.reference and partial(_each, case.reference)
    fn = partial(_each, case.fn)
    return replace(case, fn=fn, args=(case.calls,), reference=reference, calls=None, buckets=None)


class Stream:
    def __init__(self, case: Case) -> None:
        assert case.calls is not None
        flat = [pytree.tree_flatten(tuple(call)) for call in case.calls]
        self._structure = flat[0][1]
        if any(structure != self._structure for _, structure in flat):
            raise TypeError("Case: each of the calls must have the same number of arguments.")
        self.leaves: list[list[Any]] = [leaves for leaves, _ in flat]
        self._buckets = sorted(case.buckets or ())
        self.changing = [
            index
            for index, column in enumerate(zip(*self.leaves, strict=True))
            if all(
                isinstance(leaf, torch.Tensor) and leaf.dim() == column[0].dim() for leaf in column
            )
            and any(leaf is not column[0] for leaf in column)
        ]
        """The arguments that are tensors, and not the same one in every call."""
        self._varying = [
            (index, dim)
            for index in self.changing
            for dim in range(self.leaves[0][index].dim())
            if len({leaves[index].shape[dim] for leaves in self.leaves}) > 1
        ]
        self._answers: list[Any] | None = None

    @property
    def is_padded(self) -> bool:
        return bool(self._buckets)

    def sizes(self) -> list[Size]:
        return [tuple(leaves[i].shape[dim] for i, dim in self._varying) for leaves in self.leaves]

    def shape(self, leaves: Sequence[Any], index: int) -> tuple[int, ...]:
        """Of one argument, once padded."""
        return tuple(
            bucket_for(extent, self._buckets) if (index, dim) in self._varying else extent
            for dim, extent in enumerate(leaves[index].shape)
        )

    def key(self, leaves: Sequence[Any]) -> Hashable:
        """Calls with equal keys can share a graph."""
        return tuple(
            (self.shape(leaves, index), leaf.dtype)
            if index in self.changing
            else repr(leaf)
            if isinstance(leaf, int | float | str)
            else id(leaf)
            for index, leaf in enumerate(leaves)
        )

    def call(self, fn: Callable[..., Any], leaves: Sequence[Any]) -> Step:
        return partial(fn, *pytree.tree_unflatten(leaves, self._structure))

    def steps(self, fn: Callable[..., Any]) -> list[Step]:
        """A function for each call. Padding is a part of it."""
        if not self.is_padded:
            return [self.call(fn, leaves) for leaves in self.leaves]
        return [self._padding_step(fn, leaves) for leaves in self.leaves]

    def learn_shapes(self, answers: list[Any]) -> None:
        """From the answers without padding, to which padded ones are cut back."""
        self._answers = pytree.tree_map_only(torch.Tensor, lambda t: t.to("meta"), answers)

    def answers(self, steps: Sequence[Step], _calls: object = None) -> list[Any]:
        """Copies, because a graph writes every call's answer to the same memory."""
        found = [pytree.tree_map_only(torch.Tensor, torch.clone, step()) for step in steps]
        return found if self._answers is None else pytree.tree_map(_cut, found, self._answers)

    def _padding_step(self, fn: Callable[..., Any], leaves: Sequence[Any]) -> Step:
        margins = {
            index: [
                margin
                for padded, extent in zip(
                    self.shape(leaves, index), leaves[index].shape, strict=True
                )
                for margin in (padded - extent, 0)
            ][::-1]
            for index in self.changing
        }

        def step() -> Any:
            padded = list(leaves)
            for index, margin in margins.items():
                if any(margin):
                    padded[index] = torch.constant_pad_nd(leaves[index], margin)
            return self.call(fn, padded)()

        return step


def run_all(steps: Sequence[Step]) -> None:
    for step in steps:
        step()


def corner(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    return tensor[tuple(slice(extent) for extent in shape)]


def _each(fn: Callable[..., Any], calls: Sequence[Sequence[Any]]) -> list[Any]:
    return [fn(*call) for call in calls]


def _cut(answer: Any, unpadded: Any) -> Any:
    return corner(answer, unpadded.shape) if isinstance(answer, torch.Tensor) else answer
