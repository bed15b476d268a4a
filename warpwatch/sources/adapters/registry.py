"""Lists the adapters, and applies each one as soon as the module with its timer is imported."""

import importlib
import sys
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

ADAPTER_NAMES = ("triton", "torch", "inductor", "flashinfer", "fbgemm")

_ADAPTERS = [importlib.import_module(f"{__package__}.{name}_timers") for name in ADAPTER_NAMES]

SUPPORTED_TIMERS = [adapter.LABEL for adapter in _ADAPTERS]


@cache
def replace_known_timers() -> None:
    """It imports none of the timers: Inductor takes seconds to import, and starts CUDA."""
    for adapter in _ADAPTERS:
        after_import(adapter.MODULES, adapter.adapt)


def after_import(patterns: Sequence[str], adapt: Callable[[ModuleType], None]) -> None:
    """Calls `adapt` with each module whose name matches, before its importer can see it."""
    finder = _AdaptingFinder(patterns, adapt)
    for name in filter(finder.matches, list(sys.modules)):
        adapt(sys.modules[name])
    sys.meta_path.insert(0, finder)


class _AdaptingFinder:
    """An import finder that lets the other finders find a module, and adapts it once it has run."""

    def __init__(self, patterns: Sequence[str], adapt: Callable[[ModuleType], None]) -> None:
        self._patterns, self._adapt = patterns, adapt

    def matches(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._patterns)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not self.matches(name):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and isinstance(loader := spec.loader, SourceFileLoader):
            run_module = loader.exec_module

            def run_and_adapt(module: ModuleType) -> None:
                run_module(module)
                self._adapt(module)

            loader.exec_module = run_and_adapt  # type: ignore[method-assign]
        return spec
