"""Finds and packs the local files that a job needs, so that they can be uploaded with it.

No user code is run. The packer parses each Python file, and follows its imports and the string
literals that name local files.
"""

import ast
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from pathlib import Path

from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.model.json_values import Json
from warpwatch.repository import elf, git
from warpwatch.repository.project_root import (
    PACKAGING_FILES,
    PYTEST_FILES,
    ROOT_MARKER,
    folders_up_to,
    import_roots,
    project_root,
)
from warpwatch.specs import uploads
from warpwatch.specs.commands import named_paths
from warpwatch.specs.entries import Entry, is_builtin, path_of, with_path
from warpwatch.specs.file_styles import style_of
from warpwatch.specs.targets import Target, files_under, resolve

from .ignored_files import IgnoredFiles

# Every worker has these packages, so a checkout of one next to a benchmark is not uploaded.
_ON_EVERY_WORKER = ("warpwatch", "torch", "triton")
_MAX_PATH_LENGTH = 255
_BUILT_LIBRARY = re.compile(r".+\.(so(\.\d+)*|dylib|a|o|cubin|fatbin|ptx)")
_NAMES_SHOWN = 10


@dataclass(frozen=True)
class PackedFiles:
    """The files of a job, with the spec's paths rewritten to match them."""

    root: str
    """The local folder that the paths below are relative to."""
    files: dict[str, Json]
    benchmarks: list[Entry]
    directory: str
    commands: dict[str, Json]
    left_behind: list[Path] = field(default_factory=list)
    """Files that the code or a command refers to, but that git ignores. They are not packed."""

    def describe_left_behind(self) -> str:
        names = [os.path.relpath(path) for path in self.left_behind[:_NAMES_SHOWN]]
        shown = ", ".join(name if name.isprintable() else repr(name) for name in names)
        if more := len(self.left_behind) - len(names):
            shown += f" and {more:,} more"
        return (
            f"Left behind, because git ignores {'it' if len(names) == 1 else 'them'}: {shown}. "
            "To send such a file, list it under `include` in the spec, or give --include."
        )


def pack(
    benchmarks: Sequence[Entry],
    include: Sequence[str],
    commands: Mapping[str, Json],
    *,
    with_ignored_files: bool = False,
) -> PackedFiles:
    """Packs the files that a job needs. All the paths in the arguments are absolute.

    These are the benchmarks, the local code that they import, the files that they or the commands
    name, and everything in `include`.

    A file that git ignores is left behind, unless it is a benchmark, a command's script, in
    `include`, or a built library or program.
    """
    cwd = Path.cwd()
    local_entries = [entry for entry in benchmarks if not is_builtin(entry)]
    targets = [target for entry in local_entries for target in resolve(entry, cwd)]
    sources = [Path(target.source) for target in targets]
    command_paths = [_paths_in(command) for command in commands.values()]
    scripts = [paths[0] for paths in command_paths if paths and paths[0].suffix == ".py"]
    command_folders = [Path(command["directory"]) for command in commands.values()]
    folders = [*(file.parent for file in sources), *command_folders]
    ignored = None if with_ignored_files else IgnoredFiles(folders)
    collector = _FileCollector([*sources, *scripts, *map(Path, include)], ignored)
    for source in sources:
        collector.add_with_dependencies(source)
    program_roots = {top for target in targets if (top := _add_project_files(target, collector))}
    for path in chain.from_iterable(command_paths):
        for file in files_under(str(path)) if path.is_dir() else [path]:
            if file.suffix == ".py":
                collector.add_with_dependencies(file)
            else:
                collector.add(file)
    for path in map(Path, include):
        if not path.exists():
            raise BadInput(f"include: {path}: no such file or folder.")
        collector.add(path)
    left_behind = sorted(collector.left_behind)
    if not collector.files:
        at_root = {name: command | {"directory": "."} for name, command in commands.items()}
        return PackedFiles(str(cwd), {}, list(benchmarks), ".", at_root, left_behind)
    is_cwd_used = any(path.is_relative_to(cwd) for path in collector.files)
    named = [Path(path_of(entry)) for entry in local_entries]
    target_folders = [path if path.is_dir() else path.parent for path in named]
    # The root must be above every Python package, because a package's name is that of its folder.
    package_tops = [_top_of_package(path.parent) for path in collector.files]
    under_root = [*package_tops, *target_folders, *command_folders, *program_roots]
    if is_cwd_used:
        under_root.append(cwd)
    root = os.path.commonpath(under_root)
    files = {os.path.relpath(path, root): _upload_entry(path) for path in sorted(collector.files)}
    files |= {os.path.relpath(top / ROOT_MARKER, root): "" for top in program_roots}
    with error_prefix("this job's "):
        uploads.check(files)
    relative_targets = [
        with_path(entry, partial(os.path.relpath, start=root)) for entry in benchmarks
    ]
    directory = os.path.relpath(cwd, root) if is_cwd_used else "."
    relative_commands = {
        name: command | {"directory": os.path.relpath(command["directory"], root)}
        for name, command in commands.items()
    }
    return PackedFiles(root, files, relative_targets, directory, relative_commands, left_behind)


