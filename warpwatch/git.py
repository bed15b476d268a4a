"""Reading a local repository, and checking what may be handed to git."""

import os
import re
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from warpwatch.errors import BadInput

_HOST = r"(?:[A-Za-z0-9][\w.-]*|\[[0-9a-fA-F:]+\])"
_USER = r"(?:\w[\w.-]*@)?"
_PATH = r"[^\s?#]"
_URL = re.compile(
    rf"(?:https?|git)://{_HOST}(?::\d+)?/{_PATH}*"
    rf"|ssh://{_USER}{_HOST}(?::\d+)?/{_PATH}*"
    rf"|{_USER}{_HOST}:(?![-:]|//){_PATH}+"
    r"|(?:file://)?/.*",
    re.ASCII,
)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


@dataclass(frozen=True)
class Commit:
    sha: str
    committed_at: datetime | None = None
    """None where it was given by name and no repository has it."""
    depth: int = 0
    """Its ancestors, counted. This orders commits made within one second."""
    subject: str = ""


def checked_url(url: str) -> str:
    """The complaint never repeats the URL, which may hold a password."""
    if _URL.fullmatch(url) and url.isprintable():
        return url
    if _CREDENTIALS.search(url) or "?" in url:
        raise BadInput(
            "a URL may not hold credentials or a query. Give each node an SSH key or a git "
            "credential helper instead."
        )
    raise BadInput(
        "not a git URL. Use https://HOST/PATH, ssh://HOST/PATH, USER@HOST:PATH or an absolute path."
    )


def checked_name(name: str) -> str:
    """Of a branch, tag or commit. It cannot be read as an option."""
    if not (re.fullmatch(r"[^\s-]\S{0,199}", name) and name.isprintable()):
        raise BadInput(f'"{name}" is not a name that git would use.')
    return name


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("***@", text)


def read_commit(folder: Path, name: str) -> Commit | None:
    sha = ask(folder, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
    if not (sha and sha.isalnum()):  # `^main` is verified too, and names no commit.
        return None
    shown = ask(folder, "log", "-1", "--no-show-signature", "--format=%ct %s", sha, "--")
    seconds, subject = f"{shown or 0} ".split(" ", 1)
    depth = int(ask(folder, "rev-list", "--count", sha, "--") or 0)
    return Commit(sha, datetime.fromtimestamp(int(seconds), UTC), depth, subject.strip()[:200])


def ask(folder: Path, *arguments: str) -> str | None:
    """git's output, or None if it failed or is not installed."""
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
