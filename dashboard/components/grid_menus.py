"""The menus of the Matrix page that select axes, and a part of a benchmark's cells."""

from collections.abc import Sequence
from typing import TypeVar

from warpwatch.model.json_values import canonical_json
from warpwatch_dashboard.session import url
from warpwatch_dashboard.viewmodels.grid import EVERY_VALUE, GridEntry
from warpwatch_dashboard.viewmodels.grid_axes import Axis, joined

from .pickers import menu_width

T = TypeVar("T")

_FEW_MORE_STEPS = 1.5


def select_axis(label: str, name: str, axes: Sequence[Axis], default: Axis | None = None) -> Axis:
    """Shows a menu of axes. Returns an axis without dimensions if there are none."""
    by_key = {_key(axis.names): axis for axis in axes}
    options = {key: axis.title for key, axis in by_key.items()}
    # A link may name one param of an axis that has several.
    aliases = {dimension: key for key, axis in by_key.items() for dimension in axis.names}
    default_key, width = _key(default.names) if default else None, menu_width(options.values())
    key = url.select(label, name, options, default_key, width=width, aliases=aliases)
    return by_key.get(key, Axis())


def select_slice(
    entries: Sequence[GridEntry], axes: Sequence[Axis], base: Axis, max_steps: int
) -> tuple[Sequence[GridEntry], Axis]:
    """Shows a menu for each of `axes`, with its steps and "All". Returns the selected entries.

    It also returns `base` joined with the axes that are set to "All". That is their default if
    this gives at most `max_steps` steps, or not many more than `base` has alone.
    """
    limit = max(max_steps, _FEW_MORE_STEPS * len(base.split(entries)))
    do_all_fit = len(joined([base, *axes]).split(entries)) <= limit
    with_all = []
    for axis in axes:
        groups = axis.split(entries)
        steps = {_key(step): step for step in groups}
        options = {key: axis.label(step) if step[1:] else key for key, step in steps.items()}
        measured = next((entry for entry in entries if entry.value is not None), entries[0])
        default = EVERY_VALUE if do_all_fit else _key(axis.step_of(measured))
        name, width = f"at.{_key(axis.names)}", menu_width(options.values())
        key = url.select(axis.title, name, {EVERY_VALUE: "All"} | options, default, width=width)
        if key == EVERY_VALUE:
            with_all.append(axis)
        else:
            entries = groups[steps[key]]
    return entries, joined([base, *with_all])


def select_page(label: str, name: str, items: Sequence[T], size: int) -> Sequence[T]:
    """Returns at most `size` of the items. If there are more, it shows a menu of such pages."""
    if len(items) <= size:
        return items
    options = {
        str(first): f"{first:,} to {min(first + size - 1, len(items)):,} of {len(items):,}"
        for first in range(1, len(items) + 1, size)
    }
    start = int(url.select(label, name, options, width=menu_width(options.values()))) - 1
    return items[start : start + size]


def _key(texts: tuple[str, ...]) -> str:
    """Returns the text that stands for an axis or a step in the URL."""
    return texts[0] if len(texts) == 1 else canonical_json(list(texts))
