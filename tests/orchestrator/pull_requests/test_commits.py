"""Which commits are measured, in each kind of checkout."""

import pytest
from git_repositories import clone_of
from processes import Repository

from warpwatch.model.errors import BadInput, NoVerdict
from warpwatch_orchestrator.cli.ci_job import are_targets
from warpwatch_orchestrator.pull_requests.ci_variables import CiVariables
from warpwatch_orchestrator.pull_requests.commits import commits_to_compare
from warpwatch_orchestrator.pull_requests.github import GitHub
from warpwatch_orchestrator.pull_requests.gitlab import GitLab


def test_each_shallow_checkout_is_compared_with_its_own_merge_base(github, gitlab, tmp_path):
    origin = Repository(tmp_path / "origin")
    start = origin.commit({"a": "1"})
    origin.git("checkout", "-qb", "tiles")
    head = origin.commit({"b": "1"})
    origin.git("checkout", "-q", "main")
    tip = origin.commit({"a": "2"})
    origin.git("checkout", "-qb", "merged")
    origin.git("merge", "-q", "-m", "Merge", "tiles")
    merge = origin.git("rev-parse", "HEAD")
    origin.git("checkout", "-qb", "squashed", "main")
    squash = origin.commit({"b": "1"})
    clones = {
        name: clone_of(origin, tmp_path / name, "--depth=1", "-b", name).folder
        for name in ("main", "tiles", "merged", "squashed")
    }
    for host in (github, gitlab):
        host.head, host.merge_base = head, start

    def on_github(clone, event=None, **variables):
        host = GitHub(CiVariables(github.variables(event, **variables)))
        return commits_to_compare(host, clones[clone])

    def on_gitlab(clone, commit=None):
        merged = {"CI_COMMIT_SHA": commit, "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": tip}
        merged["CI_MERGE_REQUEST_SOURCE_BRANCH_SHA"] = head
        host = GitLab(CiVariables(gitlab.variables(**(merged if commit else {}))))
        return commits_to_compare(host, clones[clone])

    assert on_github("merged", GITHUB_TOKEN="") == on_gitlab("merged", merge) == (tip, merge)
    assert on_gitlab("squashed", squash) == (tip, squash)
    assert on_github("tiles") == on_gitlab("tiles") == (start, head)
    push = {"repository": {"default_branch": "main"}}
    for ref in ("refs/heads/tiles", "refs/heads/no-pull-request"):
        assert on_github("tiles", push, GITHUB_SHA=head, GITHUB_REF=ref) == (start, head)
    queue = {"merge_group": {"base_sha": tip}}
    assert on_github("merged", queue, GITHUB_SHA=merge) == (tip, merge)
    with pytest.raises(BadInput, match="neither the pull request's commit"):
        on_github("main")
    for answer in ((200, {}, {}), (404, {}, {})):
        github.overrides.append(("GET", head, answer))
        with pytest.raises(NoVerdict, match="cannot find the merge base"):
            on_github("tiles")


def test_a_folder_with_the_name_of_a_branch_or_a_job_is_a_target_only_as_a_path(
    tmp_path, monkeypatch
):
    repository = Repository(tmp_path / "kernels")
    repository.commit({"main/a.py": "", "42/a.py": "", "bench.py": ""})
    monkeypatch.chdir(repository.folder)
    for line in ("bench.py::mm", "main/ ./42 builtin:smoke", "bench.py -- --size 8"):
        assert are_targets(line.split())
    for line in ("", "main", "42", "main . bench.py", ". v1 bench.py"):
        assert not are_targets(line.split())
