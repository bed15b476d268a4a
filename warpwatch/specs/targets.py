"""Resolves targets to the files to import. A target is a file, a folder or a built-in suite."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from warpwatch.model import builtin_suites
from warpwatch.model.errors import BadInput, did_you_mean, error_prefix
from warpwatch.model.source_options import SourceOptions

from .entries import Entry, options_of, target_of, with_path
from .file_styles import is_pytest_file, uses_warpwatch

SPEC_SUFFIXES = (".yaml", ".yml", ".json")
MAX_FILES = 1000
_NOT_SEARCHED = {"__pycache__", "site-packages", "node_modules", "build"}


@dataclass(frozen=True)
class Target:
    """One Python file or built-in suite whose benchmarks a job runs."""

    source: str
    """An absolute path, or `builtin:NAME`."""
    name: str | None = None
    """The NAME of `FILE::NAME`. None means all benchmarks of the source."""
    folder: str | None = None
    """If the file was found by searching a folder, that folder as the user wrote it."""
    options: SourceOptions = field(default_factory=SourceOptions)

    @property
    def key(self) -> str:
        """Targets with equal keys have the same benchmarks to choose from."""
        return repr((self.source, self.options))


def is_spec(text: str) -> bool:
    return text.lower().endswith(SPEC_SUFFIXES) and "::" not in text and not os.path.isdir(text)


def absolute_path(text: str, base: Path) -> str:
    return os.path.abspath(base / os.path.expanduser(text))


def absolute(entry: Entry, base: Path) -> Entry:
    """Returns the entry with an absolute path."""
    return with_path(entry, lambda path: absolute_path(path, base))


def resolve_all(entries: Sequence[Entry], base: Path, origin: str = "") -> list[Target]:
    """Resolves a spec's `benchmarks`. `origin` is the prefix of an error message."""
    targets = []
    for index, entry in enumerate(entries):
        with error_prefix(f"{origin}benchmarks[{index}]: "):
            targets += resolve(entry, base)
    return targets


def resolve(entry: Entry, base: Path) -> list[Target]:
    """Resolves one entry. A relative path is relative to `base`."""
    text, options = target_of(entry), options_of(entry)
    written, separator, name = text.partition("::")
    if separator and not name:
        raise BadInput(f"{text}: a benchmark's name must follow `::`.")
    if written.startswith(builtin_suites.PREFIX):
        sources = builtin_suites.sources_of(written)
        if name and len(sources) > 1:
            raise BadInput(f"{text}: `::NAME` needs one suite. To pick from all, use -k {name}.")
        return [Target(source, name or None) for source in sources]
    path = absolute_path(written, base)
    if not written or not os.path.exists(path):
        raise BadInput(
            f"{written or repr(written)}: no such file or folder. {_suggestion(written, path)}"
        )
    if os.path.isdir(path):
        if name:
            raise BadInput(f"{text}: `::NAME` needs a file. To pick from a folder, use -k {name}.")
        if options.style == "script":
            raise BadInput(f"{written}: `script` needs a file, and this is a folder.")
        return [Target(file, None, written, options) for file in _search(path, written, options)]
    if not path.endswith(".py") or not os.path.isfile(path):
        raise BadInput(
            f"{written}: not a Python file. Specs end in .yaml or .json, and do not nest."
        )
    return [Target(path, name or None, options=options)]


def _suggestion(written: str, path: str) -> str:
    if written.replace("_", "-") in (*builtin_suites.names(), builtin_suites.NIGHTLY):
        return f'Did you mean "{builtin_suites.PREFIX}{written}"?'
    folder, name = os.path.split(path)
    siblings = os.listdir(folder) if os.access(folder, os.R_OK) and os.path.isdir(folder) else []
    return did_you_mean(name, siblings) or f"It was looked for in {folder}."


def files_under(top: str) -> Iterator[Path]:
    """Yields the files in a tree, except hidden files, build folders and virtual environments."""
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".")
            and name not in _NOT_SEARCHED
            and not os.path.exists(os.path.join(folder, name, "pyvenv.cfg"))
        )
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def _search(top: str, written: str, options: SourceOptions) -> list[str]:
    """Returns the files that import warpwatch, or else the pytest files. Scripts never run."""
    for is_wanted in (is_pytest_file,) if options.style else (uses_warpwatch, is_pytest_file):
        found = (str(path) for path in files_under(top) if path.suffix == ".py" and is_wanted(path))
        if len(files := list(islice(found, MAX_FILES + 1))) > MAX_FILES:
            raise BadInput(
                f"{written}: more than {MAX_FILES:,} benchmark files. Name a smaller folder."
            )
        if files:
            return files
    if options.style:
        raise BadInput(f"{written}: no Python file here has pytest tests.")
    raise BadInput(
        f"{written}: no Python file here imports warpwatch or has pytest tests, so there is "
        "nothing to run. To run a script, name its file."
    )
