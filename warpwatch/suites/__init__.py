"""The built-in suites. Each public module here is one, and `builtin:NAME` runs it."""

import pkgutil

from warpwatch.errors import BadInput, unknown

PREFIX = "builtin:"


def names() -> list[str]:
    modules = pkgutil.iter_modules(__path__)
    return sorted(module.name.replace("_", "-") for module in modules if not module.ispkg)


def source_of(target: str) -> str:
    name = target.removeprefix(PREFIX).replace("_", "-")
    if name not in names():
        raise BadInput(f"{target}: {unknown('built-in suite', name, names())}")
    return PREFIX + name


def module_of(source: str) -> str:
    return f"{__name__}.{source.removeprefix(PREFIX).replace('-', '_')}"
