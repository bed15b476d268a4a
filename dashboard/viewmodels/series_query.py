"""Converts between cells and the filters in the URL of the Series page."""

from collections.abc import Sequence

from warpwatch.model.cell_key import CellKey
from warpwatch.model.json_values import Json, canonical_json


def param(axis: str, value: Json) -> str:
    """Returns one value of the URL's `param`, such as `n=64` or `dtype="float16"`."""
    return f"{axis}={canonical_json(value)}"


def has_params(cell: CellKey, selected: Sequence[str]) -> bool:
    """True if, for each axis in `selected`, the cell has one of the selected values."""
    cell_params = {param(axis, value) for axis, value in cell.params.items()}
    axes = {text.partition("=")[0] for text in selected}
    return axes == {text.partition("=")[0] for text in cell_params.intersection(selected)}
