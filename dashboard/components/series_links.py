"""Finds the series of a cell, for a page that draws it or links to it."""

from warpwatch.model.cell_key import CellKey
from warpwatch_dashboard.session.visitor import api


def main_series(project: str, cell: CellKey) -> int | None:
    """Returns the id of the cell's `gpu_time` series, or else `wall_time`, or else its first.

    A cell that has never produced a value has none. A joined cell's id leads to its new history.
    """
    for status in ("all", "joined"):
        matches = api().series(project=project, status=status, **cell.key_fields())
        if ids := {s.metric: s.id for s in matches if s.identity == cell.identity}:
            return ids.get("gpu_time") or ids.get("wall_time") or next(iter(ids.values()))
    return None
