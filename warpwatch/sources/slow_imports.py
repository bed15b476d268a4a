"""Finds the installed packages that a file imports, if importing them takes long.

A runner then imports them once, before it forks. `runner/preloading.py` does that.
"""

import builtins
import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from importlib.machinery import PathFinder
from typing import Any

from warpwatch.authoring.source_locations import is_user_file

_INSTALLED = re.compile(r"/(site|dist)-packages/")
_SET_BY_WARPWATCH = ("CUDA_VISIBLE_DEVICES", "MPLBACKEND", "TORCH_EXTENSIONS_DIR")
_SLOW_SECONDS = 0.5
_QUICK_SECONDS = 0.15


def is_installed(module: object) -> bool:
    return bool(_INSTALLED.search(file_of(module)))


def file_of(module: object) -> str:
    """Reads `__dict__`, because asking a lazy module for an attribute can make it import more."""
    file = getattr(module, "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else ""


def is_shadowed(package: str) -> bool:
    """True if `sys.path` now leads to another file than that of the package which is imported."""
    spec = PathFinder.find_spec(package)
    return bool(spec and spec.origin and spec.origin != file_of(sys.modules.get(package)))


def variables_for_imports(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Returns the variables that a file may set in order to configure what it imports."""
    return {name: value for name, value in environ.items() if name not in _SET_BY_WARPWATCH}


class ImportRecorder:
    """Records the user's slow import statements from its creation until `stop`."""

    def __init__(self, preloaded: Sequence[str]) -> None:
        """`preloaded` are statements that count as slow, although the runner has made them."""
        self._preloaded = preloaded
        self._real_import, builtins.__import__ = builtins.__import__, self._import
        self._variables = variables_for_imports()
        self._seconds: dict[str, float] = {}
        """The time that each statement took, in order."""
        self._is_recording = True

    def stop(self) -> list[str]:
        """Returns the imports in order, each as `MODULE` or `MODULE:NAME,NAME`.

        The list is empty if they are quick, or if the file sets variables that they may read. Quick
        ones at the end are left out, so that commits which differ only in those share a runner.
        """
        if builtins.__import__ == self._import:
            builtins.__import__ = self._real_import
        self._is_recording = False
        if variables_for_imports() != self._variables:
            return []
        while self._seconds and next(reversed(self._seconds.values())) < _QUICK_SECONDS:
            self._seconds.popitem()
        return list(self._seconds) if sum(self._seconds.values()) >= _SLOW_SECONDS else []

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        arguments = (name, globals, locals, fromlist, level)
        is_by_the_user = is_user_file(sys._getframe(1).f_code.co_filename)
        if level or not (self._is_recording and is_by_the_user):
            return self._real_import(*arguments)
        before, variables = set(sys.modules), variables_for_imports()
        started = time.perf_counter()
        module = self._real_import(*arguments)
        new_files = [file_of(sys.modules.get(added)) for added in set(sys.modules) - before]
        statement = f"{name}:{','.join(fromlist)}" if fromlist else name
        if statement in self._preloaded and not is_shadowed(name.partition(".")[0]):
            self._seconds[statement] = _SLOW_SECONDS
        elif new_files and is_installed(sys.modules.get(name)):
            # A package that imports the user's code must do so from the commit being measured.
            if any(file and is_user_file(file) for file in new_files):
                self._is_recording = False
            elif variables == self._variables:
                self._seconds[statement] = time.perf_counter() - started
                self._variables = variables_for_imports()  # The package itself may set some.
        return module
