import os
from dataclasses import replace

import pytest
from code_hosts import MockGitHub, MockGitLab
from processes import in_this_process

from warpwatch.model.api.comparison import ComparisonRow, Side
from warpwatch.model.json_encoding import as_json, encode
from warpwatch_orchestrator.analysis.comparison.verdict import build_comparison


@pytest.fixture(autouse=True)
def outside_ci(monkeypatch):
    """These tests may run in a real CI job, and must never post to its pull request."""
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "GH_", "GITLAB_", "CI_")):
            monkeypatch.delenv(name)


@pytest.fixture
def waits(monkeypatch):
    """The pauses that were asked for. They take no time."""
    monkeypatch.setattr("time.sleep", (asked := []).append)
    return asked


@pytest.fixture
def github(tmp_path):
    with MockGitHub(tmp_path) as host:
        yield host


@pytest.fixture
def gitlab(tmp_path):
    with MockGitLab(tmp_path) as host:
        yield host


@pytest.fixture(params=["github", "gitlab"])
def host(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def report():
    """Returns a report, as JSON, with a row that has this outcome and one that is the same."""

    def report(outcome="worse"):
        a, b = (Side("job", "kernels", ["H100"], job, "done") for job in (1, 2))
        verdict = {"worse": "fail", "unclear": "no verdict", "same": "pass"}[outcome]
        cell = ("mm", {"n": 8}, "eager", "cold", "default", "H100")
        row = ComparisonRow(*cell, outcome, verdict, "gpu_time", "s", 1e-3, 1.5e-3, 0.5)
        steady = replace(row, benchmark="add", outcome="same", verdict="pass", change=0.0)
        return as_json(build_comparison(a, b, [row, steady]))

    return report


@pytest.fixture
def post(tmp_path, report):
    """Runs `warpwatch post` with these variables, and returns its output."""

    def post(variables, document=None, *flags, status=0):
        path = tmp_path / "report.json"
        path.write_bytes(document if isinstance(document, bytes) else encode(document or report()))
        return in_this_process(["post", str(path), *flags], status, **variables)

    return post
