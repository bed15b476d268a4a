"""From a spec that names local files to one that a server can run."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from warpwatch import suites
from warpwatch.client.packing import pack
from warpwatch.errors import BadInput
from warpwatch.provenance import Provenance, discover, home_of
from warpwatch.records import Json
from warpwatch.specs.targets import absolute, is_spec, resolve_all

Given = Mapping[str, Json] | str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""A spec, the path of a spec file, or targets."""


def body_for(given: Given, base: Path, changes: Mapping[str, Json]) -> dict[str, Json]:
    """Paths are relative to `base`, or to the spec file that holds them."""
    if isinstance(given, str | os.PathLike) and is_spec(os.fspath(given)):
        from warpwatch.specs.documents import read_document

        file = base / given
        given, base = read_document(file), file.parent
        if not isinstance(given, Mapping):
            raise BadInput(f"{file}: expected keys and values, written `key: value`.")
    spec = {**(given if isinstance(given, Mapping) else {"benchmarks": given}), **changes}
    if "ref" in changes and isinstance(spec.get("source"), Mapping):
        spec["source"] = {**spec["source"], "ref": spec.pop("ref")}
    benchmarks, include = (_paths(spec.get(key) or []) for key in ("benchmarks", "include"))
    if spec.get("source") or "files" in spec or not benchmarks or include is None:
        return spec  # Nothing is to be found here, or the server will say what is wrong.
    resolve_all(benchmarks, base)
    paths = [[absolute(text, base) for text in texts] for texts in (benchmarks, include)]
    return with_local_files(spec, paths[0], paths[1])


def with_local_files(
    spec: Mapping[str, Json],
    benchmarks: Sequence[str],
    include: Sequence[str],
    commit: str | None = None,
    branch: str | None = None,
) -> dict[str, Json]:
    """The paths are absolute. Built-in suites alone have no commit, unless one is given."""
    package = pack(benchmarks, include)
    body = {**spec, "benchmarks": package.benchmarks, "include": []}
    body |= {"files": package.files, "directory": package.directory}
    files = [target.source for target in resolve_all(benchmarks, Path())]
    if commit or branch or not all(file.startswith(suites.PREFIX) for file in files):
        found = discover(home_of(files, None), commit, branch, spec.get("tracked_branch"))
        body.setdefault("checkout", _checkout(found))
    return body


def _checkout(found: Provenance) -> Json:
    known = {name: getattr(found, name) for name in ("branch", "dirty", "untracked_because")}
    if not (commit := found.commit):
        return known
    committed_at = commit.committed_at and commit.committed_at.isoformat()
    return known | {
        "commit": commit.sha,
        "committed_at": committed_at,
        "depth": commit.depth,
        "subject": commit.subject,
    }


def _paths(value: Json) -> list[str] | None:
    items = value if isinstance(value, list | tuple) else [value]
    is_usable = all(isinstance(item, str | os.PathLike) for item in items)
    return list(map(os.fspath, items)) if is_usable else None
