"""The interface through which a running job reports its progress."""

from collections.abc import Iterable, Mapping

from warpwatch.model.cell import Cell
from warpwatch.model.packed_result import AnyResult


class Progress:
    """Ignores all reports. `render/progress_bar.py` has the subclass that shows them."""

    def say(self, text: str) -> None:
        """Names the current stage, when that stage has no cells to count."""

    def warn(self, text: str) -> None:
        """Shows a message that must stay visible after the progress bar is gone."""

    def begin(self, cells: int) -> None: ...

    def working_on(self, cell: Cell) -> None: ...

    def halfway(self, positions: Iterable[int]) -> None:
        """Reports the cells that have finished the first of their two passes."""

    def finished(self, results: Mapping[int, AnyResult]) -> None: ...