def _add_project_files(target: Target, collector: "_FileCollector") -> Path | None:
    """For a script or a pytest file, adds its project's settings and returns the project's root.

    Such a file's benchmarks are named by its path from that root.
    """
    file = Path(target.source)
    style = target.options.style or style_of(file)
    if style != "script" and style != "pytest":
        return None
    root = project_root(file, Path.cwd(), style)
    names = (*PACKAGING_FILES, *PYTEST_FILES) if style == "pytest" else ("pyproject.toml",)
    for path in (folder / name for folder in folders_up_to(file, root) for name in names):
        if path.name == "conftest.py":
            collector.add_with_dependencies(path)
        elif path.suffix != ".py":
            collector.add(path)
    for argument in target.options.args:
        for path in filter(os.path.isfile, _candidate_paths(argument.split("=")[-1], [Path.cwd()])):
            collector.add(path)
    return root


def _paths_in(command: Json) -> list[Path]:
    """Returns the local paths in a command line. An absolute path refers to the worker's disk."""
    words = named_paths(command["run"], command["directory"])
    relative = (word for word in words if not os.path.isabs(word))
    return [Path(os.path.normpath(os.path.join(command["directory"], word))) for word in relative]


def _is_built(file: Path) -> bool:
    """True for a compiled library or program."""
    if _BUILT_LIBRARY.fullmatch(file.resolve().name):
        return True
    if not os.access(file, os.R_OK | os.X_OK):
        return False
    with file.open("rb") as opened:
        return opened.read(len(elf.MAGIC)) == elf.MAGIC


def fallback_file_names(package: PackedFiles, benchmarks: Sequence[str], top: Path) -> list[str]:
    """Returns the names of the packed files that may be added to a commit that lacks them.

    A file that git tracks qualifies only if it is a benchmark or is next to one. The absence of any
    other tracked file may be the change that is being measured.
    """
    tracked = {top / name for name in (git.query(top, "ls-files", "-z") or "").split("\0")}
    folders = {Path(file).parent for file in benchmarks} - {top}
    paths = {name: Path(package.root, name) for name in package.files}
    return [
        name
        for name, path in paths.items()
        if path not in tracked or path.parent in folders or str(path) in benchmarks
    ]


def _upload_entry(path: Path) -> Json:
    try:
        return uploads.as_entry(
            path.read_bytes(), executable=bool(path.stat().st_mode & stat.S_IXUSR)
        )
    except OSError as error:
        raise BadInput(f"{path}: cannot read it: {error.strerror}.") from None


def _top_of_package(folder: Path) -> Path:
    """Returns the folder that must be on `sys.path` to import `folder`'s modules by full name."""
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        folder = folder.parent
    return folder


