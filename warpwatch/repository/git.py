"""Reads a local git repository, and checks URLs and names before they are passed to git."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from warpwatch.model.errors import BadInput

from .web_links import pages_of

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
_NAME = re.compile(r"[^\s-]\S{0,199}")
_MAX_RANGE = 20_000  # In commits.
MAX_ANCESTORS = 50
_CLOCK_SKEW_SECONDS = 24 * 3600
_MAX_SUBJECT, _MAX_AUTHOR = 200, 100  # In characters.
_SUBMODULE_MODE = "160000"
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_OWNED_BY_ANOTHER = re.compile(r"dubious ownership in repository at '(.*)'$", re.MULTILINE)
# What `git rev-parse --local-env-vars` lists, and two more that a receive hook has. That list also
# has GIT_CONFIG_PARAMETERS and GIT_CONFIG_COUNT, which stay: CI systems pass credentials in them.
_REPOSITORY_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_CONFIG",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_INTERNAL_SUPER_PREFIX",
        "GIT_NAMESPACE",
        "GIT_NO_REPLACE_OBJECTS",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_QUARANTINE_PATH",
        "GIT_REPLACE_REF_BASE",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)
_READ_ONLY = {
    "GIT_OPTIONAL_LOCKS": "0",
    # A partial clone would download and store any object that it is asked about. Older versions of
    # git ignore the first variable, and are stopped by the second.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    "LC_ALL": "C",
}


@dataclass(frozen=True)
class Commit:
    """A commit, with the facts that place it in a history."""

    sha: str
    committed_at: datetime | None = None
    """None if the user named the commit and no repository contains it."""
    depth: int = 0
    """The number of ancestors plus one, or 0 if that is unknown, as in a shallow clone.

    This orders commits made within one second.
    """
    subject: str = ""
    ordered_at: datetime | None = None
    """The latest date of the commit and its ancestors. History is sorted by this, then `depth`.

    A commit's own date may be earlier than its parent's, after a rebase or from a wrong clock.
    """
    ancestors: tuple[str, ...] = ()
    """The hashes of the nearest ancestors. Even a shallow clone knows the parents."""


@dataclass(frozen=True)
class RangeCommit:
    """One commit in the range that a bisection searches."""

    sha: str
    parents: list[str]
    author: str
    subject: str
    url: str | None = None
    pull_request_url: str | None = None


def checked_url(url: str) -> str:
    """Returns a valid git URL. The error never shows the URL, which may contain a password."""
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


def is_name(name: str) -> bool:
    """True for a valid name of a branch, tag or commit, which git cannot mistake for an option."""
    return _NAME.fullmatch(name) is not None and name.isprintable()


def checked_name(name: str) -> str:
    if not is_name(name):
        raise BadInput(f'"{name}" is not a name that git would use.')
    return name


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("***@", text)


def without_repository_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Returns `environ` without the variables that point git at one repository.

    git sets them for its hooks. With them, git works on that repository in any folder.
    """
    return {name: value for name, value in environ.items() if name not in _REPOSITORY_VARIABLES}


def with_settings(
    environ: Mapping[str, str], settings: Iterable[tuple[str, str]]
) -> dict[str, str]:
    """Returns `environ` with more git settings. Unlike `git -c`, other users cannot see them."""
    extended = dict(environ)
    for index, (key, value) in enumerate(settings, int(extended.get("GIT_CONFIG_COUNT") or 0)):
        extended |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        extended["GIT_CONFIG_COUNT"] = str(index + 1)
    return extended


