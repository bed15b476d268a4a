"""Decides which cells can be joined, and finds the new cell of each old one after a change."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from warpwatch.model.cell_key import CellKey
from warpwatch.model.json_values import Json, canonical_json
from warpwatch_orchestrator.model.history import Place

# Old, new, and old again: for example, a name that was misspelt for a few nights.
_MAX_STRETCHES = 3


def why_cells_differ(old: CellKey, new: CellKey) -> str | None:
    """Returns why the two cells measure different things, or None if they may be the same."""
    if old.device != new.device:
        return f'they are on different devices, "{old.device}" and "{new.device}"'
    # An imported cell has no mode and no cache state, so a measured cell can continue it.
    for noun, one, other in (("modes", old.mode, new.mode), ("cache states", old.cache, new.cache)):
        if one and other and one != other:
            return f"they have different {noun}, {one} and {other}"
    return None


def overlap(old: Sequence[Place], new: Sequence[Place]) -> tuple[Place, Place] | None:
    """Returns the first and last place of the time in which both cells were being run, if any."""
    owners = sorted([*((place, 0) for place in old), *((place, 1) for place in new)])
    stretches = sum(1 for _ in groupby(owner for _, owner in owners))
    if stretches <= _MAX_STRETCHES and set(old).isdisjoint(new):
        return None
    return max(min(old), min(new)), min(max(old), max(new))


@dataclass(frozen=True)
class ParamChange:
    """How a benchmark's params have changed. Values are as a user writes them: JSON or text."""

    removed: Mapping[str, str]
    added: Mapping[str, str]
    renamed: Mapping[str, str]

    def key_of_old(self, cell: CellKey) -> tuple[str | None, ...] | None:
        """Equals `key_of_new` of the cell that continues it. None if the change is not about it."""
        params = _without(cell.params, self.removed)
        if params is None or not self.renamed.keys() <= params.keys():
            return None
        kept = {self.renamed.get(name, name): value for name, value in params.items()}
        is_new_already = len(kept) < len(params) or not kept.keys().isdisjoint(self.added)
        return None if is_new_already else _key(cell, kept)

    def key_of_new(self, cell: CellKey) -> tuple[str | None, ...] | None:
        params = _without(cell.params, self.added)
        return None if params is None else _key(cell, params)


def _key(cell: CellKey, params: Mapping[str, Json]) -> tuple[str | None, ...]:
    return canonical_json(params), cell.variant, cell.device, cell.mode, cell.cache


def _without(params: Mapping[str, Json], pairs: Mapping[str, str]) -> dict[str, Json] | None:
    """Returns the other params, or None unless `params` has all the `pairs`."""
    if not all(name in params and _is_written(params[name], text) for name, text in pairs.items()):
        return None
    return {name: value for name, value in params.items() if name not in pairs}


def _is_written(value: Json, text: str) -> bool:
    with suppress(ValueError, RecursionError):
        if canonical_json(json.loads(text)) == canonical_json(value):
            return True
    return bool(value == text)
