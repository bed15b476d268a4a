"""GitLab.com and self-managed GitLab, from a job of GitLab CI."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from warpwatch.model.errors import BadInput
from warpwatch_orchestrator.render.comparison_text import one_line

from .api_client import ApiClient
from .ci_variables import checked_number
from .code_host import CodeHost, Comment, CommitStatus

# GitLab has no state for an error, and its other states do not block a merge or never end.
_STATES = {"pass": "success", "fail": "failed", "no verdict": "failed"}
_MAX_FIELD_LENGTH = 255
_TOKEN_ADVICE = "It must be an access token with the scope `api`, and the role Developer or higher."


class GitLab(CodeHost):
    """A pull request is a merge request here, and a comment is a note."""

    CI_VARIABLE = "GITLAB_CI"
    TOKEN_VARIABLES = ("GITLAB_TOKEN",)

    @property
    def head(self) -> str:
        # The first is set only if the pipeline runs on a merge of the source branch.
        name = "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA"
        return self._variables.commit(name if self._variables.get(name) else "CI_COMMIT_SHA")

    @property
    def run_url(self) -> str | None:
        return self._variables.url("CI_JOB_URL") if self._variables.get("CI_JOB_URL") else None

    @property
    def permission_advice(self) -> str:
        return f"Check GITLAB_TOKEN. {_TOKEN_ADVICE}"

    def merge_base(self) -> str:
        if not self._variables.get("CI_MERGE_REQUEST_DIFF_BASE_SHA"):
            raise BadInput("this is not a merge request pipeline. Run the job in one, or give A B.")
        return self._variables.commit("CI_MERGE_REQUEST_DIFF_BASE_SHA")

    def merged_into(self, commit: str, parents: Sequence[str]) -> str | None:
        # A merge train may squash or rebase the source branch, and then `head` is not a parent.
        target = "CI_MERGE_REQUEST_TARGET_BRANCH_SHA"
        if commit == self._variables.get("CI_COMMIT_SHA") and self._variables.get(target):
            return parents[0] if len(parents) > 1 else self._variables.commit(target)
        return super().merged_into(commit, parents)

    def find_pull_request(self) -> int | None:
        if self._variables.get("CI_MERGE_REQUEST_IID"):
            return self._variables.number("CI_MERGE_REQUEST_IID")
        # A branch pipeline lists its merge requests, as in "team/kernels!7,team/kernels!9".
        listed = (self._variables.get("CI_OPEN_MERGE_REQUESTS") or "").split(",")
        prefix = f"{self._variables.get('CI_PROJECT_PATH')}!"
        numbers = [item.removeprefix(prefix) for item in listed if item.startswith(prefix)]
        if len(numbers) > 1:
            raise BadInput("the branch has several open merge requests. Use their own pipelines.")
        return checked_number(numbers[0], "CI_OPEN_MERGE_REQUESTS") if numbers else None

    def current_head(self, number: int) -> str:
        return str(self._api.get(self._path_of(number))["sha"])

    def own_name(self) -> str:
        return str(self._api.get("user")["id"])

    def comments(self, number: int) -> Iterator[Comment]:
        path = f"{self._path_of(number)}/notes"
        for item in self._api.items(path, order_by="created_at", sort="asc"):
            if not item.get("system"):
                yield Comment(int(item["id"]), str(item["author"]["id"]), item.get("body") or "")

    def create_comment(self, number: int, body: str) -> None:
        self._api.send("POST", f"{self._path_of(number)}/notes", {"body": body})

    def update_comment(self, number: int, comment: Comment, body: str) -> None:
        self._api.send("PUT", f"{self._path_of(number)}/notes/{comment.id}", {"body": body})

    def set_status(self, status: CommitStatus) -> None:
        """Adds the status to the job's own pipeline.

        A merge request shows only that pipeline. For another commit, GitLab would start a new one.
        """
        variables = self._variables
        body: dict[str, str | int] = {
            "name": status.name,
            "state": _STATES[status.verdict],
            "description": one_line(status.description, _MAX_FIELD_LENGTH),
        }
        if variables.get("CI_PIPELINE_ID"):
            body["pipeline_id"] = variables.number("CI_PIPELINE_ID")
        if status.url and len(status.url) <= _MAX_FIELD_LENGTH:
            body["target_url"] = status.url
        project, commit = variables.number("CI_PROJECT_ID"), variables.commit("CI_COMMIT_SHA")
        self._api.send("POST", f"projects/{project}/statuses/{commit}", body)

    def _path_of(self, number: int) -> str:
        """A fork's pipeline runs in the fork, but its merge request is in the target project."""
        name = "CI_MERGE_REQUEST_PROJECT_ID"
        project = self._variables.number(name if self._variables.get(name) else "CI_PROJECT_ID")
        return f"projects/{project}/merge_requests/{number}"

    @cached_property
    def _api(self) -> ApiClient:
        url = self._variables.url("CI_API_V4_URL")
        token = self._required_token(f"{_TOKEN_ADVICE} CI_JOB_TOKEN cannot write comments.")
        ca_file = self._variables.get("CI_SERVER_TLS_CA_FILE")
        return ApiClient(url, {"PRIVATE-TOKEN": token}, token, ca_file)
