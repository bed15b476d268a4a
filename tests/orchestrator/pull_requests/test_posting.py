"""The comment and the commit status, on both hosts."""

import json

import pytest
from code_hosts import HEAD, TOKEN
from judged_jobs import Nights
from processes import free_port, in_this_process

from warpwatch_orchestrator.store.sql.database import open_database

MARKER = "<!-- warpwatch/benchmarks -->"


def test_one_comment_is_updated_by_later_pushes_and_each_commit_gets_a_status(host, post, report):
    for digit, outcome in enumerate(["worse", "unclear", "same"]):
        host.head = str(digit) * 40
        post(host.variables(), report(outcome))
    (comment,) = host.comments
    assert comment["body"].startswith(f"{MARKER}\n### warpwatch: pass\n")
    assert comment["body"].endswith(f"/90) · Commit {'2' * 40}")
    states = {"github": ["failure", "error", "success"], "gitlab": ["failed", "failed", "success"]}
    assert [(status["sha"][0], status["name"], status["state"]) for status in host.statuses] == [
        (str(digit), "warpwatch/benchmarks", state) for digit, state in enumerate(states[host.NAME])
    ]
    assert host.statuses[0]["description"] == "Fail: 1 value is worse."


def test_only_the_posters_own_comment_is_updated_on_any_page(host, post):
    host.add_comment("mallory", f"{MARKER}\ncopied")
    host.add_comment("other-app[bot]", f"{MARKER}\ncopied")
    host.add_comment(host.poster, f"Another workflow quotes a title: {MARKER}")
    for number in range(230):
        host.add_comment("ann", str(number))
    before = [comment["body"] for comment in host.comments]
    assert "commented on" in post(host.variables())
    assert "updated" in post(host.variables())
    assert [comment["body"] for comment in host.comments[:-1]] == before


@pytest.mark.parametrize("poster", ["ann", "own-app[bot]"])
def test_another_token_does_not_take_over_the_workflows_comment(github, post, poster):
    workflows = github.add_comment("github-actions[bot]", MARKER)
    github.poster = poster
    post(github.variables())
    post(github.variables())
    assert workflows["body"] == MARKER and len(github.comments) == 2


def test_each_gate_has_its_own_comment_and_status(host, post, report):
    for gate, outcome in [("h100 pcie", "worse"), ("h100", "worse"), ("h100", "same")]:
        post(host.variables(), report(outcome), "--gate", gate)
    titles = [comment["body"].split("\n")[1] for comment in host.comments]
    assert titles == ["### warpwatch `h100 pcie`: fail", "### warpwatch `h100`: pass"]
    assert {status["name"] for status in host.statuses} == {"warpwatch/h100", "warpwatch/h100 pcie"}
    assert "--gate: a name has" in post(host.variables(), None, "--gate", "a --> b", status=2)


def test_a_slow_run_of_an_earlier_push_leaves_the_comment_alone(host, post, report):
    earlier, host.head = host.variables(), "d" * 40
    post(host.variables(), report("same"))
    assert "has a newer commit" in post(earlier, report("worse"))
    assert "warpwatch: pass" in host.comments[0]["body"] and host.statuses[-1]["sha"] == HEAD


def test_a_workflow_run_finds_the_forks_pull_request_by_its_repository_and_commit(github, post):
    github.head_repository = "ann/kernels"
    github.other_pull_requests = [github.pull_request(5, "ann/another-fork")]
    run = {"id": 61, "head_sha": HEAD, "head_branch": "tiles", "pull_requests": [{"number": 5}]}
    run["head_repository"] = {"full_name": "ann/kernels"}
    variables = github.variables({"workflow_run": run}, GITHUB_REF="refs/heads/main")
    assert "commented on pull request 7" in post(variables)
    assert github.statuses[0]["sha"] == HEAD
    assert github.statuses[0]["target_url"] == f"{github.url}/team/kernels/actions/runs/61"

    github.other_pull_requests = [github.pull_request(5)]
    assert "several open pull requests" in post(variables, status=3)
    github.other_pull_requests, github.head = [], "d" * 40
    assert "no comment is needed" in post(variables)


