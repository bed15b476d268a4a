"""The interface of a program: a file that runs itself, such as a script or a pytest file.

warpwatch cannot call one cell of a program. Instead it runs the program, and the program tells its
host about each call that it would time. The host decides which of those to measure.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from warpwatch.authoring.case import Case
from warpwatch.authoring.source_locations import Location
from warpwatch.model.axis_values import describe_listed_axis
from warpwatch.model.batch import SourceFile
from warpwatch.model.benchmark_info import BenchmarkInfo
from warpwatch.model.cell import PROVIDER, Mode
from warpwatch.model.json_values import Json, distinct_values
from warpwatch.model.result import Result
from warpwatch.repository.project_root import project_root

from .identity.call_identity import CallIdentity

T = TypeVar("T")

Measure = Callable[[Callable[[], Case]], Result]
"""Measures the case that its argument sets up. It raises an exception if the cell fails."""


class StopProgram(BaseException):
    """A host raises this to end the program. `except Exception` does not catch it."""


class ProgramHost:
    """The process in which a program runs. This base class measures nothing."""

    mode: Mode = "eager"
    """The mode of all the cells that it measures."""
    measures = False
    makes_all_calls = False
    """True if a call that is not measured must still be made, because the program needs it."""

    def imports_done(self) -> None:
        """The program has set its environment variables, so CUDA may start."""

    def call_reached(self, call: CallIdentity) -> None:
        """A script has called a timer."""

    def wants(self, name: str, params: Mapping[str, Json]) -> bool:
        """True if the host has yet to measure this cell."""
        return False

    def run_cell(
        self,
        names: Sequence[str],
        params: Mapping[str, Json],
        location: Location | None,
        body: Callable[[Measure], Result],
    ) -> Result | None:
        """Runs `body` if a cell with one of the names and these params is wanted.

        An exception in `body` becomes the cell's result. Returns None if the cell is not wanted.
        """
        return None

    def expect_failure(self, reason: str) -> None:
        """Marks the running cell as a known failure."""

    def make_call(self, call: Callable[[], T]) -> T | None:
        """Makes the call that was last reached, without measuring it. None if it fails."""
        return None


@dataclass(frozen=True)
class ProgramEnd:
    """How a program ended, if it did not raise an exception."""

    has_true_times: bool = False
    """True if every timer that it called returned a measured time."""
    keep_files: Callable[[bool], list[Path]] | None = None
    """See `OutputFiles.keep`."""
    warning: str | None = None


class Program(ABC):
    """Create and run it in a process of its own, after `loader.enter_project`."""

    def __init__(self, file: SourceFile, scratch: Path) -> None:
        """`scratch` is an empty folder that the caller deletes afterwards."""
        self.file, self.scratch = file, scratch

    @abstractmethod
    def run(self, host: ProgramHost) -> ProgramEnd:
        """Runs the program. An exception that ends it early is not caught."""


def root_of(file: SourceFile) -> Path:
    return project_root(Path(file.path), Path(file.directory), file.options.style)


def name_prefix(file: SourceFile) -> str:
    """Returns the text that starts the names of the file's benchmarks."""
    return file.options.name or Path(file.path).relative_to(root_of(file)).as_posix()


def listed_benchmark(
    file: SourceFile,
    name: str,
    place: str,
    source_hash: str,
    cells: list[dict[str, Json]],
    mode: Mode = "eager",
) -> BenchmarkInfo:
    """Describes a benchmark that can run only with the params in `cells`."""
    names = dict.fromkeys(axis for params in cells for axis in params)
    values = {n: distinct_values(params[n] for params in cells if n in params) for n in names}
    return BenchmarkInfo(
        name,
        file.path,
        place,
        source_hash,
        {axis: describe_listed_axis(listed) for axis, listed in values.items()},
        versus=values.get(PROVIDER, [None])[0],
        default_modes=[mode],
        cells=cells,
        options=file.options,
    )
