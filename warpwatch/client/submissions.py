"""Turns a spec that names local files into a request body that a server can run.

`draft_of` reads what the user gave and resolves its paths. `Draft.body` then adds the contents of
the files, and the git commit that they come from.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from warpwatch.model import builtin_suites
from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.model.json_values import Json
from warpwatch.repository import codebase, git, lfs
from warpwatch.specs.commands import PREFIX, with_absolute_directories
from warpwatch.specs.entries import Entry, style_in
from warpwatch.specs.provenance import Provenance, discover, home_of, repository_of
from warpwatch.specs.targets import absolute, absolute_path, is_spec, resolve_all

from .upload_packer import PackedFiles, fallback_file_names, pack

SpecInput = Mapping[str, Json] | str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
"""A spec, the path of a spec file, or targets."""


@dataclass(frozen=True)
class Draft:
    """A spec before its files are packed, with the absolute paths of those files.

    A spec with a git `source` has no local files.
    """

    spec: dict[str, Json]
    benchmarks: Sequence[Entry] = field(default_factory=list)
    include: list[str] = field(default_factory=list)
    commands: dict[str, Json] = field(default_factory=dict)
    stays_on_this_machine: bool = False
    """True if the files go only to a private local Ray. Files that git ignores are then packed."""

    @property
    def is_local(self) -> bool:
        """True if the spec's benchmarks or commands are on this machine, not in a git source."""
        return bool(self.benchmarks or self.commands)

    @property
    def home(self) -> Path:
        """The folder in which to look for the git repository of the benchmarks."""
        return home_of(self.files, None, self._command_folders)

    @property
    def _command_folders(self) -> list[str]:
        return [command["directory"] for command in self.commands.values()]

    def packed(self) -> PackedFiles:
        """Returns the files to upload, and prints a warning about any that were left out."""
        return self._package

    @cached_property
    def _package(self) -> PackedFiles:
        """Cached, so that a comparison prints the warning only once."""
        paths = (self.benchmarks, self.include, self.commands)
        package = pack(*paths, with_ignored_files=self.stays_on_this_machine)
        if package.left_behind:
            print(package.describe_left_behind(), file=sys.stderr)
        return package

    @property
    def files(self) -> list[str]:
        """The benchmark files, without built-in suites."""
        sources = (target.source for target in resolve_all(self.benchmarks, Path()))
        return [source for source in sources if not source.startswith(builtin_suites.PREFIX)]

    def find_codebase(self, commit: str | None = None) -> codebase.Codebase:
        """Returns the codebase of the local files. `commit` is one that the user named, if any."""
        files = self.files
        folders = [*(Path(file).parent for file in files), *map(Path, self._command_folders)]
        names = [*files, *(PREFIX + name for name in self.commands)]
        return codebase.of_folders(folders or [Path.cwd()], names, commit)

    def with_codebase(self, commit: str | None = None) -> "Draft":
        """Adds the codebase, from which the server chooses a project if the spec names none."""
        if not self.is_local or self.spec.keys() & {"project", "codebase"}:
            return self
        return replace(self, spec=self.spec | {"codebase": self.find_codebase(commit).as_json()})

    def in_place(self) -> dict[str, Json]:
        """Returns the spec with absolute paths, for workers that read the files where they are."""
        if not self.is_local:
            return self.spec
        paths = {"benchmarks": list(self.benchmarks), "include": self.include}
        return self.spec | paths | _commands_key(self.commands)

    def body(
        self, *, shares_disk: bool, commit: str | None = None, branch: str | None = None
    ) -> dict[str, Json]:
        """Returns the body of a request that submits this spec, with its files included.

        `shares_disk` is true if the server shares this machine's disk. A job that has only built-in
        suites gets no commit, unless `commit` is given.
        """
        if not self.is_local:
            return self.spec
        if self.stays_on_this_machine:  # A server must not receive the files that git ignores.
            for_server = replace(self, stays_on_this_machine=False)
            return for_server.body(shares_disk=shares_disk, commit=commit, branch=branch)
        package, home = self.packed(), self.home
        has_code = bool(self.files or self.commands)
        body = {**self.spec, "benchmarks": package.benchmarks, "include": []}
        body |= {"files": package.files, "directory": package.directory}
        body |= _commands_key(package.commands)
        if has_code:
            lfs.require_contents(home)
        else:
            body.pop("codebase", None)
        if commit or branch or has_code:
            provenance = discover(home, commit, branch, self.spec.get("tracked_branch"))
            checkout = _checkout(provenance)
            if provenance.tags and "checkout" not in body:
                body.setdefault("git_tags", provenance.tags)
            if has_code and (repo := repository_of(home, package.root, shares_disk=shares_disk)):
                names = fallback_file_names(package, self.files, git.top_of(home) or home)
                checkout["repository"] = repo | {"lendable": names}
            body.setdefault("checkout", checkout)
        return body


