"""The table of who changed what."""

from functools import partial
from itertools import islice
from typing import get_args

from warpwatch.model.api.audit import AuditEntry, AuditKind
from warpwatch_dashboard.markup import quiet, show
from warpwatch_dashboard.session import url, visitor

from . import badges, pickers
from .tables import MAX_ROWS, Column, table

_COLUMNS: list[Column[AuditEntry]] = [
    Column("When", lambda entry: badges.when(entry.at)),
    Column("Who", lambda entry: entry.by),
    Column("What", lambda entry: entry.summary, "long"),
    Column("Project", lambda entry: entry.project),
]


def audit_log() -> None:
    user = visitor.still_signed_in()
    client = user.client if user else visitor.api()
    projects = {"": "All"} | {name: name for name in pickers.all_projects()}
    kinds = {"": "All"} | {kind: kind for kind in get_args(AuditKind)}
    with pickers.controls():
        project = url.select("Project", "project", projects, width=160) or None
        kind = url.select("Kind", "kind", kinds, width=160) or None
    entries = partial(client.audit_log, project=project, kind=kind)
    latest = list(islice(entries(limit=MAX_ROWS + 1), MAX_ROWS + 1))
    table("audit log", _COLUMNS, latest, has_more=len(latest) > MAX_ROWS, csv_rows=entries)
    if not latest:
        show("No change matches.")
    if user is None or user.role != "admin":
        show(quiet("Changes to tokens and to the whole server are shown only to the role admin."))
