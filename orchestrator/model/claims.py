"""The records that pass between a job's queue and the dispatcher: cells out, and results in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from warpwatch.model.batch import DeviceInfo
from warpwatch.model.cell import Cell
from warpwatch.model.json_values import Json
from warpwatch.model.packed_result import AnyResult
from warpwatch.model.result import Result


@dataclass(frozen=True)
class CellClaim:
    """A cell that has been given to one worker."""

    cell: Cell
    group: int = -1
    """Cells with the same group are compared, so they run on one device. -1 for a re-run."""
    crash_score: int = 0
    """It rises each time that the cell may have crashed a worker (`analysis/queue_rules.py`)."""


@dataclass(frozen=True)
class Delivery:
    """Results from one device, ready to be stored."""

    results: Mapping[int, AnyResult]
    """By the cell's position in its job."""
    device: DeviceInfo
    machine: Mapping[str, Json]
    """The worker's environment. It is stored for a result that has none of its own."""
    command_cells: Sequence[tuple[Cell, Result]] = ()
    """The cells that a command reported. `results` then has only the command's own result."""