def test_a_push_comments_if_its_branch_has_a_pull_request(github, gitlab, post):
    for branch in ("main", "tiles"):
        post(github.variables({"ref": branch}, GITHUB_REF=f"refs/heads/{branch}", GITHUB_SHA=HEAD))
    for listed in ("other/kernels!5", "other/kernels!5,team/kernels!7"):
        post(gitlab.variables(CI_MERGE_REQUEST_IID="", CI_OPEN_MERGE_REQUESTS=listed))
    for host in (github, gitlab):
        assert (len(host.comments), len(host.statuses)) == (1, 2)


def test_gitlabs_status_goes_to_the_jobs_own_pipeline(gitlab, post):
    merged = {"CI_COMMIT_SHA": "e" * 40, "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": HEAD}
    post(gitlab.variables(CI_PROJECT_ID="44", **merged))
    (status,) = gitlab.statuses
    assert (status["project"], status["sha"], status["pipeline_id"]) == ("44", "e" * 40, 80)
    assert gitlab.comments[0]["body"].endswith(HEAD)


def test_a_refused_comment_names_the_permission_and_the_status_is_still_set(github, post):
    github.overrides.append(("POST", "/comments", (403, {}, {"message": f"No\n::x {TOKEN}"})))
    warning, _ = post(github.variables(), status=3).splitlines()
    assert warning.startswith("::warning::") and "pull-requests: write" in warning
    assert TOKEN not in warning and len(github.statuses) == 1


@pytest.fixture
def compare(tmp_path):
    """Runs `compare` on a store whose job 3 is a regression."""
    url = f"sqlite:///{tmp_path}/store.db"
    with open_database(url) as database:
        nights = Nights(database)
        nights.quiet(100, 100)
        nights.run(130)
    store = {"WARPWATCH_DB": url, "WARPWATCH_HOME": str(tmp_path)}
    return lambda line, status, variables: in_this_process(
        f"compare {line}", status, **store, **variables
    )


def test_compare_posts_with_a_link_to_the_dashboard_and_writes_a_report(
    github, compare, post, tmp_path
):
    variables = github.variables(WARPWATCH_DASHBOARD_URL="https://bench.test/")
    compare(f"3 --post github --report {tmp_path}/3.json", 1, variables)
    link, body = "https://bench.test/compare?a=baseline&b=3", github.comments[0]["body"]
    assert f"[Dashboard]({link})" in body and github.statuses[0]["target_url"] == link
    assert (tmp_path / "summary.md").read_text().strip() == body.removeprefix(MARKER).strip()

    post(variables, json.loads((tmp_path / "3.json").read_text()))
    assert github.comments[0]["body"] == body.replace(link, "https://bench.test")


def test_an_error_replaces_the_earlier_verdict(gitlab, compare, post, tmp_path):
    compare("1 2 --post gitlab", 0, gitlab.variables())
    compare(f"1 9 --post gitlab --report {tmp_path}/9.json", 2, gitlab.variables())
    post(gitlab.variables(), json.loads((tmp_path / "9.json").read_text()))
    assert "no verdict\n\nThe comparison did not finish." in gitlab.comments[0]["body"]
    assert [status["state"] for status in gitlab.statuses] == ["success", "failed", "failed"]


def test_no_failure_to_post_changes_the_exit_status_of_compare(github, compare, waits):
    github.overrides += [("GET", "/pulls/7", (200, {}, body)) for body in (b"<html>", [])]
    for changes, cause in [
        ({}, "not JSON"),
        ({}, "does not have the expected fields"),
        ({"GITHUB_TOKEN": ""}, "GITHUB_TOKEN is not set"),
        ({"GITHUB_TOKEN": "expired"}, "401: Bad credentials"),
        ({"GITHUB_TOKEN": "two\nlines"}, "not printable ASCII"),
        ({"GITHUB_EVENT_PATH": ""}, "GITHUB_EVENT_PATH is not set"),
        ({"GITHUB_REPOSITORY": "team/kernels/../x"}, "is not OWNER/NAME"),
        ({"GITHUB_API_URL": f"http://127.0.0.1:{free_port()}"}, "does not answer"),
    ]:
        assert cause in compare("1 2 --post github", 0, github.variables(**changes))
    compare("3 --post github", 1, github.variables(GITHUB_TOKEN="expired"))
    assert not github.comments
