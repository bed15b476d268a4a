"""Converts between cells and the filters in the URL of the Series page."""

from collections.abc import Sequence

from warpwatch.model.api.series import Series
from warpwatch.model.cell_key import CellKey
from warpwatch.model.json_values import Json, canonical_json


def param(axis: str, value: Json) -> str:
    """Returns one value of the URL's `param`, such as `n=64` or `dtype="float16"`."""
    return f"{axis}={canonical_json(value)}"


def param_set(cell: CellKey) -> set[str]:
    return {param(axis, value) for axis, value in cell.params.items()}


def join_change(old: Series, new: Series) -> dict[str, Json] | None:
    """Returns the request that joins all the cells which changed as `old` did to become `new`."""
    removed, added = param_set(old) - param_set(new), param_set(new) - param_set(old)
    change: dict[str, Json] = {"old_param": sorted(removed), "new_param": sorted(added)}
    if len(removed) == len(added) == 1:
        (old_name, _, old_value), (new_name, _, new_value) = (
            text.partition("=") for text in (*removed, *added)
        )
        if old_value == new_value:
            change = {"renamed_param": [f"{old_name}={new_name}"]}
    if old.benchmark != new.benchmark:
        change["renamed_from"] = old.benchmark
    is_same_otherwise = (old.mode, old.cache, old.variant) == (new.mode, new.cache, new.variant)
    if not (is_same_otherwise and any(change.values())):
        return None
    return change | {"project": new.project, "benchmark": new.benchmark}


def has_params(cell: CellKey, selected: Sequence[str]) -> bool:
    """True if, for each axis in `selected`, the cell has one of the selected values."""
    axes = {text.partition("=")[0] for text in selected}
    return axes == {text.partition("=")[0] for text in param_set(cell).intersection(selected)}
