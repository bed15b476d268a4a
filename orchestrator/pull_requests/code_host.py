"""`CodeHost`: what warpwatch needs from GitHub or GitLab, as a CI job sees it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from warpwatch.model.api.alert import Verdict
from warpwatch.model.errors import BadInput

from .ci_variables import CiVariables


@dataclass(frozen=True)
class Comment:
    id: int
    author: str
    body: str


@dataclass(frozen=True)
class CommitStatus:
    name: str
    verdict: Verdict
    description: str
    url: str | None


class CodeHost(ABC):
    """The repository, commit and pull request of a CI job. All come from the job's variables.

    Creating one reads nothing. A member raises `BadInput` if a variable that it needs is missing or
    wrong, and `ApiError` if a request fails.
    """

    CI_VARIABLE: ClassVar[str]
    """The variable that is set in every job of this host's CI."""
    TOKEN_VARIABLES: ClassVar[tuple[str, ...]]

    def __init__(self, variables: CiVariables) -> None:
        self._variables = variables

    @property
    def token(self) -> str:
        """The token, or an empty string if there is none."""
        values = map(self._variables.get, self.TOKEN_VARIABLES)
        return next(filter(None, values), "").strip()

    def _required_token(self, advice: str) -> str:
        if not self.token:
            raise BadInput(f"{self.TOKEN_VARIABLES[0]} is not set. {advice}")
        if not (self.token.isascii() and self.token.isprintable()):
            raise BadInput("the token contains a character that is not printable ASCII.")
        return self.token

    @property
    @abstractmethod
    def head(self) -> str:
        """The commit that was pushed. The job may have checked out a merge of it."""

    @property
    @abstractmethod
    def run_url(self) -> str | None:
        """The page of the CI run that measured."""

    @property
    @abstractmethod
    def permission_advice(self) -> str:
        """A sentence that says what the token must be allowed to do."""

    @abstractmethod
    def merge_base(self) -> str:
        """Returns the commit at which `head` left the branch that it is to be merged into."""

    def merged_into(self, commit: str, parents: Sequence[str]) -> str | None:
        """If `commit` is the CI's merge of `head`, returns the commit that it was merged into."""
        return parents[0] if list(parents[1:]) == [self.head] else None

    @abstractmethod
    def find_pull_request(self) -> int | None:
        """Returns the number of the job's pull request, or None if it has none."""

    @abstractmethod
    def current_head(self, number: int) -> str:
        """Returns the pull request's latest commit."""

    @abstractmethod
    def own_name(self) -> str:
        """Returns the `Comment.author` of the comments that the token writes."""

    @abstractmethod
    def comments(self, number: int) -> Iterator[Comment]:
        """Yields the pull request's comments, oldest first."""

    @abstractmethod
    def create_comment(self, number: int, body: str) -> None: ...

    @abstractmethod
    def update_comment(self, number: int, comment: Comment, body: str) -> None: ...

    @abstractmethod
    def set_status(self, status: CommitStatus) -> None: ...

    def show_on_run_page(self, markdown: str) -> None:  # noqa: B027
        """Adds the text to the CI run's own page, if this host has such a page."""

    def as_warning(self, line: str) -> str:
        """Returns a line for the job's log, in the form that this host shows as a warning."""
        return line
