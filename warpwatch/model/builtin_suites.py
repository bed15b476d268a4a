"""The names of the built-in suites, which a target such as `builtin:gemm` refers to.

Each module in `warpwatch/suites/` is one suite. They are found by file name and not imported,
because importing a suite imports torch.
"""

import pkgutil
from pathlib import Path

from .errors import BadInput, describe_unknown

PREFIX = "builtin:"
NIGHTLY = "nightly"
# `collectives` takes all GPUs of a node at once, and has nothing to measure on one GPU.
_NOT_IN_NIGHTLY = ("smoke", "collectives")


def names() -> list[str]:
    modules = pkgutil.iter_modules([str(Path(__file__).parents[1] / "suites")])
    return sorted(module.name.replace("_", "-") for module in modules if not module.ispkg)


def sources_of(target: str) -> list[str]:
    """Returns the suites that `target` stands for, each as `builtin:NAME`.

    `builtin:nightly` expands to the names of other suites, so a cell has the same history whether
    it runs as part of `nightly` or of its own suite.
    """
    name = target.removeprefix(PREFIX).replace("_", "-")
    if name == NIGHTLY:
        return [PREFIX + suite for suite in names() if suite not in _NOT_IN_NIGHTLY]
    if name not in names():
        raise BadInput(f"{target}: {describe_unknown('built-in suite', name, [NIGHTLY, *names()])}")
    return [PREFIX + name]


def module_of(source: str) -> str:
    """Returns the name of the Python module that defines the suite `builtin:NAME`."""
    return f"warpwatch.suites.{source.removeprefix(PREFIX).replace('-', '_')}"
