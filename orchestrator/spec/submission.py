"""A `Submission` is a spec as a server receives it: with its files and their git commit."""

import math
import posixpath
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import AwareDatetime, Field

from warpwatch.model import builtin_suites
from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.model.json_values import Json, canonical_json
from warpwatch.repository.git import MAX_ANCESTORS, Commit
from warpwatch.specs import documents, targets, uploads
from warpwatch.specs.entries import is_builtin, path_of
from warpwatch.specs.provenance import USUAL_BRANCHES, Provenance, off_branch
from warpwatch_orchestrator.spec.codebase import CodebaseSpec
from warpwatch_orchestrator.spec.fields import GitName, GitTags, GitUrl, Strict, Text
from warpwatch_orchestrator.spec.schema import Spec
from warpwatch_workers.workspaces.workspaces import Code, Upload

MAX_CELLS = 1_000_000

Priority = Literal["low", "normal", "high"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)


class Binary(Strict):
    """The contents of an uploaded file that is executable or is not ASCII text."""

    base64: str
    executable: bool = False


class Repository(Strict):
    """The git repository from which workers can fetch other commits of a job's uploaded files."""

    git: GitUrl
    root: Text = "."
    """The folder in the repository that the job's paths are relative to."""
    directory: Text = "."
    """The job's working directory, relative to the top of the repository."""
    lendable: list[Text] = Field(default=[])
    """The uploaded files that may be added to a checkout that lacks them."""

    def locate(self, source: str) -> str | None:
        """Returns the path of a job's file in the repository, or None if the file is outside it."""
        if source.startswith(builtin_suites.PREFIX):
            return source
        path = posixpath.normpath(posixpath.join(self.root, source))
        if posixpath.isabs(path):  # A local job has absolute paths.
            path = posixpath.relpath(path, self.git)
        return path if uploads.is_inside(path) else None


_CommitTime = Annotated[
    AwareDatetime, Field(ge=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC))
]


class _CommitFields(Strict):
    """The JSON form of a `git.Commit`, which describes the fields."""

    commit: GitName | None = None
    committed_at: _CommitTime | None = None
    depth: Annotated[int, Field(ge=0, lt=2**31)] = 0
    subject: Annotated[str, Field(max_length=200)] = ""
    ordered_at: _CommitTime | None = None
    ancestors: Annotated[list[GitName], Field(max_length=MAX_ANCESTORS)] = Field(default=[])

    def to_commit(self) -> Commit | None:
        if not self.commit:
            return None
        ancestry = (self.ordered_at, tuple(self.ancestors))
        return Commit(self.commit, self.committed_at, self.depth, self.subject, *ancestry)


class MergeBase(_CommitFields):
    """The latest commit that a checkout shares with the tracked branch."""

    commit: GitName
    committed_at: _CommitTime


class LocalCommit(_CommitFields):
    """The state of the git checkout that uploaded files came from."""

    branch: GitName | None = None
    dirty: bool | None = None
    untracked_because: Text | None = None
    merge_base: MergeBase | None = None
    repository: Repository | None = None


class Submission(Spec):
    """A spec with its files. `benchmarks` are built-in suites, or paths in `files` or `source`."""

    files: dict[str, str | Binary] = Field(default={})
    directory: Text = "."
    """The working directory that benchmarks see."""
    checkout: LocalCommit | None = None
    priority: Priority | None = None
    codebase: CodebaseSpec | None = Field(default=None, exclude=True)
    """Chooses the project if none is named. It is neither stored nor included in a digest."""
    git_tags: GitTags = Field(default={}, exclude=True)
    """The hash of each tag's commit in `checkout`'s repository. They are stored with the project,
    and not with the request, so that a re-run or a schedule cannot move a tag back."""

    @property
    def spec(self) -> Spec:
        """The submission without the fields that this class adds."""
        values = {name: getattr(self, name) for name in Spec.model_fields}
        return Spec.model_construct(self.model_fields_set & values.keys(), **values)

    @property
    def provenance(self) -> Provenance:
        """The commit in `checkout`, and whether its results belong in the tracked history."""
        checkout = self.checkout or LocalCommit()
        reason = checkout.untracked_because or (
            "tracked files are modified" if checkout.dirty else None
        )
        tracked = [self.tracked_branch] if self.tracked_branch else None
        # A client that sends `untracked_because`, even as null, has already checked the branch.
        if (
            reason is None
            and "untracked_because" not in checkout.model_fields_set
            and checkout.branch
        ):
            reason = off_branch(checkout.branch, tracked or USUAL_BRANCHES)
        base = checkout.merge_base.to_commit() if checkout.merge_base and reason else None
        return Provenance(checkout.to_commit(), checkout.branch, checkout.dirty, reason, base)

    def upload(self) -> uploads.Files:
        return dict(self.model_dump(include={"files"})["files"])

    def code_at(self, sha: str | None, files: uploads.Files) -> Code:
        """Returns the code to run: a checkout of `sha` if there is a source, or else `files`."""
        return self.source.at(sha, files) if self.source and sha else Upload(files)

    def without_files(self) -> Json:
        """Returns the JSON that is stored for the dispatcher. The files are stored separately."""
        return self.model_dump(mode="json", exclude={"files"}, exclude_unset=True)

    def check(self, *, with_fill_ins: bool = False) -> None:
        """Raises `BadInput` for a submission that is certain to fail on a worker.

        `with_fill_ins` allows `files` beside a `source`. They are added to commits that lack them.
        """
        if len(canonical_json(self.without_files())) > documents.MAX_BYTES:
            raise BadInput(f"a spec may have {documents.MAX_BYTES // 1024} KiB, besides its files.")
        if math.prod(map(len, self.axes.values())) > MAX_CELLS:
            raise BadInput(f"axes: their values multiply to more than {MAX_CELLS:,} cells.")
        is_mixed = not with_fill_ins and (self.files or self.directory != ".")
        if self.source and (self.checkout or is_mixed):
            raise BadInput("source: a job's code comes from git or from this machine, not both.")
        uploads.check(self.upload())
        check_relative(self)
        if self.source:
            if self.directory != "." and not uploads.is_inside(self.directory):
                raise BadInput(f'directory: "{self.directory}" is not a path inside the source.')
            return
        folders = uploads.folders_of(self.files)
        if self.directory not in folders:
            raise BadInput(f'directory: no file was sent in "{self.directory}".')
        for index, entry in enumerate(self.entries):
            path = posixpath.normpath(path_of(entry))
            was_sent = path in self.files or (self.files and path in folders)
            if not was_sent and not is_builtin(entry):
                raise BadInput(
                    f'benchmarks[{index}]: "{path}" is not among the job\'s `files`. Send it, name '
                    "a git `source`, or use `warpwatch submit`."
                )


def check_relative(spec: Spec) -> None:
    """Refuses paths that leave the job's code, for a spec whose paths a node will resolve."""
    for name, command in spec.commands.items():
        if (path := posixpath.normpath(command.directory)) != "." and not uploads.is_inside(path):
            raise BadInput(f'commands.{name}.directory: "{path}" is not inside the job\'s code.')
    for index, entry in enumerate(spec.entries):
        path = posixpath.normpath(text := path_of(entry))
        with error_prefix(f"benchmarks[{index}]: "):
            if is_builtin(entry):
                targets.resolve(entry, Path())
            elif path != "." and (text.startswith("~") or not uploads.is_inside(path)):
                raise BadInput(f'"{text}" is not a relative path inside the job\'s code.')