def draft_of(spec_input: SpecInput, base: Path, overrides: Mapping[str, Json]) -> Draft:
    """Makes a draft from a spec, a spec file or targets. `overrides` override the spec's keys.

    Paths are relative to `base`, or to the spec file that contains them.
    """
    if isinstance(spec_input, str | os.PathLike) and is_spec(os.fspath(spec_input)):
        from warpwatch.specs.documents import read_document

        file = base / spec_input
        spec_input, base = read_document(file), file.parent
        if not isinstance(spec_input, Mapping):
            raise BadInput(f"{file}: expected keys and values, written `key: value`.")
    if not isinstance(spec_input, Mapping):
        spec_input = {"benchmarks": spec_input}
    spec = {**spec_input, **overrides}
    if "ref" in overrides and isinstance(spec.get("source"), Mapping):
        spec["source"] = {**spec["source"], "ref": spec.pop("ref")}
    benchmarks, include = _entries(spec.get("benchmarks") or []), _paths(spec.get("include") or [])
    if spec.get("source") or "files" in spec:
        return Draft(spec)
    commands = with_absolute_directories(spec.get("commands") or {}, base)
    if benchmarks is None or include is None or commands is None:
        return Draft(spec)  # The spec is invalid, and the server reports why.
    resolve_all(benchmarks, base)  # Raises `BadInput` for a target that does not exist.
    benchmarks = [absolute(target, base) for target in benchmarks]
    include = [absolute_path(path, base) for path in include]
    return Draft(spec, benchmarks, include, commands).with_codebase()


def read_schedules(file: Path, *, shares_disk: bool) -> Json:
    """Reads a file of schedules, and includes the local files that each schedule's spec needs."""
    from warpwatch.specs.documents import read_document

    document = read_document(file, spec_depth=3)  # A spec is at `schedules.NAME.spec`.
    schedules = document.get("schedules") if isinstance(document, dict) else None
    if not isinstance(schedules, dict):
        return document  # The file is invalid, and the server reports why.
    for name, schedule in schedules.items():
        if isinstance(schedule, dict) and isinstance(schedule.get("spec"), dict | list | str):
            with error_prefix(f"{file}: schedules.{name}.spec: "):
                draft = draft_of(schedule["spec"], file.parent, {})
                schedule["spec"] = draft.body(shares_disk=shares_disk)
    return document


def _commands_key(commands: dict[str, Json]) -> dict[str, Json]:
    """Leaves the key out if there are no commands, because an older server would refuse it."""
    return {"commands": commands} if commands else {}


def _checkout(provenance: Provenance) -> dict[str, Json]:
    """Returns the `checkout` key of a submission, which describes the state of the git tree."""
    fields = {name: getattr(provenance, name) for name in ("branch", "dirty", "untracked_because")}
    if provenance.commit:
        fields |= _commit_fields(provenance.commit)
    if provenance.merge_base:
        fields["merge_base"] = _commit_fields(provenance.merge_base)
    return fields


def _commit_fields(commit: git.Commit) -> dict[str, Json]:
    return {
        "commit": commit.sha,
        "committed_at": commit.committed_at and commit.committed_at.isoformat(),
        "depth": commit.depth,
        "subject": commit.subject,
        "ordered_at": commit.ordered_at and commit.ordered_at.isoformat(),
        "ancestors": list(commit.ancestors),
    }


def _entries(value: Json) -> list[Entry] | None:
    """Returns a spec's `benchmarks` as a list. None if an entry has no usable path."""
    entries: list[Entry] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        style = style_in(item) if isinstance(item, Mapping) else None
        if not isinstance(path := item[style] if style else item, str | os.PathLike):
            return None
        entries.append({**item, style: os.fspath(path)} if style else os.fspath(path))
    return entries


def _paths(value: Json) -> list[str] | None:
    """Returns one path, or several, as a list of strings. None if `value` is anything else."""
    items = value if isinstance(value, list | tuple) else [value]
    is_usable = all(isinstance(item, str | os.PathLike) for item in items)
    return list(map(os.fspath, items)) if is_usable else None
