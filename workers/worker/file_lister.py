"""Lists the benchmarks of files. A file that is listed again does not repeat its slow imports.

That happens for each commit of a bisection or a backfill, and for each save under `run --watch`.
"""

import os
from contextlib import suppress
from dataclasses import replace

from warpwatch.model.batch import SourceFile
from warpwatch.model.benchmark_info import BenchmarkInfo
from warpwatch.model.errors import BadInput, NoVerdict

from .runner_pool import RunnerPool
from .runner_process import RunnerDied

_RETRIES = 2


class FileLister:
    def __init__(self, runners: RunnerPool) -> None:
        self.runners = runners
        self._slow_imports: dict[str, list[str]] = {}
        """What each file imported the last time, by a name that is the same in every checkout."""
        self._refused: set[tuple[str, ...]] = set()

    def listings(self, file: SourceFile, timeout: float, python: str | None) -> list[BenchmarkInfo]:
        """Raises `BadInput` if the file does not import."""
        name = os.path.relpath(file.path, file.directory)
        imports = self._slow_imports.get(name, [])
        if imports and tuple(imports) not in self._refused:
            preloaded = replace(file, preloaded=imports)
            if benchmarks := self._list_if_it_imports_them(preloaded, timeout, python):
                return benchmarks
        benchmarks = self._list_in_a_plain_runner(file, timeout, python)
        self._slow_imports[name] = benchmarks[0].slow_imports if benchmarks else []
        return benchmarks

    def _list_in_a_plain_runner(
        self, file: SourceFile, timeout: float, python: str | None
    ) -> list[BenchmarkInfo]:
        """Tries again if the runner dies, because something else may have killed it."""
        for _ in range(_RETRIES):
            with suppress(RunnerDied):
                return self.runners.get(python=python).listings(file, timeout)
        return self.runners.get(python=python).listings(file, timeout)

    def _list_if_it_imports_them(
        self, file: SourceFile, timeout: float, python: str | None
    ) -> list[BenchmarkInfo]:
        """Returns no benchmarks unless the file itself imports all that the runner has imported.

        A package changes the process that imports it, so the file might otherwise behave as it
        would not by itself.
        """
        runner = self.runners.get(python=python, imports=file.preloaded)
        try:
            benchmarks = runner.listings(file, timeout)
        except BadInput:
            return []
        except NoVerdict:  # The runner cannot import them in advance.
            self._refused.add(tuple(file.preloaded))
            self.runners.discard(runner)
            return []
        is_same = benchmarks and set(file.preloaded) <= set(benchmarks[0].slow_imports)
        return benchmarks if is_same else []
