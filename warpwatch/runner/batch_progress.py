"""`BatchProgress`: which cells of a batch are unfinished, and which the next child should run."""

from dataclasses import dataclass, field, replace

from warpwatch.model.batch import Batch
from warpwatch.model.cell import COMPILED_MODES, Cell
from warpwatch.model.json_values import canonical_json
from warpwatch.model.result import Result, TritonConfig


@dataclass
class CallPolicy:
    """What a script's next run does with the timed calls that it does not measure."""

    makes_all_calls: bool = False
    """True once the script has failed in a run that left calls out."""
    avoided: set[str] = field(default_factory=set)
    """The calls that have failed. They are never made again."""


@dataclass
class BatchProgress:
    """The unfinished cells of a batch, by position. Each child starts from the runner's copy."""

    waiting: list[int]
    """The cells that have had no pass yet."""
    halfway: dict[int, Result] = field(default_factory=dict)
    """The cells that need their second pass, each with the result of its first."""
    pins: dict[str, list[TritonConfig]] = field(default_factory=dict)
    """The autotuners' choices by benchmark and params. All modes and cache states share them."""
    calls: CallPolicy = field(default_factory=CallPolicy)

    @property
    def unfinished(self) -> list[int]:
        return [*self.halfway, *self.waiting]

    def record(self, position: int, cell: Cell, result: Result, *, final: bool) -> None:
        if position in self.waiting:
            self.waiting.remove(position)
        self.halfway.pop(position, None)
        if not final:
            self.halfway[position] = result
        if result.triton_configs:
            self.pins.setdefault(cell_name(cell), result.triton_configs)

    def for_next_child(self, batch: Batch) -> "BatchProgress":
        """Returns the cells for the next child. Compiled cells come last, one for each child.

        A script or a pytest file runs once in a child, for one pass in one mode and cache state.
        """
        unfinished, cells = self.unfinished, batch.cells
        chosen = [p for p in unfinished if cells[p].mode not in COMPILED_MODES] or unfinished[:1]
        if batch.options.style:
            first = cells[chosen[0]]
            alike = [
                p for p in chosen if (cells[p].mode, cells[p].cache) == (first.mode, first.cache)
            ]
            chosen = [p for p in alike if p not in self.halfway] or alike
        halfway = {p: self.halfway[p] for p in chosen if p in self.halfway}
        return replace(self, waiting=[p for p in chosen if p not in halfway], halfway=halfway)


def cell_name(cell: Cell) -> str:
    """Returns a key that the cell shares with those in other modes and cache states."""
    return canonical_json([cell.benchmark, cell.params])
