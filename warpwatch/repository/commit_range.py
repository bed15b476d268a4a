"""Lists the commits of a range such as `v1.0..main`, with their tags."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from warpwatch.model.errors import BadInput

from . import git


@dataclass(frozen=True)
class TaggedCommit:
    """One commit on the line of first parents that leads to the end of a range."""

    sha: str
    subject: str
    author: str
    tags: list[str]
    """Its own tags, and those of side branches that leave the line at this commit."""


def list_range(folder: Path, first: str, last: str) -> list[TaggedCommit]:
    """Returns the first-parent commits from the hash `first` to `last`, with both, oldest first.

    If `first` is on a side branch, the list starts where that branch leaves the line.
    """
    if git.query(folder, "merge-base", "--is-ancestor", last, first) is not None:
        if first == last:
            raise BadInput(f"both ends are the commit {first[:10]}.")
        raise BadInput(f"{last[:10]} comes before {first[:10]}. Put the older commit first.")
    later = git.query(folder, "rev-list", "--first-parent", "--parents", f"{first}..{last}", "--")
    _oldest, *parents = (later or "").rpartition("\n")[2].split()
    if not parents:
        raise BadInput(f"the first parents of {last[:10]} share no commit with {first[:10]}.")
    commits = git.first_parents(folder, parents[0], last)
    tags = _tags_by_index(folder, {commit.sha: index for index, commit in enumerate(commits)})
    return [TaggedCommit(c.sha, c.subject, c.author, tags[i]) for i, c in enumerate(commits)]


def _tags_by_index(folder: Path, indices: Mapping[str, int]) -> dict[int, list[str]]:
    """Gives each tag to the latest commit of the line that it contains.

    A side branch at either end of the line lies outside the range, so its tags are left out.
    """
    start, *_, end = indices
    fields = "--format=%(refname:lstrip=2) %(objectname) %(*objectname)"
    listed, later = (
        (git.query(folder, "for-each-ref", fields, "--contains", sha, "refs/tags") or "")
        for sha in (start, end)
    )
    after_the_end = {line.split()[0] for line in later.splitlines()}
    tags: dict[int, list[str]] = defaultdict(list)
    for name, *_, sha in map(str.split, listed.splitlines()):
        if sha in indices:
            tags[indices[sha]].append(name)
        elif name not in after_the_end:
            ancestors = (git.query(folder, "rev-list", f"{start}..{sha}", "--") or "").split()
            if index := max((indices.get(ancestor, 0) for ancestor in ancestors), default=0):
                tags[index].append(name)
    return tags
