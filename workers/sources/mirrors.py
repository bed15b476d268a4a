"""A node's copies of git repositories. They are fetched with the node's own credentials."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from warpwatch import git
from warpwatch.errors import BadInput, NoVerdict, blaming, unknown
from warpwatch.home import state_folder
from warpwatch.provenance import Provenance, of_commit
from warpwatch.records import digest
from warpwatch_workers.sources.commands import CommandFailed, locked, run

_GIT_SECONDS = 1800
_PAUSES_BETWEEN_TRIES = (1, 3)
_EVERYTHING = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
# A checkout in CI is often shallow, and git would refuse all its refs without a word.
_FETCH = ("fetch", "-q", "--no-recurse-submodules", "--update-shallow")
_SETTINGS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "120",
    "LC_ALL": "C",
}
_SUBMODULE = "160000"
_DEEPEST_SUBMODULE = 8


class Mirror:
    def __init__(self, url: str, environ: Mapping[str, str]) -> None:
        self._url, self._environ = git.checked_url(url), {**environ, **_SETTINGS}
        self._folder = state_folder(environ) / "sources" / "git" / digest(url, 24)

    def resolve(self, ref: str | None, tracked: str | None) -> Provenance:
        """What `ref` stands for now. Without one, the default branch."""
        with locked(self._folder):
            self._fetch("--prune", "--", self._url, *_EVERYTHING)
            default = self._default_branch()
            self._git(
                self._folder, "symbolic-ref", "HEAD", f"refs/heads/{default}"
            )  # For `HEAD~3`.
            name = git.checked_name(default if ref in (None, "HEAD") else ref or "")
            listed = git.ask(
                self._folder, "for-each-ref", "--format=%(refname:strip=2)", "refs/heads"
            )
            branches, branch = (listed or "").split(), name.removeprefix("refs/heads/")
            if branch in branches:
                commit = git.read_commit(self._folder, f"refs/heads/{branch}")
            else:
                commit = git.read_commit(self._folder, name) or self._fetch_by_name(name)
            if commit is None:
                raise BadInput(f"source.ref: in {self._url}, {unknown('ref', name, branches)}")
            self._pin(commit.sha)
        on = branch if branch in branches else None
        return of_commit(self._folder, commit, on, [tracked or default])

    def first_parents(self, good: str, bad: str) -> list[git.Step]:
        """With both ends, oldest first."""
        first, last = (self.resolve(ref, None).commit for ref in (good, bad))
        assert first is not None and last is not None
        return git.first_parents(self._folder, first.sha, last.sha)

    def check_out(self, sha: str, folder: Path, depth: int = 0) -> None:
        """With its submodules, each from a mirror of its own."""
        with locked(self._folder):
            if not self._has(sha):
                self._fetch("--prune", "--", self._url, *_EVERYTHING)
            if not (self._has(sha) or self._fetch_by_name(sha)):
                raise NoVerdict(
                    f"{self._url} has no commit {sha[:12]}. Was it pushed, or rebased away?"
                )
            self._pin(sha)
            self._git(self._folder, "clone", "-q", "--no-checkout", "--", ".", str(folder))
        self._git(folder, "remote", "set-url", "--", "origin", self._url)
        self._git(folder, "checkout", "-q", "--detach", sha)
        for path, url, linked in self._submodules(folder):
            with blaming(f"submodule {path}: "):
                if depth >= _DEEPEST_SUBMODULE:
                    raise BadInput(f"submodules are nested more than {_DEEPEST_SUBMODULE} deep.")
                if _is_local(url) and not _is_local(self._url):
                    raise BadInput("a remote repository may not name a path on the node.")
                Mirror(url, self._environ).check_out(linked, folder / path, depth + 1)

    def _submodules(self, folder: Path) -> list[tuple[str, str, str]]:
        """Each one's path, URL and commit."""
        entries = (git.ask(folder, "ls-files", "-z", "--stage") or "").split("\0")
        links = (entry.split("\t", 1) for entry in entries if entry.startswith(_SUBMODULE))
        commits = {path: facts.split()[1] for facts, path in links}
        listed = git.ask(folder, "config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$")
        found = []
        for key, _, path in (entry.partition("\n") for entry in (listed or "").split("\0")):
            if path in commits:
                self._git(folder, "submodule", "-q", "init", "--", path)  # Resolves `../other`.
                url = git.ask(folder, "config", "--get", key.removesuffix("path") + "url")
                found.append((path, url or "", commits[path]))
        return found

    def _default_branch(self) -> str:
        shown = self._over_the_network("ls-remote", "--symref", "--", self._url, "HEAD")
        found = re.search(r"^ref: refs/heads/(\S+)", shown, re.MULTILINE)
        return found[1] if found else "main"

    def _fetch_by_name(self, name: str) -> git.Commit | None:
        """For what no branch or tag leads to, such as `refs/pull/7/head`."""
        if re.fullmatch(r"refs/[\w./-]+|[0-9a-f]{40,64}", name):
            with suppress(NoVerdict):
                self._git(self._folder, *_FETCH, "--", self._url, name)
                return git.read_commit(self._folder, "FETCH_HEAD")
        return None

    def _has(self, sha: str) -> bool:
        has_mirror = (self._folder / "HEAD").exists()
        return (
            has_mirror and git.ask(self._folder, "cat-file", "-e", f"{sha}^{{commit}}") is not None
        )

    def _pin(self, sha: str) -> None:
        """Keeps a measured commit from git's garbage collector, should a rebase orphan it."""
        self._git(self._folder, "update-ref", f"refs/measured/{sha}", sha)

    def _fetch(self, *arguments: str) -> None:
        self._folder.mkdir(exist_ok=True)
        # Only the holder of the mirror's lock runs git here, so git's own were left by a kill.
        for stale in [*self._folder.glob("*.lock"), *self._folder.glob("refs/**/*.lock")]:
            stale.unlink()
        self._git(self._folder, "init", "-q", "--bare")
        deeper = ["--unshallow"] * (self._folder / "shallow").exists()
        self._over_the_network(*_FETCH, *deeper, *arguments)

    def _over_the_network(self, *arguments: str) -> str:
        for pause in () if _is_local(self._url) else _PAUSES_BETWEEN_TRIES:
            with suppress(NoVerdict):
                return self._git(self._folder, *arguments)
            time.sleep(pause)
        return self._git(self._folder, *arguments)

    def _git(self, folder: Path, *arguments: str) -> str:
        try:
            # A detached collector would be killed with the fetch that started it.
            command = ["git", "-c", "gc.autoDetach=false", *arguments]
            return run(command, folder, self._environ, _GIT_SECONDS)
        except CommandFailed as error:
            raise NoVerdict(f"git {arguments[0]} failed for {self._url}, {error}") from None


def _is_local(url: str) -> bool:
    return url.startswith(("/", "file://"))
