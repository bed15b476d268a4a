"""Imports a file's slow packages in the runner, so that each child need not import them again.

That must not change what a cell measures. So it is refused if the imports start CUDA or a thread,
which do not survive a fork, or if the file turns out to depend on importing them itself.
"""

import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from warpwatch.authoring.source_locations import is_user_file
from warpwatch.devices import cuda_driver
from warpwatch.sources.adapters.registry import replace_known_timers
from warpwatch.sources.compile_usage import compile_usage
from warpwatch.sources.slow_imports import (
    file_of,
    is_installed,
    is_shadowed,
    variables_for_imports,
)

# With this variable, `torch.cuda.is_available()` does not start CUDA.
_ASK_NVML = "PYTORCH_NVML_BASED_CUDA_CHECK"
_THREADS_THAT_SURVIVE_A_FORK = ("jemalloc_bg_thd",)  # pyarrow's allocator starts it again.


class CannotPreload(Exception):
    """This runner must be replaced by one that preloads only the first `usable` imports."""

    def __init__(self, usable: int = 0) -> None:
        self.usable = usable


class PreloadedPackages:
    """What a runner has imported in advance."""

    def __init__(self, imports: Sequence[str], timeout: float) -> None:
        """Imports them. Raises `CannotPreload`, and ends the process after `timeout` seconds."""
        before = set(sys.modules)
        replace_known_timers()  # A package may import a timer by name.
        compile_usage()
        os.environ["MPLBACKEND"] = "agg"  # As for a script.
        had_variable = _ASK_NVML in os.environ
        os.environ.setdefault(_ASK_NVML, "1")
        signal.setitimer(signal.ITIMER_REAL, timeout)
        try:
            for count, statement in enumerate(imports):
                if not _import_safely(statement):
                    raise CannotPreload(count)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        if not had_variable:
            os.environ.pop(_ASK_NVML, None)
        modules = {name: sys.modules[name] for name in set(sys.modules) - before}
        packages = (n for n, m in modules.items() if "." not in n and is_installed(m))
        self._packages = [name for name in packages if not is_shadowed(name)]
        self._files = sorted(filter(None, map(file_of, modules.values())))
        self._versions, self._variables = self._read_versions(), variables_for_imports()
        gc.freeze()

    def check_unchanged(self) -> None:
        """Raises `CannotPreload` if a package has been upgraded or edited since."""
        if self._read_versions() != self._versions:
            raise CannotPreload

    def suit_this_process(self) -> bool:
        """Call it in a child, after the file's imports. Another commit's file may differ.

        False if the file has set variables, or has its own module of the same name as a package.
        """
        has_same_variables = variables_for_imports() == self._variables
        return has_same_variables and not any(map(is_shadowed, self._packages))

    def _read_versions(self) -> list[tuple[str, int, int]]:
        versions = []
        for file in self._files:
            with suppress(OSError):
                status = os.stat(file)
                versions.append((file, status.st_mtime_ns, status.st_size))
        return versions


_PRELOADED: dict[tuple[str, ...], PreloadedPackages] = {}


def preload(imports: Sequence[str], timeout: float) -> PreloadedPackages | None:
    """Makes the imports, unless this runner has made them before. Raises `CannotPreload`."""
    if not (key := tuple(imports)):
        return None
    if key not in _PRELOADED:
        _PRELOADED[key] = PreloadedPackages(imports, timeout)
    _PRELOADED[key].check_unchanged()
    return _PRELOADED[key]


def _import_safely(statement: str) -> bool:
    """Returns False if the import failed, or left this process unfit to fork."""
    module, _, names = statement.partition(":")
    # A runner that was pinned to its cores already has torch's thread pool, which is safe to fork.
    before, threads = set(sys.modules), _threads_lost_in_a_fork()
    try:
        __import__(module, fromlist=names.split(",") if names else ())
    except (Exception, SystemExit):
        return False
    files = filter(None, (file_of(sys.modules[name]) for name in set(sys.modules) - before))
    if any(map(is_user_file, files)) or cuda_driver.has_started():
        return False
    return threading.active_count() == 1 and _threads_lost_in_a_fork() <= threads


def _threads_lost_in_a_fork() -> set[str]:
    """Returns the ids of this process's threads, apart from those that a child gets back."""
    if (pid := os.fork()) == 0:  # OpenBLAS stops its threads before a fork.
        os._exit(0)
    os.waitpid(pid, 0)
    threads = set()
    for name_file in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # The thread has just ended.
            if name_file.read_text().strip() not in _THREADS_THAT_SURVIVE_A_FORK:
                threads.add(name_file.parent.name)
    return threads
