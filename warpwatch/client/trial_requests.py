"""Builds the request for an A/B comparison or a bisection.

The user gives names such as `main`, `HEAD~3` or `nightly`. This module decides whether each is a
git ref or a variant, and writes a spec for it that the workers can run.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from warpwatch.model.errors import BadInput, did_you_mean
from warpwatch.model.json_values import Json
from warpwatch.repository import elf, git, lfs, tags
from warpwatch.specs import uploads
from warpwatch.specs.entries import is_builtin, with_path
from warpwatch.specs.provenance import repository_of

from .submissions import Draft
from .transport import without_none
from .upload_packer import fallback_file_names

WORKING_TREE = "."
"""The name that stands for the local files, including uncommitted changes."""
_EXTERNAL_FOLDER = ".benchmarks"
"""The folder of a checkout that receives benchmark files from outside the repository."""
_COMPILER_OUTPUTS = (".a", ".fatbin", ".ptx")
"""The suffixes of compiled files that cannot be recognised by an ELF header."""

WorkerLocation = Literal["in-process", "local", "remote"]
"""Who runs the job: this process's own Ray, a server on this machine, or a server elsewhere."""


@dataclass(frozen=True)
class TrialRequestBuilder:
    """Builds comparison and bisection requests from one draft."""

    draft: Draft
    workers: WorkerLocation
    build: str | None = None
    """The shell command that builds each commit."""

    def comparison(self, a: str, b: str, **options: Json) -> dict[str, Json]:
        """Returns the body of `POST /comparisons`. `a` and `b` are two refs or two variants."""
        (kind_a, a), (kind_b, b) = self._kind_and_name(a), self._kind_and_name(b)
        if kind_a != kind_b:
            raise BadInput(f'"{a}" is a {kind_a} and "{b}" a {kind_b}. Give two of one kind.')
        if kind_a == "variant":
            sides = [self._current_spec() | {"only_variants": [name]} for name in (a, b)]
        elif WORKING_TREE in (a, b) and self.draft.spec.get("source"):
            raise BadInput(
                '"." means the local files, but this spec takes its code from a `source`. Name a '
                "ref, or give the paths of the benchmarks."
            )
        else:
            sides = [
                self._current_spec() if ref == WORKING_TREE else self._spec_at(ref)
                for ref in (a, b)
            ]
        return {"a": sides[0], "b": sides[1], **without_none(options)}

    def bisection(
        self,
        good: str | None,
        bad: str | None,
        package: str | None,
        versions: Sequence[str],
        metric: str | None,
        priority: str | None = None,
    ) -> dict[str, Json]:
        """Returns the body of `POST /bisections`, for commits or for a package's versions."""
        if good and bad and not package and not versions:
            spec = self._spec_at(good)
            good, bad = spec["source"]["ref"], self._ref_for_workers(bad)
        else:
            spec = self._current_spec()
        options = {"good": good, "bad": bad, "package": package, "metric": metric}
        options["priority"] = priority
        return {"spec": spec, "versions": list(versions), **without_none(options)}

    @property
    def _repository_root(self) -> Path | None:
        """The root of the benchmarks' repository, or else of the working directory's repository."""
        if not self.draft.is_local:
            return None
        return git.top_of(self.draft.home) or git.top_of(Path.cwd())

    def _kind_and_name(self, name: str) -> tuple[str, str]:
        """Returns "ref" or "variant", and `name` without a `ref:` or `variant:` prefix.

        A prefix is never part of a ref, because git allows no colon in one.
        """
        for kind in ("ref", "variant"):
            if name.startswith(f"{kind}:"):
                return kind, name.removeprefix(f"{kind}:")
        spec, top = self.draft.spec, self._repository_root
        variants = list(spec.get("variants") or ["default"])
        is_ref = name == WORKING_TREE or bool(top and git.read_commit(top, git.checked_name(name)))
        if name in variants and is_ref:
            raise BadInput(f'"{name}" is a variant and a ref. Write variant:{name} or ref:{name}.')
        if name not in variants and (is_ref or spec.get("source")):
            return "ref", name
        has_suites = any(map(is_builtin, self.draft.benchmarks))
        # A built-in suite may declare variants of its own, which only a worker can discover.
        if name in variants or (has_suites and not spec.get("variants")):
            return "variant", name
        if top and git.is_shallow(top):
            return "ref", name  # The clone's origin may have this ref.
        refs = git.query(top, "for-each-ref", "--format=%(refname:short)") if top else None
        guess = did_you_mean(name, [*variants, *(refs or "").split()])
        where = f"not a ref of {top}" if top else "there is no git repository here"
        problem = f'"{name}" is not a variant of the spec, and {where}.'
        raise BadInput(f"{problem} {guess}" if guess else problem)

    def _current_spec(self) -> dict[str, Json]:
        """Returns the spec of the code as it is: the local files, or the spec's own `source`."""
        draft = self.draft
        if source := draft.spec.get("source"):
            return draft.spec | {"source": self._with_build(source)}
        if self.build:
            raise BadInput("--build applies only to commits. The local files are not built.")
        if self.workers == "in-process":
            return draft.in_place()
        return draft.body(shares_disk=self.workers == "local")

    def _spec_at(self, name: str) -> dict[str, Json]:
        """Returns the spec of the code at the ref `name`."""
        draft, ref, top = self.draft, self._ref_for_workers(name), self._repository_root
        if source := draft.spec.get("source"):
            return draft.spec | {"source": self._with_build(source) | {"ref": ref}}
        assert top is not None
        if not (repository := repository_of(top, str(top), shares_disk=self.workers != "remote")):
            raise BadInput(
                f"{top} has no `origin` that the server's workers could fetch. Name a git `source` "
                "in a spec."
            )
        return draft.spec | {
            "source": self._with_build({"git": repository["git"], "ref": ref}),
            "benchmarks": [
                with_path(entry, lambda path: _path_in_checkout(path, top))
                for entry in draft.benchmarks
            ],
            "include": [],
            "commands": {
                name: command | {"directory": _path_in_checkout(command["directory"], top)}
                for name, command in draft.commands.items()
            },
            "directory": repository["directory"],
            "files": fallback_files(draft, top),
        }

    def _ref_for_workers(self, name: str) -> str:
        """Returns a ref that means the same commit on the workers as `name` does here.

        For example, `HEAD~3` becomes a hash, because the workers' clone has another `HEAD`.
        """
        git.checked_name(name)
        if self.draft.spec.get("source"):
            return name
        if not (top := self._repository_root):
            raise BadInput(f'cannot look up "{name}": there is no git repository here.')
        if not (commit := git.read_commit(top, name)):
            if git.is_shallow(top):
                return self._ref_in_origin(top, name)
            guess = tags.suggest_tag(top, name) or ""
            raise BadInput(f'{top} has no commit "{name}". {guess}'.rstrip())
        tags.warn_if_ambiguous(top, name, commit.sha)
        is_relative = "~" in name or "^" in name
        branch = None if is_relative else git.read_commit(top, f"refs/heads/{name}")
        # If a tag has the same name, git resolves `name` to the tag instead of the branch.
        is_branch = branch is not None and branch.sha == commit.sha
        return name if is_branch and self.workers != "remote" else commit.sha

    def _ref_in_origin(self, top: Path, name: str) -> str:
        """Returns the ref by which workers can find a commit that this shallow clone lacks."""
        start = re.split("[~^]", name)[0]
        if commit := git.read_commit(top, start):
            return commit.sha + name.removeprefix(start)
        return name.removeprefix("origin/") if self.workers == "remote" else name

    def _with_build(self, source: Mapping[str, Json]) -> dict[str, Json]:
        return {**source, **without_none({"build": self.build})}