def with_safe_directory(environ: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Returns `environ` in which git accepts `folder`, whoever owns it.

    Use it for the submodules of a trusted repository. git does not check their owners either.
    """
    return with_settings(environ, [("safe.directory", os.path.realpath(folder))])


def submodule_commits(top: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """The commit that the index records for each submodule, by path."""
    entries = (query(top, "ls-files", "-z", "--stage", environ=environ) or "").split("\0")
    # Each entry is "MODE SHA STAGE<tab>PATH".
    links = (entry.split("\t", 1) for entry in entries if entry.startswith(_SUBMODULE_MODE))
    return {path: facts.split()[1] for facts, path in links}


def current_branch(folder: Path) -> str | None:
    # With --short, git would print `heads/main` if a tag is named `main` too.
    ref = query(folder, "symbolic-ref", "--quiet", "HEAD")
    return ref and ref.removeprefix("refs/heads/")


def is_shallow(folder: Path) -> bool:
    return query(folder, "rev-parse", "--is-shallow-repository") == "true"


def read_commit(folder: Path, name: str) -> Commit | None:
    sha = query(folder, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
    if not (sha and sha.isalnum()):  # `^main` is verified too, and names no commit.
        return None
    shown = query(folder, "log", "-1", "--no-show-signature", "--format=%ct %s", sha, "--")
    seconds, _, subject = (shown or "0").partition(" ")
    listed = query(folder, "rev-list", "--timestamp", sha, "--") or ""
    dates = [int(line.partition(" ")[0]) for line in listed.splitlines()]
    # A date in the future is wrong, and would keep all later commits after everything else.
    now = int(datetime.now(UTC).timestamp())
    latest = max((date for date in dates if date <= now + _CLOCK_SKEW_SECONDS), default=now)
    return Commit(
        sha,
        datetime.fromtimestamp(int(seconds), UTC),
        0 if is_shallow(folder) else len(dates),
        subject.strip()[:_MAX_SUBJECT],
        datetime.fromtimestamp(latest, UTC),
        _nearest_ancestors(folder, sha),
    )


def _nearest_ancestors(folder: Path, sha: str) -> tuple[str, ...]:
    # The raw format shows a commit's parents even where a shallow clone has cut them off.
    options = ("--no-show-signature", "--format=raw", f"-{MAX_ANCESTORS}")
    parents = re.findall(
        "^parent ([0-9a-f]+)$", query(folder, "log", *options, sha, "--") or "", re.M
    )
    return tuple(dict.fromkeys(parents))[:MAX_ANCESTORS]


def top_of(folder: Path) -> Path | None:
    """Returns the top folder of the repository, without resolving symbolic links."""
    up = query(folder, "rev-parse", "--show-cdup")
    return None if up is None else Path(os.path.normpath(folder / up))


def first_parents(folder: Path, good: str, bad: str, page: str | None = None) -> list[RangeCommit]:
    """Returns the commits from `good` to `bad`, both included. A merge counts as one commit.

    With `page`, the repository's web page, each commit has links to its own pages.
    """
    if good == bad:
        raise BadInput(f"the good commit and the bad one are both {good[:10]}.")
    if query(folder, "merge-base", "--is-ancestor", good, bad) is None:
        raise BadInput(
            f"the good commit, {good[:10]}, is not an ancestor of the bad one, {bad[:10]}. "
            "Are they the wrong way round? If they are on two branches, "
            "take their merge base as good."
        )
    # A NUL ends each field, and each commit. No field can contain one.
    log = ("log", "--no-show-signature", "-z", "--format=%H%x00%P%x00%an%x00%s%x00%b")
    later = query(folder, *log, "--first-parent", f"-{_MAX_RANGE + 1}", f"{good}..{bad}", "--")
    fields = ((later or "") + (query(folder, *log, "-1", good, "--") or "")).split("\0")[:-1]
    rows = [fields[start : start + 5] for start in range(0, len(fields), 5)]
    if len(rows) > _MAX_RANGE + 1:
        raise BadInput(f"there are over {_MAX_RANGE:,} commits between them. Narrow the range.")
    return [
        RangeCommit(
            *(sha, parents.split(), author[:_MAX_AUTHOR], subject[:_MAX_SUBJECT]),
            *(pages_of(page, sha, subject, body) if page else (None, None)),
        )
        for sha, parents, author, subject, body in reversed(rows)
    ]


def query(folder: Path, *arguments: str, environ: Mapping[str, str] = os.environ) -> str | None:
    """Runs git and returns its output, or None if it failed or is not installed. Never fetches."""
    try:
        process = subprocess.run(
            ["git", "-C", folder, *arguments],
            env=without_repository_variables(environ) | _READ_ONLY,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except FileNotFoundError:
        return None
    if refused := _OWNED_BY_ANOTHER.search(process.stderr):
        raise BadInput(
            f"git will not read the repository {refused[1]}, because another user owns it. If you "
            f"trust that user, run `git config --global --add safe.directory "
            f"{shlex.quote(refused[1])}` as the user that runs warpwatch."
        )
    return process.stdout.strip() if process.returncode == 0 else None
