"""Builds a backfill's request on the user's machine, which lists the commits of the range."""

import os
from dataclasses import dataclass
from pathlib import Path

from warpwatch.client.submissions import Draft
from warpwatch.client.transport import without_none
from warpwatch.client.trial_requests import TrialRequestBuilder, WorkerLocation
from warpwatch.model.errors import BadInput, error_prefix
from warpwatch.model.json_encoding import as_json
from warpwatch.model.json_values import Json
from warpwatch.repository import git
from warpwatch.specs.provenance import default_branches
from warpwatch_orchestrator.spec.backfill import DEFAULT_SAMPLES
from warpwatch_orchestrator.spec.request import Request
from warpwatch_workers.workspaces import refs


@dataclass(frozen=True)
class BackfillOptions:
    """The flags of `warpwatch backfill` that are not part of a spec."""

    range: str
    samples: int | None = None
    tags: bool = False
    metric: str | None = None
    build: str | None = None
    retry: bool = False
    priority: str | None = None


def request_body(request: Request, options: BackfillOptions, workers: WorkerLocation) -> Json:
    """Returns a `BackfillRequest` as JSON. Raises `BadInput` for a range that cannot be used."""
    if options.tags and options.samples:
        raise BadInput("--tags and --samples each choose the commits. Give one of them.")
    draft = request.draft()
    with error_prefix("--range: "):
        first, last = _ends_of(options.range)
        builder = TrialRequestBuilder(draft, workers, options.build)
        ends = builder.bisection(first, last, None, (), None)
        spec = ends["spec"] | without_none({"priority": options.priority})
        url = spec["source"]["git"]
        if draft.is_local:
            url, tracked = _local_repository(draft)
            spec.setdefault("tracked_branch", tracked)
        commits = refs.list_range(url, ends["good"], ends["bad"], os.environ)
    if options.tags and not any(commit.tags for commit in commits):
        raise BadInput(
            f"--tags: {options.range} has no tags. Fetch them with `git fetch --tags`, or use "
            "--samples."
        )
    if not draft.is_local:
        provenance = refs.resolve(url, commits[-1].sha, None, os.environ)
        if codebase := request.codebase(provenance):
            spec["codebase"] = codebase.as_json()
    return {
        "spec": spec,
        "commits": as_json(commits),
        "samples": None if options.tags else options.samples or DEFAULT_SAMPLES,
        "metric": options.metric,
        "retry": options.retry,
    }


def _ends_of(text: str) -> tuple[str, str]:
    first, dots, last = text.strip().partition("..")
    if not (first and dots) or last.startswith(".") or ".." in last:
        raise BadInput(f'"{text}" is not a range. Write OLD..NEW, such as v1.0..main or HEAD~50..')
    return first, last or "HEAD"


def _local_repository(draft: Draft) -> tuple[str, str]:
    """Returns the repository's path and its tracked branch, which need not be checked out."""
    top = git.top_of(draft.home) or git.top_of(Path.cwd())
    assert top is not None
    return git.checked_url(str(top)), default_branches(top)[0]
