"""Finds which commit a job measures, and whether its results belong in the tracked history."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from warpwatch.model import builtin_suites
from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.repository import git
from warpwatch.repository.codebase import Codebase, of_repository
from warpwatch.repository.git import Commit, read_commit
from warpwatch.repository.tags import TagTargets, read_named_commit, read_tags

Purpose = Literal["tracked", "ad hoc", "confirmation", "bisect"]

USUAL_BRANCHES = ("main", "master")


@dataclass(frozen=True)
class Provenance:
    """Where a job's code came from in git."""

    commit: Commit | None = None
    branch: str | None = None
    dirty: bool | None = None
    untracked_because: str | None = None
    """Why the job is ad hoc. None if its results belong in the tracked history."""
    merge_base: Commit | None = None
    """For an ad hoc job, the latest commit that it shares with the tracked branch."""
    codebase: Codebase | None = None
    """For a git source, the commits that identify the repository."""
    tags: TagTargets = field(default_factory=dict)
    """The tags of the whole repository, since a commit is often tagged after its job."""

    @property
    def purpose(self) -> Purpose:
        return "ad hoc" if self.untracked_because else "tracked"


def home_of(sources: Sequence[str], spec_file: Path | None, folders: Sequence[str] = ()) -> Path:
    """Returns the folder whose git repository describes a job. Its commands run in `folders`."""
    files = [source for source in sources if not source.startswith(builtin_suites.PREFIX)]
    if files:
        return Path(files[0]).parent
    if folders:
        return Path(folders[0])
    return spec_file.absolute().parent if spec_file else Path.cwd()


def discover(
    folder: Path, commit: str | None, branch: str | None, tracked: str | None
) -> Provenance:
    """Reads a checkout. `commit` and `branch` override it, since a CI checkout is often wrong."""
    for flag, value in (("--commit", commit), ("--branch", branch)):
        if value is not None:
            with error_prefix(f"{flag}: "):
                git.checked_name(value)
    if (head := read_commit(folder, "HEAD")) is None:
        reason = off_branch(branch, [tracked] if tracked else USUAL_BRANCHES) if branch else None
        return Provenance(Commit(commit) if commit else None, branch, None, reason)
    measured = (read_named_commit(folder, commit) or Commit(commit)) if commit else head
    branch = branch or git.current_branch(folder)
    names = [tracked] if tracked else default_branches(folder)
    is_clean = git.query(folder, "status", "--porcelain", "--untracked-files=no") == ""
    provenance = _of_clean_commit(folder, measured, branch, names)
    if is_clean:
        return provenance
    base = provenance.merge_base if provenance.untracked_because else measured
    return replace(
        provenance,
        dirty=True,
        untracked_because="tracked files are modified",
        merge_base=base if measured.committed_at else None,
    )


def repository_of(folder: Path, root: str | None, *, shares_disk: bool) -> dict[str, str] | None:
    """Returns a `Repository`, as JSON: where workers can fetch other commits of `folder`.

    `root` is the folder that the job's paths are relative to. `shares_disk` means that the workers
    are on this machine and can read the repository directly. Other workers must fetch from
    `origin`.
    """
    if not (top := git.top_of(folder)):
        return None
    try:
        url = git.checked_url(
            str(top) if shares_disk else git.query(top, "remote", "get-url", "origin") or ""
        )
    except BadInput:
        return None
    directory = os.path.relpath(Path.cwd(), top) if Path.cwd().is_relative_to(top) else "."
    repository = {"git": url, "root": os.path.relpath(root or top, top), "directory": directory}
    return repository if all(map(str.isprintable, repository.values())) else None


def of_commit(
    folder: Path, commit: Commit, branch: str | None, tracked: Sequence[str]
) -> Provenance:
    """Returns the provenance of a commit in the mirror of a git source."""
    provenance = _of_clean_commit(folder, commit, branch, tracked)
    return replace(provenance, codebase=of_repository(folder, commit.sha))


def _of_clean_commit(
    folder: Path, commit: Commit, branch: str | None, tracked: Sequence[str]
) -> Provenance:
    """Without a `branch`, the commit counts as being on a tracked branch that contains it."""
    branch = branch or next((name for name in tracked if _contains(folder, name, commit.sha)), None)
    reason = off_branch(branch, tracked)
    base = _merge_base(folder, commit.sha, tracked) if reason else None
    return Provenance(commit, branch, False, reason, base, tags=read_tags(folder, commit))


def off_branch(branch: str | None, tracked: Sequence[str]) -> str | None:
    """Returns why results on `branch` are not tracked, or None if they are."""
    if branch in tracked:
        return None
    if branch:
        return f"it is on {branch}, not on {tracked[0]}"
    return f"it is not on {tracked[0]}"


def default_branches(folder: Path) -> list[str]:
    """Returns the repository's default branch, or the usual names if it is not known."""
    if remote := git.query(folder, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD"):
        return [remote.removeprefix("refs/remotes/origin/")]
    listed = git.query(
        folder, "for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes/origin"
    )
    names = {re.sub("^refs/(heads|remotes/origin)/", "", ref) for ref in (listed or "").split()}
    if usual := [name for name in USUAL_BRANCHES if name in names]:
        return usual[:1]
    # A repository's only branch is its default, unless it has a remote: then it may be a clone of
    # one feature branch.
    if len(names) == 1 and not git.query(folder, "remote"):
        return list(names)
    return list(USUAL_BRANCHES)


def _merge_base(folder: Path, sha: str, tracked: Sequence[str]) -> Commit | None:
    """Returns the later of the commit's merge bases with the local branch and with origin's.

    Returns None if git cannot tell.
    """
    refs = [
        ref
        for branch in tracked
        for ref in _refs_of(branch)
        if git.query(folder, "rev-parse", "--verify", "--quiet", ref)
    ]
    # In a shallow clone, one ref's merge base may be cut off, and it could be the later one.
    if git.is_shallow(folder) and not all(git.query(folder, "merge-base", sha, r) for r in refs):
        return None
    base = git.query(folder, "merge-base", sha, *refs) if refs else None
    return read_commit(folder, base) if base else None


def _refs_of(branch: str) -> tuple[str, str]:
    return f"refs/heads/{branch}", f"refs/remotes/origin/{branch}"


def _contains(folder: Path, branch: str, sha: str) -> bool:
    refs = _refs_of(branch)
    return any(
        git.query(folder, "merge-base", "--is-ancestor", sha, ref) is not None for ref in refs
    )
