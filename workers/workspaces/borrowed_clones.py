"""Reads commits from a shallow or partial clone on this machine, which cannot be mirrored.

A new repository borrows the clone's objects, as a git alternate, and fetches what they lack from
the clone's remotes. Nothing is kept between uses, because CI makes a new clone at the same path for
each job.
"""

import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from warpwatch.model.errors import BadInput, NoVerdict, describe_unknown
from warpwatch.repository import git
from warpwatch.repository.tags import read_tags
from warpwatch.specs.provenance import Provenance, of_commit

from .git_process import Git, branches_of
from .local_clones import LocalClone

_FETCH = ("fetch", "-q", "--no-recurse-submodules", "--no-auto-gc")
_EVERYTHING = ("+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")
_HASH = re.compile("[0-9a-f]{40,64}")


class BorrowedClone:
    """Has the same methods as `Mirror`. The user's clone is never changed."""

    def __init__(self, local: LocalClone, environ: Mapping[str, str]) -> None:
        self._local = local
        url = local.remotes[local.origin] if local.origin else str(local.path)
        self._git = Git(url, git.with_settings(environ, local.access))
        head = local.query("symbolic-ref", "--quiet", "HEAD") or "main"
        self._default = head.removeprefix("refs/heads/")

    def resolve(self, ref: str | None, tracked: str | None) -> Provenance:
        """Returns the commit that `ref`, or else the checked-out branch, points to."""
        name = self._default if ref is None or ref == "HEAD" else ref
        with self._temporary() as folder:
            commit, branch = self._find(folder, name), name.removeprefix("refs/heads/")
            checked_branch = branch if branch in branches_of(folder) else None
            provenance = of_commit(folder, commit, checked_branch, [tracked or self._default])
            is_cut_off = provenance.untracked_because and not provenance.merge_base
            if tracked and is_cut_off and not checked_branch and git.is_shallow(folder):
                # Only the missing history can show that an old commit is on the tracked branch.
                with suppress(NoVerdict):
                    self._fetch_history(folder, f"the history of {tracked}")
                    return of_commit(folder, self._find(folder, commit.sha), None, [tracked])
            return provenance

    @contextmanager
    def history(self, good: str, bad: str) -> Iterator[tuple[Path, str, str]]:
        """Yields a repository that has the commits between two refs, and the hashes of both."""
        with self._temporary() as folder:
            first, last = (self._find(folder, name).sha for name in (good, bad))
            if git.is_shallow(folder) and not _is_unbroken(folder, first, last):
                self._fetch_history(folder, f"the commits from {first[:10]} to {last[:10]}")
            yield folder, first, last

    def clone(self, sha: str, folder: Path) -> None:
        """Makes a repository in `folder` that has the commit, without checking out files."""
        self._borrow(folder)
        if not git.read_commit(folder, sha):
            self._fetch_commit(folder, sha)

    @contextmanager
    def _temporary(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="warpwatch-") as folder:
            self._borrow(Path(folder))
            yield Path(folder)

    def _borrow(self, folder: Path) -> None:
        """Makes a repository in `folder` with the clone's objects, refs and remotes."""
        local, git_folder = self._local, folder / ".git"
        folder.mkdir(exist_ok=True)
        self._git.run(folder, "init", "-q")
        (git_folder / "objects/info/alternates").write_text(f"{local.common_folder / 'objects'}\n")
        if local.is_shallow:
            shutil.copyfile(local.common_folder / "shallow", git_folder / "shallow")
        if refs := local.query("for-each-ref", "--format=%(objectname) %(refname)"):
            (git_folder / "packed-refs").write_text(f"{refs}\n")
        if head := local.query("rev-parse", "--verify", "--quiet", "HEAD"):
            (git_folder / "HEAD").write_text(f"{head}\n")
        for name, url in local.remotes.items():
            self._git.run(folder, "config", f"remote.{name}.url", url)
        for name in local.promisors:
            self._git.run(folder, "config", f"remote.{name}.promisor", "true")

    def _find(self, folder: Path, name: str) -> git.Commit:
        branches = branches_of(folder)
        wanted = f"refs/heads/{name}" if git.checked_name(name) in branches else name
        if commit := git.read_commit(folder, wanted):
            return commit
        if _HASH.fullmatch(name):
            self._fetch_commit(folder, name)
        elif git.is_shallow(folder):
            self._fetch_history(folder, f'"{name}"')
        if commit := git.read_commit(folder, name) or git.read_commit(folder, f"origin/{name}"):
            return commit
        unknown = describe_unknown("ref", name, [*branches, *read_tags(folder)])
        raise BadInput(f"source.ref: in {self._local.path}, {unknown}")

    def _fetch_commit(self, folder: Path, sha: str) -> None:
        depth = ["--depth=1"] if self._local.is_shallow else []
        self._fetch(folder, f"commit {sha[:12]}", depth, [sha])

    def _fetch_history(self, folder: Path, wanted: str) -> None:
        """Fetches all commits, without their files if the server can leave those out."""
        self._fetch(folder, wanted, ["--unshallow", "--filter=tree:0"], list(_EVERYTHING))

    def _fetch(self, folder: Path, wanted: str, options: list[str], refs: list[str]) -> None:
        local = self._local
        problem = f"{local.path} does not have {wanted}."
        if local.is_shallow:
            problem += " It is a shallow clone: run `git fetch --unshallow` in it."
        if not local.origin:
            raise NoVerdict(f"{problem} It has no remote to fetch from.")
        try:
            self._git.run_with_retries(folder, *_FETCH, *options, "--", local.origin, *refs)
        except NoVerdict as error:
            raise NoVerdict(f"{problem} warpwatch tried to fetch a copy, but {error}") from None


def _is_unbroken(folder: Path, good: str, bad: str) -> bool:
    """True if the first parents of `bad` lead to `good` within the history that is present."""
    if git.query(folder, "merge-base", "--is-ancestor", good, bad) is None:
        return False
    steps = git.first_parents(folder, good, bad)
    return all(later.parents[:1] == [earlier.sha] for earlier, later in pairwise(steps))
