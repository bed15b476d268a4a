"""Posts a comparison: one comment for each gate, which later pushes update, and a commit status."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from warpwatch.model.api.comparison import Comparison
from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch_orchestrator.render import comparison_markdown

from .api_client import ApiError, with_retries
from .code_host import CodeHost, Comment, CommitStatus

_DEFAULT_GATE = "benchmarks"
_MIN_TOKEN_LENGTH = 12  # A shorter value would also match ordinary words.
# Both sites answer 404 to a token that may not see the repository.
_PERMISSION_STATUSES = (401, 403, 404)


@dataclass(frozen=True)
class Posting:
    """What to post."""

    comparison: Comparison | None
    """None if the comparison ended in an error. The previous push's verdict must not stay."""
    gate: str | None
    dashboard_url: str | None
    """The page of the dashboard to link to."""

    @property
    def name(self) -> str:
        """The commit status's name. GitLab refuses a job's name, so it is not just `warpwatch`."""
        return f"warpwatch/{self.gate or _DEFAULT_GATE}"

    @property
    def marker(self) -> str:
        """The comment's first line, which readers do not see."""
        return f"<!-- {self.name} -->"


@dataclass(frozen=True)
class PostingStep:
    """What happened to the comment or to the status."""

    message: str
    has_failed: bool = False


def post(host: CodeHost, posting: Posting) -> Iterator[PostingStep]:
    """Posts the comment and the status. If one fails, the other is still tried.

    Raises `BadInput` if the CI's variables do not say which commit was measured.
    """
    markdown = _markdown(host, posting)
    with suppress(OSError):  # The run's page only repeats the comment.
        host.show_on_run_page(markdown)
    yield _attempt(host, "the comment", lambda: _post_comment(host, posting, markdown))
    yield _attempt(host, "the commit status", lambda: _post_status(host, posting))


def _attempt(host: CodeHost, subject: str, action: Callable[[], str]) -> PostingStep:
    try:
        return PostingStep(action())
    except (BadInput, NoVerdict) as error:
        cause = str(error)
        if isinstance(error, ApiError) and error.status in _PERMISSION_STATUSES:
            cause = f"{cause.rstrip('.')}. {host.permission_advice}"
    except (LookupError, TypeError, ValueError, AttributeError):
        cause = "the API's answer does not have the expected fields."
    return PostingStep(f"{subject} was not posted: {cause}", has_failed=True)


def _markdown(host: CodeHost, posting: Posting) -> str:
    urls = {"Dashboard": posting.dashboard_url, "CI run": host.run_url}
    links = [f"[{label}]({url})" for label, url in urls.items() if url]
    footer = " · ".join([*links, f"Commit {host.head}"])
    if not posting.comparison:
        return comparison_markdown.unfinished_as_markdown(posting.gate, footer)
    markdown = comparison_markdown.as_markdown(
        posting.comparison, everything=True, gate=posting.gate, footer=footer
    )
    # A benchmark that has found the token elsewhere could quote it in the reason for a failure.
    return markdown.replace(host.token, "***") if len(host.token) >= _MIN_TOKEN_LENGTH else markdown


@with_retries
def _post_comment(host: CodeHost, posting: Posting, markdown: str) -> str:
    """Each try looks for the comment again, since a request that failed may have created it."""
    if (number := host.find_pull_request()) is None:
        return f"no comment is needed: {host.head[:10]} is not the head of an open pull request."
    if _is_outdated(host, number):
        return f"the comment is left as it is: pull request {number} has a newer commit."
    body = f"{posting.marker}\n{markdown}"
    if comment := _own_comment(host, number, posting.marker):
        host.update_comment(number, comment, body)
        return f"updated the comment on pull request {number}."
    host.create_comment(number, body)
    return f"commented on pull request {number}."


def _is_outdated(host: CodeHost, number: int) -> bool:
    """True if there was another push. A slow run must not overwrite the comment of a later one."""
    try:
        return host.current_head(number) != host.head
    except ApiError as error:
        if error.status in _PERMISSION_STATUSES:  # A token may be allowed only to comment.
            return False
        raise


def _own_comment(host: CodeHost, number: int, marker: str) -> Comment | None:
    """The marker must come first, because the same bot may quote other people's text."""
    own_name = cache(host.own_name)
    marked = (comment for comment in host.comments(number) if comment.body.startswith(marker))
    return next((comment for comment in marked if comment.author == own_name()), None)


@with_retries
def _post_status(host: CodeHost, posting: Posting) -> str:
    comparison, url = posting.comparison, posting.dashboard_url or host.run_url
    verdict = comparison.verdict if comparison else "no verdict"
    reason = comparison.reason if comparison else comparison_markdown.UNFINISHED
    host.set_status(CommitStatus(posting.name, verdict, f"{verdict.capitalize()}: {reason}", url))
    return f"set the commit status {posting.name} to {verdict}."
