"""Loads a file or a built-in suite: with the `Source` that matches it, or as a `Program`."""

import hashlib
import importlib
import os
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from warpwatch.authoring.definition import Benchmark
from warpwatch.authoring.source_locations import format_location, is_user_file, location_of_error
from warpwatch.model import builtin_suites
from warpwatch.model.batch import SourceFile
from warpwatch.model.benchmark_info import BenchmarkInfo
from warpwatch.model.errors import BadInput

from .import_redirect import redirect_imports
from .program import Program, root_of
from .project_imports import allow_project_imports
from .script_program import ScriptProgram
from .slow_imports import ImportRecorder, file_of
from .source import Source

SOURCE_NAMES = ("builtin", "perf_report", "decorated")
"""The first source that matches a file loads it. `decorated` matches every file, so it is last."""

_SOURCES: list[Source] = [
    importlib.import_module(f"{__package__}.{name}_source").SOURCE for name in SOURCE_NAMES
]


def enter_project(file: SourceFile) -> None:
    """Prepares this process to run the file: its working directory, arguments and imports."""
    os.makedirs(file.directory, exist_ok=True)  # An older commit may not have this folder.
    os.chdir(file.directory)
    redirect_imports(file.redirect)
    if file.visible_gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = file.visible_gpu
    # A .pyc file can hide an edit made within the same second, and would clutter the user's tree.
    sys.dont_write_bytecode = True
    if not file.path.startswith(builtin_suites.PREFIX):
        sys.argv = [file.path, *file.options.args]
        allow_project_imports(Path(file.path), root_of(file))


def load_benchmarks(file: SourceFile) -> Sequence[Benchmark]:
    """Imports a file that declares its benchmarks. Raises `BadInput` if the import fails."""
    enter_project(file)
    try:
        source = next(source for source in _SOURCES if source.matches(file.path))
        return source.load(file.path, file.directory)
    except (Exception, SystemExit) as error:
        raise BadInput(describe_load_error(error, file)) from error


def open_program(file: SourceFile, scratch: Path) -> Program:
    """Returns a script or a pytest file, ready to run. `scratch` is as in `Program`."""
    enter_project(file)
    if file.options.style == "script":
        return ScriptProgram(file, scratch)
    from .pytest_program import PytestProgram  # pytest may not be installed.

    return PytestProgram(file, scratch)


def describe_benchmarks(file: SourceFile) -> list[BenchmarkInfo]:
    """Loads the file, and returns its benchmarks in a form that other processes can use."""
    already_imported = module_names()
    recorder = ImportRecorder(file.preloaded)
    benchmarks = load_benchmarks(file)
    slow_imports = recorder.stop()
    source_hash = hash_imported_files(already_imported, [b.file for b in benchmarks])
    return [
        BenchmarkInfo(
            benchmark.name,
            file.path,
            str(format_location((benchmark.file, benchmark.line), file.directory)),
            source_hash,
            benchmark.describe_axes(),
            benchmark.modes,
            benchmark.versus,
            benchmark.default_modes,
            benchmark.variants,
            benchmark.renamed_from,
            benchmark.cells,
            replace(file.options, has_ranks=benchmark.has_ranks),
            slow_imports=slow_imports,
        )
        for benchmark in benchmarks
    ]


def module_names() -> set[str]:
    return set(sys.modules)


def hash_imported_files(already_imported: Collection[str], own_files: Iterable[str]) -> str:
    """Hashes `own_files`, and the user's modules other than those in `already_imported`."""
    files = {*filter(is_user_file, module_files(already_imported)), *own_files}
    return hash_contents(
        Path(file).read_bytes() for file in files if file.endswith(".py") and os.path.isfile(file)
    )


def module_files(excluded: Collection[str] = ()) -> list[str]:
    """Returns the files of the imported modules, except for the modules named in `excluded`."""
    modules = [module for name, module in list(sys.modules.items()) if name not in excluded]
    return list(filter(None, map(file_of, modules)))


def hash_contents(contents: Iterable[bytes]) -> str:
    """Hashes files regardless of their paths and order, so that every checkout gives one hash."""
    digests = sorted(hashlib.sha256(content).digest() for content in contents)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def describe_load_error(error: BaseException, file: SourceFile) -> str:
    """Returns the message for an exception that importing the file raised, with its line."""
    if isinstance(error, SyntaxError):
        location = format_location((error.filename or file.path, error.lineno or 1), file.directory)
        return f"{location}: syntax error: {error.msg}. Fix that line."
    location = format_location(location_of_error(error) or (file.path, 1), file.directory)
    return f"{location}: {_describe_import_error(error)}"


def _describe_import_error(error: BaseException) -> str:
    if isinstance(error, BadInput):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return f"{error}. Install it for {sys.executable}, or put it beside the benchmark."
    if isinstance(error, SystemExit):
        return 'the file exits when imported. Put that under `if __name__ == "__main__":`.'
    if isinstance(error, ImportError):
        return f"importing it with {sys.executable} raised {type(error).__name__}: {error}"
    return f"importing it raised {type(error).__name__}: {error}"
