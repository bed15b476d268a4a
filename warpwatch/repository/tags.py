"""Reads a repository's tags, and the commit that a user names by a tag or otherwise."""

import re
import sys
from collections import defaultdict
from pathlib import Path

from warpwatch.model.errors import BadInput, did_you_mean
from warpwatch.model.labels import TAG_PREFIX

from . import git

MAX_TAGS = 5000

TagTargets = dict[str, str]
"""The hash of each tag's commit, by the tag's name."""

_MIN_HASH_LENGTH = 6
_HASH = re.compile("[0-9a-fA-F]+")
_NUMBER = re.compile("[0-9a-f]{7,}|[0-9]+")


def read_tags(folder: Path, near: git.Commit | None = None) -> TagTargets:
    """Returns up to `MAX_TAGS` of the repository's lightweight and annotated tags.

    If there are more, those of the commit `near` and of its nearest ancestors are preferred.
    """
    # Unlike `for-each-ref`, this follows a tag of a tag, and need not parse any commit.
    listed = git.query(folder, "show-ref", "--tags", "--dereference") or ""
    targets = {}
    for line in filter(None, listed.split("\n")):
        sha, _, ref = line.partition(" ")
        # An annotated tag has two lines. The second ends in ^{}, and has its commit.
        targets[ref.removeprefix(TAG_PREFIX).removesuffix("^{}")] = sha
    names = list(filter(git.is_name, targets))
    if len(names) > MAX_TAGS:
        nearby = {near.sha, *near.ancestors} if near else set()
        names.sort(key=lambda name: (targets[name] in nearby, len(name), name), reverse=True)
        names = _in_turns(names)[:MAX_TAGS]
    return {name: targets[name] for name in names}


def _in_turns(names: list[str]) -> list[str]:
    """Takes one name of each pattern in turn, so that `ci/N` tags do not push out `vN.N` tags."""
    by_pattern = defaultdict(list)
    for name in names:
        by_pattern[_NUMBER.sub("0", name)].append(name)
    turn = {name: index for group in by_pattern.values() for index, name in enumerate(group)}
    return sorted(names, key=turn.__getitem__)


def read_named_commit(folder: Path, name: str) -> git.Commit | None:
    """Returns the commit that the flag `--commit` names, or None if git does not know it."""
    if commit := git.read_commit(folder, git.checked_name(name)):
        warn_if_ambiguous(folder, name, commit.sha)
    return commit


def require_commit_or_hash(folder: Path, name: str) -> git.Commit | None:
    """Like `read_named_commit`, but in a checkout an unknown name must look like a hash."""
    commit = read_named_commit(folder, name)
    is_hash = _HASH.fullmatch(name) and len(name) >= _MIN_HASH_LENGTH
    if not (commit or is_hash) and git.top_of(folder):
        advice = suggest_tag(folder, name) or "Give a commit's hash, or run `git fetch --tags`."
        raise BadInput(f'this checkout has no "{name}". {advice}')
    return commit


def suggest_tag(folder: Path, name: str) -> str | None:
    return did_you_mean(name.removeprefix(TAG_PREFIX), read_tags(folder))


def warn_if_ambiguous(folder: Path, name: str, sha: str) -> None:
    """Warns if git took `name` as a tag of the commit `sha`, though it names another commit too."""
    if not git.query(folder, "show-ref", "--verify", TAG_PREFIX + name):
        return
    if git.query(folder, "rev-parse", "-q", "--verify", f"refs/heads/{name}") not in (None, sha):
        other = f"a branch. For the branch, write refs/heads/{name}"
    elif _is_start_of_another_hash(folder, name, sha):
        other = "the start of another commit's hash. For that commit, give more of its hash"
    else:
        return
    print(f'warpwatch: "{name}" is taken as a tag, but is also {other}', file=sys.stderr)


def _is_start_of_another_hash(folder: Path, name: str, sha: str) -> bool:
    matches = _HASH.fullmatch(name) and git.query(folder, "rev-parse", f"--disambiguate={name}")
    others = set((matches or "").split()) - {sha}
    return any(git.query(folder, "cat-file", "-t", other) == "commit" for other in others)
