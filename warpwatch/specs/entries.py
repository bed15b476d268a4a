"""Reads and rewrites the entries of a spec's `benchmarks`.

An entry is a target such as `bench.py::NAME`, or a mapping that has the target under the key
`script` or `pytest`, and options under the other keys.
"""

from collections.abc import Callable, Mapping

from warpwatch.model import builtin_suites
from warpwatch.model.errors import BadInput
from warpwatch.model.json_encoding import as_json, decode
from warpwatch.model.json_values import Json
from warpwatch.model.source_options import PROGRAM_STYLES, ProgramStyle, SourceOptions

Entry = str | dict[str, Json]


def style_in(entry: Mapping[str, Json]) -> ProgramStyle | None:
    """Returns the key under which a mapping has its target. None if it has no such key."""
    return next((style for style in PROGRAM_STYLES if entry.get(style)), None)


def target_of(entry: Entry) -> str:
    """Returns the entry's path, with its `::NAME` if it has one."""
    return entry if isinstance(entry, str) else str(entry[style_in(entry) or "script"])


def path_of(entry: Entry) -> str:
    return target_of(entry).partition("::")[0]


def is_builtin(entry: Entry) -> bool:
    return target_of(entry).startswith(builtin_suites.PREFIX)


def with_path(entry: Entry, rewrite: Callable[[str], str]) -> Entry:
    """Returns the entry with `rewrite` applied to its path. A built-in suite has no path."""
    if is_builtin(entry):
        return entry
    path, separator, name = target_of(entry).partition("::")
    target = rewrite(path) + separator + name
    return target if isinstance(entry, str) else {**entry, style_in(entry) or "script": target}


def options_of(entry: Entry) -> SourceOptions:
    if isinstance(entry, str):
        return SourceOptions()
    try:
        return decode(SourceOptions, {**entry, "style": style_in(entry)})
    except (TypeError, AttributeError):  # A client reads entries before a server validates them.
        raise BadInput("timers: expected a list of `{function: NAME, callable: NAME}`.") from None


def target_for(path: str, benchmark: str) -> str:
    """Returns the target for one benchmark. A name that starts with the file's is shortened."""
    file, separator, rest = benchmark.partition("::")
    return f"{path}::{rest if separator and path.endswith(file) else benchmark}"


def entry_for(target: str, options: SourceOptions | None) -> Entry:
    """The inverse of `target_of` and `options_of`."""
    given = {key: value for key, value in as_json(options or SourceOptions()).items() if value}
    given.pop("has_ranks", None)  # Discovery finds this again.
    style = given.pop("style", None)
    return {style or "script": target, **given} if style or given else target
