"""The input of a comparison: cells with their measured values, paired between A and B."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from warpwatch.model.api.series import Mark
from warpwatch.model.cell_key import CellKey
from warpwatch.model.errors import BadInput
from warpwatch_orchestrator.analysis.detection.baseline import Baseline


class Reading(NamedTuple):
    """One watched metric of one cell."""

    series: int
    unit: str
    method: str
    values: Sequence[float]
    """The result's own value. If it was re-run, the values that count: see `Measurements`."""
    baseline: Baseline | None = None
    better: str | None = None
    mark: Mark | None = None
    """The mark that screening put on the result's own value."""
    was_rerun: bool = False
    margin: float | None = None
    """The margin of the result's own value: see `Metric`."""

    @property
    def value(self) -> float:
        """The job's value."""
        return self.values[0] if len(self.values) == 1 else median(self.values)


@dataclass(frozen=True)
class MeasuredCell(CellKey):
    """One cell of a job, with its outcome and its values."""

    history: int
    """The id of the cell that holds this cell's series: its own id, unless it was renamed."""
    status: str
    """`not run` for a cell that has no result."""
    reason: str | None
    xfail: str | None
    readings: dict[str, Reading]
    """By metric."""
    canonical_params: str
    """`params` as they are stored, in canonical JSON."""
    position: int = 0
    result: int | None = None


class CellPair(NamedTuple):
    """One cell in A and in B. One of the sides may lack it."""

    a: MeasuredCell | None
    b: MeasuredCell | None

    @property
    def cell(self) -> MeasuredCell:
        cell = self.b or self.a
        assert cell is not None
        return cell


def models_of(cells: Sequence[MeasuredCell]) -> list[str]:
    return sorted({cell.device for cell in cells})


def check_models(a: Sequence[str], b: Sequence[str], *, across_devices: bool) -> None:
    """Raises `BadInput` unless the device models of A and B can be compared.

    A different model would look like a change in the code, so the user must ask for that.
    """
    if across_devices:
        for side, models in (("A", a), ("B", b)):
            if len(models) > 1:
                raise BadInput(
                    f"--across-devices: {side} ran on several models ({', '.join(models)}), so its "
                    "cells cannot be matched by name alone. Use jobs that have one model each."
                )
    elif a and b and not set(a) & set(b):
        raise BadInput(
            f"A ran on {', '.join(a)} and B on {', '.join(b)}: they share no device model. "
            "To compare them anyway, add --across-devices."
        )


def pair_cells(
    a: Sequence[MeasuredCell], b: Sequence[MeasuredCell], ignoring: Sequence[str]
) -> list[CellPair]:
    """B's cells in order, followed by the cells that only A has.

    Cells are matched by their key, without the fields in `ignoring`. A renamed cell is matched
    with the cell under its previous name.
    """
    names = [n for n in ("benchmark", "mode", "cache", "variant", "device") if n not in ignoring]
    key = attrgetter("canonical_params", *names)
    unmatched = {key(cell): cell for cell in a}
    same_key = [unmatched.pop(key(cell), None) for cell in b]
    by_history = {cell.history: name for name, cell in unmatched.items()}
    pairs = []
    for before, after in zip(same_key, b, strict=True):
        if before is None and after.history in by_history:
            before = unmatched.pop(by_history.pop(after.history))
        pairs.append(CellPair(before, after))
    return pairs + [CellPair(cell, None) for cell in unmatched.values()]
