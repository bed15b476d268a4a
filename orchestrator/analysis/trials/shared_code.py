"""Detects two commits that ran the same binary or installed copy, and so cannot show a change."""

from collections.abc import Iterable

from warpwatch.model.batch import CODE_USED, CodeUsed
from warpwatch.model.json_encoding import decode
from warpwatch.model.result import Result

from .rounds import Rounds

_ADVICE = "Build each commit with `--build COMMAND`, and use what it builds by a relative path"
_INSTALL_ADVICE = "Install each commit with `--build 'pip install .'`"


def shared_code_in(rounds: Rounds, old: str, new: str, positions: Iterable[int]) -> str | None:
    """Returns a message about code that both arms ran for any of the cells, or None."""
    for position in positions:
        # Only an arm's first result for a cell keeps its environment.
        before, after = (rounds.results(arm, position) for arm in (old, new))
        if before and after and (message := _shared_code(before[0].result, after[0].result)):
            return message
    return None


def code_from_elsewhere(result: Result) -> str | None:
    """Returns a message if one result alone shows that it did not run its commit's own code."""
    if CODE_USED not in result.environment:
        return None
    used = decode(CodeUsed, result.environment[CODE_USED])
    if used.in_working_tree:
        return f"it ran {used.in_working_tree[0]}, from the working tree. {_ADVICE}"
    if used.installed_copies:
        return f"it imported the installed copy {used.installed_copies[0]}. {_INSTALL_ADVICE}"
    if used.named_like_a_source:
        return f"it ran {used.named_like_a_source[0]}, which is outside the checkout. {_ADVICE}"
    return None


def _shared_code(old: Result, new: Result) -> str | None:
    if not (CODE_USED in old.environment and CODE_USED in new.environment):
        return None
    a, b = (decode(CodeUsed, result.environment[CODE_USED]) for result in (old, new))
    if paths := [*a.in_working_tree, *b.in_working_tree]:
        return f"both sides ran {paths[0]}, from the working tree. {_ADVICE}"
    if paths := [*a.installed_copies, *b.installed_copies]:
        return f"both sides imported the installed copy {paths[0]}. {_INSTALL_ADVICE}"
    outside_a, outside_b = ({*used.named_like_a_source, *used.other_binaries} for used in (a, b))
    shared = outside_a & outside_b
    # A binary of unknown origin may be a vendor's library. It matters only if nothing else differs.
    if a.sources_hash != b.sources_hash:
        shared &= {*a.named_like_a_source, *b.named_like_a_source}
    if shared:
        return f"both sides ran {min(shared)}, which is outside the checkout. {_ADVICE}"
    return None
