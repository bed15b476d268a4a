"""Derives the web pages of a commit and of its pull request, from a remote's URL and the message.

No server is asked. A message can choose only the number of a pull request, never a host or a path.
"""

import re

from warpwatch.model.web_links import is_safe_link

_HTTP = re.compile(r"(?P<site>https?://)(?:[^/]*@)?(?P<host>[^/]+)/(?P<path>.+)")
_SSH = re.compile(
    r"(?:ssh|git)://(?:[^/]*@)?(?P<host>[^/:]+)(?::\d+)?/(?P<path>.+)"
    r"|(?:[^/]*@)?(?P<scp_host>[^/:]+):(?!//)/?(?P<scp_path>.+)"
)
# These hosts serve only SSH, on port 443.
_WEB_HOSTS = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}
_NUMBER = r"(?P<number>[1-9][0-9]{0,8})"
_GITHUB_MERGE = re.compile(rf"Merge pull request #{_NUMBER} from .*")
_GITHUB_SQUASH = re.compile(rf".* \(#{_NUMBER}\)")
_GITLAB_MERGE = re.compile(rf"^See merge request (?P<project>\S*)!{_NUMBER}$", re.MULTILINE)
_BITBUCKET_MERGE = re.compile(rf"Merged in .* \(pull request #{_NUMBER}\)")


def repository_page(remote: str) -> str | None:
    """Returns the page of the repository at a git URL, without credentials. None for a path."""
    if match := _HTTP.fullmatch(remote):
        site, path = match["site"] + match["host"], match["path"]
    elif match := _SSH.fullmatch(remote):
        host, path = match["host"] or match["scp_host"], match["path"] or match["scp_path"]
        if "." not in host:  # It is probably an alias in the user's SSH settings.
            return None
        site = f"https://{_WEB_HOSTS.get(host, host)}"
    else:
        return None
    page = f"{site}/{path.strip('/').removesuffix('.git')}"
    return page if is_safe_link(page) else None


def pages_of(repository: str, sha: str, subject: str, body: str) -> tuple[str, str | None]:
    """Returns the commit's page, and its pull request's if the message names one."""
    host = repository.split("/")[2].lower()
    merge_request = _GITLAB_MERGE.search(body)
    # A fork or a mirror also has the commits that were merged in the original project.
    if merge_request and _is_in_project(repository, merge_request["project"]):
        number = merge_request["number"]
        return f"{repository}/-/commit/{sha}", f"{repository}/-/merge_requests/{number}"
    if "gitlab" in host:  # There, "(#12)" names an issue.
        return f"{repository}/-/commit/{sha}", None
    if host == "bitbucket.org":
        match = _BITBUCKET_MERGE.fullmatch(subject)
        page = f"{repository}/pull-requests/{match['number']}" if match else None
        return f"{repository}/commits/{sha}", page
    match = _GITHUB_MERGE.fullmatch(subject) or _GITHUB_SQUASH.fullmatch(subject)
    return f"{repository}/commit/{sha}", f"{repository}/pull/{match['number']}" if match else None


def _is_in_project(repository: str, project: str) -> bool:
    return not project or repository.lower().endswith(f"/{project.lower()}")
