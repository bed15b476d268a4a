"""The git tags of an import: those that its files name, and those of the user's repository."""

from collections.abc import Iterable
from datetime import UTC, datetime

from sqlalchemy import Connection

from warpwatch.model.labels import TAG_PREFIX
from warpwatch.repository import git
from warpwatch.repository.git import Commit
from warpwatch.repository.tags import TagTargets
from warpwatch_orchestrator.formats.rows import Run
from warpwatch_orchestrator.store.projects import tags
from warpwatch_orchestrator.store.projects.shared_rows import project_id
from warpwatch_orchestrator.store.projects.tags import SeenTag


class ImportTags:
    """Collects the tags for one project. Of the runs that name a tag, the latest decides."""

    def __init__(self, of_repository: TagTargets | None = None) -> None:
        self._of_repository = of_repository
        self._seen: dict[str, SeenTag] = {}
        self._commits: set[str] = set()

    def add(self, names: Iterable[str], sha: str, at: datetime) -> None:
        self._commits.add(sha)
        seen = SeenTag(min(at, datetime.now(UTC)), sha)  # A wrong date must not pin a tag.
        for name in filter(git.is_name, names):
            if name != sha.removeprefix(TAG_PREFIX):  # That says nothing about the tag's commit.
                self._seen[name] = max(seen, self._seen.get(name, seen))

    def add_run(self, run: Run) -> None:
        """A CI job that a tag started reports `refs/tags/NAME` as its branch."""
        if run.commit and run.at:
            branch = run.branch or ""
            of_branch = [branch.removeprefix(TAG_PREFIX)] if branch.startswith(TAG_PREFIX) else []
            self.add([*run.tags, *of_branch], run.commit.sha, run.at)

    def store(self, connection: Connection, project: str, *, is_related: bool = False) -> None:
        """`is_related` means that the repository is known to be the project's.

        Otherwise its tags are stored only if one of them is on a commit of the project.
        """
        stored_id, seen = project_id(connection, project), self._seen
        if (current := self._of_repository) and (
            is_related or tags.tags_any_commit(connection, stored_id, current, self._commits)
        ):
            tags.record_tags(connection, stored_id, current)
            seen = {name: tag for name, tag in seen.items() if name not in current}
        # A file may name its commit by another tag.
        named = tags.commits_of_tags(connection, stored_id, (Commit(t.sha) for t in seen.values()))
        shas = {given.sha: commit.sha for given, commit in named.items() if given}
        resolved = {name: SeenTag(at, shas.get(sha, sha)) for name, (at, sha) in seen.items()}
        tags.record_seen_tags(connection, stored_id, resolved)
