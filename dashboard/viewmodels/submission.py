"""Makes a job's spec from the text and the files in the submit form."""

import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from warpwatch.model.errors import BadInput
from warpwatch.model.json_values import Json
from warpwatch.model.unicode import to_bytes
from warpwatch.specs import entries, uploads
from warpwatch.specs.documents import parse_document
from warpwatch.specs.targets import SPEC_SUFFIXES

from .labels import listed

Uploads = Mapping[str, bytes]
"""Files by name. A browser does not tell which folder a file was in."""

_EXAMPLE_TARGET = "builtin:smoke"
EXAMPLE = f"benchmarks: [{_EXAMPLE_TARGET}]\n# project: kernels\n"
_WHAT_TO_RUN = ("benchmarks", "commands")
_NEVER_RUN = ("conftest.py", "__init__.py", "setup.py")
_DECLARES_BENCHMARKS = re.compile(rb"^[ \t]*@[\w.]*\b(benchmark|perf_report)\b", re.MULTILINE)


def spec_of(text: str, files: Uploads) -> dict[str, Json]:
    """Returns the spec to submit. Raises `BadInput` if it would ignore a benchmark or a spec.

    The keys in `text` override those of an uploaded spec. If neither says what to run, the uploaded
    Python files run. The example in the text counts only if nothing is uploaded.

    The spec always gets a `files` key. Without one, the client would read and send files from the
    machine that the dashboard runs on.
    """
    has_keys = any(line.strip() and not line.lstrip().startswith("#") for line in text.split("\n"))
    spec = _parsed(to_bytes(text), "The spec") if has_keys else {}
    if files and spec.get("benchmarks") == [_EXAMPLE_TARGET]:
        del spec["benchmarks"]
    if spec_file := _spec_file(spec, files):
        spec = _parsed(files[spec_file], spec_file) | spec
        files = {name: data for name, data in files.items() if name != spec_file}
    if not _says_what_to_run(spec):
        if not (programs := _programs(files)):
            raise BadInput(
                "there is nothing to run. Add a Python file or a spec, or write "
                f"`benchmarks: [{_EXAMPLE_TARGET}]`."
            )
        spec["benchmarks"] = programs
    elif _runs_only_suites(spec) and (programs := _programs(files)):
        raise BadInput(
            f"the spec has only built-in suites, so {listed(programs)} would not run. Add it to "
            "`benchmarks`, or remove it."
        )
    inline_files = spec.get("files") or {}
    if not isinstance(inline_files, dict):
        return spec  # The spec is invalid, and the server reports why.
    placed = _at_their_paths(spec, files).items()
    sent = {path: uploads.as_entry(data, executable=data[:2] == b"#!") for path, data in placed}
    return spec | {"files": inline_files | sent}


def _parsed(data: bytes, name: str) -> dict[str, Json]:
    spec = parse_document(data, Path(name))
    if not isinstance(spec, dict):
        raise BadInput(f"{name} must have keys and values, such as `benchmarks: [bench.py]`.")
    return spec


def _says_what_to_run(spec: Mapping[str, Json]) -> bool:
    return any(key in spec for key in _WHAT_TO_RUN)


def _spec_file(typed: Mapping[str, Json], files: Uploads) -> str | None:
    """Returns the name of the uploaded spec. Other YAML and JSON files are a benchmark's data."""
    documents = [name for name in files if name.lower().endswith(SPEC_SUFFIXES)]
    documents = [name for name in documents if name not in repr(typed)]
    specs = [name for name in documents if _is_whole_spec(name, files[name])]
    if specs and _says_what_to_run(typed):
        raise BadInput(
            f"both the text and {specs[0]} say what to run. Clear the text, or remove the file. "
            "If it is data, list it under `include`."
        )
    if not specs and not _says_what_to_run(typed):  # A spec with a mistake, or with only options.
        unread = [name for name in documents if not _is_found(re.escape(name), files, name)]
        specs = [n for n in unread if not (n.lower().endswith(".json") and _programs(files))]
    if len(specs) > 1:
        raise BadInput(
            f"{listed(specs)} look like specs, and a job has only one. Remove the others, or list "
            "them under `include` if they are data."
        )
    return next(iter(specs), None)


def _is_whole_spec(name: str, data: bytes) -> bool:
    with suppress(BadInput):
        return _says_what_to_run(_parsed(data, name))
    return False


def _programs(files: Uploads) -> list[str]:
    """Returns the Python files to run: all but those that are only imported by another."""

    def is_imported(name: str) -> bool:
        module = re.escape(name.removesuffix(".py"))
        pattern = rf"(?m)^[ \t]*(from \.?{module}\b|(from \. )?import ([\w ]+,)* ?{module}\b)"
        return _is_found(pattern, files, name)

    names = [name for name in files if name.endswith(".py") and name not in _NEVER_RUN]
    return [n for n in names if _DECLARES_BENCHMARKS.search(files[n]) or not is_imported(n)]


def _is_found(pattern: str, files: Uploads, except_in: str) -> bool:
    """True if `pattern` occurs in one of the Python files."""
    others = (data for name, data in files.items() if name != except_in and name.endswith(".py"))
    return any(re.search(to_bytes(pattern), data) for data in others)


def _entries(spec: Mapping[str, Json], key: str) -> list[entries.Entry]:
    """Returns the well-formed entries of `benchmarks` or `include`. The server reports the rest."""
    items = value if isinstance(value := spec.get(key), list) else [value]
    return [e for e in items if isinstance(e, str) or (isinstance(e, dict) and entries.style_in(e))]


def _runs_only_suites(spec: Mapping[str, Json]) -> bool:
    found = _entries(spec, "benchmarks")
    return bool(found) and all(map(entries.is_builtin, found)) and not spec.get("commands")


def _at_their_paths(spec: Mapping[str, Json], files: Uploads) -> dict[str, bytes]:
    """Gives each file the path at which the spec names it, such as `benchmarks/mm.py`.

    The other Python files go beside the first benchmark, so that it can import them.
    """

    def paths(key: str) -> list[str]:
        own = (entry for entry in _entries(spec, key) if not entries.is_builtin(entry))
        return list(filter(uploads.is_inside, map(posixpath.normpath, map(entries.path_of, own))))

    benchmarks = paths("benchmarks")
    named = {posixpath.basename(path): path for path in (*paths("include"), *benchmarks)}
    first = next(iter(benchmarks), "")
    folder = posixpath.dirname(first) if first.endswith(".py") else first
    return {
        named.get(name) or posixpath.join(folder if name.endswith(".py") else "", name): data
        for name, data in files.items()
    }
