"""Shows a job's progress on standard error."""

import time
from collections.abc import Iterable, Mapping

from rich import progress as rich
from rich.table import Column

from warpwatch.model.api.job import StoredJob
from warpwatch.model.axis_values import show_params
from warpwatch.model.cell import Cell
from warpwatch.model.labels import printable
from warpwatch.model.packed_result import AnyResult
from warpwatch.model.result import has_failed
from warpwatch_orchestrator.model.progress import Progress

from .terminal import console

_SECONDS_BETWEEN_LOG_LINES = 30


class ProgressBar(Progress):
    """A live bar on a terminal. Without a terminal, it prints a line every 30 seconds."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        remainder = Column(no_wrap=True, ratio=1)
        self._bar = rich.Progress(
            rich.SpinnerColumn(),
            rich.BarColumn(bar_width=24),
            rich.TextColumn("{task.fields[count]}", markup=False),
            rich.TimeElapsedColumn(),
            rich.TextColumn("{task.description}", "dim", markup=False, table_column=remainder),
            console=self._console,
            transient=True,
            expand=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=None, count="")
        self._cells = self._done = self._failed = 0
        self._halfway: set[int] = set()
        """The positions of the cells that have had only their first pass. Each counts as half."""
        self._logged_at, self._last_message = time.monotonic(), ""

    def __enter__(self) -> "ProgressBar":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def say(self, text: str) -> None:
        self._bar.update(self._task, description=printable(text))
        if not self._console.is_terminal and text != self._last_message:
            self._console.print(printable(text))
        self._last_message = text

    def warn(self, text: str) -> None:
        self._console.print(printable(f"warpwatch: {text}"), soft_wrap=True)

    def log(self, text: str) -> None:
        """Prints a line that stays above the bar, and clears the bar for another job."""
        self._console.print(printable(text), style="dim", soft_wrap=True)
        self._cells, self._halfway = 0, set()
        self._bar.update(self._task, completed=0, description="", count="")

    def begin(self, cells: int) -> None:
        self._cells, self._done, self._failed = cells, 0, 0
        self._bar.update(self._task, total=cells, description="")
        self._update()

    def working_on(self, cell: Cell) -> None:
        text = f"{cell.benchmark} {show_params(cell.params)} {cell.mode}"
        self._bar.update(self._task, description=printable(text))

    def halfway(self, positions: Iterable[int]) -> None:
        self._halfway.update(positions)
        self._update()

    def finished(self, results: Mapping[int, AnyResult]) -> None:
        self._halfway -= results.keys()
        self._done += len(results)
        self._failed += sum(map(has_failed, results.values()))
        self._update()

    def show(self, job: StoredJob) -> None:
        """Shows the progress of a job that runs on a server."""
        if job.cells and not self._cells:
            self.begin(job.cells)
        self._done, self._failed = job.cells_done, job.cells_failed
        self.say(f"job {job.id}: {job.activity or job.status}")
        if self._cells:
            self._update()

    def _update(self) -> None:
        failed = f", {self._failed:,} failed" if self._failed else ""
        count = f"{self._done:,}/{self._cells:,} cells{failed}"
        self._bar.update(self._task, completed=self._done + len(self._halfway) / 2, count=count)
        is_due = time.monotonic() - self._logged_at > _SECONDS_BETWEEN_LOG_LINES
        if is_due and not self._console.is_terminal:
            self._console.print(count)
            self._logged_at = time.monotonic()
