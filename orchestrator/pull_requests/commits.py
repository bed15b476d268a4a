"""Chooses the two commits that show what a pull request changes."""

from pathlib import Path

from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch.repository import git

from .api_client import ApiError, with_retries
from .code_host import CodeHost


def commits_to_compare(host: CodeHost, folder: Path) -> tuple[str, str]:
    """Returns A and B. B is the commit that is checked out in `folder`, and A is its merge base.

    The clone need not have A, because the workers fetch what a shallow clone lacks.
    """
    head = host.head
    if not (checkout := git.read_commit(folder, "HEAD")):
        raise BadInput(f"{folder} is not a git checkout. Check out the pull request, or give A B.")
    if checkout.sha == head:
        return _merge_base(host), head
    if target := host.merged_into(checkout.sha, _parents_of(folder, checkout.sha)):
        return target, checkout.sha
    # For example, `pull_request_target` checks out the target branch, which would always pass.
    raise BadInput(
        f"the checkout is at {checkout.sha[:10]}, which is neither the pull request's commit, "
        f"{head[:10]}, nor a merge of it. Check out the pull request, or give A B."
    )


def _merge_base(host: CodeHost) -> str:
    try:
        return with_retries(host.merge_base)()
    except ApiError as error:
        cause = str(error).rstrip(".")
    except (LookupError, TypeError):
        cause = "the API's answer does not have the expected fields"
    raise NoVerdict(f"cannot find the merge base: {cause}. To do without the API, give A B.")


def _parents_of(folder: Path, sha: str) -> list[str]:
    """Reads the commit's own header, because a shallow clone hides its oldest commits' parents."""
    header = (git.query(folder, "cat-file", "commit", sha) or "").partition("\n\n")[0]
    return [line.split()[1] for line in header.split("\n") if line.startswith("parent ")]
