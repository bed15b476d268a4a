"""What `compare` takes from a CI job: the code host, and A and B if they are left out."""

import itertools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from warpwatch.client.submissions import Draft
from warpwatch.model import builtin_suites
from warpwatch.repository import git
from warpwatch_orchestrator.pull_requests.code_host import CodeHost
from warpwatch_orchestrator.pull_requests.commits import commits_to_compare


def are_targets(arguments: Sequence[str]) -> bool:
    """True if the arguments leave out A and B: each one before `--` is a file, folder or suite."""
    named = list(itertools.takewhile(lambda text: text != "--", arguments))
    return bool(named) and all(map(_is_target, named))


def _is_target(text: str) -> bool:
    if text == "-" or text.startswith(builtin_suites.PREFIX):
        return True
    # A job or a branch may have the name of a folder. `benchmarks/` is always the folder.
    is_path = os.path.exists(text.partition("::")[0]) and not text.isdecimal()
    return is_path and not git.read_commit(Path.cwd(), text)


def refs_of_pull_request(host: CodeHost, draft: Draft) -> tuple[str, str]:
    """Returns A and B for the checkout that has the benchmarks, and prints which they are."""
    folder = (git.top_of(draft.home) if draft.is_local else None) or Path.cwd()
    before, after = commits_to_compare(host, folder)
    print(f"warpwatch: comparing {after[:10]} with its merge base, {before[:10]}.", file=sys.stderr)
    return f"ref:{before}", f"ref:{after}"
