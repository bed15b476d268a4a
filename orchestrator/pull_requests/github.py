"""GitHub and GitHub Enterprise, from a job of GitHub Actions."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from warpwatch.model.errors import BadInput
from warpwatch_orchestrator.render.comparison_text import one_line

from .api_client import ApiClient, ApiError
from .ci_variables import checked_hash, checked_number
from .code_host import CodeHost, Comment, CommitStatus

_STATES = {"pass": "success", "fail": "failure", "no verdict": "error"}
_MAX_DESCRIPTION_LENGTH = 140
_WORKFLOW_BOT = "github-actions[bot]"


class GitHub(CodeHost):
    """The job's event says which commit and pull request it is about."""

    CI_VARIABLE = "GITHUB_ACTIONS"
    TOKEN_VARIABLES = ("GITHUB_TOKEN", "GH_TOKEN")

    @cached_property
    def head(self) -> str:
        # For these events, GITHUB_SHA is a merge commit or the default branch's latest commit.
        for field in ("pull_request.head.sha", "workflow_run.head_sha"):
            if self._event(field.partition(".")[0]):
                return checked_hash(self._event(field), f"the event's {field}")
        if self._event("issue"):
            raise BadInput("this event names no commit. Run on pull_request, push or workflow_run.")
        return self._variables.commit("GITHUB_SHA")

    @property
    def run_url(self) -> str | None:
        run = self._event("workflow_run.id") or self._variables.get("GITHUB_RUN_ID")
        if not (run and self._variables.get("GITHUB_SERVER_URL")):
            return None
        server, number = self._variables.url("GITHUB_SERVER_URL"), checked_number(run, "the run")
        return f"{server}/{self._repository}/actions/runs/{number}"

    @property
    def permission_advice(self) -> str:
        if self._event("pull_request.head.repo.full_name") not in (None, self._repository):
            return "A fork's token cannot write: use `warpwatch post` in a workflow_run workflow."
        return "The job needs the permissions `pull-requests: write` and `statuses: write`."

    def merge_base(self) -> str:
        if base := self._event("merge_group.base_sha"):
            return checked_hash(base, "the event's merge_group.base_sha")
        target = self._event("pull_request.base.sha")
        if not target and (pull_request := self._pull_request_of_branch):
            target = pull_request["base"]["ref"]
        if not (target := target or self._event("repository.default_branch")):
            raise BadInput("the event names no branch to compare with. Give A and B.")
        path = f"repos/{self._repository}/compare/{quote(target, safe='')}...{self.head}"
        answer = self._api.get(path, per_page=1)
        return checked_hash(answer["merge_base_commit"]["sha"], "the merge base")

    def find_pull_request(self) -> int | None:
        pull_request = self._event("pull_request") or self._pull_request_of_branch
        if not pull_request:
            return None
        return checked_number(pull_request.get("number"), "the pull request's number")

    def current_head(self, number: int) -> str:
        return str(self._api.get(f"repos/{self._repository}/pulls/{number}")["head"]["sha"])

    def own_name(self) -> str:
        try:
            return str(self._api.get("user")["login"])
        except ApiError as error:
            if error.status != 403:
                raise
        # The token is a workflow's or an app's, and only the GraphQL API tells those their name.
        is_enterprise_server = self._variables.url("GITHUB_API_URL").endswith("/api/v3")
        path = "../graphql" if is_enterprise_server else "graphql"
        try:
            answer = self._api.send("POST", path, {"query": "query { viewer { login } }"})
        except ApiError as error:
            if error.status != 404:
                raise
            return _WORKFLOW_BOT  # A proxy may pass on only the REST API.
        if not answer.get("data"):
            raise ApiError("GitHub did not say whose token this is.")
        return str(answer["data"]["viewer"]["login"]).removesuffix("[bot]") + "[bot]"

    def comments(self, number: int) -> Iterator[Comment]:
        for item in self._api.items(f"repos/{self._repository}/issues/{number}/comments"):
            author = item["user"]["login"] if item.get("user") else ""  # None if it was deleted.
            yield Comment(int(item["id"]), author, item.get("body") or "")

    def create_comment(self, number: int, body: str) -> None:
        self._api.send("POST", f"repos/{self._repository}/issues/{number}/comments", {"body": body})

    def update_comment(self, number: int, comment: Comment, body: str) -> None:
        path = f"repos/{self._repository}/issues/comments/{comment.id}"
        self._api.send("PATCH", path, {"body": body})

    def set_status(self, status: CommitStatus) -> None:
        body = {
            "context": status.name,
            "state": _STATES[status.verdict],
            "description": one_line(status.description, _MAX_DESCRIPTION_LENGTH),
            "target_url": status.url,
        }
        self._api.send("POST", f"repos/{self._repository}/statuses/{self.head}", body)

    def show_on_run_page(self, markdown: str) -> None:
        if path := self._variables.get("GITHUB_STEP_SUMMARY"):
            with open(path, "a", encoding="utf-8") as summary:
                summary.write(f"{markdown}\n\n")

    def as_warning(self, line: str) -> str:
        is_in_a_job = self._variables.get(self.CI_VARIABLE)
        return f"::warning::{line.replace('%', '%25')}" if is_in_a_job else line

    @cached_property
    def _pull_request_of_branch(self) -> Any:
        """The open pull request of the branch that was pushed, or that a `workflow_run` ran on.

        A `workflow_run` event lists pull requests too, but never one that comes from a fork.
        """
        if self._event("workflow_run"):
            repository = self._event("workflow_run.head_repository.full_name")
            branch = self._event("workflow_run.head_branch")
        else:
            ref = self._variables.get("GITHUB_REF") or ""
            repository = self._repository
            branch = ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None
        if not (repository and branch):
            return None
        owner = repository.partition("/")[0]
        listed = self._api.items(
            f"repos/{self._repository}/pulls", state="open", head=f"{owner}:{branch}"
        )
        found = [
            item
            for item in listed
            if item["head"]["ref"] == branch
            and (item["head"]["repo"] or {}).get("full_name") == repository
            and item["head"]["sha"] == self.head
        ]
        if len(found) > 1:
            raise BadInput("the branch has several open pull requests, and the event names none.")
        return found[0] if found else None

    @property
    def _repository(self) -> str:
        return self._variables.matching("GITHUB_REPOSITORY", r"[\w-]+/[\w.-]+", "OWNER/NAME")

    @cached_property
    def _api(self) -> ApiClient:
        url = self._variables.url("GITHUB_API_URL")
        token = self._required_token("In the step's `env`, set it to ${{ github.token }}.")
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
        # A self-hosted runner's admin sets this, so that JavaScript actions trust the server.
        return ApiClient(url, headers, token, self._variables.get("NODE_EXTRA_CA_CERTS"))

    def _event(self, field: str) -> Any:
        """Returns a field of the event, such as `pull_request.number`, or None if it is absent."""
        value = self._payload
        for key in field.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    @cached_property
    def _payload(self) -> Any:
        path = self._variables.required("GITHUB_EVENT_PATH")
        try:
            return json.loads(Path(path).read_bytes())
        except (OSError, ValueError) as error:
            raise BadInput(f"GITHUB_EVENT_PATH: cannot read {path}: {error}") from None
