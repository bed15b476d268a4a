"""Which commit a job measures, and whether its results belong in the tracked history."""

import os
import re
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from warpwatch import suites
from warpwatch.errors import BadInput
from warpwatch_orchestrator.spec.request import Request

Purpose = Literal["tracked", "ad hoc", "confirmation", "bisect"]

_USUAL_BRANCHES = ("main", "master")


@dataclass(frozen=True)
class Commit:
    sha: str
    committed_at: datetime | None = None
    """None where it was given by name and no repository has it."""
    depth: int = 0
    """Its ancestors, counted. This orders commits made within one second."""
    subject: str = ""


@dataclass(frozen=True)
class Provenance:
    commit: Commit | None = None
    branch: str | None = None
    dirty: bool | None = None
    untracked_because: str | None = None

    @property
    def purpose(self) -> Purpose:
        return "ad hoc" if self.untracked_because else "tracked"


def home_of(request: Request) -> Path:
    """The folder whose repository a job is about."""
    files = [t.source for t in request.targets if not t.source.startswith(suites.PREFIX)]
    return Path(files[0]).parent if files else (request.spec_file or Path("-")).absolute().parent


def discover(
    folder: Path, commit: str | None, branch: str | None, tracked: str | None
) -> Provenance:
    """`commit` and `branch` replace what the checkout says, which in CI is often wrong."""
    for flag, value in (("--commit", commit), ("--branch", branch)):
        if value is not None and not (
            re.fullmatch(r"[^\s-]\S{0,199}", value) and value.isprintable()
        ):
            raise BadInput(f'{flag}: "{value}" is not a name that git would use.')
    if (head := _read_commit(folder, "HEAD")) is None:
        reason = _off_branch(branch, [tracked] if tracked else _USUAL_BRANCHES) if branch else None
        return Provenance(Commit(commit) if commit else None, branch, None, reason)
    measured = (_read_commit(folder, commit) or Commit(commit)) if commit else head
    branch = branch or _git(folder, "symbolic-ref", "--quiet", "--short", "HEAD")
    names = [tracked] if tracked else _default_branches(folder)
    if branch is None:
        branch = next((name for name in names if _contains(folder, name, measured.sha)), None)
    dirty = _git(folder, "status", "--porcelain", "--untracked-files=no") != ""
    reason = "tracked files are modified" if dirty else _off_branch(branch, names)
    return Provenance(measured, branch, dirty, reason)


def _off_branch(branch: str | None, tracked: list[str] | tuple[str, ...]) -> str | None:
    if branch in tracked:
        return None
    return f"it is {f'on {branch}, ' if branch else ''}not on {tracked[0]}"


def _default_branches(folder: Path) -> list[str]:
    if remote := _git(folder, "symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD"):
        return [remote.removeprefix("origin/")]
    listed = _git(
        folder, "for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes/origin"
    )
    names = {re.sub("^refs/(heads|remotes/origin)/", "", ref) for ref in (listed or "").split()}
    if usual := [name for name in _USUAL_BRANCHES if name in names]:
        return usual[:1]
    # A clone of one feature branch looks the same, except that it has a remote.
    return list(names) if len(names) == 1 and not _git(folder, "remote") else list(_USUAL_BRANCHES)


def _contains(folder: Path, branch: str, sha: str) -> bool:
    refs = (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}")
    return any(_git(folder, "merge-base", "--is-ancestor", sha, ref) is not None for ref in refs)


def _read_commit(folder: Path, name: str) -> Commit | None:
    shown = _git(
        folder, "log", "-1", "--no-show-signature", "--format=%H %ct %s", f"{name}^{{commit}}", "--"
    )
    if not shown:
        return None
    sha, seconds, subject = f"{shown} ".split(" ", 2)
    depth = int(_git(folder, "rev-list", "--count", sha, "--") or 0)
    return Commit(sha, datetime.fromtimestamp(int(seconds), UTC), depth, subject.strip()[:200])


def _git(folder: Path, *arguments: str) -> str | None:
    """Its output, or None if it failed or git is not installed."""
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments],
            env=os.environ | {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except FileNotFoundError:
        return None
    if "dubious ownership" in done.stderr:
        raise BadInput(
            f"{folder}: git will not read this repository, because another user owns it, so its "
            "commit is unknown. Allow it with `git config --global --add safe.directory PATH`."
        )
    return done.stdout.strip() if done.returncode == 0 else None