def fallback_files(draft: Draft, top: Path) -> dict[str, Json]:
    """Returns the local files to add to a checkout that lacks them, by path in the repository.

    With these, a new benchmark can measure commits that are older than the benchmark.
    """
    try:
        package = draft.packed()
    except BadInput:  # The benchmarks use too many files to send, so send only the benchmarks.
        return {_path_in_checkout(file, top): _upload_entry(file) for file in draft.files}
    return {
        _path_in_checkout(os.path.join(package.root, name), top): package.files[name]
        for name in fallback_file_names(package, draft.files, top)
        if _suits_any_commit(name, package.files[name])
    }


def _suits_any_commit(name: str, entry: Json) -> bool:
    """False for a compiled file, which holds the current code, and for a Git LFS pointer."""
    contents = uploads.contents(entry)
    is_compiled = name.endswith(_COMPILER_OUTPUTS) or contents.startswith(elf.MAGIC)
    return not (is_compiled or lfs.is_pointer(contents))


def _path_in_checkout(path: str, top: Path) -> str:
    """Rewrites an absolute path as one that is relative to a checkout of the repository `top`."""
    return os.path.relpath(path, top) if Path(path).is_relative_to(top) else _EXTERNAL_FOLDER + path


def _upload_entry(file: str) -> Json:
    return uploads.as_entry(Path(file).read_bytes(), executable=False)
