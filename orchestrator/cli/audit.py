"""`warpwatch audit`: list who changed what."""

import sys
from typing import Annotated, get_args

from warpwatch.model.api.audit import AuditKind

from .backends import open_backend
from .options import AsJson, OnlyProject, Text, filter_option, one_of, option
from .output import present

_KINDS = get_args(AuditKind)
_KIND = option("--kind KIND", f"Only this: {', '.join(_KINDS)}.", callback=one_of("kind", _KINDS))
_BY = filter_option("--by NAME", "Only the changes of this token or local user.")
_LIMIT = option("--limit N", "The maximum number of entries.", min=1, max=1_000_000)


def audit(
    project: OnlyProject = None,
    kind: Annotated[Text, _KIND] = None,
    by: Annotated[Text, _BY] = None,
    limit: Annotated[int, _LIMIT] = 50,
    as_json: AsJson = False,
) -> None:
    """List who changed what, newest first: triage, thresholds, deletions, tokens and so on."""
    from warpwatch_orchestrator.render.lists import print_audit_log

    with open_backend() as backend:
        entries = backend.list_audit_log(limit + 1, project=project, kind=kind, by=by)
    shown, has_more = entries[:limit], len(entries) > limit
    present(as_json, {"entries": shown, "more": has_more}, lambda: print_audit_log(shown))
    if has_more and not as_json:
        print(f"These are the latest {limit:,}. Raise --limit for more.", file=sys.stderr)
