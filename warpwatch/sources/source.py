"""The interface of a benchmark source: one style of file that benchmarks can be written in.

To add a source called `my_style`:

1. Create `sources/my_style_source.py` with a subclass of `Source`, and end the file with
   `SOURCE = MyStyleSource()`. `decorated_source.py` is the shortest example.
2. Add `"my_style"` to `SOURCE_NAMES` in `loader.py`.

Scripts and pytest files cannot be loaded without running them, so they are a `Program` instead.
Shell commands are not a source, because there is no Python call to time. `runner/commands.py` runs
them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from warpwatch.authoring.case import Case
from warpwatch.authoring.definition import Benchmark
from warpwatch.model.json_values import Json
from warpwatch.model.result import Result


class Source(ABC):
    """Loads benchmarks. `path` is an absolute path, or `builtin:NAME`."""

    @abstractmethod
    def matches(self, path: str) -> bool:
        """True if the file is written in this style. It must not run the file."""

    @abstractmethod
    def load(self, path: str, directory: str) -> Sequence[Benchmark]:
        """Returns the file's benchmarks without measuring any of them.

        It runs in a child process whose working directory is `directory`. The caller turns any
        exception into a message that names the line.
        """


class InterceptedBenchmark(Benchmark, ABC):
    """A benchmark whose function calls a timer such as `do_bench`, instead of returning a `Case`.

    Its source replaces that timer, so that the engine measures the call from inside the function.
    """

    @abstractmethod
    def run(
        self, params: Mapping[str, Json], measure: Callable[[Case], Result], *, allow_own_time: bool
    ) -> Result:
        """Runs the function for one cell, and calls `measure` in place of its timer.

        If the function calls no timer that is known, the value that it returns may be used as the
        result, but only if `allow_own_time` is true.
        """