class _FileCollector:
    """Collects files in `files`, and records in `left_behind` those that git ignores."""

    def __init__(self, requested: Iterable[Path], ignored: IgnoredFiles | None) -> None:
        """The `requested` files and folders are added even if they are `ignored`."""
        self.files: set[Path] = set()
        self.left_behind: set[Path] = set()
        self._requested, self._ignored = set(requested), ignored
        self._size = 0
        self._to_parse: list[Path] = []
        self._parsed: set[tuple[Path, tuple[Path, ...]]] = set()
        self._folders: set[Path] = set()
        self._repository_of = cache(git.top_of)

    def add_with_dependencies(self, file: Path) -> None:
        """Adds a Python file, and every local file that it imports or names, recursively."""
        folder = file.parent
        roots = [folder, _top_of_package(folder), Path.cwd(), self._repository_of(folder)]
        roots += import_roots(file, project_root(file, Path.cwd()), Path.cwd())
        search = tuple(dict.fromkeys(filter(None, roots)))
        self.add(file)
        if file in self.files:
            self._to_parse.append(file)
        while self._to_parse:
            module = self._to_parse.pop()
            # With other folders to search, the same imports may find other files.
            if (module, search) not in self._parsed:
                self._parsed.add((module, search))
                for path in _dependencies(module, search):
                    self.add(path)

    def add(self, path: Path) -> None:
        """Adds a file, or all the files under a folder."""
        if path in self.files or path in self._folders:
            return
        if path.is_dir():
            self._folders.add(path)
            for file in files_under(str(path)):
                self.add(file)
        elif path.is_file() and not self._may_send(path):
            self.left_behind.add(path)
        elif path.is_file():
            self.files.add(path)
            self._size += path.stat().st_size
            if len(self.files) > uploads.MAX_FILES or self._size > uploads.MAX_BYTES:
                raise BadInput(
                    f"{path}: with this file the job has over {uploads.MAX_FILES:,} files or "
                    f"{uploads.MAX_BYTES >> 20} MiB, too much to send. Use a git `source`."
                )
            if path.suffix == ".py":
                self._to_parse.append(path)

    def _may_send(self, file: Path) -> bool:
        is_requested = any(path in self._requested for path in (file, *file.parents))
        if is_requested or self._ignored is None:
            return True
        return _is_built(file) or file not in self._ignored


def _dependencies(file: Path, search: Sequence[Path]) -> Iterator[Path]:
    """Yields the paths that a Python file imports or names. Modules are looked up in `search`."""
    for folder in file.parents:
        if not (folder / "__init__.py").is_file():
            break
        yield folder / "__init__.py"
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return  # The worker reports the error when it imports the file.
    nodes = list(ast.walk(tree))
    bases = dict.fromkeys([file.parent, *search])
    named = [
        path for text in set(map(_written_path, nodes)) for path in _candidate_paths(text, bases)
    ]
    yield from filter(os.path.isfile, named)
    if any(_is_sys_path(node) for node in nodes):  # It may add the named folders to `sys.path`.
        search = [*search, *sorted(filter(os.path.isdir, named))]
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files(alias.name, search)
        elif isinstance(node, ast.ImportFrom):
            # `level` counts the dots of a relative import. The slice is empty above the root.
            places = file.parents[node.level - 1 : node.level] if node.level else search
            for alias in node.names:
                yield from _module_files(".".join(filter(None, [node.module, alias.name])), places)


def _is_sys_path(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(value=ast.Name(id="sys"), attr="path"):
            return True
    return False


def _written_path(node: ast.AST) -> str:
    """Returns a literal's text, or "a/b" for `base / "a" / "b"` or `join(base, "a", "b")`."""
    parts: list[ast.AST] = [node]
    if isinstance(node, ast.Call):
        parts = list(node.args)
    while parts and isinstance(first := parts[0], ast.BinOp) and isinstance(first.op, ast.Div):
        parts[:1] = [first.left, first.right]
    texts: list[str] = []
    for part in reversed(parts):  # Only the string literals at the end count.
        if not (isinstance(part, ast.Constant) and isinstance(part.value, str)):
            break
        texts.insert(0, part.value)
    return "/".join(texts)


def _module_files(name: str, search: Sequence[Path]) -> Iterator[Path]:
    """Yields the local files of the module `name`.

    A package is yielded whole, because it may import its modules dynamically, or read data files.
    """
    first, _, rest = name.partition(".")
    if first in _ON_EVERY_WORKER:
        return
    for folder in search:
        if (folder / first / "__init__.py").is_file():
            yield folder / first
            return
        if first != "*" and (files := [*folder.glob(f"{first}.py"), *folder.glob(f"{first}.*so")]):
            yield from files
            return
        if rest and (folder / first).is_dir():
            yield from _module_files(rest, [folder / first])


def _candidate_paths(text: str, folders: Iterable[Path]) -> list[Path]:
    """Returns the paths that a string such as "kernels/add.cu" could mean, one in each folder.

    A string that names a hidden file, or a place outside the folder, gives no path.
    """
    is_plain = len(text) <= _MAX_PATH_LENGTH and uploads.is_inside(text.removeprefix("./"))
    if is_plain and not any(part.startswith(".") for part in Path(text).parts):
        return [folder / text for folder in folders]
    return []
