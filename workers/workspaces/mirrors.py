"""A node's bare copies of git repositories, which it fetches with its own credentials."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from warpwatch.client.state_folder import state_folder
from warpwatch.model.errors import BadInput, NoVerdict, describe_unknown
from warpwatch.model.json_values import json_digest
from warpwatch.repository import git
from warpwatch.repository.tags import read_tags
from warpwatch.specs.provenance import Provenance, of_commit

from .folder_cache import locked
from .git_process import Git, branches_of
from .local_clones import LocalClone

_EVERYTHING = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
# If the remote is shallow, git would otherwise refuse all its refs silently.
_FETCH = ("fetch", "-q", "--no-recurse-submodules", "--update-shallow")


class Mirror:
    """The node's copy of the repository at `url`. It is kept between jobs."""

    def __init__(self, url: str, environ: Mapping[str, str], local: LocalClone | None) -> None:
        """`local` is the repository at `url`, if that is on this machine."""
        self._url, self._git = git.checked_url(url), Git(url, environ)
        self._folder = state_folder(environ) / "sources" / "git" / json_digest(url, 24)
        self._remote = ["--", url]
        self._refspecs = list(_EVERYTHING)
        if local:
            # A clone may have the tracked branch, or its latest commits, only as origin's.
            self._refspecs.append("+refs/remotes/origin/*:refs/remotes/origin/*")
            # git has accepted the owner of the working tree. A fetch would ask for a second
            # safe.directory entry, for its .git folder.
            paths = (local.git_folder, Path(url.removeprefix("file://"), ".git"))
            trusted = " ".join(f"-c safe.directory={shlex.quote(str(path))}" for path in paths)
            self._remote.insert(0, f"--upload-pack=git {trusted} upload-pack")

    def resolve(self, ref: str | None, tracked: str | None) -> Provenance:
        """Fetches, and returns the commit that `ref` or else the default branch points to."""
        with locked(self._folder):
            self._fetch("--prune", *self._remote, *self._refspecs)
            default = self._default_branch()
            # Set HEAD, so that a ref such as `HEAD~3` works.
            self._git.run(self._folder, "symbolic-ref", "HEAD", f"refs/heads/{default}")
            name = git.checked_name(default if ref is None or ref == "HEAD" else ref)
            branches, branch = branches_of(self._folder), name.removeprefix("refs/heads/")
            if branch in branches:
                commit = git.read_commit(self._folder, f"refs/heads/{branch}")
            else:
                commit = git.read_commit(self._folder, name) or self._fetch_by_name(name)
            if commit is None:
                unknown = describe_unknown("ref", name, [*branches, *read_tags(self._folder)])
                raise BadInput(f"source.ref: in {self._url}, {unknown}")
            self._protect(commit.sha)
        on_branch = branch if branch in branches else None
        return of_commit(self._folder, commit, on_branch, [tracked or default])

    @contextmanager
    def history(self, good: str, bad: str) -> Iterator[tuple[Path, str, str]]:
        """Yields a repository that has the commits between two refs, and the hashes of both."""
        first, last = (self.resolve(ref, None).commit for ref in (good, bad))
        assert first is not None and last is not None
        yield self._folder, first.sha, last.sha

    def clone(self, sha: str, folder: Path) -> None:
        """Makes a repository in `folder` that has the commit, without checking out files."""
        with locked(self._folder):
            if not self._has(sha):
                self._fetch("--prune", *self._remote, *self._refspecs)
            if not (self._has(sha) or self._fetch_by_name(sha)):
                raise NoVerdict(
                    f"{self._url} has no commit {sha[:12]}. Was it pushed, or rebased away?"
                )
            self._protect(sha)
            self._git.run(self._folder, "clone", "-qn", "--origin=origin", "--", ".", str(folder))
        self._git.run(folder, "remote", "set-url", "--", "origin", self._url)

    def _default_branch(self) -> str:
        command = ("ls-remote", "--symref", *self._remote, "HEAD")
        shown = self._git.run_with_retries(self._folder, *command)
        match = re.search(r"^ref: refs/heads/(\S+)", shown, re.MULTILINE)
        return match[1] if match else "main"

    def _fetch_by_name(self, name: str) -> git.Commit | None:
        """Fetches a commit that no branch or tag leads to, such as `refs/pull/7/head`."""
        if re.fullmatch(r"refs/[\w./-]+|[0-9a-f]{40,64}", name):
            with suppress(NoVerdict):
                self._git.run(self._folder, *_FETCH, *self._remote, name)
                return git.read_commit(self._folder, "FETCH_HEAD")
        return None

    def _has(self, sha: str) -> bool:
        if not (self._folder / "HEAD").exists():
            return False
        return git.query(self._folder, "cat-file", "-e", f"{sha}^{{commit}}") is not None

    def _protect(self, sha: str) -> None:
        """Protects a measured commit from garbage collection, in case a rebase orphans it."""
        self._git.run(self._folder, "update-ref", f"refs/measured/{sha}", sha)

    def _fetch(self, *arguments: str) -> None:
        self._folder.mkdir(exist_ok=True)
        # Only the holder of the mirror's lock runs git here, so any git lock file is stale.
        for stale in [*self._folder.glob("*.lock"), *self._folder.glob("refs/**/*.lock")]:
            stale.unlink()
        self._git.run(self._folder, "init", "-q", "--bare")
        deeper = ["--unshallow"] if (self._folder / "shallow").exists() else []
        self._git.run_with_retries(self._folder, *_FETCH, *deeper, *arguments)
